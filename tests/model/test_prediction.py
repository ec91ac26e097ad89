"""The fitted model as one compiled program."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pandas as pd
import polars
import pytest

import lamella
from lamella import ops
from lamella.features.columns import kinds
from lamella.features.columns.numeric import Numeric
from lamella.model import compiled, heads
from lamella.model.heads.regression import Regression
from tests.estimators.common import CLASS, FRAME, LABEL, VALUE, X, classifier, plain, regressor

ROWS = FRAME.drop(columns="day")


@pytest.fixture(scope="module", params=[ROWS, FRAME], ids=["plain cells", "with a date"])
def fitted(request):
    return classifier(max_iter=3).fit(request.param, CLASS), request.param


def test_rows_in_every_form_give_the_same_bits(fitted):
    model, frame = fitted
    expected, records = model.predict_proba(frame), frame.to_dict("records")
    for rows in (records, frame.to_dict("list"), dict(frame.items()), {k: v.to_numpy() for k, v in frame.items()}):
        np.testing.assert_array_equal(model.predict_proba(rows), expected)
    for at in (0, int(frame.noise.isna().argmax()), 299):
        one = frame[at : at + 1]
        for row in (
            records[at],
            [records[at]],
            frame.iloc[at],
            one,
            polars.from_pandas(one),
            records[at] | {"extra": "x"},
        ):
            np.testing.assert_array_equal(model.predict_proba(row), expected[at : at + 1])
        assert model.predict(records[at]).tolist() == [expected[at].argmax()]


def test_a_row_that_needs_thought_gets_it(fitted):
    model, frame = fitted
    row = frame.iloc[0].to_dict()
    retyped = {name.title(): value for name, value in row.items()} | {
        "Colour": row["colour"].upper(),
        "Size": str(row["size"]),
    }
    np.testing.assert_array_equal(model.predict_proba(retyped), model.predict_proba(row))
    for change, message in (
        ({"colour": "gren"}, "unseen value"),
        ({"size": 99.0}, "far outside"),
        ({"size": None}, "no gaps"),
    ):
        with pytest.warns(UserWarning, match=message):
            model.predict(row | change)
    for bad, message in (
        ({"size": 1.0}, "needs the columns"),
        (row | {"size": np.inf}, "infinite"),
        (row | {"size": [1, 2]}, "one length"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(bad)


@pytest.mark.parametrize("engine", ["auto", "numpy"])
@pytest.mark.parametrize(("make", "y"), [(classifier, LABEL), (plain, np.arange(300) % 11), (regressor, VALUE)])
def test_a_row_has_the_same_bits_alone_and_anywhere_in_a_batch(make, y, engine, monkeypatch):
    model = make(max_iter=2, hidden_layer_sizes=(37, 50), engine=engine).fit(FRAME, y)
    predict = getattr(model, "predict_proba", model.predict)
    expected, order = predict(FRAME), np.random.default_rng(0).integers(300, size=2500)
    for rows in (order[:1], order[:2], order[:17], order):
        np.testing.assert_array_equal(predict(FRAME.iloc[rows]), expected[rows])
    monkeypatch.setattr(compiled, "_WORTH_LARGE", 0)
    np.testing.assert_array_equal(predict(FRAME.iloc[order]), expected[order])


def test_threads_share_a_model(fitted):
    model, frame = fitted
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model.predict_proba, 3 * frame.to_dict("records")))
    np.testing.assert_array_equal(np.vstack(found), np.tile(model.predict_proba(frame), (3, 1)))


def test_a_write_to_a_network_changes_the_prediction_at_any_time():
    model = plain(lamella.MLPRegressor, max_iter=1).fit(X, VALUE)
    (net,) = model.networks_
    before = model.predict(X)
    net[-1].bias[...] += 1
    np.testing.assert_allclose(model.predict(X), before + VALUE.std(), atol=1e-5)


def test_memory_stays_near_the_size_of_the_result():
    rows = np.random.default_rng(0).standard_normal((4000, 3))
    model = classifier(max_iter=1, n_members=3, early_stopping=False).fit(rows[:1000], np.arange(1000))
    for predict, most in ((model.predict_proba, 1.5 * 32e6), (model.predict, 16e6)):
        predict(rows[:2])
        tracemalloc.start()
        predict(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < most  # The probabilities take 32 MB.


@pytest.mark.filterwarnings("ignore:The model has trained on")
def test_the_program_does_not_grow_with_the_table():
    def size(copies):
        wide = {f"{name} {copy}": column for copy in range(copies) for name, column in FRAME.items()}
        # With validation rows of its own, it tries no specialists, which would add to the program.
        return len(
            classifier(max_iter=1).fit(wide, LABEL, X_val=wide, y_val=LABEL).model_.predictor.program().program.nodes()
        )

    assert size(2) == size(9)


@dataclass
class Angle(Numeric):
    kind = "angle"
    width = 2

    @classmethod
    def infer(cls, source):
        return cls.with_values(source)[0] if source.name == "degrees" else None

    @classmethod
    def features(cls, columns, parsed):
        turns = parsed / 360 - ops.floor(parsed / 360)
        return ops.reshape(
            ops.concatenate([turns[:, :, None], abs(turns - 0.5)[:, :, None]], 2), (-1, 2 * len(columns))
        )


@dataclass
class Positive(Regression):
    kind = "positive"
    losses = ("squared_error",)

    def finish(self, blended):
        return ops.maximum(super().finish(blended), 0)


def test_a_new_kind_of_column_and_of_head_need_only_be_registered(tmp_path, monkeypatch):
    """Each is one class. It then trains, predicts, saves, exports and reports."""
    for registry, kind in ((kinds.KINDS, Angle), (heads.HEADS, Positive)):
        registry.insert(0, kind)
    try:
        rows = {"size": X[:, 0], "degrees": 100 * X[:, 1]}
        model = regressor(max_iter=3).fit(rows, VALUE)
        model.save(tmp_path / "m")
        model.export(tmp_path / "m.onnx")
        model.report(tmp_path / "m.html", rows, VALUE)
        predicted = lamella.load(tmp_path / "m").predict(rows)
    finally:
        del kinds.KINDS[0], heads.HEADS[0]
    assert (model.columns_["degrees"], predicted.min()) == ("angle", 0)
    (exported,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {k: v[:, None] for k, v in rows.items()})
    np.testing.assert_allclose(exported, predicted, atol=1e-5)


def test_a_frame_is_predicted_in_blocks():
    frame = pd.DataFrame(np.random.default_rng(0).random((150_000, 100), np.float32)).add_prefix("c")
    model = plain(lamella.MLPRegressor, max_iter=1).fit(frame[:300], VALUE)
    tracemalloc.start()
    predicted = model.predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame.size * 4
    np.testing.assert_array_equal(predicted[-5:], model.predict(frame[-5:]))
