"""The column that says whom each row is about: a customer, a patient or a store that comes again and again."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from lamella.engines import Arrays
from lamella.ensemble.inputs.fingerprints import Numbers, mixed, numbered, value_numbers
from lamella.ensemble.rows import Rows
from lamella.ensemble.validation.folds import held_out
from lamella.ensemble.validation.guess import Guess, Trial, table_of
from lamella.features.columns.column import Column
from lamella.features.columns.identifiers import names_a_subject
from lamella.features.encoders.encoder import Encoder
from lamella.features.supervised.keys import RangeKey
from lamella.features.supervised.outcomes import Outcomes
from lamella.model.specialists import Gate
from lamella.table.cells import Text
from lamella.table.spellings import in_usual_spellings
from lamella.table.table import Table

_TRIALS = 3
_FEWEST_SUBJECTS = 30
_MOST_ROWS_EACH = 200  # on average. With more, and no name that says otherwise, it is an ordinary category.
_RECURRING = 0.25  # At least this share of the rows are of a subject that comes again,
_LARGEST = 0.1  # and no subject has more than this share.
_MOST_COLUMNS = 200  # No more than these are compared.
_PAIRS = 1000  # of rows of one subject
_STILL = 0.95  # A column stands still within subjects if their rows agree this far from chance towards always.
_FEWEST_FIXED = 2  # Just one may be the subject's own name or code.
_TELLING = 0.5  # Such columns give a subject away if their values differ for this share of the subjects.


def _numbers(table: Table, position: int, column: Column) -> Numbers:
    """A number for each row's value, in any letter case, and 0 for a gap."""
    cells = table.column(position)
    if isinstance(cells, Text) and column.kind == "category":
        return value_numbers(Table(None, [in_usual_spellings(cells)]), 0, column)
    return value_numbers(table, position, column)


@dataclass(frozen=True)
class Subject(Guess):
    setting = "new_groups"

    def units(self, rows: Rows) -> Numbers:
        """A row with a gap is a subject of its own."""
        numbers = _numbers(table_of(rows), self.position, self.column)
        return numbered(np.where(numbers == 0, -1 - rows.units, numbers))

    def trials(self, rows: Rows, seed: int) -> list[Trial]:
        masks = held_out(len(rows), _TRIALS, 1 / _TRIALS, seed, None, self.units(rows))
        return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks if mask.any()]

    def wants_statistics(self, rows: Rows) -> bool:
        return self.column.kind == "numeric"

    def gate(self, encoder: Encoder, rows: Rows) -> Gate | None:
        if count := encoder.count_feature(self.position):
            feature, unknown = count
            return Gate("lookups", feature, unknown + 0.1, -1)  # One row gives 0.35 more than none.
        if self.position in encoder.code_owners:
            return Gate("codes", encoder.code_owners.tolist().index(self.position), -0.5, -1)
        return None

    def hidden(self, encoder: Encoder, rows: Rows, outcomes: Outcomes) -> Arrays:
        """All that the column gives, since a new subject's number or code says nothing."""
        is_own = {name: owners == self.position for name, owners in encoder.owners().items()}
        numbers = encoder.statistics_of([self.position]) | is_own.get("numbers", False)
        return encoder.masks_for(numbers) | ({"codes": is_own["codes"]} if "codes" in is_own else {})


def _may_name_things(table: Table, position: int, column: Column) -> bool:
    if column.kind != "numeric":
        return column.kind == "category"
    values = np.nan_to_num(column.parse(table.column(position), table.style, quiet=True))
    return bool((values == np.floor(values)).all() and np.abs(values).max() < RangeKey.LARGEST)


def _comes_again(numbers: Numbers, fewest: float) -> bool:
    counts = np.bincount(numbers)[1:]
    recurs = counts[counts > 1].sum() >= _RECURRING * len(numbers)
    return bool(len(counts) >= fewest and recurs and counts.max() <= _LARGEST * len(numbers))


def _fixed_columns(subjects: Numbers, others: dict[int, Numbers], chances: dict[int, float]) -> list[int]:
    """Those that stand still within the subjects, far beyond the chance that two rows agree."""
    order = np.argsort(subjects, kind="stable")
    pairs = np.flatnonzero((np.diff(subjects[order]) == 0) & (subjects[order[1:]] > 0))
    pairs = pairs[:: max(1, len(pairs) // _PAIRS)]
    agreement = {at: np.mean(numbers[order[pairs]] == numbers[order[pairs + 1]]) for at, numbers in others.items()}
    return [at for at in others if chances[at] < _STILL and agreement[at] - chances[at] > _STILL * (1 - chances[at])]


def _gives_away(subjects: Numbers, fixed: list[Numbers]) -> bool:
    firsts = np.unique(subjects, return_index=True)[1]
    together = np.zeros(len(firsts), np.uint64)
    for numbers in fixed:
        together = mixed(together, numbers[firsts])
    return len(fixed) >= _FEWEST_FIXED and len(np.unique(together)) >= _TELLING * len(firsts)


def _numbered_columns(rows: Rows, columns: list[Column], done: Collection[int] = ()) -> dict[int, Numbers]:
    positions = [at for at, column in enumerate(columns) if column.kind != "ignored"][:_MOST_COLUMNS]
    return {at: _numbers(table_of(rows), at, columns[at]) for at in positions if at not in done}


def subject_of_groups(rows: Rows, columns: list[Column]) -> Subject | None:
    """The column that holds the user's groups, if the model sees them at all."""
    assert rows.groups is not None
    groups = numbered(rows.groups)
    for position, numbers in _numbered_columns(rows, columns).items():
        values = numbered(numbers)
        is_alike = len(np.unique(groups * len(rows) + values)) == groups.max() + 1 == values.max() + 1
        if is_alike and _comes_again(numbers, 2) and _may_name_things(table_of(rows), position, columns[position]):
            return Subject(position, columns[position])
    return None


def guessed_subject(rows: Rows, columns: list[Column]) -> Subject | None:
    """One that other columns give away, since a network could then learn it by heart, and be wrong about new ones.

    Failing that, one that is named like a person. A name may add a score, but proposes no change.
    """
    table = table_of(rows)
    candidates = [at for at, column in enumerate(columns[:_MOST_COLUMNS]) if _may_name_things(table, at, column)]
    numbers = {at: _numbers(table, at, columns[at]) for at in candidates}
    named = [at for at in numbers if columns[at].kind == "category" and names_a_subject(columns[at].name)]
    named = [at for at in named if _comes_again(numbers[at], _FEWEST_SUBJECTS)]
    candidates = [at for at in numbers if _comes_again(numbers[at], max(_FEWEST_SUBJECTS, len(rows) / _MOST_ROWS_EACH))]
    numbers |= _numbered_columns(rows, columns, numbers) if candidates else {}
    chances = {at: float(((np.bincount(each) / len(each)) ** 2).sum()) for at, each in numbers.items()}
    merits = {}
    for position in candidates:
        fixed = _fixed_columns(numbers[position], {at: each for at, each in numbers.items() if at != position}, chances)
        if _gives_away(numbers[position], [numbers[at] for at in fixed]):
            # Of columns that say the same, a category or a tight run of numbers is the likeliest to be the subject's.
            extent = getattr(columns[position], "extent", None)
            merits[position] = len(fixed), -(extent.high - extent.low if extent else 0)
    if merits:
        best = max(merits, key=merits.__getitem__)
        return Subject(best, columns[best])
    return Subject(named[0], columns[named[0]], proposes=False) if named else None
