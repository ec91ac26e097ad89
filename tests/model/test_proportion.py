"""A long-tailed target that follows a long-tailed column in a straight line."""

import functools

import numpy as np
import pandas as pd
import pytest

import lamella
from tests.ensemble.tables import SMALL, names
from tests.ensemble.test_laws import assert_alike_in_every_runtime
from tests.estimators.common import ignore_drift

pytestmark = ignore_drift
OPTIONS = SMALL | {"max_iter": 30}


def firms(rows, seed=0):
    """Costs are three times the sales, beside a gap, a date and a large category."""
    rng = np.random.default_rng(seed)
    sales = rng.lognormal(3, 1.3, rows).round(2)
    X = pd.DataFrame(
        {
            "sales": np.where((sales < 30) & (rng.random(rows) < 0.05), np.nan, sales),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=rows), "D"),
            "town": names("T", rng.integers(50, size=rows)),
            "age": rng.normal(size=rows).round(3),
        }
    )
    return X, 3 * sales + 20 * X.age.to_numpy() + rng.normal(0, 5, rows)


@functools.cache
def fitted():
    return lamella.MLPRegressor(**OPTIONS).fit(*firms(800))


def large_firms():
    X, _ = firms(800)
    rows = X[:20].assign(sales=np.linspace(0.3, 0.95, 20) * X.sales.max(), age=0.0)
    return rows, 3 * rows.sales.to_numpy()


def test_the_few_large_rows_lie_on_the_line():
    rows, costs = large_firms()
    np.testing.assert_allclose(fitted().predict(rows), costs, rtol=0.03)


def test_a_line_that_held_out_rows_do_not_bear_out_is_dropped():
    """Costs stop at a cap, which the networks take from a few rows and a line would overshoot."""
    X, _ = firms(800)
    sales = X.sales.fillna(20).to_numpy()
    model = lamella.MLPRegressor(**OPTIONS).fit(X[["sales"]], np.clip(sales, 80, 250))
    np.testing.assert_allclose(model.predict(large_firms()[0][["sales"]]), 250, rtol=0.05)


def test_whole_weights_are_repeated_rows():
    X, y = firms(500)
    weight = np.random.default_rng(1).integers(3, size=500)
    rows = np.repeat(np.arange(500), weight)
    weighted = lamella.MLPRegressor(**OPTIONS).fit(X, y, weight)
    repeated = lamella.MLPRegressor(**OPTIONS).fit(X.iloc[rows], y[rows])
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), rtol=1e-6)


def test_further_training_keeps_the_line():
    rows, costs = large_firms()
    model = lamella.MLPRegressor(**OPTIONS, warm_start=True).fit(*firms(800))
    model.fit(*firms(400, seed=1)).partial_fit(*firms(50, seed=2))
    np.testing.assert_allclose(model.predict(rows), costs, rtol=0.05)


def test_a_file_an_export_and_an_explanation_have_the_line(tmp_path):
    rows, _ = large_firms()
    expected = fitted().predict(rows)
    assert_alike_in_every_runtime(fitted(), rows, tmp_path)
    explanation = fitted().explain(rows)
    assert explanation.values[:, 0] + explanation.base_values == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(("slope", "size"), [(1, 1), (3, 4)])
def test_a_warm_start_follows_another_slope_or_larger_firms(slope, size):
    model = lamella.MLPRegressor(**OPTIONS, warm_start=True).fit(*firms(800))
    X, y = firms(800, seed=1)
    model.fit(X.assign(sales=size * X.sales), y + (slope * size - 3) * X.sales.fillna(15))
    rows = X[:5].assign(sales=np.linspace(0.5, 0.9, 5) * size * X.sales.max(), age=0.0)
    np.testing.assert_allclose(model.predict(rows), slope * rows.sales, rtol=0.05)


def test_a_constraint_that_agrees_with_the_line_keeps_it():
    rows, costs = large_firms()
    model = lamella.MLPRegressor(**OPTIONS, monotonic_cst={"sales": 1}).fit(*firms(800))
    np.testing.assert_allclose(model.predict(rows), costs, rtol=0.05)


def test_networks_with_nothing_left_to_learn_are_no_fault():
    X, _ = firms(800)
    X = X.dropna()
    y = 3 * X.sales + np.random.default_rng(1).normal(0, 5, len(X))
    model = lamella.MLPRegressor(**OPTIONS).fit(X, y)
    assert model.validation_["r2"] > 0.99
    assert not {"no_better_than_baseline", "underfitting"} & {finding.kind for finding in model.diagnose()}


def claims(rows, seed=0):
    """Each town has a rate of its own, by which the sales are multiplied."""
    X, _ = firms(rows, seed)
    X = X.dropna()
    expected = X.sales * (2 + X.town.str[1:].astype(int) % 2 + 0.5 * np.tanh(X.age))
    return X, expected.to_numpy()


def test_small_rows_teach_the_rate_of_large_ones(tmp_path):
    X, y = claims(1500)
    rng = np.random.default_rng(1)
    model = lamella.MLPRegressor(**OPTIONS).fit(X, y * rng.normal(1, 0.03, len(y)), rng.uniform(0.5, 2, len(y)))
    rows = X[:100].assign(sales=X.sales.max() / 2)
    expected = y[:100] / X.sales[:100].to_numpy() * X.sales.max() / 2
    assert np.abs(model.predict(rows) / expected - 1).mean() < 0.08  # One rate for all would miss by 0.2.
    assert_alike_in_every_runtime(model, rows[:20], tmp_path)
    model.partial_fit(*claims(50, seed=2))
    assert np.abs(model.predict(rows) / expected - 1).mean() < 0.08


def test_a_constraint_holds_where_the_errors_grow_with_its_column():
    X, y = claims(800)
    model = lamella.MLPRegressor(**OPTIONS, monotonic_cst={"sales": 1}).fit(X, y)
    rows = X.iloc[np.repeat(np.arange(20), 200)].assign(sales=np.tile(np.geomspace(0.1, 5000, 200), 20))
    assert (np.diff(model.predict(rows).reshape(20, 200)) > -1e-3).all()


def test_a_line_passes_its_trial_where_only_the_few_largest_rows_gain():
    def policies(rows):
        years = rng.lognormal(0, 1.6, rows)
        zones = rng.integers(5, size=rows)
        ages = rng.uniform(18, 80, rows)
        expected = years * (1 + 0.3 * zones) * (1 + ((ages - 50) / 40) ** 2)
        return pd.DataFrame({"years": years, "zone": [f"z{zone}" for zone in zones], "age": ages}), expected

    rng = np.random.default_rng(1)
    X, expected = policies(3000)
    model = lamella.MLPRegressor(n_members=2, random_state=0).fit(X, expected * rng.gamma(1 / 0.09, 0.09, 3000))
    rows, expected = policies(20_000)
    is_large = rows.years.between(X.years.max() / 4, X.years.max())
    assert np.abs(model.predict(rows[is_large]) / expected[is_large] - 1).mean() < 0.15  # With no line, it is 0.3.
