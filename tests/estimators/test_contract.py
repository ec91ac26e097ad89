"""scikit-learn's contract, and the meaning of its options."""

import inspect
import warnings

import numpy as np
import pytest
import sklearn
from sklearn import neural_network
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import lamella
from lamella.ensemble.fitting import fit
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.parallel import Hooks
from tests.estimators.common import CLASS, VALUE, X, classifier, plain, regressor, weights

Z = StandardScaler().fit_transform(X)


@parametrize_with_checks([classifier(), regressor()])
def test_scikit_learns_checks(estimator, check):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        check(estimator)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_every_option_of_scikit_learn_is_taken_in_its_place(name):
    theirs, ours = getattr(neural_network, name), getattr(lamella, name)
    positional = [
        [p.name for p in inspect.signature(kind).parameters.values() if p.kind == p.POSITIONAL_OR_KEYWORD]
        for kind in (theirs, ours)
    ]
    assert positional[0][-2:] == positional[1][-2:]
    assert ours(**theirs().get_params() | {"max_iter": 2, "n_members": 1}).fit(X, CLASS).n_iter_ == 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("MLPClassifier", CLASS),
        ("MLPClassifier", CLASS > 1),
        ("MLPClassifier", (X[:, :2] > 0).astype(int)),
        ("MLPRegressor", StandardScaler().fit_transform(np.c_[VALUE, X[:, 2]])),
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "sgd", "alpha": 3.0, "activation": "logistic", "learning_rate_init": 0.05},
        {"solver": "sgd", "momentum": 0, "learning_rate": "invscaling", "power_t": 0.2, "activation": "identity"},
        {"solver": "adam", "alpha": 3.0, "beta_1": 0.8, "beta_2": 0.9, "learning_rate_init": 0.01},
        {"solver": "lbfgs", "alpha": 3.0, "activation": "tanh"},
    ],
)
def test_options_mean_what_they_do_in_scikit_learn(name, y, options):
    """Both start from the same weights, and must take the same steps."""
    options = options | {"hidden_layer_sizes": (7,), "max_iter": 4, "random_state": 0}
    options |= {} if options["solver"] == "lbfgs" else {"shuffle": False, "batch_size": 50}
    ours = getattr(lamella, name)(recipe="plain", **options)
    theirs, start = getattr(neural_network, name)(**options), []
    draw = theirs._init_coef
    theirs._init_coef = lambda *args: [part.copy() for part in (start.append(draw(*args)) or start[-1])]
    theirs.fit(Z, y)

    def same_start(predictor):
        for layer, (weight, bias) in zip(predictor.members[0].net[::2], start, strict=True):
            layer.weight, layer.bias = weight.T, bias

    ours.model_ = fit(ours, ours.classifies, Examples.of(Z, y), hooks=Hooks(same_start))
    for got, expected in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        np.testing.assert_allclose(got, expected, atol=2e-4)


def test_coefs_apply_to_the_unscaled_columns():
    raw = 100 * X + 7
    model = plain(lamella.MLPRegressor).fit(raw, 5 * VALUE + 50)
    (w1, w2), (b1, b2) = model.coefs_, model.intercepts_
    np.testing.assert_allclose((np.maximum(raw @ w1 + b1, 0) @ w2 + b2)[:, 0], model.predict(raw), atol=1e-3)
    assert not hasattr(regressor(max_iter=1).fit(X, VALUE), "coefs_")


def test_training_stops_when_the_loss_levels_off():
    assert plain(tol=10, n_iter_no_change=3).fit(X, CLASS).n_iter_ == 5  # as in scikit-learn
    adaptive = plain(solver="sgd", learning_rate="adaptive", tol=10, n_iter_no_change=1).fit(X, CLASS)
    assert adaptive.history_["lr"][:6] == pytest.approx([0.02] * 3 + [0.004] * 2 + [0.0008])
    assert adaptive.n_iter_ < 30


@pytest.mark.parametrize(
    "option",
    [
        {"hidden_layer_sizes": 9}, {"activation": "tanh"}, {"solver": "adam"}, {"solver": "adamw"}, {"alpha": 5.0},
        {"batch_size": 17}, {"learning_rate": "constant"}, {"learning_rate_init": 0.1}, {"shuffle": False},
        {"momentum": 0.5}, {"nesterovs_momentum": False}, {"early_stopping": False}, {"validation_fraction": 0.4},
        {"beta_1": 0.5}, {"beta_2": 0.5}, {"epsilon": 0.1}, {"dropout": (0.3, 0.1)}, {"weight_decay": 3.0},
        {"normalization": "batch"}, {"normalization": "layer"}, {"residual": True}, {"init": "he"},
        {"clip_norm": 0.01}, {"class_weight": {0: 9}}, {"categorical_features": [2]}, {"random_state": 1},
    ],
    ids=str,
)  # fmt: skip
def test_an_option_takes_effect(option):
    base = classifier(max_iter=2)
    a, b = (
        model.fit(X.round(1), CLASS).predict_proba(X.round(1)) for model in (base, clone(base).set_params(**option))
    )
    assert np.abs(a - b).max() > 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_fun": 5}, "needs solver='lbfgs'"),
        ({"power_t": 0.1}, "invscaling"),
        ({"quantile": 0.9}, "loss='quantile'"),
        ({"solver": "lbfgs", "dropout": 0.1}, "dropout"),
        ({"solver": "lbfgs", "recipe": "table"}, "plain recipe"),
        ({"residual": True, "hidden_layer_sizes": (4, 5)}, "one width"),
        ({"device": "cdua"}, "'cpu'"),
        ({"recipe": "tabel"}, "'table'"),
        ({"class_weight": {9: 1}}, r"among \[0, 1, 2, 3\]"),
        ({"categorical_features": ["nope"]}, "nope"),
        ({"hidden_layer_sizes": (10**5, 10**5)}, "the limit is"),
    ],
)
def test_an_idle_or_wrong_option_raises(options, message):
    with pytest.raises(ValueError, match=message):
        classifier(**options).fit(X, CLASS)


def test_an_option_of_another_solver_only_warns_as_grids_mix_them():
    with pytest.warns(UserWarning, match="momentum"):
        plain(solver="adam", momentum=0.5, max_iter=1).fit(X, CLASS)


def test_pipeline_and_grid_search():
    grid = {"mlpclassifier__solver": ["sgd", "adam"], "mlpclassifier__learning_rate": ["constant", "adaptive"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), plain()), grid, cv=2, error_score="raise")
    assert search.fit(X, CLASS).score(X, CLASS) > 0.85


@pytest.mark.slow
def test_fits_in_worker_processes_match():
    scores = [cross_val_score(classifier(engine="native"), X, CLASS, cv=2, n_jobs=jobs) for jobs in (None, -1)]
    np.testing.assert_array_equal(*scores)


def test_metadata_routing():
    groups, weight = np.arange(300) // 10, 1.0 + CLASS
    with sklearn.config_context(enable_metadata_routing=True):
        model = classifier().set_fit_request(sample_weight=True, groups=True).set_score_request(sample_weight=False)
        params = {"sample_weight": weight, "groups": groups}
        result = cross_validate(
            model, X, CLASS, cv=GroupKFold(2), params=params, return_estimator=True, return_indices=True
        )
    rows = result["indices"]["train"][0]
    direct = classifier().fit(X[rows], CLASS[rows], weight[rows], groups=groups[rows])
    np.testing.assert_array_equal(weights(result["estimator"][0]), weights(direct))
