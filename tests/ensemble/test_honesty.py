"""Every figure that is shown agrees with the same figure on fresh rows of the same source."""

import functools
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import lamella
from tests.ensemble.tables import SMALL, names
from tests.estimators.common import ignore_drift

pytestmark = ignore_drift
OPTIONS = SMALL | {"max_iter": 25, "n_members": 4, "engine": "native"}


def population(rows, seed):
    """One row in ten is bad. Large accounts are a fifth of all, and their amounts are far noisier."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=rows), "large": 1.0 * (rng.random(rows) < 0.2), "b": rng.normal(size=rows)})
    labels = np.where(1.5 * X.a + X.large + rng.logistic(size=rows) > 3.2, "bad", "good")
    amounts = X.a + 4 * X.large + rng.normal(size=rows) * np.where(np.abs(X.b) > 1.5, 3, 1)
    return X, labels, amounts.to_numpy()


FRESH, LABELS, AMOUNTS = population(30_000, 1)


@functools.cache
def classifier(how):
    X, y, _ = population(12_000, 0)
    if how == "balanced":
        return lamella.MLPClassifier(class_weight="balanced", **OPTIONS).fit(X[:6000], y[:6000])
    kept = (y == "bad") | (np.arange(12_000) % 5 == 0)  # One good row in five stands for five.
    return lamella.MLPClassifier(**OPTIONS).fit(
        X[kept], pd.Series(y[kept], name="risk"), np.where(y[kept] == "bad", 1, 5)
    )


@functools.cache
def regressor():
    """Small accounts and calm ones are sampled thinly."""
    X, _, y = population(24_000, 0)
    chance = np.where(X.large, 1, 0.3) * np.where(np.abs(X.b) > 1.5, 1, 0.35)
    kept = np.random.default_rng(2).random(24_000) < chance
    return lamella.MLPRegressor(**OPTIONS).fit(X[kept], y[kept], 1 / chance[kept])


@pytest.mark.parametrize("how", ["sampled", "balanced"])
def test_scores_and_thresholds_describe_the_population(how):
    model = classifier(how)
    chances = model.predict_proba(FRESH)
    is_bad = LABELS == "bad"
    costs = np.where(is_bad, 1 / is_bad.mean(), 1 / (1 - is_bad.mean())) if how == "balanced" else None
    true = {
        "loss": metrics.log_loss(LABELS, chances, sample_weight=costs),
        "accuracy": model.score(FRESH, LABELS),
        "auc": metrics.roc_auc_score(is_bad, chances[:, 0]),
        "average_precision": metrics.average_precision_score(is_bad, chances[:, 0]),
    }
    assert model.validation_ == pytest.approx(true, abs=0.06)
    baseline = model.model_.evaluation.worst.baseline
    assert baseline["accuracy"] == pytest.approx(1 - is_bad.mean(), abs=0.02)
    assert (baseline["loss"] == pytest.approx(np.log(2))) == (how == "balanced")
    lines = pd.DataFrame(model.thresholds_).query("flagged > 0.04")
    assert len(lines) > 2
    for line in lines.itertuples():
        flagged = chances[:, 1] < line.threshold
        found = [flagged.mean(), is_bad[flagged].mean(), flagged[is_bad].mean()]
        # The highest threshold flags only about twenty of the sampled good rows, so its precision is rough.
        assert [line.flagged, line.precision, line.recall] == pytest.approx(found, abs=0.09)
        assert line.label == "bad"


def test_probabilities_that_do_not_come_true_are_a_finding():
    assert not classifier("sampled").diagnose(FRESH, LABELS)
    (finding,) = classifier("balanced").diagnose()
    claimed, observed = map(int, re.search(r"(\d+)% for 'bad' came true (\d+)%", finding.evidence).groups())
    is_near = np.abs(classifier("balanced").predict_proba(FRESH)[:, 0] - claimed / 100) < 0.05
    assert np.mean(LABELS[is_near] == "bad") == pytest.approx(observed / 100, abs=0.07)
    rows = np.flatnonzero((LABELS == "bad") | (np.arange(30_000) % 5 == 0))
    kinds = [
        {finding.kind for finding in classifier("sampled").diagnose(FRESH.iloc[rows], LABELS[rows], weight)}
        for weight in (None, np.where(LABELS[rows] == "bad", 1, 5))
    ]
    assert "miscalibrated" in kinds[0]
    assert not kinds[1]


def test_errors_intervals_base_values_and_importances_describe_the_population():
    model = regressor()
    assert model.validation_["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(AMOUNTS, model.predict(FRESH)), rel=0.06
    )
    quantiles = model.predict_quantiles(FRESH, [0.05, 0.25, 0.75, 0.95])
    assert (AMOUNTS[:, None] < quantiles).mean(axis=0) == pytest.approx([0.05, 0.25, 0.75, 0.95], abs=0.03)
    why = model.explain(FRESH[:1000])
    assert why.base_values[0] == pytest.approx(AMOUNTS.mean(), abs=0.2)
    sizes = np.abs(why.values).mean(axis=0)
    np.testing.assert_allclose(model.feature_importances_, sizes / sizes.sum(), atol=0.05)


@pytest.mark.parametrize("rare", ["flag", "category", "amount"])
def test_a_rare_value_that_matters_has_its_importance(rare):
    rng = np.random.default_rng(0)
    is_rare = rng.random(6000) < 0.01
    cells = {
        "flag": is_rare,
        "category": np.where(is_rare, "z", rng.choice(list("abc"), 6000)),
        "amount": is_rare * rng.random(6000),
    }
    X = pd.DataFrame({"x": rng.normal(size=6000), "rare": cells[rare]})
    model = lamella.MLPRegressor(**OPTIONS).fit(X, X.x + 80 * is_rare + rng.normal(0, 0.3, 6000))
    assert 0.38 < model.feature_importances_[1] < 0.72  # Each column moves a prediction by about 0.8 on average.


def test_a_rating_lies_within_its_scale_and_its_interval():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    model = lamella.MLPRegressor(**OPTIONS).fit(
        X, np.clip(np.round(4 + 1.5 * X[:, 0] + rng.normal(0, 0.4, 1500)), 1, 5)
    )
    predicted = model.predict(2 * X)
    low, high = model.predict_interval(2 * X).T
    assert (predicted.min(), predicted.max()) == (1, 5)
    assert ((low <= predicted) & (predicted <= high)).all()


def test_thresholds_are_from_later_rows_where_those_score_worst():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=2000), "x": rng.normal(size=2000)})
    model = lamella.MLPClassifier(**OPTIONS).fit(X, X.x * np.cos(np.arange(2000) / 110) > 0)
    assert model.validation_ == model.validations_["later"]
    line = pd.DataFrame(model.thresholds_).set_index("threshold").loc[0.5]
    assert line.precision == pytest.approx(model.validation_["accuracy"], abs=0.1)
    assert line.precision < model.validations_["random"]["accuracy"] - 0.15


def test_a_forecast_is_set_beside_its_own_series_last_week():
    rng = np.random.default_rng(0)
    sales = np.cumsum(rng.normal(size=(400, 4)), axis=0) + rng.normal(0, 30, (7, 4))[np.arange(400) % 7]
    days = pd.date_range("2021-01-01", periods=400)
    X = pd.DataFrame({"day": days.repeat(4), "offer": rng.integers(2, size=1600), "shop": names("S", range(4)) * 400})
    model = lamella.MLPRegressor(**OPTIONS | {"max_iter": 3}).fit(X, sales.ravel())
    errors = [sales[origin : origin + 60] - sales[origin - 7 + np.arange(60) % 7] for origin in (220, 280, 340)]
    assert model.validations_["later"]["naive_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    (finding,) = (finding for finding in model.diagnose() if finding.kind == "worse_than_naive_forecast")
    assert "the last week's value for each 'shop'" in finding.evidence


def test_errors_that_grow_from_origin_to_origin_are_not_averaged_away():
    X = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=1150)})
    y = np.exp(np.arange(1150) / 250) * np.random.default_rng(0).normal(size=1150)
    model = lamella.MLPRegressor(**OPTIONS).fit(X[:1000], y[:1000])
    assert model.validation_["rmse"] == pytest.approx(np.sqrt(np.mean(y[850:1000] ** 2)), rel=0.1)
    assert "errors_grow_with_time" in [finding.kind for finding in model.diagnose()]
    low, high = model.predict_interval(X[1000:]).T
    assert np.mean((low < y[1000:]) & (y[1000:] < high)) > 0.83


def test_a_forecast_that_beats_the_naive_one_has_no_such_finding():
    X = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=600), "x": np.random.default_rng(0).normal(size=600)})
    model = lamella.MLPRegressor(**OPTIONS).fit(X, X.x)
    assert model.validations_["later"]["naive_rmse"] > 0.9
    assert "worse_than_naive_forecast" not in [finding.kind for finding in model.diagnose()]


def test_the_commands_weigh_test_rows(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=1000), "w": np.tile([1, 1e-4], 500)})
    frame = frame.assign(y=frame.x + rng.normal(size=1000) * np.where(frame.w == 1, 0.1, 3), other=1.0)
    frame[:600].to_csv("a.csv", index=False)
    frame[600:].to_csv("b.csv", index=False)
    frame[600:].drop(columns="w").to_csv("bare.csv", index=False)
    train = "train a.csv --target y --weights w --members 2 --hidden 16 --out m.lamella --json"
    assert cli(f"{train} --test-fraction 0.3").json["test"]["rmse"] < 0.3
    tested = cli(f"{train} --test b.csv").json["test"]["rmse"]
    predicted = lamella.load("m.lamella").predict(frame[600:])
    weighted, plain = (
        metrics.root_mean_squared_error(frame.y[600:], predicted, sample_weight=w) for w in (frame.w[600:], None)
    )
    found = [
        cli(f"evaluate m.lamella {rest} --json").json["rmse"] for rest in ("b.csv", "bare.csv", "b.csv --weights other")
    ]
    assert [tested, *found] == pytest.approx([weighted, weighted, plain, plain])
    assert "not a column" in cli("evaluate m.lamella b.csv --weights nope", code=2).err


def test_every_table_and_reason_names_the_rare_class(cli, tmp_path):
    model = classifier("sampled")
    model.report(tmp_path / "a.html", FRESH[:2000], LABELS[:2000])
    page = (tmp_path / "a.html").read_text("utf-8").replace("&#39;", "'")
    assert "<h1>A model of risk</h1>" in page
    assert re.search("<td>a</td>.*the chance of 'bad'.*Higher values (mostly )?raise it", page)
    assert all(words in page for words in ("flagged as 'bad'", "For 'bad'. On the dotted", "precision for 'bad'"))
    assert "<td>large</td><td>1</td>" not in page  # Its loss is high, but only as its base rate is.
    assert model.explain(FRESH[:1]).output_names == "good"
    model.save("m.lamella")
    FRESH[:1].assign(a=3).to_csv("a.csv", index=False)
    reason, effect, on = cli("predict m.lamella a.csv --explain 1").out.splitlines()[1].split(",")[-3:]
    assert (reason, float(effect) > 0.3, on) == ("a = 3", True, "bad")


def test_a_text_is_not_credited_with_the_targets_that_it_has_learned_by_heart(tmp_path):
    def reviews(rng, rows):
        likes = rng.integers(2, size=rows)
        words = ["".join(letters) for letters in np.random.default_rng(9).choice(list("abcdefghij"), (2000, 5))]
        texts = [" ".join([*rng.choice(words, 12), ["awful", "great"][like]]) for like in likes]
        X = pd.DataFrame({"review": texts, "x": rng.normal(size=rows)})
        return X, 1.2 * likes + X.x.to_numpy() + rng.normal(size=rows)

    rng = np.random.default_rng(0)
    X, y = reviews(rng, 600)
    model = lamella.MLPRegressor(**SMALL).fit(X, y)
    true = np.abs(model.explain(reviews(rng, 400)[0]).values).mean(axis=0)
    assert np.abs(model.explain(X).values[:, 0]).mean() > 1.25 * true[0]
    assert model.feature_importances_[0] == pytest.approx(true[0] / true.sum(), rel=0.15)
    model.report(tmp_path / "r.html", X, y)
    (shown,) = re.findall(
        r"review</td>\s*<td[^>]*>([\d.]+)</td>\s*<td[^>]*>the prediction", (tmp_path / "r.html").read_text()
    )
    assert float(shown) == pytest.approx(true[0], rel=0.2)
