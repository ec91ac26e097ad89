"""Shapley values, monotonic constraints, thresholds and callbacks."""

import io
import itertools

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

import lamella
from lamella.model import explain
from tests.estimators.common import CLASS, FRAME, LABEL, VALUE, X, classifier, ignore_drift, regressor
from tests.features.supervised.test_lookups import ENGLISH, LIKES, SALES, SHOPS
from tests.model.test_storage import MODELS

RNG = np.random.default_rng(0)
LONGER = {"max_iter": 60, "hidden_layer_sizes": (32, 32)}
pytestmark = ignore_drift


@pytest.mark.parametrize("name", MODELS)
def test_values_add_up_to_the_prediction(name, tmp_path):
    model, rows = MODELS[name]()
    why = model.explain(rows[:3])
    predicted = getattr(model, "predict_proba", model.predict)(rows[:3])
    is_binary = model.model_.head.task == "binary"
    np.testing.assert_allclose(
        why.values.sum(axis=1) + why.base_values, predicted[:, 1] if is_binary else predicted, atol=1e-9
    )
    assert why.data.shape == why.values.shape[:2] == (3, len(why.feature_names))
    model.save(tmp_path / "a.lamella")
    np.testing.assert_array_equal(lamella.load(tmp_path / "a.lamella").explain(rows[2:3]).values, why.values[2:])
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_against_the_definition(monkeypatch):
    model = regressor().fit(X, VALUE * X[:, 2])
    background = model.model_.predictor.background["numeric"]
    assert not np.isin(background, X).any()

    def worth(known):
        return model.predict(np.where(np.isin(range(3), known), X[0], background)).mean()

    orders = list(itertools.permutations(range(3)))
    gains = [[worth(o[: o.index(c) + 1]) - worth(o[: o.index(c)]) for c in range(3)] for o in orders]
    np.testing.assert_allclose(model.explain(X[:1]).values[0], np.mean(gains, axis=0), atol=1e-9)
    monkeypatch.setattr(explain, "_MOST_EXACT", 0)
    np.testing.assert_allclose(model.explain(X[:1]).values[0], np.mean(gains, axis=0), atol=0.02)


def test_against_a_known_function():
    x = RNG.uniform(-1, 1, (3000, 8))
    slopes = np.array([3, -2, 1, 0, 0, 0, 0, 0])
    model = regressor(**LONGER).fit(x, x @ slopes)
    np.testing.assert_allclose(model.explain(x[:50]).values, x[:50] * slopes, atol=0.2)
    np.testing.assert_allclose(model.feature_importances_, np.abs(slopes) / 6, atol=0.04)


def test_text_and_large_categories_are_explained_as_whole_columns():
    frame = ENGLISH.assign(shop=SHOPS.shop[:600])
    why = classifier().fit(frame, LIKES).explain(frame[:20])
    assert list(why.feature_names) == ["review", "id", "shop"]
    assert ((why.values[:, 0] > 0) == LIKES[:20]).all()
    assert not why.values[:, 1].any()
    model = regressor().fit(SHOPS, SALES)
    why = model.explain(SHOPS[:5])
    np.testing.assert_allclose(why.values.sum(axis=1) + why.base_values, model.predict(SHOPS[:5]))


def test_the_command_line_gives_chief_reasons_as_inert_text(cli):
    FRAME.rename(columns={"size": "=size"}).assign(y=5 * X[:, 0]).to_csv("a.csv", index=False)
    cli("train a.csv --target y --out m --hidden 16 --members 2 --epochs 20 --increasing =size")
    found = pd.read_csv(io.StringIO(cli("predict m a.csv --explain 2").out))
    large = np.abs(X[:, 0]) > 1
    assert found.reason_1[large].str.startswith("'=size = ").all()
    assert (np.sign(found.effect_1) == np.sign(X[:, 0]))[large].all()
    assert (found.effect_1.abs() >= found.effect_2.abs()).all()


@pytest.mark.parametrize(("make", "y"), [(regressor, np.sin(3 * X[:, 0]) + X[:, 1]), (classifier, LABEL)])
def test_a_constraint_holds_everywhere_even_against_the_data(make, y, tmp_path):
    model = make(monotonic_cst={"size": -1, "noise": 1, "day": 1}).fit(FRAME, y)
    model.save(tmp_path / "a.lamella")
    model = lamella.load(tmp_path / "a.lamella")
    model.export(tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    line = np.r_[-1e9, -50, np.linspace(-4, 4, 200), 50, 1e9]
    days = pd.date_range("2020-01-01", periods=len(line), freq="13D")
    for row, (name, values) in itertools.product(range(3), {"size": -line, "noise": line, "day": days}.items()):
        rows = FRAME.iloc[[row] * len(line)].assign(**{name: values})
        predicted = model.predict_proba(rows)[:, 1] if make is classifier else model.predict(rows)
        assert np.diff(predicted).min() > -1e-6
        rows = rows.assign(day=(rows.day - pd.Timestamp(0)) / pd.Timedelta("1s"))
        exported = session.run(None, {k: rows[[k]].to_numpy(object if k == "colour" else float) for k in rows})[-1]
        np.testing.assert_allclose(exported[:, 1] if make is classifier else exported, predicted, atol=1e-4)


def test_a_true_constraint_leaves_other_columns_and_interactions_free():
    x = RNG.uniform(0, 1, (3000, 2))
    y = x[:, 0] ** 2 * (1 + x[:, 1]) + np.sin(6 * x[:, 1])
    assert regressor(**LONGER, monotonic_cst=[1, 0]).fit(x, y).validation_["r2"] > 0.995


@pytest.mark.parametrize(
    ("constraint", "y", "message"),
    [
        ({"colour": 1}, LABEL, "'colour' is category"),
        ({"size": 1}, CLASS, "two classes"),
        ({"size": 2}, LABEL, "from -1 to 1"),
        ({"weight": 1}, LABEL, "not a column"),
        ([1], LABEL, "each column"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(constraint, y, message):
    with pytest.raises(ValueError, match=message):
        classifier(monotonic_cst=constraint).fit(FRAME, y)


def test_a_rare_class_gets_thresholds_and_a_reason_why_nobody_is_flagged(cli):
    x = RNG.normal(size=(6000, 2))
    y = RNG.random(6000) < 0.004 * np.exp(x[:, 0])
    model = classifier(n_members=5).fit(x, y)
    table = pd.DataFrame(model.thresholds_)
    assert len(table) > 2
    for line in table.itertuples():
        flagged = model.oob_decision_function_[:, 1] >= line.threshold
        expected = [flagged.mean(), precision_score(y, flagged), recall_score(y, flagged), y[flagged].mean() / y.mean()]
        assert [line.flagged, line.precision, line.recall, line.lift] == pytest.approx(expected)
    with pytest.warns(UserWarning, match="No row is predicted as True"):
        model.predict(x)
    model.save("m")
    pd.DataFrame(x, columns=["x0", "x1"]).to_csv("a.csv", index=False)
    assert "--threshold" in cli("predict m a.csv").err
    found = pd.read_csv(io.StringIO(cli("predict m a.csv --threshold 0.01").out))
    assert found.prediction.any()
    assert (found.prediction == (found.probability_True >= 0.01)).all()


def test_a_callback_follows_the_epochs_and_can_end_the_fit(tmp_path):
    seen = []
    model = classifier(max_iter=5, callbacks=[lambda run: seen.append(run.history[-1]["epoch"])]).fit(X, CLASS)
    assert seen == [1, 2, 3, 4, 5]
    model.save(tmp_path / "a.lamella")

    def prune(run):
        raise LookupError("pruned")

    with pytest.raises(LookupError, match="pruned"):
        classifier(callbacks=[prune]).fit(X, CLASS)
