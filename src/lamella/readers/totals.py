"""Rows that a spreadsheet computed from the others. They are known by their arithmetic, in any language."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lamella.hints import Floats, Mask
from lamella.table.cells import Cells, Text, as_text
from lamella.table.numbers import read_numbers
from lamella.table.table import Table

SHEET_ROWS = 2**20  # A longer table was not summed in a spreadsheet.
MOST_SUMMED = 50  # columns
_LABEL = re.compile(
    r"(?i)(.{0,30} )?((sub-?|sous-)?totaa?l[es]?|(zwischen)?sum(me)?|gesamt|ergebnis|итого|小计|合计)( .{0,30})?:?"
)
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")
_STATISTIC = re.compile(r"(?i)(average|avg|mean|median|count|min|minimum|max|maximum|std|stdev)\.?:?")
_LONGEST_FOOTER = 5  # rows
_FIRST_ROWS = 1000  # A table with subtotals has one among so many, or at its end.
_LAST_ROWS = 60
_TOLERANCE = 0.001
_FEWEST_ROWS = 5  # Fewer may add up to the next by chance.


def _amounts(columns: Sequence[Cells], mark: str | None) -> list[Floats]:
    """The columns that hold numbers, with NaN for any other cell."""
    found = []
    for cells in columns:
        if isinstance(cells, np.ndarray):
            found.append(np.where(np.isfinite(cells), cells, np.nan))
        elif isinstance(cells, Text) and cells.values and read_numbers(cells.values[:_LAST_ROWS]).valid.mean() > 0.5:
            numbers = read_numbers(cells.values)
            own_mark = numbers.evidence()[0] or ("," if mark in (",", "?") else ".")
            found.append(cells.spread(numbers.values(own_mark), np.nan))
    return found


def _labelled(columns: Sequence[Cells], pattern: re.Pattern[str], rows: int) -> Mask:
    is_labelled = np.zeros(rows, bool)
    for cells in (cells for cells in columns[:3] if isinstance(cells, Text)):
        is_labelled |= cells.spread(np.array([bool(pattern.fullmatch(value)) for value in cells.values], bool), False)
    return is_labelled


def _is_sum(value: float, parts: Floats) -> bool:
    """A sum that only repeats its greatest part proves nothing."""
    parts = np.nan_to_num(parts)
    return bool(len(parts) and abs(value - parts.sum()) <= _TOLERANCE * abs(value) and abs(value) > np.abs(parts).max())


def _stands_out(value: float, above: Floats) -> bool:
    return bool(abs(value) > 2 * np.fmax.reduce(np.abs(above[-_LAST_ROWS:]), initial=0) > 0)


def _adds_up(amounts: list[Floats], row: int, parts: NDArray[np.intp], is_marked: bool) -> bool:
    """One column may add up by chance. So a total needs two, or most of its numbers, or a label or a gap as a mark."""
    sums = sum(_stands_out(each[row], each[parts]) and _is_sum(each[row], each[parts]) for each in amounts)
    filled = sum(not np.isnan(each[row]) for each in amounts)
    return bool(sums > min(1, filled / 2) or (sums and is_marked))


def _are_subtotals(values: Floats, is_marked: Mask) -> bool:
    """Whether most marked cells are the sum of those since the mark before."""
    ends = np.flatnonzero(is_marked).tolist()
    starts = [0, *(end + 1 for end in ends[:-1])]
    sections = [(start, end) for start, end in zip(starts, ends, strict=True) if end - start > 1]
    sizes = [end - start for start, end in sections if _is_sum(values[end], values[start:end])]
    return len(sizes) >= 0.8 * len(sections) and sum(sizes) >= _FEWEST_ROWS


def are_near_an_end(rows: NDArray[np.intp], count: int) -> Mask:
    return (rows < _FIRST_ROWS) | (rows >= count - _LAST_ROWS)


def may_have_sums(columns: Sequence[Cells], mark: str | None) -> bool:
    """A quick look at the first and the last rows, which rules out nearly every table."""
    count = len(columns[0]) if columns else 0
    if not _FEWEST_ROWS < count <= SHEET_ROWS:
        return False
    last = [cells[-_LAST_ROWS:] for cells in columns[:MOST_SUMMED]]
    first = [cells[:_FIRST_ROWS] for cells in columns[:3]]
    places = range(-min(_LONGEST_FOOTER, count - _FEWEST_ROWS), 0)
    has_a_label = any(_labelled(some, _LABEL, len(some[0])).any() for some in (first, last))
    top = [cells[:_LAST_ROWS] for cells in columns[:MOST_SUMMED]]
    return (
        has_a_label
        or any(_stands_out(each[at], each[: places[0]]) for each in _amounts(last, mark) for at in places)
        or any(_stands_out(each[0], each[1:]) for each in _amounts(top, mark))
    )


def summed_rows(table: Table, y: Floats | None = None) -> Mask:
    """Which rows are subtotals, or a total and what follows it. `y` is one more column."""
    count = table.shape[0]
    is_sum = np.zeros(count, bool)
    columns = [] if table.is_sparse else [table.column(at) for at in range(min(table.shape[1], MOST_SUMMED - 1))]
    columns += [] if y is None else [y]
    if table.is_sparse or not may_have_sums(columns, table.style.decimal):
        return is_sum
    amounts = _amounts(columns, table.style.decimal)
    is_labelled = _labelled(columns, _LABEL, count)
    if is_labelled[:-_LONGEST_FOOTER].any():
        for way in (1, -1):  # A subtotal stands below its rows, or above them.
            is_sum |= is_labelled & any(_are_subtotals(each[::way], is_labelled[::way]) for each in amounts)
    rows = np.flatnonzero(~is_sum & ~_labelled(columns, _STATISTIC, count))
    first = columns[0]
    has_no_name = np.isnan(first) if isinstance(first, np.ndarray) else as_text(first).codes < 0
    is_marked = has_no_name | is_labelled
    is_sum[0] |= _adds_up(amounts, 0, rows[rows > 0], is_marked[0])  # Some reports put their total first.
    rows = rows[~is_sum[rows]]
    says_total = _labelled(columns[:1], _TOTAL, count)
    for place in range(max(len(rows) - _LONGEST_FOOTER, _FEWEST_ROWS), len(rows)):
        row = rows[place]
        large = [each for each in amounts if _stands_out(each[row], each[rows[:place]])]
        filled = sum(not np.isnan(each[row]) for each in amounts)
        # A last row that alone says "Total" may be the sum of rows that have since been removed.
        looks_so = (
            row == count - 1 and says_total[row] and says_total.sum() == 1 and (large or 2 * filled < len(amounts))
        )
        if looks_so or _adds_up(amounts, row, rows[:place], is_marked[row]):
            is_sum[rows[place - 1] + 1 :] = True
            break
    return is_sum


def in_words(is_sum: Mask) -> str:
    count = int(is_sum.sum())
    first = f"row {is_sum.argmax() + 1:,}"
    if count == 1:
        return f"{first}, which holds totals"
    return f"{count:,} rows from {first} on, which hold totals or follow one"
