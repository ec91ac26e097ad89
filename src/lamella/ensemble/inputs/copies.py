"""Whether a row that comes many times is one observation and its copies, or so many observations.

Copies, as from oversampling, must be held out together: else a model is scored on what it has learned by heart.
Observations, such as an advert's 40 clicks in 900 showings, must be spread over the folds like any other rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lamella.ensemble.inputs.fingerprints import Fingerprints, Numbers, mixed, numbered, of_targets, value_numbers
from lamella.features.columns.column import Column
from lamella.features.columns.ignored import IDENTIFIER, Ignored
from lamella.features.columns.measured import Measured
from lamella.features.columns.text import words_in
from lamella.hints import Floats, Labels
from lamella.table.cells import as_text
from lamella.table.frames import Input
from lamella.table.table import Table

_FIRST_ROWS = 200  # They rule out nearly every column as a serial number.
_OWN_VALUES = 0.8  # of the rows. A serial number or a time may have some ties and gaps.
_FEW_VALUES = 20  # A number with no more values than this is as coarse as a category.
_SENTENCE = 3  # words. Shorter texts may be names, such as a town's.
_COMMON_AMOUNT = 0.01  # An amount that this share of the distinct rows has may come again by chance.
_CROWDED = 0.25  # A target is all over the table if it also occurs at the inputs of this share of the others' rows.
_COPIED = 0.1  # A target was copied if this share of its rows repeat at inputs where nothing else occurs.
_NOISELESS = 0.1  # Amounts follow from the inputs if no more than this share of the rows share theirs with another.
_LUCK = 2.0  # Chance accounts for up to so many times the repeats that independent columns would give.
_SMALL_COUNTS = 5  # Weights with no greater mean are always counts.
_UNEVEN = 0.1  # of the rows that share their inputs
_UNLIKE = 2.0  # One class's weights are so many times another's.
_FEWEST_MULTIPLES = 8  # So many counts are not all multiples of one number by chance,
_AT_THE_FACTOR = 0.25  # if this share of them are that very number.


@dataclass(frozen=True)
class Tally:
    """The distinct rows, in an order that follows from their content alone."""

    firsts: Numbers  # where each is first given
    of_row: Numbers  # for each given row, which of them it is
    inputs: Numbers  # Those that differ only in their targets share a number.
    targets: Numbers
    counts: Floats

    @classmethod
    def of(cls, inputs: Fingerprints, y: Labels, counts: Floats | None = None) -> Self:
        targets = of_targets(y)
        places = numbered(inputs)
        _, firsts, of_row = np.unique(places * (targets.max() + 1) + targets, return_index=True, return_inverse=True)
        totals = np.bincount(of_row, counts).round().astype(np.float64)
        return cls(firsts, of_row, places[firsts], targets[firsts], totals)

    def observations(self, classifies: bool, chance: Callable[[], float]) -> Floats:
        """For each distinct row, how many observations it stands for. `chance` is that of two rows' inputs agreeing."""
        if (self.counts <= 1).all():
            return np.ones(len(self.counts))
        rows = np.bincount(self.targets)  # for each target, as are the other arrays until `is_observed`
        siblings = np.bincount(self.inputs)[self.inputs] - 1
        is_crowded = np.bincount(self.targets, siblings) >= _CROWDED * np.maximum(len(siblings) - rows, 1)
        was_copied = np.bincount(self.targets, (siblings == 0) & (self.counts > 1)) >= _COPIED * rows
        counts = self.counts // (self._common_factors(rows)[self.targets] if siblings.any() else 1)
        is_luck = np.bincount(self.targets, counts - 1) / rows <= _LUCK * counts.sum() * chance()
        is_noiseless = np.mean(siblings > 0) <= _NOISELESS
        may_recur = (rows >= max(_COMMON_AMOUNT * len(siblings), _FEWEST_MULTIPLES)) | classifies
        is_observed = ((may_recur & is_crowded) | ((may_recur | is_noiseless) & is_luck))[self.targets]
        is_observed |= (siblings > 0) & (may_recur & ~was_copied)[self.targets]
        return np.where(is_observed, counts, 1)

    def has_survey_weights(self, classifies: bool) -> bool:
        """Whether large weights are a survey's, so that each given row is one observation.

        A survey draws rows at random, and so gives some more often than others with the same inputs. A table of counts
        lists each equally often, and its weights differ by class.
        """
        given = np.bincount(self.of_row)
        if self.counts.sum() <= _SMALL_COUNTS * len(self.of_row):
            return False
        sizes = np.bincount(self.inputs)[self.inputs]
        is_uneven = (given > 1) & ((sizes == 1) | (given * sizes != np.bincount(self.inputs, given)[self.inputs]))
        by_class = np.bincount(self.targets, self.counts) / np.bincount(self.targets, given)
        goes_by_class = classifies and by_class.max() > _UNLIKE * by_class.min()
        return bool(is_uneven.sum() > _UNEVEN * (sizes > 1).sum()) and not goes_by_class

    def _common_factors(self, rows: Numbers) -> Numbers:
        """For each target, the number of copies that was made of every one of its rows."""
        counts = self.counts[np.argsort(self.targets, kind="stable")].astype(np.int64)
        factors = np.gcd.reduceat(counts, np.cumsum(rows) - rows)
        is_plain = np.bincount(self.targets, self.counts == factors[self.targets]) >= _AT_THE_FACTOR * rows
        return np.where(is_plain & (rows >= _FEWEST_MULTIPLES), factors, 1)


def chance_of_agreeing(X: Input, columns: Sequence[Column]) -> float:
    """That two new rows have the same inputs, if the columns were independent. `X` holds distinct rows."""
    if not isinstance(X, Table) or not columns or X.shape[0] < 2:
        return 0.0
    used = [at for at, column in enumerate(columns) if column.kind != "ignored" or column.note == IDENTIFIER]
    if len(used) > 1 and any(columns[at].note == IDENTIFIER for at in used):
        return 0.0
    chance = 1.0
    for position in used:
        counts = np.bincount(value_numbers(X, position, columns[position]))
        kind = columns[position].kind
        is_a_name = kind == "text" and words_in(as_text(X.column(position))) < _SENTENCE
        is_coarse = kind in ("category", "ignored") or is_a_name or len(counts) <= _FEW_VALUES
        # A measurement agrees only with another row's. A value of a category may well come again itself.
        chance *= int(counts @ (counts - (not is_coarse))) / X.shape[0] ** 2
        if chance < 1e-18:
            return 0.0
    return chance


def as_read(columns: Sequence[Column]) -> list[Column]:
    """For rows that have been compared by what the model reads in them, so that no identifier tells them apart."""
    return [replace(column, note="") for column in columns]


def without_serial_numbers(X: Table, columns: Sequence[Column]) -> list[Column]:
    """The columns, with any left out that gives most rows a whole number or a time of their own, by any name."""

    def is_serial(position: int, rows: slice) -> bool:
        values = columns[position].parse(X.column(position)[rows], X.style, quiet=True)
        is_exact = columns[position].kind == "date" or not (values > np.floor(values)).any()
        return is_exact and len(np.unique(values)) >= _OWN_VALUES * len(values)

    measured = (at for at, column in enumerate(columns) if isinstance(column, Measured))
    serial = {at for at in measured if is_serial(at, slice(_FIRST_ROWS)) and is_serial(at, slice(None))}
    return [Ignored(column.name) if at in serial else column for at, column in enumerate(columns)]


def has_two_cases(X: Table, columns: Sequence[Column]) -> bool:
    """Whether a category has values that differ only in their letter case."""
    listed = (as_text(X.column(at)).values for at, column in enumerate(columns) if column.kind == "category")
    return any(len(set(map(str.casefold, values))) < len(values) for values in listed)


def with_groups(inputs: Fingerprints, groups: Numbers | None) -> Fingerprints:
    """Rows of different groups are no copies of each other."""
    return inputs if groups is None else mixed(inputs, groups)
