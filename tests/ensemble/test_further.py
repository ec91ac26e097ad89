"""Further training learns new values, never leaks, and does no harm with old rows."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import root_mean_squared_error as rmse

import lamella
from lamella.ensemble import further
from lamella.ensemble.train import train_members
from tests.ensemble.tables import SMALL, WORDS, names, stores
from tests.ensemble.test_laws import assert_alike_in_every_runtime
from tests.estimators.common import ignore_drift

pytestmark = ignore_drift
WARM = SMALL | {"warm_start": True, "engine": "native", "max_iter": 25, "n_members": 3}


def shops(rng, rows, first, last):
    shop = rng.integers(first, last, rows)
    X = pd.DataFrame(
        {"shop": names("S", shop), "item": names("I", rng.integers(2, size=rows)), "x": rng.normal(size=rows)}
    )
    effects = np.random.default_rng(1).normal(0, 2, (2000, 2))
    return X, effects[shop, 1 * (X.item == "I0001")] + X.x.to_numpy() + rng.normal(0, 0.5, rows)


@pytest.mark.parametrize("old_rows", ["rounded", "a few", "half", "in batches"])
def test_old_rows_do_no_harm(old_rows):
    rng = np.random.default_rng(0)
    (X, y), test = shops(rng, 2000, 0, 400), shops(rng, 2000, 0, 400)
    model = lamella.MLPRegressor(**WARM).fit(X, y)
    before = model.score(*test)
    if old_rows == "in batches":
        for start in list(range(0, 2000, 250)) * 2:
            model.partial_fit(X[start : start + 250], y[start : start + 250])
    else:
        count = {"rounded": 2000, "a few": 200, "half": 1000}[old_rows]
        model.fit(X[:count].round(1), y[:count].round(1))
    assert model.score(*test) > before - 0.03


@pytest.mark.parametrize("how", ["warm start", "partial_fit"])
@pytest.mark.parametrize("values", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_new_values_are_learned_and_absent_ones_are_kept(how, values, tmp_path):
    rng = np.random.default_rng(0)
    model = lamella.MLPRegressor(**WARM).fit(*shops(rng, 2000, 0, values))
    old, new = shops(rng, 500, 0, values // 2), shops(rng, 500, values, 2 * values)
    before = rmse(new[1], model.predict(new[0]))
    if how == "warm start":
        model.fit(*shops(rng, 3000, values // 2, 2 * values))
    for _ in range(40 * (how == "partial_fit")):
        model.partial_fit(*shops(rng, 1000 if values == 4 else 100, values // 2, 2 * values))
    assert rmse(new[1], model.predict(new[0])) < 0.6 * before
    assert rmse(old[1], model.predict(old[0])) < (0.5 if values == 100 else 0.9) * np.std(old[1] - old[0].x)
    assert_alike_in_every_runtime(model, pd.concat([old[0][:4], new[0][:4]]), tmp_path)


def test_rows_of_new_values_alone_take_nothing_from_the_known_ones():
    rng = np.random.default_rng(0)
    training, test = shops(rng, 2000, 0, 300), shops(rng, 1000, 0, 300)
    X, y = shops(rng, 300, 300, 2000)
    model = lamella.MLPRegressor(**WARM).fit(*training)
    before = model.score(*test)
    assert model.fit(X, y).score(*test) > before - 0.05
    assert lamella.MLPRegressor(**WARM).fit(*training, X_val=X, y_val=y).score(*test) > 0.4


def test_other_rows_with_the_same_targets_are_other_rows():
    y = np.repeat([0, 1], 100)
    model = lamella.MLPClassifier(recipe="plain", early_stopping=True, learning_rate_init=0.02, **WARM)
    model.fit({"town": np.where(y, "a", "b")}, y).fit(other := {"town": np.where(y, "c", "d")}, y)
    assert (model.score(other, y), model.validation_) == (1, None)


def test_a_named_time_is_no_identifier_and_never_drifts():
    rng = np.random.default_rng(0)
    first, *periods = (
        pd.DataFrame({"date_id": 400 * at + np.arange(400), "x": rng.normal(size=400)}) for at in range(4)
    )
    model = lamella.MLPRegressor(time_feature="date_id", **WARM | {"max_iter": 2}).fit(first, first.x)
    for X in periods:
        assert "drift" not in [finding.kind for finding in model.diagnose(X)]
        model.fit(X, X.x)


def test_new_stores_become_known_ones():
    rng = np.random.default_rng(0)
    model = lamella.MLPRegressor(**WARM).fit(*stores(rng, 1500, first=500))
    X, y = stores(rng, 500, first=100)
    assert rmse(y, model.predict(X)) > 4
    assert rmse(y, model.fit(*stores(rng, 1500, first=100)).predict(X)) < 1.6


def test_new_words_are_learned():
    def reviews(rng, good, bad):
        likes = rng.random(400) < 0.5
        return {"review": [" ".join([*rng.choice(WORDS, 6), good if like else bad]) for like in likes]}, likes

    rng = np.random.default_rng(0)
    model = lamella.MLPClassifier(**WARM).fit(*reviews(rng, "great", "awful")).fit(*reviews(rng, "lush", "grim"))
    assert min(model.score(*reviews(rng, *words)) for words in (("great", "awful"), ("lush", "grim"))) > 0.9


def test_the_bound_at_zero_follows_the_rows():
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = lamella.MLPRegressor(**WARM).fit(X, np.exp(X[:, 0]))
    assert copy.deepcopy(model).fit(X, X[:, 0] - 3).score(X, X[:, 0] - 3) > 0.9
    for _ in range(25):
        model.partial_fit(X, X[:, 0] - 3)
    assert model.predict(X).min() < 0


def test_a_stream_gives_no_score_on_rows_that_an_earlier_call_trained_on(tmp_path):
    X, y = shops(np.random.default_rng(0), 1500, 0, 100)
    X.assign(y=y).to_parquet(tmp_path / "a.parquet")
    model = lamella.MLPRegressor(**WARM | {"max_iter": 3})
    for _ in range(2):
        assert model.fit(tmp_path / "a.parquet", "y", stream=True).validation_ is not None
    assert model.fit(X, y).fit(tmp_path / "a.parquet", "y", stream=True).validation_ is None


@pytest.mark.parametrize("kind", ["category", "text", "sparse"])
def test_a_small_batch_gets_features_from_all_that_the_model_knows(kind, monkeypatch):
    rng = np.random.default_rng(0)
    items = rng.integers(150, size=(1500, 1 if kind == "category" else 6))
    truth = rng.normal(size=150)[items].sum(axis=1)
    words = np.array([first + second for first in WORDS for second in WORDS])
    X = pd.DataFrame({"items": [" ".join(row) for row in words[items]]})
    if kind == "sparse":
        X = sparse.csr_array((np.ones(items.size), (np.repeat(np.arange(1500), 6), items.ravel())), (1500, 20_000))
    y = truth + rng.normal(0, 0.5, 1500)
    model = lamella.MLPRegressor(**WARM | {"n_members": 1, "max_iter": 5, "engine": "numpy"}).fit(X, y)
    seen = []
    monkeypatch.setattr(further, "train_members", lambda *a: seen.append(a[2][0].rows) or train_members(*a))
    model.partial_fit(X[:30], y[:30])
    features = model.model_.encoder.features_in(seen[0].inputs)
    targets = seen[0].data["y"].ravel()
    assert max(np.corrcoef(feature, targets)[0, 1] for feature in features.T if feature.std()) > 0.8


def test_a_few_old_rows_at_a_time_do_no_harm():
    rng = np.random.default_rng(0)
    (X, y), test = shops(rng, 1000, 0, 100), shops(rng, 1000, 0, 100)
    model = lamella.MLPRegressor(**WARM).fit(X, y)
    before = model.score(*test)
    for start in range(0, 80, 10):
        assert model.partial_fit(X[start : start + 10], y[start : start + 10]).score(*test) > before - 0.005


@pytest.mark.parametrize(("given", "end"), [("all", 800), ("later", 800), ("later", 400)])
def test_a_warm_start_follows_later_dates(given, end):
    """The target rises until the day `end`, or on and on if that is the last."""
    rng = np.random.default_rng(0)

    def days(first, last):
        day = rng.integers(first, last, 600)
        X = pd.DataFrame({"day": pd.Timestamp("2022") + pd.to_timedelta(day, "D"), "x": rng.normal(size=600)})
        return X, 0.05 * (day if end == 800 else np.minimum(day, end)) + 2 * X.x + rng.normal(size=600)

    old, new, (X, y) = days(0, 400), days(400, 800), days(800, 890)
    model = lamella.MLPRegressor(**WARM).fit(*old)
    model.fit(*(map(pd.concat, zip(old, new, strict=True)) if given == "all" else new))
    assert rmse(y, model.predict(X)) < 1.5  # The noise is 1.


def test_a_warm_start_follows_a_level_that_has_moved():
    rng = np.random.default_rng(0)
    old, (X, y), (X_test, y_test) = (shops(rng, 2000, 0, 200) for _ in range(3))
    model = lamella.MLPRegressor(**WARM).fit(*old).fit(X, y + 8)
    assert np.mean(model.predict(X_test) - y_test) == pytest.approx(8, abs=0.3)
    assert "exploding_gradients" not in [finding.kind for finding in model.diagnose()]


@pytest.mark.parametrize("is_warm", [False, True])
def test_validation_rows_that_were_trained_on_give_no_score(is_warm):
    X, y = shops(np.random.default_rng(0), 600, 0, 10)
    model = lamella.MLPRegressor(**WARM | {"max_iter": 2, "engine": "numpy"})
    if is_warm:
        model.fit(X[:500], y[:500])
    count = 400 if is_warm else 500
    assert copy.deepcopy(model).fit(X[:count], y[:count], X_val=X[500:], y_val=y[500:]).validation_
    with pytest.warns(UserWarning, match="has trained on about"):
        assert model.fit(X[:count], y[:count], X_val=X[400:], y_val=y[400:]).validation_ is None


@pytest.mark.parametrize("last_rise", [np.inf, 900])
def test_a_trend_keeps_up_with_monthly_batches_whether_it_goes_on_or_stops(last_rise):
    def rows(count, first, last):
        day = rng.integers(first, last, count)
        X = pd.DataFrame({"day": pd.Timestamp("2021") + pd.to_timedelta(day, "D"), "x": rng.normal(size=count)})
        return X, 0.1 * np.minimum(day, last_rise) + 5 * X.x + rng.normal(0, 5, count)

    rng = np.random.default_rng(0)
    model = lamella.MLPRegressor(n_members=2, engine="numpy", max_iter=15, random_state=0).fit(*rows(800, 0, 730))
    for first in range(730, 1810, 60):
        model.partial_fit(*rows(60, first, first + 60))
    X, y = rows(300, 1810, 1840)
    assert abs(np.mean(model.predict(X) - y)) < 4  # The first fit's trend alone would miss by about 50 or 40.
