"""Generated input gives a value or a clear error, and never another exception."""

import warnings

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lamella.features.checks.drift import Drift
from lamella.features.encoders.robust import RobustEncoder
from lamella.features.encoders.standard import StandardEncoder
from lamella.nn.inputs import flattened
from lamella.readers.files import opened
from lamella.readers.grid import Known
from lamella.readers.reading import Reading
from lamella.table.cells import Text
from lamella.table.dates import read_dates
from lamella.table.durations import read_durations
from lamella.table.numbers import read_numbers
from lamella.table.table import Style, Table

PIECES = [
    *"0123456789.,:-+/%$() eEkMhdTPZ²٣１",
    "00",
    "12",
    "2024",
    "1e999",
    "Jan",
    "pm",
    "days",
    "NA",
    "Total",
    "9" * 17,
]
CELLS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
LINES = st.lists(st.sampled_from([*PIECES[:16], *",,,;\t\"\\'", "\n", "\n", "\n", "a", "Total"]), max_size=60).map(
    "".join
)


def quickly(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@quickly(400)
@given(st.lists(CELLS, min_size=1, max_size=20))
def test_a_cell_is_a_finite_value_or_none(cells):
    numbers, dates = read_numbers(cells), read_dates(cells)
    for values in (numbers.with_point, numbers.with_comma, dates.day_first, read_durations(cells)):
        assert values.shape == (len(cells),)
        assert not np.isinf(values).any()


@quickly(200)
@given(st.lists(CELLS, min_size=1, max_size=6), st.lists(CELLS, min_size=1, max_size=3), st.booleans())
def test_any_column_encodes_any_other_or_says_why_not(trained, new, robust):
    first, second = (Table(["a"], [Text.of(cells * 3)], style=Style(typed=False)) for cells in (trained, new))
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            encoded = (RobustEncoder if robust else StandardEncoder).fit(first).transform(second, Drift())
    except ValueError as error:
        assert "'a'" in str(error)  # noqa: PT017
    else:
        assert all(np.isfinite(part).all() for part in flattened(encoded).values())


@quickly(120)
@given(LINES, st.sampled_from([None, Known(["a", "b"])]))
def test_any_text_is_a_table_or_says_why_not(tmp_path, text, known):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    try:
        with opened(tmp_path / "a.csv", Reading(known=known), stream=False) as file:
            table = file.read()
    except ValueError as error:
        assert "a.csv" in str(error) or "line" in str(error)  # noqa: PT017
    else:
        assert table.shape[0] <= text.count("\n") + 1
