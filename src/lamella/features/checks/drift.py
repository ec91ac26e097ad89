"""Warn of new rows that are plainly mistaken, as after a change of unit or of names."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lamella.features.columns.column import Column, Tally
from lamella.hints import Floats
from lamella.table.cells import as_text
from lamella.table.table import Table

_MOST_TEXTS = 1000  # These many unknown texts of a column are counted.


class DriftWarning(UserWarning):
    """Some values are unlike any in training, so the predictions for their rows are guesses."""


@dataclass(frozen=True)
class Group:
    """The columns of one kind, which are parsed and traced together."""

    kind: type[Column]
    columns: list[Column]
    positions: list[int]  # among the model's columns
    low: Floats  # Each column's parsed values usually lie between these.
    high: Floats


class Drift:
    """Counts over any number of blocks of rows, for one warning at the end."""

    def __init__(self) -> None:
        self._rows = 0
        self._empty_rows = 0
        self._first_empty = 0
        self._groups: Sequence[Group] = ()
        self._counts: dict[str, Floats] = {}  # By kind, the gaps and the unusual values of each column.
        self._largest: dict[str, Floats] = {}
        self._texts: dict[str, Counter[str]] = defaultdict(Counter)

    def add(
        self, groups: Sequence[Group], parsed: Mapping[str, Floats], table: Table, found: Mapping[str, int]
    ) -> None:
        """`found` gives each column's position in the table."""
        self._groups = groups
        empty = np.ones(table.shape[0], bool)
        for group in groups:
            kind = group.kind.kind
            values = parsed[kind]
            gaps = np.isnan(values)
            unusual = (values < group.low) | (values > group.high)
            counts = np.array([gaps.sum(axis=0), unusual.sum(axis=0)])
            self._counts[kind] = self._counts.get(kind, 0) + counts
            self._largest[kind] = np.fmax(self._largest.get(kind, 0), np.fmax.reduce(np.abs(values), axis=0, initial=0))
            empty &= gaps.all(axis=1)
            for number in np.flatnonzero(counts[1]).tolist():
                column = group.columns[number]
                if column.spellings() is not None and len(self._texts[column.name]) < _MOST_TEXTS:
                    text = as_text(table.column(found[column.name]))[unusual[:, number]]
                    self._texts[column.name].update(dict(zip(text.values, text.counts().tolist(), strict=True)))
        if empty.any() and not self._empty_rows:
            self._first_empty = self._rows + int(empty.argmax())
        self._empty_rows += int(empty.sum())
        self._rows += len(empty)

    def _complaints(self) -> list[str]:
        found = []
        for group in self._groups:
            (gaps, unusual) = self._counts[group.kind.kind]
            largest = self._largest[group.kind.kind]
            for number in np.flatnonzero((gaps > 0) | (unusual > 0) | ((largest > 0) & (largest < 1))).tolist():
                column = group.columns[number]
                tally = Tally(self._rows, gaps[number], unusual[number], largest[number], self._texts[column.name])
                if complaint := column.complaint(tally):
                    found.append(f"{column.name!r} {complaint}")
        return found

    def warn(self) -> None:
        sentences = []
        columns = [column for group in self._groups for column in group.columns] if self._empty_rows else []
        if len(columns) > 1 or any(not column.missing for column in columns):
            names = ", ".join(repr(column.name) for column in columns[:3]) + (", …" if len(columns) > 3 else "")
            rows = f"{self._empty_rows:,} of {self._rows:,} rows, first in row {self._first_empty + 1:,}"
            sentences.append(f"Every column ({names}) is a gap in {rows}.")
        if complaints := self._complaints():
            more = f"; and {len(complaints) - 3} more" if len(complaints) > 3 else ""
            sentences.append(f"Column {'; '.join(complaints[:3])}{more}. Check units and spellings.")
        if sentences:
            warnings.warn(" ".join([*sentences, "The model can only guess there."]), DriftWarning, stacklevel=2)
