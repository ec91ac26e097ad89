import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[1] / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_example_reaches_a_good_accuracy(path, capsys):
    runpy.run_path(str(path))
    assert float(capsys.readouterr().out.split()[-1]) > 0.95
