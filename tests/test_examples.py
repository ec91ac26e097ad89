import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import lamella
from tests.datasets.images import write_idx_folder

SMALL = {"sine_picture": 48, "heat_equation": 150, "radiance_field": 12, "variational_autoencoder": 30, "logistic": 200}


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[1] / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_example_reaches_a_good_score_with_no_finding(path, capsys, monkeypatch, tmp_path, histories):
    arguments = [str(SMALL[path.stem])] if path.stem in SMALL else []
    if path.stem == "fashion":  # The built-in digits stand in, so often that ten epochs are enough.
        digits = lamella.datasets.load("digits")
        X, y = digits.X, digits.y.astype(np.uint8)
        arguments = [str(write_idx_folder(tmp_path, [np.tile(X, (10, 1, 1)), np.tile(y, 10), X, y]))]
    monkeypatch.setattr(sys, "argv", [path.name, *arguments])
    runpy.run_path(str(path), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 0.95
    assert not [finding for history in histories for finding in history.diagnose()]
