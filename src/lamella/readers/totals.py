"""Rows that a spreadsheet computed from the others. They are known by their arithmetic, in any language."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lamella.table.cells import Floats, Text
from lamella.table.numbers import read_numbers

Column = Sequence[str | None]

# DuckDB matches this one, so it keeps to RE2's syntax.
SUBTOTAL = r"(?i)(.{0,30} )?((sub-?|sous-)?totaa?l[es]?|(zwischen)?summe|gesamt|ergebnis|итого|小计|合计)( .{0,30})?:?"
STATISTIC = re.compile(r"(?i)(average|avg|mean|median|count|min|minimum|max|maximum|std|stdev)\.?:?")

_TOLERANCE = 0.001
FEWEST_ROWS = 5  # Fewer may add up to the next by chance.


def _readings(cells: Column) -> list[Floats]:
    """The numbers with each decimal mark. Any other cell counts as 0."""
    text = Text.of(cells)
    numbers = read_numbers(text.values)
    return [np.nan_to_num(text.spread(numbers.values(mark), 0.0)) for mark in ".,"]


def _is_sum(value: float, parts: Floats) -> bool:
    """A sum that only repeats its greatest part proves nothing."""
    return bool(len(parts) and abs(value - parts.sum()) <= _TOLERANCE * abs(value) and abs(value) > np.abs(parts).max())


def is_far_larger(cell: str | None, above: Column) -> bool:
    """Whether a cell is over twice the largest above it, as a total is."""
    return any(abs(values[0]) > 2 * np.abs(values[1:]).max(initial=0) > 0 for values in _readings([cell, *above]))


def is_total(cell: str | None, above: Column) -> bool:
    return any(_is_sum(values[0], values[1:]) for values in _readings([cell, *above]))


def are_subtotals(cells: Column, is_marked: NDArray[np.bool_]) -> bool:
    """Whether most marked cells are the sum of those since the mark before."""
    ends = np.flatnonzero(is_marked).tolist()
    starts = [0, *(end + 1 for end in ends[:-1])]
    sections = [(start, end) for start, end in zip(starts, ends, strict=True) if end - start > 1]
    for values in _readings(cells):
        sizes = [end - start for start, end in sections if _is_sum(values[end], values[start:end])]
        if len(sizes) >= 0.8 * len(sections) and sum(sizes) >= FEWEST_ROWS:
            return True
    return False
