"""No cell that only one row holds can be read from a model file or its export."""

import pickle
import re

import numpy as np
import onnx
import pandas as pd
import pytest
import safetensors.numpy

import lamella

RNG = np.random.default_rng(0)


def stored_numbers(model, folder):
    model.save(folder / "a.lamella")
    model.export(folder / "a.onnx")
    arrays = list(safetensors.numpy.load_file(folder / "a.lamella").values())
    arrays += [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(folder / "a.onnx").graph.initializer]
    written = re.findall(rb"\d+\.?\d*", (folder / "a.lamella").read_bytes())
    return np.concatenate([*(array.ravel() for array in arrays if array.dtype.kind == "f"), np.array(written, float)])


@pytest.mark.parametrize("recipe", ["table", "plain"])
@pytest.mark.parametrize("rows", [19, 120, 121])
def test_no_salary_is_stored(tmp_path, recipe, rows):
    salaries = RNG.uniform(30_000, 200_000, rows).round(2)
    frame = pd.DataFrame(
        {"salary": salaries, "bonus": [71_234.56] + [0] * (rows - 1), "one": [81_234.56] + [np.nan] * (rows - 1)}
    )
    model = lamella.MLPRegressor(recipe=recipe, max_iter=1, n_members=1, random_state=0).fit(frame, salaries / 7)
    secrets = np.array([*salaries, 71_234.56, 71_234.56 / 2, 81_234.56])
    assert np.nanmin(np.abs(stored_numbers(model, tmp_path)[:, None] - secrets)) > 0.005


def test_partial_fit_stores_no_lone_number(tmp_path):
    frame = pd.DataFrame({"one": [81_234.56] + [np.nan] * 19, "other": RNG.random(20)})
    model = lamella.MLPRegressor(random_state=0).partial_fit(frame, RNG.random(20))
    assert np.nanmin(np.abs(stored_numbers(model, tmp_path) - 81_234.56)) > 0.005


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_no_name_or_note_is_stored(tmp_path, method):
    frame = pd.DataFrame(
        {
            "name": [f"Zq{letter}ius" for letter in "abcdefghijklmnopqrs"],
            "age": ["Zq is unwell", *map(str, range(30, 48))],
            "hours": ["12 Zq@home", *map(str, range(18))],
            "bag": ["Zqx"] + ["north", "south"] * 9,
        }
    )
    model = lamella.MLPRegressor(max_iter=1, n_members=1, random_state=0)
    for _ in range(2):
        getattr(model, method)(frame, np.arange(19.0))
    model.save(tmp_path / "a.lamella")
    model.export(tmp_path / "a.onnx")
    for content in (*(path.read_bytes() for path in tmp_path.iterdir()), pickle.dumps(model)):
        assert b"north" in content
        assert not re.search(rb"(?i)zq([a-s]ius| is|@|x\b)", content)
    assert model.predict(frame).shape == (19,)  # It knows these cells again, so there is no warning.
