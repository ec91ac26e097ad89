import copy
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from lamella.ensemble import encoded as rows
from lamella.features.columns.identifiers import MOST_LEVELS
from tests.estimators.common import CLASS, FRAME, LABEL, X, classifier, ignore_drift, plain


@pytest.fixture(scope="module", params=["table", "plain"])
def model(request):
    return (classifier if request.param == "table" else plain)().fit(FRAME, LABEL)


def test_columns_are_found_by_name(model):
    shuffled = FRAME.assign(extra="x").iloc[:, ::-1]
    np.testing.assert_array_equal(model.predict_proba(shuffled), model.predict_proba(FRAME))
    with pytest.raises(ValueError, match="'colour'"):
        model.predict(FRAME.drop(columns="colour"))


def test_unseen_categories_share_one_code(model):
    with pytest.warns(UserWarning, match="unseen value"):
        a, b = (model.predict_proba(FRAME.assign(colour=colour)) for colour in ("mauve", "teal"))
    assert np.isfinite(a).all()
    np.testing.assert_array_equal(a, b)


def test_a_gap_first_seen_at_predict_touches_no_other_row(model):
    frame = FRAME.copy()
    frame.loc[0, ["size", "colour", "day"]] = None
    got = model.predict_proba(frame)
    assert np.isfinite(got).all()
    np.testing.assert_array_equal(got[1:], model.predict_proba(FRAME)[1:])


def test_a_row_alone(model):
    assert model.predict(FRAME[7:8]).shape == (1,)
    np.testing.assert_allclose(model.predict_proba(FRAME[7:8])[0], model.predict_proba(FRAME)[7], atol=1e-6)


def test_huge_values_and_infinity(model):
    with pytest.warns(UserWarning, match="far outside"):
        assert np.isfinite(model.predict_proba(FRAME.assign(size=1e20))).all()
    scores = [classifier().fit(scale * X, CLASS).validation_["loss"] for scale in (1, 1e20)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    for attempt in (model.predict, lambda frame: classifier().fit(frame, LABEL)):
        with pytest.raises(ValueError, match="'noise' holds inf"):
            attempt(FRAME.assign(noise=np.inf))


@pytest.mark.parametrize("make", [classifier, plain])
def test_constant_columns(make):
    frame = FRAME.assign(same=0.1, gappy=[np.nan, *[7] * 299], empty=np.nan)
    model = make(max_iter=40).fit(frame, LABEL)
    assert model.score(frame, LABEL) > 0.9
    np.testing.assert_array_equal(model.predict_proba(frame.assign(same=1e6, empty=3)), model.predict_proba(frame))


def test_a_timestamp_keeps_its_detail():
    assert classifier().fit(1.7e12 + X, CLASS).validation_["accuracy"] > 0.65


GAPPY = FRAME.assign(colour=FRAME.colour.where(X[:, 1] < 1), day=FRAME.day.where(X[:, 1] > -1))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"colour": "category"}),
        lambda frame: frame.assign(day=frame.day.dt.date, size=frame["size"].map(decimal.Decimal)),
        lambda frame: frame.assign(day=frame.day.dt.tz_localize("UTC")),
        lambda frame: frame.assign(day=frame.day.dt.strftime("%d %b %Y"), noise=frame.noise.map(repr)),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
    ],
)
def test_every_kind_of_frame_gives_the_same_model(convert):
    other = convert(GAPPY.copy())
    expected = classifier(max_iter=2).fit(GAPPY, LABEL).predict_proba(GAPPY)
    np.testing.assert_array_equal(classifier(max_iter=2).fit(other, LABEL).predict_proba(other), expected)


@pytest.mark.parametrize(
    "convert", [np.float32, np.ndarray.tolist, pd.DataFrame, scipy.sparse.csc_array, scipy.sparse.coo_matrix]
)
def test_every_kind_of_matrix_gives_the_same_model(convert, monkeypatch):
    x = np.maximum(X, 0)
    expected = classifier(max_iter=2).fit(x, CLASS).predict_proba(x)
    monkeypatch.setattr(rows, "_DENSE_VALUES", 400)
    np.testing.assert_allclose(
        classifier(max_iter=2).fit(convert(x), CLASS).predict_proba(convert(x)), expected, atol=1e-6
    )


def test_a_sparse_matrix_is_never_dense_whole(monkeypatch):
    monkeypatch.setattr(rows, "_DENSE_VALUES", 2**18)
    x = scipy.sparse.eye_array(12_000, 1000, format="csr")
    model = plain(max_iter=1, engine="numpy")
    tracemalloc.start()
    model.fit(x, np.arange(12_000) % 2).predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000 * 1000 * 4


@ignore_drift
def test_the_callers_data_is_never_changed():
    inputs = (
        FRAME.assign(day=FRAME.day.where(X[:, 1] > -1)),
        np.where(X > 1, np.nan, X),
        X.tolist(),
        LABEL.copy(),
        np.arange(300.0),
    )
    before = copy.deepcopy(inputs)
    for x in inputs[:3]:
        classifier(max_iter=1, class_weight="balanced").fit(x, *inputs[3:]).predict(x)
    pd.testing.assert_frame_equal(inputs[0], before[0])
    for after, original in zip(inputs[1:], before[1:], strict=True):
        np.testing.assert_array_equal(after, original)


def test_levels_are_bounded_and_identifiers_ignored():
    n = np.arange(3000)
    frame = pd.DataFrame({"town": [f"t{i % 500}" for i in n], "name": [f"n{i}" for i in n], "customer_id": n, "t": n})
    model = classifier(max_iter=1).fit(frame, n % 2)
    assert model.columns_ == {"town": "category", "name": "ignored", "customer_id": "ignored", "t": "numeric"}
    assert model.networks_[0][1].in_features < 20
    assert plain(max_iter=1).fit(frame, n % 2).networks_[0][0].in_features == 1 + MOST_LEVELS
