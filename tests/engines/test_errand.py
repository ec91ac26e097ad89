import pytest

from lamella.engines.errand import Errand, attempt_all


def test_an_errand_runs_once():
    numbers = [1, 2]
    attempt_all([errand := Errand(numbers.pop)])
    assert (errand.result(), errand.result(), numbers) == (2, 2, [1])


def test_its_error_reaches_its_owner():
    attempt_all([errand := Errand([].pop)])
    with pytest.raises(IndexError):
        errand.result()
