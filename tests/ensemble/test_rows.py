"""Weights, copies and counts are brought to one form."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import lamella
from lamella.ensemble.fitting import rows_and_columns
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.rows import training_rows
from lamella.model.heads import Request, head_for
from lamella.recipes.options import Options
from tests.ensemble.tables import SMALL, names
from tests.estimators.common import ignore_drift


def settled(X, y, weight=None, classifies=True, **options):
    examples = Examples.of(X, y, weight)
    head = head_for(Request(examples.y, classifies, None))
    return rows_and_columns(Options(**options), head, training_rows(examples, head, options.get("class_weight")))[0]


def adverts(rng, showings, count=200):
    rate = rng.beta(2, 4, count)
    clicks = rng.binomial(showings, rate)
    X = pd.DataFrame({"advert": names("A", np.tile(np.arange(count), 2))})
    return X, np.repeat([1, 0], count), np.r_[clicks, showings - clicks], rate


def test_copies_become_one_row_that_stands_for_each_of_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 2))
    given = rng.permutation(np.repeat(np.arange(50), np.arange(50) % 3 + 1))
    rows = settled(X[given], X[given, 0], classifies=False)
    assert len(rows) == 50
    np.testing.assert_array_equal(rows.y[rows.places], X[given, 0])
    np.testing.assert_array_equal(rows.weight[rows.places], given % 3 + 1)


def test_copies_may_differ_in_an_identifier_and_in_a_column_that_is_left_out():
    x = np.random.default_rng(0).normal(size=100)
    X = pd.DataFrame({"x": np.tile(x, 3), "id": range(300), "note": np.arange(300) % 7})
    assert len(settled(X, X.x > 0, ignored_features=["note"])) == 100


@pytest.mark.parametrize("unit", [1, 1 / 60, 1e-4])
def test_counts_become_their_observations(unit):
    X, y, counts, _ = adverts(np.random.default_rng(0), 20)
    rows = settled(X, y, unit * counts)
    assert (len(rows), rows.y.sum()) == (4000, counts[:200].sum())
    np.testing.assert_allclose(rows.weight, unit)


def test_large_counts_are_dealt_into_lots_that_keep_the_targets_together():
    X, y, counts, _ = adverts(np.random.default_rng(0), 10**6)
    rows = settled(X, y, counts)
    assert len(rows) < 2**17
    assert rows.weight @ rows.y == pytest.approx(counts[:200].sum())
    assert (np.bincount(rows.units, rows.y) == 1).all()
    assert (np.bincount(rows.units) == 2).all()


def test_a_few_categories_repeat_by_chance_even_with_no_noise():
    codes = np.random.default_rng(0).integers(40, size=600)
    for y, classifies in ((codes % 3, True), (np.sqrt(codes), False)):
        assert len(settled(pd.DataFrame({"town": names("T", codes)}), y, classifies=classifies)) == 600


def test_oversampled_rows_of_categories_stay_whole_though_some_inputs_recur():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: names("v", rng.integers(6, size=3000)) for name in "abcde"})
    y = rng.random(3000) < 0.05
    given = np.r_[np.arange(3000), rng.choice(np.flatnonzero(y), 2500)]
    rows = settled(X.iloc[given], y[given])
    assert rows.y.sum() == len(X[y].drop_duplicates())


def test_a_surveys_weights_are_no_counts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: names("v", rng.integers(6, size=600)) for name in "abc"})
    assert len(settled(X, rng.integers(2, size=600), rng.integers(500, 5000, 600))) == 600


@pytest.mark.parametrize("parts", ["one row split", "two days"])
def test_counts_stay_counts_when_they_come_in_parts(parts):
    X, y, counts, _ = adverts(np.random.default_rng(0), 25)
    again = np.arange(400) if parts == "two days" else np.array([399])
    weight = np.r_[counts, counts] if parts == "two days" else np.r_[counts[:-1], counts[-1] - 1, 1]
    rows = settled(pd.concat([X, X.iloc[again]]), np.r_[y, y[again]], weight)
    assert rows.count.sum() == weight.sum()


def test_class_weights_are_kept_apart():
    y = np.arange(100) < 10
    rows = settled(np.arange(100.0)[:, None] / 7, y, class_weight="balanced")
    assert (rows.weight == 1).all()
    np.testing.assert_allclose(rows.cost, np.where(rows.y, 5, 5 / 9))


def test_the_plain_recipe_takes_its_rows_as_they_are_and_holds_copies_out_together():
    x = np.random.default_rng(0).normal(size=(40, 1))
    rows = settled(np.tile(x, (2, 1)), np.tile(x[:, 0], 2), classifies=False, recipe="plain")
    assert rows.y.tolist() == 2 * x[:, 0].tolist()
    assert rows.units.tolist() == 2 * list(range(40))


@pytest.mark.parametrize("showings", [60, 5000])
def test_a_model_of_counts_learns_the_rates_and_its_score_comes_true(showings):
    X, y, counts, rate = adverts(np.random.default_rng(0), showings, 100)
    model = lamella.MLPClassifier(**SMALL | {"max_iter": 10, "engine": "native"}).fit(X, y, counts)
    chances = model.predict_proba(X)[:, 1]
    assert np.corrcoef(chances[:100], rate)[0, 1] > 0.85
    true = roc_auc_score(y, chances, sample_weight=np.r_[rate, 1 - rate])
    assert model.validation_["auc"] == pytest.approx(true, abs=0.05)


def test_shares_as_weights_are_learned_as_counts_are():
    X, y, _, rate = adverts(np.random.default_rng(0), 1, 100)
    model = lamella.MLPClassifier(**SMALL | {"max_iter": 20, "engine": "native"}).fit(X, y, np.r_[rate, 1 - rate])
    assert np.corrcoef(model.predict_proba(X[:100])[:, 1], rate)[0, 1] > 0.85
    assert model.validation_["auc"] < 0.8


def test_an_oversampled_class_is_scored_and_intervals_hold_with_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = X[:, 0] + rng.normal(size=3000)
    rare = np.r_[np.arange(500), np.repeat(np.flatnonzero(y[:500] > 2.5), 20)]
    model = lamella.MLPClassifier(**SMALL | {"n_members": 5}).fit(X[rare], np.digitize(y[rare], [0, 2.5]))
    assert np.isfinite(model.oob_decision_function_).all()
    copied = rng.integers(500, size=2000)
    model = lamella.MLPRegressor(**SMALL | {"n_members": 5, "max_iter": 40}).fit(X[copied], y[copied])
    low, high = model.predict_interval(X[500:]).T
    assert np.mean((low < y[500:]) & (y[500:] < high)) == pytest.approx(0.9, abs=0.04)


@ignore_drift
def test_a_stream_keeps_copies_together_and_its_split_follows_the_seed(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(600, 9)), columns=[*"abcdefgh", "y"])
    pd.concat([rows] * 4).assign(id=range(2400)).to_parquet(tmp_path / "a.parquet")
    options = SMALL | {"hidden_layer_sizes": (64, 64), "max_iter": 25, "n_members": 1, "engine": "native"}
    models = [lamella.MLPRegressor(**options | {"random_state": seed}) for seed in (0, 1)]
    scores = [model.fit(tmp_path / "a.parquet", "y", stream=True).model_.evaluation.worst for model in models]
    assert max(each.scores["r2"] for each in scores) < 0.1
    assert scores[0].rows != scores[1].rows


@pytest.mark.parametrize("differ_in", ["number", "time", "case"])
def test_near_copies_are_held_out_together(differ_in):
    """The target is noise, so only a row's own copy could tell it."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd")).assign(town=rng.choice(["oslo", "rome"], 300))
    X = pd.concat([X, X.assign(town=X.town.str.upper()) if differ_in == "case" else X])
    if differ_in != "case":
        X["entry"] = rng.permutation(10**6)[:600].astype("datetime64[s]" if differ_in == "time" else int)
        X.iloc[1, -1] = X.iloc[2, -1]
        X["entry"] = X.entry.mask(np.arange(600) % 100 == 50)
    rows = settled(X, np.tile(rng.integers(2, size=300), 2))
    units = rows.units[rows.places]
    assert (units[:300] == units[300:]).all()
    assert len(set(units)) == 300


def test_a_later_copy_does_not_flatter_the_score_on_later_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.tile(rng.normal(size=(150, 8)), (4, 1)), columns=list("abcdefgh"))
    X["sent"] = (rng.permutation(10**7)[:600] + 16 * 10**8).astype("datetime64[s]")
    model = lamella.MLPRegressor(n_members=1, random_state=0).fit(X, np.tile(rng.normal(size=150), 4))
    assert model.validations_["later"]["r2"] < 0.1


def test_repeat_orders_from_a_catalogue_are_no_copies():
    rng = np.random.default_rng(0)
    products = pd.DataFrame(rng.uniform(1, 90, (60, 5)).round(1), columns=[*"abcd", "fee"])
    X = products.sample(900, replace=True, random_state=0, ignore_index=True)
    X["ordered"] = pd.date_range("2023", periods=900, freq="5h")
    y = X.pop("fee")
    assert lamella.MLPRegressor(n_members=2, random_state=0).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.95
