"""A column of numbers, perhaps with a unit, or of durations."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from lamella import schema
from lamella.features.columns import units
from lamella.features.columns.column import Column, Source
from lamella.features.columns.date import holds_compact_dates
from lamella.features.columns.identifiers import is_code, is_identifier, is_repeated_code
from lamella.features.columns.ignored import EMPTY, IDENTIFIER, Ignored
from lamella.features.columns.measured import (
    ConventionWarning,
    Measured,
    Typed,
    UnreadCellsWarning,
    is_mostly,
    sample_of,
)
from lamella.hints import Floats, Mask
from lamella.table.cells import Cells, Durations, Text, Times, as_text
from lamella.table.date_order import dates_in_order
from lamella.table.dates import read_dates
from lamella.table.durations import SECONDS_IN, first_with_hours, read_durations, shows_minutes
from lamella.table.numbers import Numbers, is_currency, middles, outweighs, read_numbers
from lamella.table.spellings import looked_up
from lamella.table.table import Style, Table

DURATION = "(duration)"  # It is the unit of a column of durations, whose values are seconds.
_DOUBTFUL_UNITS = ("%", DURATION)  # In such a column, a bare number may be in another unit.
_DAYS_AND_CLOCK = re.compile(r"-?\d+ days?,? \+?[\d:.]+")
_FLAGS = re.compile(r"[bcdefnprsuz]{1,3}")  # as Eurostat has them
_SIGNS = ("cr", "dr")  # A ledger marks its credits or its debits so.
_UNLIKE = 100  # Numbers whose usual sizes differ by this factor are not in one unit.
_FAR_BELOW = 10  # times
_FEW_VALUES = 30  # With no more, a column that is not plainly numbers is a category.
_PLAIN_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


@dataclass
class Numeric(Measured):
    kind = "numeric"
    STORED: ClassVar = Measured.STORED | {
        "unit": schema.TEXT,
        "decimal": schema.TEXT,
        "binary": schema.FLAG,
        "per_cent": schema.NUMBER,
        "has_ranges": schema.FLAG,
        "has_flags": schema.FLAG,
        "has_minutes": schema.FLAG,
    }

    unit: str = ""
    decimal: str = ""  # the decimal mark of its training cells, if they were text
    binary: bool = False  # They were all 0 or 1, so "yes" and "no" can stand for them.
    per_cent: float = 1.0  # With the unit "%", a cell is divided by this: 100 if it came from a workbook.
    has_ranges: bool = False  # A cell such as "1133 - 1384" counts as its middle, and "<5" as 5.
    has_flags: bool = False  # Letters after a number are a statistician's remarks, such as p for "provisional".
    has_minutes: bool = False  # Among durations, "50:00" is minutes and seconds.

    @classmethod
    def infer(cls, source: Source) -> Column | None:
        found = cls.with_values(source)
        if found is None:
            return None
        column, values = found
        if column.missing == len(values) and not source.partial:
            return Ignored(source.name, column.missing, EMPTY)
        if holds_compact_dates(source):
            return None
        if source.is_time:
            return column
        if is_identifier(source.name, values, source.style):
            return Ignored(source.name, column.missing, IDENTIFIER)
        return None if is_repeated_code(source.name, values) else column

    @classmethod
    def with_values(cls, source: Source) -> tuple["Numeric", Floats] | None:
        """The column and its values, if it holds numbers."""
        name = source.name
        cells = source.cells
        if source.categorical or isinstance(cells, Times):
            return None
        column: Numeric | None = cls(name, unit=DURATION if isinstance(cells, Durations) else "")
        if isinstance(cells, Text):
            column = _from_written(name, cells, source.style)
        elif source.style.decimal_commas:
            column = cls(name, decimal=",")
        if column is None:
            return None
        if column.unit:
            column.note = "durations" if column.unit == DURATION else f"in {column.unit}"
        remarks = [
            column.note,
            "ranges count as their middles, and <5 as 5" * column.has_ranges,
            "flags are left out" * column.has_flags,
        ]
        column.note = "; ".join(filter(None, remarks))
        column, values = column._surveyed(source)
        column.binary = bool(((values == 0) | (values == 1) | np.isnan(values)).all())
        return column, values

    @property
    def _expected(self) -> str:
        return {"": "plain numbers", DURATION: "durations"}.get(self.unit, f"numbers in {self.unit}")

    def _read(self, cells: Cells, style: Style, quiet: bool) -> Floats:
        if isinstance(cells, Text) and cells.ordinals is not None and self._had_ordinals(cells):
            return cells.ordinals  # Training had these periods as the numbers that Parquet stores.
        return super()._read(cells, style, quiet)

    def typed(self, text: Text, style: Style) -> Cells:
        return self.parse(text, style, quiet=True)

    def _had_ordinals(self, periods: Text) -> bool:
        """Only a year reads as a number too. Its ordinal counts from 1970, and so is far smaller."""
        are_years = all(value.isdecimal() for value in periods.values)
        return self.extent is not None and not (are_years and self.extent.high > 1000)

    @classmethod
    def parse_all(cls, columns: Sequence[Self], table: Table, positions: list[int], quiet: bool) -> Floats:
        if table.matrix is None or any(column.unit in _DOUBTFUL_UNITS for column in columns):
            return super().parse_all(columns, table, positions, quiet)
        dense = table.matrix.toarray() if table.is_sparse else table.matrix
        return np.asarray(dense if len(positions) == table.shape[1] else dense[:, positions], np.float64)

    def parse_plain(self, value: Any) -> float | None:
        if value is None:
            return math.nan
        return float(value) if type(value) in _PLAIN_TYPES and self.unit not in _DOUBTFUL_UNITS else None

    def adapted_to(self, cells: Cells, style: Style) -> Self:
        if not isinstance(cells, Text):
            return self
        return replace(self, decimal=self._mark(cells, cells.read_by(read_numbers), style, quiet=False))

    def _mark(self, text: Text, numbers: Numbers, style: Style, quiet: bool) -> str:
        mark = _decimal_mark(self.name, text, numbers, style, self)
        trained = self.decimal or "."
        if not (quiet or style.decimal_given) and mark != trained and numbers.ambiguous.any():
            self._note_change("decimal mark", trained, style)
        return mark

    def _from_typed(self, cells: Typed, quiet: bool) -> Floats:
        if isinstance(cells, Durations):
            if not self.unit:
                return units.as_trained_numbers(cells, self.extent)
            if self.unit != DURATION and self.unit not in SECONDS_IN:
                raise self._wrong_kind("durations", self._expected)
            return cells.seconds / SECONDS_IN.get(self.unit, 1.0)
        if isinstance(cells, Times):
            if not (units.held_serials(self.name, self.extent) or np.isnan(cells.clock).all()):
                raise self._wrong_kind(as_text(cells).values[0], "numbers")
            return units.to_serials(cells.clock)
        if self.unit == "%" and self.per_cent == 1 and not quiet:
            units.require_per_cent(self.name, cells, self.extent)
        return units.as_seconds(cells, self.extent) if self.unit == DURATION else cells

    def _note_lost_minutes(self, cells: Sequence[str], seconds: Floats) -> None:
        """Race times that were all under an hour were read as hours, which only a longer one shows."""
        if self.unit != DURATION or self.has_minutes or self.extent is None:
            return
        were_minutes = seconds < min(self.extent.low, self.extent.typical / _FAR_BELOW)
        if cell := first_with_hours(cells[at] for at in np.flatnonzero(were_minutes).tolist()):
            message = (
                f"Column {self.name!r} holds {cell!r}, far below its training values, in which '50:00' is 50 hours. "
                "If those were minutes, write them as '0:50:00' and fit again."
            )
            warnings.warn(message, ConventionWarning, stacklevel=2)

    def _from_text(self, text: Text, style: Style, quiet: bool) -> Floats:
        cells = text.values
        if self.binary:
            cells = [digit or cell for digit, cell in zip(looked_up(cells, {"1": "1", "0": "0"}), cells, strict=True)]
        numbers = read_numbers(cells) if self.binary else text.read_by(read_numbers)
        mark = self._mark(text, numbers, style, quiet)
        values = numbers.values(mark)
        bare = numbers.are_in("") | (self.has_flags and _are_flags(numbers))
        per_cent = numbers.valid & numbers.are_in("%")
        fits = bare | numbers.are_in(self.unit)
        if self.unit == "%":
            if self.per_cent == 1 and not quiet and (style.typed or not per_cent.any()):
                units.require_per_cent(self.name, values[bare], self.extent)
            values[per_cent] /= self.per_cent
        elif not self.unit and self.extent is not None:  # A workbook's formats show up in the CSV that it saves.
            if per_cent.any():
                values[per_cent] /= units.per_cent_divisors(self.name, values[per_cent], self.extent, style.workbook)
            currencies = [unit for unit in numbers.units.values if is_currency(unit)]
            if len(currencies) > 1 and not quiet:
                raise ValueError(
                    f"Column {self.name!r} mixes units: {', '.join(sorted(currencies))}. Convert it to one."
                )
            fits |= per_cent | numbers.are_in(*currencies)
        if "-" in cells and not (quiet or self.missing) and self.extent and self.extent.covers(np.zeros(1)).all():
            message = f"Column {self.name!r} had no gaps in training. Its dashes count as missing, and not as zeros."
            warnings.warn(message, UnreadCellsWarning, stacklevel=2)
        values[~fits] = np.nan
        others = np.flatnonzero(np.isnan(values))
        if self.has_ranges:
            values[others] = middles([cells[i] * (cells[i] not in self.strays) for i in others.tolist()], mark)
        elif self.unit == DURATION or (self.unit in SECONDS_IN and self.unit != "m"):  # "5 m" is likelier metres.
            seconds = read_durations([cells[i] for i in others.tolist()], self.has_minutes)
            values[others] = seconds / SECONDS_IN.get(self.unit, 1.0)
            if not quiet:
                self._note_lost_minutes(cells, values)
        elif not self.unit and len(others) and all(_DAYS_AND_CLOCK.fullmatch(cells[i]) for i in others.tolist()):
            durations = Durations(read_durations([cells[i] for i in others.tolist()]))
            values[others] = units.as_trained_numbers(durations, self.extent)
        elif len(others) and units.held_serials(self.name, self.extent):
            texts = [cells[i] for i in others.tolist()]
            times, *_ = dates_in_order(self.name, texts, read_dates(texts), style.date_order, "")
            values[others] = units.to_serials(times.clock)
        return values


def _are_flags(numbers: Numbers) -> Mask:
    return numbers.are_in(*filter(_FLAGS.fullmatch, numbers.units.values))


def _mark_that_fits(numbers: Numbers, column: Numeric) -> str:
    """The two readings differ a thousandfold, so usually only one lies near the training values. Otherwise it is ""."""
    if column.extent is None:
        return ""
    largest = max(abs(column.extent.low), abs(column.extent.high))
    sizes = np.abs(numbers.with_point[numbers.ambiguous])
    if largest < 100:
        return "."
    return "," if (sizes < column.extent.low / 10).all() and (1000 * sizes < 10 * largest).all() else ""


def _decimal_mark(name: str, text: Text, numbers: Numbers, style: Style, column: Numeric | None) -> str:
    """`column` is what training found, if these are new rows."""
    if style.decimal_given and style.decimal:
        return style.decimal
    trained = column.decimal if column else ""
    usual = trained if style.decimal == "?" and trained == "," else style.decimal or trained or "."
    if column is None and not style.decimal and numbers.may_have_thousands:
        usual = "?"
    evident, clear = numbers.evidence(text.counts())
    doubtful = [text.values[i] for i in np.flatnonzero(numbers.ambiguous).tolist()]
    if evident and (usual in (evident, "?") or outweighs(clear, int(text.counts()[numbers.ambiguous].sum()))):
        return evident
    if not evident and (usual != "?" or not doubtful):
        return usual.replace("?", ".")
    only_points = not evident and not any("," in cell for cell in doubtful)
    if column and only_points and (mark := _mark_that_fits(numbers, column) or trained):
        return mark
    raise ValueError(
        f"In column {name!r}, the mark in {doubtful[0]!r} could stand for decimals or for thousands. "
        "Give the decimal mark with read_table(decimal=',' or '.')."
    )


def _differ_from_bare(numbers: Numbers, unit: str) -> bool:
    """Whether bare numbers cannot be in this unit, as "500k" is not beside "2.0m", nor a debit beside "500 CR"."""
    sizes = np.abs(numbers.values("."))
    bare, given = (sizes[numbers.are_in(each) & (sizes > 0)] for each in ("", unit))
    if not (len(bare) and len(given) and unit.isalpha()):
        return False
    return unit in _SIGNS or not 1 / _UNLIKE < np.median(bare) / np.median(given) < _UNLIKE


def _as_numbers(name: str, text: Text, style: Style) -> Numeric | None:
    numbers = text.read_by(read_numbers)
    counts = text.counts()
    is_bare = numbers.valid & numbers.are_in("")
    has_flags = bool(counts[is_bare].sum() > len(text) / 4 and _are_flags(numbers)[numbers.valid & ~is_bare].all())
    has_flags &= len(np.unique(numbers.units.codes[numbers.valid])) > 2
    given = Text(np.where(numbers.valid & (not has_flags), numbers.units.codes, -1), numbers.units.values).in_use()
    unit_counts = Counter(dict(zip(given.values, np.bincount(given.codes + 1, counts)[1:].tolist(), strict=True)))
    unit = max(unit_counts, key=lambda unit: (unit_counts[unit], unit), default="")
    is_sign = len(unit) == 1 and not unit.isalpha()
    if not (is_sign or is_currency(unit)) and unit_counts[unit] < max(
        0.05 * counts[numbers.valid].sum(), min(len(text), 2)
    ):
        unit = ""  # a stray "3x" does not give the column a unit
    if unit and not has_flags and _differ_from_bare(numbers, unit):
        unit_counts["bare numbers"] = int(counts[is_bare].sum())
        is_bare = is_bare & (numbers.with_point == 0)
    fits = is_bare | (numbers.valid & (numbers.are_in(unit) | has_flags))
    others = np.flatnonzero(~numbers.valid)
    is_range = np.zeros(len(counts), bool)
    if numbers.valid.sum() > _FEW_VALUES and counts[others].sum() < len(text) / 2:
        is_range[others] = ~np.isnan(middles([text.values[i] for i in others.tolist()], "."))
    if not is_mostly(text, numbers.valid | is_range):
        return None
    if counts[numbers.valid & ~fits].sum() > 0.02 * counts[fits].sum() + 1:
        if len(unit_counts) > 4 or len(text.values) <= _FEW_VALUES:
            return None
        raise ValueError(
            f"Column {name!r} mixes units: {', '.join(sorted(unit_counts))}. Convert it to one, leave it out with "
            "ignored_features, or make it a category with categorical_features."
        )
    column = Numeric(name, unit=unit, decimal=_decimal_mark(name, text, numbers, style, None))
    column.has_ranges = bool(is_range.any())
    column.has_flags = has_flags
    column.per_cent = 100.0 if unit == "%" and style.workbook else 1.0
    return column


def _as_durations(name: str, text: Text, style: Style) -> Numeric | None:
    """Only where they are neither numbers in one unit, such as "90 min", nor times of day."""
    valid = ~np.isnan(read_durations(text.values))
    numbers = text.read_by(read_numbers)
    one_unit = numbers.valid[valid].all() and len(np.unique(numbers.units.codes[valid])) <= 1
    if one_unit or not is_mostly(text, valid) or text.read_by(read_dates).valid[valid].all():
        return None
    return Numeric(name, unit=DURATION, has_minutes=shows_minutes(text.values))


def _from_written(name: str, text: Text, style: Style) -> Numeric | None:
    if text.categorical or not text.values or is_code(text, style):
        return None
    sample = sample_of(text)
    if (~np.isnan(read_durations(sample))).mean() > 0.2 and (column := _as_durations(name, text, style)):
        return column
    return _as_numbers(name, text, style) if read_numbers(sample).valid.mean() > 0.2 else None
