"""What ties rows together: a date, a subject who comes again and again, or plain copies.

A score on random rows flatters a model wherever a held-out row has such a relative among the training rows.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.inputs.examples import Examples
from lamella.features.columns.category import Category
from lamella.features.columns.column import Column
from lamella.features.columns.date import Date
from lamella.features.columns.identifiers import names_a_subject
from lamella.features.columns.units import DAY, YEAR
from lamella.table.cells import Cells, Floats, Text, as_text
from lamella.table.spellings import in_usual_spellings
from lamella.table.table import Table

Numbers = NDArray[np.intp]

_FEWEST_ROWS = 100
_FEWEST_DAYS = 20
_FEWEST_SUBJECTS = 30
_MOST_COLUMNS = 200  # No more than these are compared.
_SAMPLE = 20_000  # rows
_STRETCHES = 24  # in a year
_BIRTH = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])")


@dataclass(frozen=True)
class Structure:
    time: int | None = None  # the position of the column that says when each row happened
    seconds: Floats | None = None  # its values
    subjects: Numbers | None = None  # a number for each row's subject
    copies: Numbers | None = None  # a number for each row, which its exact copies share
    subject: int | None = None  # the position of the subjects' column


def _codes(cells: Cells) -> Numbers:
    """A number for each distinct value, and 0 for a gap."""
    if isinstance(cells, np.ndarray):
        return np.where(np.isnan(cells), 0, 1 + np.unique(cells, return_inverse=True)[1])
    return as_text(cells).codes.astype(np.intp) + 1


def _however_spelled(cells: Cells, column: Column) -> Cells:
    return in_usual_spellings(cells) if isinstance(cells, Text) and isinstance(column, Category) else cells


def _time(table: Table, columns: list[Column]) -> tuple[int | None, Floats | None]:
    """Of several dates, one that the rows are sorted by, or else the first that is nearly complete."""
    found = []
    for position, column in enumerate(columns):
        if isinstance(column, Date) and column.missing <= table.shape[0] / 20 and not _BIRTH.search(column.name):
            seconds = column.parse(table.column(position), table.style, quiet=True)
            seconds = np.where(np.isnan(seconds), np.nanmin(seconds), seconds)
            if len(np.unique(seconds // DAY)) >= _FEWEST_DAYS or (
                len(np.unique(seconds)) >= 500 and np.ptp(seconds) > 2 * DAY
            ):
                is_sorted = min(np.mean(np.diff(seconds) < 0), np.mean(np.diff(seconds) > 0)) < 0.01
                found.append((not is_sorted, position, seconds))
    return min(found)[1:] if found else (None, None)


def _fixed_columns(groups: Numbers, others: list[Numbers], chances: Floats) -> NDArray[np.bool_]:
    """For each other column, whether it stands still within the groups, far beyond the chance that two rows agree."""
    sample = np.flatnonzero(groups % -(-len(groups) // _SAMPLE) == 0)  # It holds whole groups.
    order = sample[np.argsort(groups[sample], kind="stable")]
    pairs = np.flatnonzero((np.diff(groups[order]) == 0) & (groups[order[1:]] > 0))
    pairs = pairs[:: max(1, len(pairs) // 1000)]
    agreement = np.array([np.sum(codes[order[pairs]] == codes[order[pairs + 1]]) for codes in others]) / max(
        len(pairs), 1
    )
    return agreement - chances > 0.95 * (1 - chances)


def _counts_up(cells: Cells, distinct: int) -> bool:
    return isinstance(cells, np.ndarray) and (cells == np.floor(cells)).all() and np.ptp(cells) < 2 * distinct


def _subject(table: Table, columns: list[Column], codes: dict[int, Numbers]) -> int | None:
    """A column with many values, which is named like a person, or within which most other columns stand still."""
    chances = {at: ((np.bincount(each) / len(each)) ** 2).sum() for at, each in codes.items()}
    best = None
    best_merit = 0.0
    for position, groups in codes.items():
        counts = np.bincount(groups)[1:]
        distinct = int((counts > 0).sum())
        is_category = isinstance(columns[position], Category)
        is_named_so = is_category and names_a_subject(columns[position].name)
        are_many = distinct >= (_FEWEST_SUBJECTS if is_named_so else max(_FEWEST_SUBJECTS, len(groups) / 200))
        come_again = are_many and counts[counts > 1].sum() >= len(groups) / 4 and counts.max() <= len(groups) / 10
        if not come_again or not (is_category or _counts_up(table.column(position), distinct)):
            continue
        others = [at for at in codes if at != position and chances[at] < 0.95]
        fixed = _fixed_columns(groups, [codes[at] for at in others], np.array([chances[at] for at in others]))
        merit = is_named_so + (fixed.mean() if fixed.sum() > 1 else 0)
        if merit >= 0.5 and merit > best_merit:
            best = position
            best_merit = merit
    return best


def _with_gaps_alone(groups: Numbers) -> Numbers:
    return np.where(groups == 0, groups.max() + 1 + np.arange(len(groups)), groups)


def _row_numbers(columns: list[Numbers]) -> Numbers:
    mixed = np.zeros(len(columns[0]), np.uint64)
    for codes in columns:
        mixed = (mixed ^ (mixed >> 29)) * np.uint64(0x9E3779B97F4A7C15) + codes.astype(np.uint64)
    return np.unique(mixed, return_inverse=True)[1]


def _copies(codes: list[Numbers], has_measurements: bool) -> Numbers | None:
    """In a table of a few categories, rows are alike by chance, and new rows will be too. Those are no copies."""
    numbers = _row_numbers(codes)
    repeats = len(numbers) - numbers.max() - 1
    if repeats < len(numbers) / 100:
        return None
    counts = np.bincount(numbers)
    counts = counts[counts > 1]
    if counts[counts > 5 * np.median(counts)].sum() > counts.sum() / 10:  # Some rows are simply popular.
        return None
    rng = np.random.default_rng(0)
    by_chance = len(numbers) - _row_numbers([rng.permutation(column) for column in codes]).max() - 1
    nearly_all_repeat = np.mean(np.bincount(numbers) > 1) > 0.9
    distinct_alone = numbers.max() + 1 < 0.6 * (len(numbers) - by_chance)
    return numbers if (has_measurements and by_chance < repeats / 4) or (nearly_all_repeat and distinct_alone) else None


def structure_of(examples: Examples, columns: list[Column]) -> Structure:
    table = examples.X
    if not isinstance(table, Table) or table.is_sparse or table.shape[0] < _FEWEST_ROWS:
        return Structure()
    positions = [at for at, column in enumerate(columns) if column.kind != "ignored"][:_MOST_COLUMNS]
    codes = {at: _codes(_however_spelled(table.column(at), columns[at])) for at in positions}
    if not codes:
        return Structure()
    subject = None if examples.groups is not None else _subject(table, columns, codes)
    subjects = None if subject is None else _with_gaps_alone(codes[subject])
    y = examples.y.reshape(len(examples.y), -1)[:, 0]
    targets = _codes(y if y.dtype.kind in "biuf" else Text.of(map(str, y.tolist())))
    has_measurements = any(columns[at].kind != "category" and codes[at].max() >= 20 for at in positions)
    return Structure(*_time(table, columns), subjects, _copies([*codes.values(), targets], has_measurements), subject)


def repeats_yearly(seconds: Floats, outcomes: Floats) -> bool:
    """Whether the place in the year is worth knowing.

    Over a year or two, a network could take any drift for a season, and expect it again. So the target must be seen to
    do the same at the same time of two years.
    """
    stretches = ((seconds - seconds.min()) / YEAR * _STRETCHES).astype(np.intp)
    if stretches.max() >= 3 * _STRETCHES:
        return True
    counts = np.bincount(stretches)
    known = np.flatnonzero(counts)
    first = known[np.isin(known + _STRETCHES, known)]
    if len(first) < _STRETCHES / 4:
        return False
    means = np.array([np.bincount(stretches, column) / np.maximum(counts, 1) for column in outcomes.T]).T
    earlier, later = (
        means[at] - np.polyval(np.polyfit(at, means[at], 1), at[:, None]) for at in (first, first + _STRETCHES)
    )
    return bool((earlier * later).sum() > 0.3 * np.sqrt((earlier**2).sum() * (later**2).sum()))
