"""Features that a network would miss are found where held-out rows gain from them, and nowhere else."""

import itertools

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import lamella
from lamella.features.supervised.keys import RangeKey
from tests.ensemble.tables import HEADS, SMALL, loss_of, names, table
from tests.ensemble.test_laws import LONGER, fitted, fresh
from tests.estimators.common import ignore_drift

pytestmark = ignore_drift
QUICK = SMALL | {"max_iter": 30}


@pytest.mark.parametrize(
    ("kind", "head", "most"), [("priced", "median", 0.95), ("panel", "binary", 0.38), ("gapped", "binary", 0.4)]
)
def test_the_loss_comes_near_that_of_the_noise(kind, head, most):
    """Without the feature, they are about 1.3, 0.6 and 0.67."""
    assert loss_of(fitted(kind, head), *fresh(kind, head)) < most


def test_an_explanation_gives_the_credit_to_the_number():
    X, _ = fresh("priced", "median")
    explanation = fitted("priced", "median").explain(X[:200])
    product = np.round((X.price[:200] * 100 - 99) / 7)
    assert np.corrcoef(explanation.values[:, 0], np.sin(2 * product**2))[0, 1] > 0.9


def test_a_new_price_gets_a_middling_prediction():
    X, y = fresh("priced", "median")
    model = fitted("priced", "median")
    assert loss_of(model, X.assign(price=X.price + 0.03), y) < 1.1 * np.abs(y - X.x).mean()


def test_the_other_row_of_a_designed_pair_tells_the_class():
    cells = list(itertools.product(range(7), range(8), range(9)))
    X = pd.DataFrame(np.repeat(cells, 2, axis=0), columns=["a", "b", "c"]).map("v{}".format)
    rng = np.random.default_rng(0)
    y = np.tile([0, 1], len(cells))
    X["x"] = rng.normal(size=len(y))
    is_test = rng.random(len(y)) < 0.2
    assert lamella.MLPClassifier(**QUICK).fit(X[~is_test], y[~is_test]).score(X[is_test], y[is_test]) > 0.8


def test_numbers_that_recur_by_chance_get_no_statistics():
    rng = np.random.default_rng(0)
    X = rng.integers(60, size=(1000, 4))
    model = lamella.MLPRegressor(**QUICK).fit(X, X[:, 0] / 20 + rng.normal(size=1000))
    assert not model.model_.encoder.lookups


def test_a_constrained_number_stays_monotonic():
    X, y = table("priced", "amount", 600)
    model = lamella.MLPRegressor(**QUICK, monotonic_cst={"price": 1}).fit(X, y)
    assert np.diff(model.predict(pd.DataFrame({"price": np.arange(90, 800) / 100, "x": 0.0}))).min() >= -1e-6


def test_a_model_of_an_array_still_exports_with_one_input(tmp_path):
    X, y = table("priced", "amount", 600)
    model = lamella.MLPRegressor(**QUICK).fit(X.to_numpy(), y)
    assert model.model_.encoder.lookups
    model.export(tmp_path / "m.onnx")
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": X.to_numpy()})
    np.testing.assert_allclose(found, model.predict(X.to_numpy()), atol=1e-4)


def test_further_training_learns_the_ranks_of_new_groups_and_keeps_the_old():
    X, y = table("panel", "amount", 1000)
    rows, truth = fresh("panel", "amount")
    model = HEADS["amount"].model(**LONGER, warm_start=True).fit(X, y)
    model.fit(X.assign(shop="new " + X.shop), y)
    assert loss_of(model, rows.assign(shop="new " + rows.shop), truth) < 2  # The noise has 1, and the effect 4.
    assert loss_of(model, rows, truth) < 2


def test_a_group_of_three_rows_leaves_no_trace():
    X, y = table("panel", "amount", 1000)
    X.loc[:2, "shop"] = names("rare", [1] * 3)
    ranks = lamella.MLPRegressor(**QUICK).fit(X, y).model_.encoder.lookups[0]
    assert ranks.table.any(axis=1).sum() == 60


@pytest.mark.parametrize("values", [[0.29, 0.57, 1.1, 99.99], [-3.5, 0, 12.25], [0.1234567891, 0.9], [3, 123456789]])
def test_a_number_keeps_its_key_through_rounding(values):
    values = np.array(values, float)
    key = RangeKey.of_numbers(0, values)
    numbers = key.parse(values)
    assert len(set(numbers) - {-1}) == len(values)
    assert numbers.tolist() == [key.parse_plain(value) for value in values.tolist()]
    if key.step < 1:
        np.testing.assert_array_equal(key.parse(values.astype(np.float32).astype(float)), numbers)


def test_held_out_predictions_are_there_when_new_subjects_score_worst():
    X, y = table("subject", "amount", 600)
    model = lamella.MLPRegressor(**QUICK).fit(X, y)
    error = np.sqrt(np.mean((model.oob_prediction_ - y) ** 2))
    assert error == pytest.approx(model.validations_["new_groups"]["rmse"])


@pytest.mark.parametrize("named", [None, [0]])
def test_in_an_array_a_sites_number_meets_the_gaps_too(named):
    def as_array(X):
        return X.assign(site=X.site.str[1:].astype(int)).to_numpy()

    X, y = table("gapped", "binary", 1000)
    model = HEADS["binary"].model(**LONGER, categorical_features=named).fit(as_array(X), y)
    rows, truth = fresh("gapped", "binary")
    assert loss_of(model, as_array(rows), truth) < 0.45
