"""Python, ONNX and C give one answer for one cell."""

import itertools
import unicodedata

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import lamella
from lamella.table.spellings import GAP_WORDS, is_gap_word, looked_up, normal_form
from tests.ensemble.tables import SMALL
from tests.ensemble.test_laws import assert_alike_in_every_runtime
from tests.estimators.common import ignore_drift
from tests.model.export.test_c import assert_c_agrees
from tests.model.export.test_onnx import feed

pytestmark = ignore_drift
RETYPED = {
    "New Haven": "  NEW \t haven\r\n",
    "Münster Süd": "MU\u0308NSTER\u00a0SU\u0308D",
    "Тверь": "ТВЕРЬ",
    "7": "007",
    "-3.5": "-03,50",
    "0.25": "25 %",
    "Acme Inc": " ACME INC.",
    "St. John's": "st. john’s",
    "東京 駅": "東京\u3000駅",
    "2024-01-01 10:00": "2024-01-01T10:00:00",
    "서울": unicodedata.normalize("NFD", "서울"),
}
PIECES = ["", "0", "7", "-", ".", ",", " ", "\t", "\u202f", "a", "B", "é", "na"]
JUMBLED = sorted({"".join(each) for each in np.random.default_rng(0).choice(PIECES, (1500, 5)).tolist()})


def test_normal_forms():
    forms = {" A  b\u00a0C. ": "a b c", "-007,50": "-7.5", "100.0": "100", "00": "0", "...": "...", "É 07": "É 07"}
    assert {text: normal_form(text) for text in forms} == forms
    assert all(is_gap_word(text) == (normal_form(text) in GAP_WORDS) for text in JUMBLED)
    assert looked_up(["1,000", "1,0"], {"1": 0, "1000": 1}) == [1, 0]
    assert looked_up(["ＡＢ１２", "a–b", "0.00001", "STRASSE"], {"AB12": 0, "a-b": 1, "1e-05": 2, "Straße": 3}) == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("others", [0, 1200], ids=["small", "large"])
def test_a_category_and_the_answer_beside_it(others, tmp_path):
    rng = np.random.default_rng(0)
    values = np.array([*RETYPED, *map(normal_form, JUMBLED[::20]), *(f"Town {number}" for number in range(others))])
    town, member = rng.integers(len(values), size=6000), rng.integers(2, size=6000)
    X = pd.DataFrame({"town": values[town], "member": np.array(["no", "yes"])[member]})
    model = lamella.MLPRegressor(**SMALL | {"max_iter": 3}).fit(X, rng.normal(size=(len(values), 2))[town, member])
    clean = pd.DataFrame(itertools.product(RETYPED, ["no", "yes"]), columns=X.columns)
    retyped = clean.replace(RETYPED | {"no": "N", "yes": "true"})
    np.testing.assert_array_equal(model.predict(retyped), model.predict(clean))
    rows = pd.concat([retyped, pd.DataFrame({"town": [*JUMBLED, "x " * 3000], "member": "yes"})])
    model.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for some in (rows, clean, rows[:1], rows[:0]):
        np.testing.assert_allclose(session.run(None, feed(some))[0], model.predict(some), atol=1e-4)
    assert_c_agrees(model, rows, tmp_path)


@pytest.mark.parametrize("recipe", ["table", "plain"])
def test_text_that_looks_the_same_and_words_for_a_gap(recipe, tmp_path):
    rng = np.random.default_rng(0)
    words = rng.choice(["café", "crème", "việt", "한국어", "がぎ", "plain", "über"], (400, 5))
    X = pd.DataFrame({"order": [" ".join(each) if number % 9 else "N/A" for number, each in enumerate(words)]})
    y = (words == "việt").sum(axis=1) + rng.normal(0, 0.1, 400)
    model = lamella.MLPRegressor(recipe=recipe, text_features=["order"], **SMALL).fit(X, y)
    apart = X.map(lambda text: unicodedata.normalize("NFD", text).replace(" ", "\xa0"))
    X.to_csv(tmp_path / "a.csv", index=False)
    for rows in (apart, tmp_path / "a.csv", X.replace("N/A", None)):
        np.testing.assert_allclose(model.predict(rows), model.predict(X), atol=0.05 * (rows is apart) + 1e-6)
    assert_c_agrees(model, pd.concat([X[:20], apart[:20]]), tmp_path)


def test_a_word_for_a_gap_that_a_frame_had_as_a_value(tmp_path):
    X = pd.DataFrame({"risk": ["N/A", "low", None, "high"] * 20, "size": ["?", "big"] * 40})
    model = lamella.MLPRegressor(**SMALL).fit(X, np.arange(80) % 4)
    X.to_csv(tmp_path / "a.csv", index=False)
    np.testing.assert_array_equal(model.predict(tmp_path / "a.csv"), model.predict(X))


def test_the_hour_is_the_local_one_in_every_runtime(tmp_path):
    times = pd.date_range("2023-11-20", periods=900, freq="h", tz="Europe/Paris")
    model = lamella.MLPRegressor(**SMALL).fit({"at": times}, times.hour + times.day_of_week)
    later = pd.to_datetime(
        ["2024-03-30 09:00", "2024-03-31 09:00", "2031-07-01 09:00", "2031-11-01 09:00"]
    ).tz_localize("Europe/Paris")
    (column,) = model.model_.encoder.columns
    seconds = np.array([[time.timestamp()] for time in later])
    np.testing.assert_allclose(column.features([column], seconds)[:, 3], 9 / 24)
    hours = pd.date_range("2015-01-01", "2037-01-01", freq="7h", tz="UTC").tz_convert("Europe/Paris")
    phases = column.features([column], hours.as_unit("s").asi8[:, None] * 1.0)[:, 3]
    np.testing.assert_allclose(24 * phases, hours.hour)
    model.export(tmp_path / "m.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"at": seconds})
    np.testing.assert_allclose(exported, model.predict({"at": later}), atol=1e-5)
    utc = pd.DataFrame({"at": later.tz_convert("UTC").tz_localize(None)})
    assert_c_agrees(model, utc, tmp_path, {"at": later})


@pytest.mark.parametrize("stand_in", ["9999-12-31", "1900-01-01", "1970-01-01"])
def test_a_stand_in_date_is_a_gap_in_text_and_in_every_runtime(stand_in, tmp_path):
    days = pd.Series(pd.date_range("2023-01-01", periods=120, freq="5D", unit="s"))
    is_open = np.arange(120) % 3 > 0
    typed = pd.DataFrame({"day": days.mask(is_open, pd.Timestamp(stand_in))})
    forms = [typed, typed.astype(str), days.mask(is_open).to_frame("day")]
    models = [lamella.MLPRegressor(**SMALL).fit(X, np.arange(120) * ~is_open) for X in forms]
    for model, X in itertools.product(models[:2], forms):
        np.testing.assert_allclose(model.predict(X), models[2].predict(forms[2]), atol=1e-4)
    assert_alike_in_every_runtime(models[0], typed[:6], tmp_path)


def test_dates_are_no_salaries():
    model = lamella.MLPRegressor(**SMALL).fit({"salary": np.arange(30_000, 60_000, 500)}, np.arange(60))
    with pytest.raises(ValueError, match="'salary' was numeric"):
        model.predict({"salary": pd.date_range("2024-01-01", periods=2)})


def test_any_names_serve_as_onnx_inputs(tmp_path):
    names = ["prediction", "prediction_input", "", "_3", "rows"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 5)), columns=names)
    model = lamella.MLPRegressor(**SMALL).fit(X, X.sum(axis=1))
    model.export(tmp_path / "m.onnx")
    inputs = feed(X.rename(columns={"prediction": "prediction_input_input", "": "_input"}))
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, inputs)[0], model.predict(X), atol=1e-5
    )
