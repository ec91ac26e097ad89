import pickle
import signal
import threading

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV

import lamella
from lamella.ensemble.validation.folds import held_out
from tests.estimators.common import CLASS, FRAME, LABEL, VALUE, X, classifier, plain, regressor, weights


def test_defaults_on_a_raw_frame():
    model = lamella.MLPClassifier(random_state=0).fit(FRAME[:200], LABEL[:200])
    assert (model.recipe_, model.history_.engine) == ("table", "native")
    assert [member.setting for member in model.model_.predictor.members].count("random") == 8
    assert model.columns_ == {
        "size": "numeric",
        "noise": "numeric",
        "colour": "category",
        "flag": "numeric",
        "day": "date",
    }
    assert min(model.score(FRAME[200:], LABEL[200:]), model.validation_["accuracy"]) > 0.9
    assert model.hidden_features(FRAME).shape == (300, len(model.networks_) * 96)


def test_the_validation_score_is_out_of_fold():
    noise = np.random.default_rng(1).integers(2, size=300)
    model = classifier(n_members=5).fit(X, noise)
    assert model.model_.evaluation.worst.rows == 300
    assert model.validation_["loss"] > 0.66


def test_a_validation_set_of_ones_own():
    model = classifier().fit(X[:200], CLASS[:200], X_val=X[200:], y_val=CLASS[200:])
    assert model.validation_["loss"] == pytest.approx(log_loss(CLASS[200:], model.predict_proba(X[200:])))
    assert model.t_ == 200 * 16
    np.testing.assert_array_equal(model.model_.encoder.scale.centre, np.median(X[:200], axis=0))


@pytest.mark.parametrize("fraction", [0.2, 0.3])
def test_folds_are_stratified_and_keep_groups_together(fraction):
    for mask in held_out(300, 3, fraction, 0, classes=CLASS):
        np.testing.assert_allclose(np.bincount(CLASS[mask]), fraction * np.bincount(CLASS), atol=2)
    groups = np.random.default_rng(0).integers(40, size=300)
    masks = held_out(300, 3, fraction, 0, CLASS, groups)
    assert np.sum(masks, axis=0).max() == 1
    assert all(mask.any() and not set(groups[mask]) & set(groups[~mask]) for mask in masks)


def test_threads_change_nothing():
    a, b = (weights(classifier(n_members=3, n_jobs=jobs, engine="native").fit(FRAME, LABEL)) for jobs in (1, 2))
    np.testing.assert_array_equal(a, b)


@pytest.mark.filterwarnings("ignore:.*far outside its training range")
@pytest.mark.parametrize("rows", [2, 3, 10, 21])
def test_few_rows(rows):
    model = classifier(early_stopping=True, normalization="batch").fit(X[:rows], np.arange(rows) % 2)
    assert np.isfinite([*model.predict_proba(X).ravel(), *model.loss_curve_]).all()


def test_a_class_with_one_row():
    assert classifier(n_members=5).fit(X, np.r_[9, CLASS[1:]]).predict_proba(X).shape == (300, 5)


def test_early_stopping_with_string_labels_and_named_columns():
    model = plain(early_stopping=True, n_iter_no_change=3, max_iter=200).fit(FRAME, LABEL)
    assert model.n_iter_ < 200
    assert model.best_validation_score_ == pytest.approx(max(model.validation_scores_))


@pytest.mark.parametrize("members", [1, 3])
def test_divergence(members):
    with pytest.raises(lamella.DivergenceError, match=r"epoch \d+.*Lower the learning rate"):
        regressor(solver="sgd", learning_rate_init=100, n_members=members).fit(X, VALUE)


def test_ctrl_c_stops_a_grid_search():
    model = classifier(max_iter=10**6, n_iter_no_change=10**6)
    for search in (GridSearchCV(model, {"alpha": [0, 1]}), model):
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            search.fit(X, CLASS)
    assert not hasattr(model, "classes_")


def test_a_target_as_a_column():
    for make, y in ((regressor, VALUE), (classifier, CLASS)):
        np.testing.assert_array_equal(make().fit(X, y[:, None]).predict(X), make().fit(X, y).predict(X), strict=True)


def test_the_targets_scale_does_not_matter():
    scores = [regressor().fit(X, scale * VALUE).score(X, scale * VALUE) for scale in (1, 1e8, 1e-8)]
    assert scores == pytest.approx([scores[0]] * 3, abs=1e-4)
    assert scores[0] > 0.9


def test_labels_come_back_as_they_were():
    import pandas as pd

    labels = np.array([-7, 0, 3, 100])[CLASS]
    model = classifier().fit(X, pd.Series(pd.Categorical(labels, [-7, 0, 3, 50, 100])))
    assert model.classes_.tolist() == [-7, 0, 3, 100]
    assert model.score(X, labels) > 0.7


def test_multilabel_probabilities_are_independent():
    y = (X > 0).astype(int)
    model = classifier(max_iter=40).fit(X, y)
    assert (model.predict(X) == y).mean() > 0.9
    assert model.predict_proba([[2, 2, 2]]).sum() > 2.4


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 2),
        ({"loss": "poisson"}, 2),
        ({"loss": "absolute_error"}, 1.386),
        ({"loss": "quantile", "quantile": 0.9}, 4.6),
    ],
)
def test_each_loss_finds_its_statistic(options, expected):
    y = np.random.default_rng(0).exponential(2, 3000)
    assert regressor(**options).fit(np.ones((3000, 1)), y).predict([[1]])[0] == pytest.approx(expected, rel=0.08)


def test_several_outputs_under_huber():
    y = np.c_[VALUE, 1e4 * X[:, 2]]
    model = regressor(loss="huber", max_iter=30).fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.predict_interval(X).shape == (300, 2, 2)


def test_intervals_cover_new_rows():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4000, 2))
    y = 3 * x[:, 0] + rng.standard_normal(4000)
    model = regressor(n_members=5).fit(x[:1000], y[:1000])
    for coverage in (0.5, 0.9):
        lower, upper = model.predict_interval(x[1000:], coverage).T
        assert ((lower < y[1000:]) & (y[1000:] < upper)).mean() == pytest.approx(coverage, abs=0.04)
    with pytest.raises(ValueError, match="at most"):
        model.predict_interval(x, 0.9999)


def test_weights():
    flipped = np.where(np.arange(300) < 200, 3 - CLASS, CLASS)
    assert classifier(max_iter=60).fit(X, flipped, np.arange(300) >= 200).score(X, CLASS) > 0.7
    with pytest.raises(ValueError, match="zero"):
        classifier().fit(X, CLASS, np.zeros(300))
    rare = np.arange(300) % 10 == 0
    balanced = classifier(class_weight="balanced", max_iter=40).fit(np.ones((300, 1)), rare)
    assert balanced.predict_proba([[1]])[0, 1] == pytest.approx(0.5, abs=0.08)


def test_log_probabilities_at_logits_of_a_thousand():
    for y in (CLASS, LABEL):
        model = plain().fit(X, y)
        model.networks_[0][-1].weight *= 1000
        assert -np.inf < model.predict_log_proba(X).min() < -1000


def test_images_of_bytes():
    digits = load_digits()
    images = (digits.images * 15.9).astype(np.uint8)
    model = classifier(n_members=1, hidden_layer_sizes=64).fit(images[::2], digits.target[::2])
    assert model.recipe_ == "image"
    assert model.score(images[1::2], digits.target[1::2]) > 0.88
    np.testing.assert_allclose(
        model.predict_proba(images.reshape(-1, 64) * 1.0), model.predict_proba(images), atol=1e-5
    )


def test_a_pickle_does_not_grow_with_the_rows():
    x = np.random.default_rng(0).standard_normal((10_000, 3))
    small, large = (len(pickle.dumps(regressor().fit(x[:rows], x[:rows, 0]))) for rows in (100, 10_000))
    assert large < 1.2 * small


def test_verbose_draws_a_bar(capsys):
    classifier(verbose=True).fit(X, CLASS)
    assert "100%" in capsys.readouterr().err


def test_auc():
    model = plain(max_iter=1).fit(X.round(), LABEL)
    expected = roc_auc_score(LABEL, model.predict_proba(X.round())[:, 1])
    assert model.model_.scores(LABEL, model.predict_proba(X.round()))[0]["auc"] == pytest.approx(expected)
