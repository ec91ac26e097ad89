"""Rows that a spreadsheet computed from the others. They are known by their arithmetic, in any language."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.table.cells import Floats, Text
from lamella.table.numbers import read_numbers
from lamella.table.table import Table

Column = Sequence[str | None]

# DuckDB matches this one, so it keeps to RE2's syntax.
SUBTOTAL = r"(?i)(.{0,30} )?((sub-?|sous-)?totaa?l[es]?|(zwischen)?summe|gesamt|ergebnis|итого|小计|合计)( .{0,30})?:?"
STATISTIC = re.compile(r"(?i)(average|avg|mean|median|count|min|minimum|max|maximum|std|stdev)\.?:?")
_LABEL = re.compile(SUBTOTAL)

LONGEST_FOOTER = 5  # rows
SHEET_ROWS = 2**20  # A longer table was not summed in a spreadsheet.
MOST_SUMMED = 50  # columns
_NEAREST_ROWS = 60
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


def _are_subtotals(values: Floats, is_marked: NDArray[np.bool_]) -> bool:
    ends = np.flatnonzero(is_marked).tolist()
    starts = [0, *(end + 1 for end in ends[:-1])]
    sections = [(start, end) for start, end in zip(starts, ends, strict=True) if end - start > 1]
    sizes = [end - start for start, end in sections if _is_sum(values[end], values[start:end])]
    return len(sizes) >= 0.8 * len(sections) and sum(sizes) >= FEWEST_ROWS


def are_subtotals(cells: Column, is_marked: NDArray[np.bool_]) -> bool:
    """Whether most marked cells are the sum of those since the mark before."""
    return any(_are_subtotals(values, is_marked) for values in _readings(cells))


def _finite(values: Floats) -> Floats:
    return np.nan_to_num(values, posinf=0, neginf=0)


def _subtotal_rows(table: Table, amounts: list[Floats]) -> NDArray[np.bool_]:
    is_marked = np.zeros(table.shape[0], bool)
    for cells in table.columns[:3]:
        if isinstance(cells, Text):
            is_marked |= cells.spread(np.array([bool(_LABEL.fullmatch(value)) for value in cells.values], bool), False)
    if is_marked[:-LONGEST_FOOTER].any() and any(_are_subtotals(_finite(each), is_marked) for each in amounts):
        return is_marked
    return np.zeros_like(is_marked)


def summed_rows(table: Table, y: NDArray[Any] | None = None) -> NDArray[np.bool_]:
    """Among typed cells, which rows are subtotals, or a total and what follows it.

    Nothing but arithmetic marks a total, so at least half of its numbers must be the sums of their columns.
    """
    if table.is_sparse or not FEWEST_ROWS < table.shape[0] <= SHEET_ROWS:
        return np.zeros(table.shape[0], bool)
    columns = [table.column(at) for at in range(min(table.shape[1], MOST_SUMMED))]
    amounts = [cells for cells in columns if isinstance(cells, np.ndarray)]
    if y is not None and y.ndim == 1 and y.dtype.kind in "iuf":
        amounts.append(y.astype(np.float64))
    is_sum = _subtotal_rows(table, amounts)
    rows = np.flatnonzero(~is_sum)
    for place in range(max(len(rows) - LONGEST_FOOTER, FEWEST_ROWS), len(rows)):
        filled = [values for values in amounts if np.isfinite(values[rows[place]])]
        sums = sum(_is_typed_total(values[rows[place]], values, rows[:place]) for values in filled)
        if sums and 2 * sums >= len(filled):
            is_sum[rows[place] :] = True
            break
    return is_sum


def _is_typed_total(value: float, values: Floats, above: NDArray[np.intp]) -> bool:
    """The last few rows above it rule out nearly every value, before a whole column is added up."""
    if not abs(value) > 2 * np.abs(_finite(values[above[-_NEAREST_ROWS:]])).max():
        return False
    return _is_sum(value, _finite(values[above]))


def sums_left_out(is_sum: NDArray[np.bool_]) -> str:
    count = int(is_sum.sum())
    first = f"row {is_sum.argmax() + 1:,}"
    if count == 1:
        return f"The table's {first} holds the sums of the rows above it, and is left out."
    return f"{count:,} rows, from {first} on, hold totals or follow one, and are left out."
