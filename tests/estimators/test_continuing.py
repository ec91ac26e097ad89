import pickle

import numpy as np
import pytest

import lamella
from lamella.engines.native import compile as compiler
from tests.estimators.common import CLASS, FRAME, LABEL, VALUE, X, classifier, plain, weights


def test_a_declared_class_may_come_later():
    model = lamella.MLPClassifier().partial_fit(X[CLASS < 3], CLASS[CLASS < 3], classes=[0, 1, 2, 3])
    assert model.partial_fit(X[:1], [3]).predict_proba(X).shape == (300, 4)
    assert len(model.networks_) == 1
    assert model.history_["lr"] == [0.001, 0.001]


def test_an_undeclared_label_changes_nothing():
    model = plain().partial_fit(X, CLASS, classes=range(4))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="label 7"):
        model.partial_fit(X[:2] + 5, [1, 7])
    assert pickle.dumps(model) == before


def test_continuations_equal_one_run(engine):
    stepped, warm = (
        plain(engine=engine, batch_size=32),
        plain(engine=engine, batch_size=32, max_iter=2, warm_start=True),
    )
    for _ in range(4):
        stepped.partial_fit(FRAME, LABEL, classes=["no", "yes"])
    warm.fit(FRAME, LABEL).fit(FRAME, LABEL)
    whole = plain(engine=engine, batch_size=32, max_iter=4).fit(FRAME, LABEL)
    for model in (stepped, warm):
        np.testing.assert_array_equal(weights(model), weights(whole))
        assert (model.n_iter_, model.loss_curve_) == (4, whole.loss_curve_)


def test_a_bag_continues_as_one_run():
    options = {"learning_rate": "constant", "early_stopping": False}
    warm = classifier(max_iter=3, warm_start=True, **options).fit(X, CLASS).fit(X, CLASS)
    np.testing.assert_array_equal(weights(warm), weights(classifier(max_iter=6, **options).fit(X, CLASS)))


def test_each_call_shuffles_anew():
    """With a rate too small to learn, and batch statistics, the loss depends on the shuffle alone."""
    model = plain(normalization="batch", batch_size=4, learning_rate_init=1e-30)
    losses = [model.partial_fit(X, CLASS, classes=range(4)).loss_ for _ in range(2)]
    assert abs(losses[0] - losses[1]) > 1e-4


def test_partial_fit_after_fit_continues_every_member():
    model = classifier(early_stopping=True).fit(X, CLASS)
    before = [net[-1].weight.copy() for net in model.networks_]
    model.partial_fit(X, CLASS)
    assert all((net[-1].weight != old).any() for net, old in zip(model.networks_, before, strict=True))
    assert model.score(X, CLASS) > 0.7


def test_many_calls_of_one_row():
    model, sizes = plain(lamella.MLPRegressor, learning_rate_init=0.005, engine="native"), []
    for call in range(1300):
        model.partial_fit(1e3 * X[[call % 300]] + 1e5, 1e4 * VALUE[[call % 300]])
        if call in (1050, 1299):
            sizes.append((len(pickle.dumps(model)), compiler._compiled.cache_info().misses))
    assert sizes[0] == sizes[1]
    assert model.score(1e3 * X + 1e5, 1e4 * VALUE) > 0.95  # so the first row did not fix the scaling


def test_categories_that_come_later_are_learned():
    model = plain()
    for _ in range(2):
        for start in range(0, 300, 2):
            model.partial_fit(
                FRAME[["colour"]][start : start + 2], FRAME.colour[start : start + 2], classes=["blue", "green", "red"]
            )
    assert model.score(FRAME, FRAME.colour) == 1


def test_the_architecture_cannot_change_midway():
    with pytest.raises(ValueError, match="hidden_layer_sizes cannot change"):
        plain(warm_start=True, max_iter=1).fit(X, CLASS).set_params(hidden_layer_sizes=3).fit(X, CLASS)


def test_rows_that_an_earlier_call_trained_on_give_no_score():
    model = classifier(warm_start=True, max_iter=2).fit(X, CLASS)
    assert model.fit(X, CLASS).validation_ is not None
    assert model.fit(X[::-1], CLASS[::-1]).validation_ is not None
    assert model.fit(X[1:], CLASS[1:]).validation_ is None
    assert model.fit(X, CLASS).validation_ is None
    assert classifier(max_iter=2).fit(X, CLASS).partial_fit(X, CLASS).validation_ is None


def test_a_small_first_batch_does_not_make_a_category_an_identifier():
    towns = [[f"town {i}"] for i in range(26)]
    assert plain().partial_fit(towns, np.arange(26) % 2, classes=[0, 1]).columns_ == {"x0": "category"}
