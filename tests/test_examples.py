import runpy
import sys
from pathlib import Path

import pytest

SMALL = {"sine_picture": ["48"], "heat_equation": ["150"], "radiance_field": ["12"], "variational_autoencoder": ["30"]}


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[1] / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_example_reaches_a_good_score(path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [path.name, *SMALL.get(path.stem, [])])
    runpy.run_path(str(path), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1]) > 0.95
