"""A guess proposes, and held-out rows decide."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.metrics import root_mean_squared_error as rmse

import lamella
from lamella.ensemble import backtest
from lamella.ensemble.validation.subjects import guessed_subject
from lamella.ensemble.validation.times import Time, guessed_time
from lamella.features.columns.kinds import infer_columns
from tests.ensemble.tables import SMALL, names, stores
from tests.ensemble.test_laws import assert_alike_in_every_runtime
from tests.ensemble.test_rows import settled
from tests.estimators.common import ignore_drift

pytestmark = ignore_drift
LONGER = SMALL | {"max_iter": 40, "n_members": 4, "hidden_layer_sizes": (32, 32), "engine": "native"}


def guessed(guess, X):
    rows = settled(X, np.arange(len(X)) / 3, classifies=False)
    return guess(rows, infer_columns(rows.X))


def days(numbers):
    return pd.Timestamp("2022-01-01") + pd.to_timedelta(numbers, "D")


def test_a_subject_that_other_columns_give_away_proposes_and_a_name_only_adds_a_score():
    rng = np.random.default_rng(0)
    X = stores(rng, 1000)[0].assign(**{f"idle{at}": rng.normal(size=1000) for at in range(8)})
    found = guessed(guessed_subject, X)
    assert (found.column.name, found.proposes) == ("store", True)
    bare = X[["x"]].assign(patient=names("P", X.store))
    assert not guessed(guessed_subject, bare).proposes
    assert guessed(guessed_subject, bare.rename(columns={"patient": "shelf"})) is None


def test_the_time_is_the_sorted_date_or_else_the_latest():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"joined": days(-rng.integers(900, size=300)), "ordered": days(rng.integers(90, size=300))})
    assert guessed(guessed_time, X).column.name == "ordered"
    assert guessed(guessed_time, X.sort_values("joined")).column.name == "joined"


def test_each_trial_in_time_is_scored_on_rows_after_all_its_training_rows():
    rows = settled(pd.DataFrame({"day": days(np.arange(400) // 4)}), np.arange(400.0), classifies=False)
    trials = Time(0, infer_columns(rows.X)[0]).trials(rows, 0)
    assert [(len(earlier), len(later)) for earlier, later in trials] == [(340, 60), (280, 60), (220, 60)]
    assert all(rows.y[earlier].max() < rows.y[later].min() for earlier, later in trials)


@pytest.mark.parametrize("form", ["numbers", "names", "groups"])
def test_known_and_new_stores_are_both_served_and_both_scores_come_true(form, tmp_path):
    def spelled(X):
        return X.assign(store=names("S", X.store)) if form == "names" else X

    rng = np.random.default_rng(0)
    X, y = stores(rng, 1500)
    known, new = stores(rng, 1000), stores(rng, 1000, first=500)
    model = lamella.MLPRegressor(**LONGER).fit(spelled(X), y, groups=X.store if form == "groups" else None)
    for name, (rows, truth), best in (("random", known, 1), ("new_groups", new, np.std(new[1] - new[0].x))):
        error = rmse(truth, model.predict(spelled(rows)))
        assert error < 1.25 * best
        assert model.validations_[name]["rmse"] == pytest.approx(error, rel=0.25)
        low, high = model.predict_interval(spelled(rows)).T
        assert 0.8 < np.mean((low < truth) & (truth < high)) < 0.99
    both = spelled(pd.concat([known[0][:5], new[0][:5]]))
    assert_alike_in_every_runtime(model, both, tmp_path)
    why = model.explain(both)
    np.testing.assert_allclose(why.base_values + why.values.sum(axis=1), model.predict(both), atol=1e-3)


def test_specialists_answer_for_new_stores_and_leave_the_others_as_they_were(monkeypatch):
    for test in ("_gains", "_always_gains"):
        monkeypatch.setattr(backtest, test, lambda *records: True)
    rng = np.random.default_rng(0)
    X, y = stores(rng, 1500)
    X = X.assign(store=np.where(X.store < 10, X.store, X.store + 1000).astype(str)).astype({"store": "category"})
    model = lamella.MLPClassifier(**LONGER).fit(X, y > 0)
    assert [member.setting for member in model.model_.predictor.members] == ["random"] * 4 + ["new_groups"] * 4
    new = X.assign(store="new")
    before = [model.predict_proba(rows) for rows in (X, new)]
    np.testing.assert_allclose(np.exp(model.predict_log_proba(new)), before[1], atol=1e-6)
    model.networks_[-1][-1].bias += 3
    np.testing.assert_array_equal(model.predict_proba(X), before[0])
    assert (model.predict_proba(new)[:, 1] > before[1][:, 1]).all()


@pytest.mark.parametrize("matters", [False, True])
def test_days_get_statistics_only_if_held_out_rows_gain(matters, tmp_path):
    rng = np.random.default_rng(0)
    day = rng.integers(300, size=4000)
    X = pd.DataFrame({"day": days(day), "x": rng.normal(size=4000)})
    y = X.x + matters * rng.normal(0, 3, 300)[day] + rng.normal(size=4000)
    model = lamella.MLPRegressor(**LONGER).fit(X[:3000], y[:3000])
    assert bool(model.model_.encoder.lookups) == matters
    assert rmse(y[3000:], model.predict(X[3000:])) < 1.15
    later = X.assign(day=days(day + 300))
    assert rmse(X.x, model.predict(later)) < (1.2 if matters else 0.4)
    assert_alike_in_every_runtime(model, pd.concat([X[:5], later[:5]]), tmp_path)


def test_a_classifier_is_no_surer_of_later_rows_than_they_bear_out(tmp_path):
    """What a column tells fades with time, and ends where training does."""
    rng = np.random.default_rng(1)
    day = np.sort(rng.integers(1000, size=8000))
    X = pd.DataFrame({"day": days(day), "x": rng.normal(size=8000), "u": rng.normal(size=8000)})
    slope = np.interp(day, [0, 800], [8, 0.8])
    y = slope * X.x + rng.logistic(size=8000) > 0
    model = lamella.MLPClassifier(**LONGER).fit(X[day < 800], y[day < 800])
    later = X[day >= 800]
    assert log_loss(y[day >= 800], model.predict_proba(later)) < 1.03 * log_loss(y[day >= 800], expit(0.8 * later.x))
    assert_alike_in_every_runtime(model, pd.concat([X[:5], later[-5:]]), tmp_path)


@pytest.mark.parametrize("as_number", [False, True])
def test_the_time_can_be_named(as_number, cli):
    rng = np.random.default_rng(0)
    day = rng.integers(900, size=1000)
    X = pd.DataFrame({"due": days(2000 + rng.integers(900, size=1000)), "made": day if as_number else days(day)})
    X = X.assign(x=rng.normal(size=1000))
    y = X.x * np.where(day < 760, 1, -1)
    model = lamella.MLPRegressor(time_feature="made", **LONGER).fit(X, y)
    assert model.validations_["later"]["rmse"] > 1.5 * model.validations_["random"]["rmse"]
    X.assign(y=y).to_csv("a.csv", index=False)
    assert "by 'made'" in cli("train a.csv --target y --time made --members 1 --epochs 1 --hidden 4").out


@pytest.mark.parametrize(
    ("name", "message"),
    [("nope", "not a column"), ("town", "have an order"), ("one", "later ones"), (["x"], "one col")],
)
def test_a_time_that_cannot_be_one_is_refused(name, message):
    X = pd.DataFrame({"x": np.arange(60) / 7, "town": ["a", "b"] * 30, "one": 1.0})
    with pytest.raises(ValueError, match=message):
        lamella.MLPRegressor(time_feature=name, **SMALL).fit(X, X.x)


@pytest.mark.parametrize("subgroup", ["category", "number", "date"])
def test_a_trend_goes_on_only_where_every_subgroup_follows_it(subgroup):
    rng = np.random.default_rng(0)
    dose = rng.uniform(0, 1000, 1500)
    falls = rng.random(1500) < 0.15

    def rows(dose, falls):
        kind = np.where(falls, "down", "up") if subgroup == "category" else 1.0 * np.array(falls)
        return pd.DataFrame({"dose": days(dose) if subgroup == "date" else dose, "kind": kind})

    model = lamella.MLPRegressor(**LONGER).fit(
        rows(dose, falls), np.where(falls, -1, 1) * dose / 30 + rng.normal(size=1500)
    )
    at_the_edge, beyond = model.predict(rows([999, 1500], [True, True]))
    assert beyond < at_the_edge + 3


def test_a_column_that_was_empty_in_training_may_hold_anything_later():
    X = pd.DataFrame({"x": np.arange(60) / 7, "note": np.nan, "remark": None})
    model = lamella.MLPRegressor(**SMALL).fit(X, X.x)
    np.testing.assert_array_equal(model.predict(X.assign(note="called", remark=3)), model.predict(X))


def test_two_years_are_enough_to_tell_a_trend_from_a_season():
    def rows(first, last):
        days = rng.integers(first, last, 800)
        return pd.DataFrame({"day": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D")}), 0.1 * days

    rng = np.random.default_rng(0)
    X, y = rows(0, 730)
    model = lamella.MLPRegressor(n_members=2, random_state=0).fit(X, y + rng.normal(0, 5, len(y)))
    later, truth = rows(730, 840)
    assert abs(np.mean(model.predict(later) - truth)) < 2  # Levelling off would miss by 5.5.


def test_shops_of_very_different_sizes_do_not_hide_a_trend():
    def rows(first, last):
        days = rng.integers(first, last, 3000)
        shops = rng.integers(150, size=3000)
        X = pd.DataFrame({"day": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"), "shop": shops.astype(str)})
        return X.assign(shop="S" + X.shop), sizes[shops] + 0.03 * days

    rng = np.random.default_rng(0)
    sizes = rng.normal(0, 60, 150)
    X, y = rows(0, 900)
    model = lamella.MLPRegressor(n_members=2, random_state=0).fit(X, y + rng.normal(size=len(y)))
    later, truth = rows(900, 1200)
    assert abs(np.mean(model.predict(later) - truth)) < 1.5  # Levelling off would miss by 4.5.
