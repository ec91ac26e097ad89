"""Drift is a finding that names the columns that have moved, and is silent on fresh rows of the same source."""

import numpy as np
import pandas as pd
import pytest

import lamella
from tests.ensemble.tables import SMALL, WORDS, names


def month(rows, start="2024-01-01", days=730, seed=0):
    rng = np.random.default_rng(seed)
    when = pd.Timestamp(start) + pd.to_timedelta(rng.integers(days, size=rows), "D")
    columns = {
        "day": when,
        "warmth": -np.cos(when.day_of_year / 58) + rng.normal(0, 0.1, rows),
        "income": rng.lognormal(10, 1, rows).round() * (rng.random(rows) > 0.05),
        "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 90, rows)),
        "refund": (rng.random(rows) < 0.06) * rng.random(rows),
        "plan": rng.choice(["basic", "plus", "pro"], rows, p=[0.7, 0.25, 0.05]),
        "product": names("P", rng.zipf(1.3, rows) % 5000),
        "note": [" ".join(words) for words in rng.choice(WORDS, (rows, 6))],
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def model():
    X = month(4000)
    return lamella.MLPRegressor(**SMALL | {"engine": "native"}).fit(X, np.log1p(X.income) + X.age.fillna(0) / 100)


def drift(model, X):
    return " ".join(finding.evidence for finding in model.diagnose(X) if finding.kind == "drift")


@pytest.mark.parametrize("rows", [1, 3, 12, 100, 20_000])
def test_fresh_rows_and_a_later_month_bring_no_finding(model, rows):
    for seed in range(1, 2 if rows > 100 else 12):
        assert not drift(model, month(rows, seed=seed))
        assert not drift(model, month(rows, "2028-01-01", 30, seed))


def test_a_healthy_month_brings_no_warning(model):
    assert np.isfinite(model.predict(month(3000, "2028-01-01", 30, 1))).all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X: {"income": 0.0}, "'income' is (at most )?0 in 100% of these rows, against [456]% in training"),
        (lambda X: {"income": 3 * X.income}, "'income' is (under|at most)"),
        (lambda X: {"refund": 0.0}, "'refund' is"),
        (lambda X: {"age": X.age.where(X.index % 2 == 0)}, "'age' (is a gap|has a value)"),
        (lambda X: {"plan": X.plan.replace("plus", "pro")}, "'plan' is '(plus|pro)'"),
        (lambda X: {"product": "X" + X["product"]}, "'product' is new to the model in 100%"),
        (lambda X: {"note": "ok"}, "'note' is .* bytes long"),
    ],
)
def test_a_column_that_has_moved_is_named_alone(model, change, words):
    X = month(2000, seed=1)
    evidence = drift(model, X.assign(**change(X)))
    assert pd.Series([evidence]).str.match(words).item(), evidence
    assert evidence.count("of these rows") == 1


@pytest.mark.filterwarnings("ignore:.*can only guess there")
def test_columns_are_ranked_by_their_effect_in_every_interface(model, cli):
    X = month(1000, seed=1)
    X = X.assign(plan="pro", income=X.income / 30)
    model.save("m.lamella")
    X.to_csv("a.csv", index=False)
    model.report("a.html", X, np.log1p(X.income))
    with open("a.html", encoding="utf-8") as page:
        texts = [drift(lamella.load("m.lamella"), "a.csv"), cli("predict m.lamella a.csv").err, page.read()]
    for text in texts:
        assert text.replace("&#39;", "'").index("'income' is") < text.replace("&#39;", "'").index("'plan' is 'pro'")
