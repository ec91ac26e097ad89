"""A column of dates or times. It parses to seconds since 1970 in UTC."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from lamella import ops, schema
from lamella.features.columns import units
from lamella.features.columns.column import Column, Source
from lamella.features.columns.identifiers import is_code
from lamella.features.columns.measured import Measured, Typed, is_mostly, sample_of
from lamella.ops import Array
from lamella.table import zones
from lamella.table.cells import Cells, Durations, Floats, Text, Times, label
from lamella.table.date_order import SHORT_DATE, dates_in_order
from lamella.table.dates import read_dates
from lamella.table.numbers import read_numbers
from lamella.table.table import Style

_DECADES = 20 * units.YEAR
_CYCLES = (units.YEAR, 7 * units.DAY, units.DAY)


class TimeZoneWarning(UserWarning):
    """Times have a zone where those in training had none."""


@dataclass
class Date(Measured):
    kind = "date"
    STORED: ClassVar = Measured.STORED | {"order": schema.TEXT, "zone": schema.TEXT, "yearly": schema.FLAG}

    order: str = ""  # "dmy", "mdy" or "ymd", if its training cells showed one
    zone: str = ""  # It is "" for times that had none.
    yearly: bool = True  # Whether the network gets the place in the year.

    @classmethod
    def infer(cls, source: Source) -> Column | None:
        cells = source.cells
        if source.categorical:
            return None
        if isinstance(cells, Times):
            column = cls(source.name, zone=zones.zone_of(cells))
        elif isinstance(cells, Text) and _holds_dates(cells, source.style):
            times, order = dates_in_order(source.name, cells.values, source.style.date_order, "")
            column = cls(source.name, order=order, zone=zones.zone_of(times))
        else:
            return None
        return column._surveyed(source)[0]

    @property
    def width(self) -> int:
        return 1 + len(_CYCLES)

    @classmethod
    def features(cls, columns: Sequence[Self], parsed: Array) -> Array:
        """The time itself, then how far it is through its year, its week and its day."""
        seconds = parsed[:, :, None]
        cycles = np.array(_CYCLES)
        phases = (seconds - ops.floor(seconds / cycles) * cycles) / cycles  # (rows, columns, cycles)
        if not all(column.yearly for column in columns):
            phases = phases * np.array([[column.yearly, 1, 1] for column in columns], np.float64)
        return ops.reshape(
            ops.concatenate([seconds, phases], axis=2), (parsed.shape[0], len(columns) * columns[0].width)
        )

    def adapted_to(self, cells: Cells, style: Style) -> Self:
        if not isinstance(cells, Text):
            return self
        return replace(
            self, order=dates_in_order(self.name, cells.values, style.date_order, self.order)[1] or self.order
        )

    @property
    def usual_range(self) -> tuple[float, float]:
        """Time moves on, so only a date that is decades off is a mistake."""
        low, high = super().usual_range
        return low - _DECADES, high + _DECADES

    @property
    def _expected(self) -> str:
        return "dates"

    def _from_typed(self, cells: Typed, quiet: bool) -> Floats:
        if isinstance(cells, Times):
            return self._instants(cells, quiet)
        numbers = cells.seconds / units.DAY if isinstance(cells, Durations) else cells
        clock = units.from_serials(numbers, self.extent)
        if isinstance(cells, Durations) and self.extent is not None and self.extent.high < 2 * units.DAY:
            return cells.seconds  # Training had "01:30:00", which reads as a time of day.
        if (unlikely := np.isnan(clock) & ~np.isnan(numbers)).any():
            raise self._wrong_kind(label(numbers[unlikely][0]), "dates, such as 2024-12-31")
        return self._instants(Times(clock, np.full(len(clock), np.nan)), quiet)

    def _instants(self, times: Times, quiet: bool) -> Floats:
        """Seconds in UTC. A time with no zone is read in the training zone."""
        offsets = times.offsets.copy()
        unzoned = np.isnan(times.offsets) & ~np.isnan(times.clock)
        if self.zone == "":
            if np.nan_to_num(offsets).any() and not quiet:
                message = f"Column {self.name!r} had no time zone in training, so its clock times are used as they are."
                warnings.warn(message, TimeZoneWarning, stacklevel=2)
            return times.clock
        if self.zone == zones.SEVERAL and unzoned.any() and not quiet:
            raise ValueError(f"Column {self.name!r} had several time zones in training. Give each time its zone.")
        if self.zone != zones.SEVERAL and unzoned.any():
            offsets[unzoned] = zones.offsets_of_clock(times.clock[unzoned], self.zone)
        return times.clock - np.nan_to_num(offsets)

    def _from_text(self, text: Text, style: Style, quiet: bool) -> Floats:
        times, order = dates_in_order(self.name, text.values, style.date_order, self.order)
        if style.typed and not quiet and self.order not in ("", order) and read_dates(text.values).ambiguous.any():
            self._warn_of_change("date order", order, self.order)
        if len(others := np.flatnonzero(np.isnan(times.clock))):
            numbers = read_numbers([text.values[i] for i in others.tolist()])
            serials = np.where(numbers.units == "", numbers.values(style.decimal or "."), np.nan)
            times.clock[others] = units.from_serials(serials, self.extent)
        return self._instants(times, quiet)


def _holds_dates(text: Text, style: Style) -> bool:
    if text.categorical or not text.values or is_code(text, style):
        return False
    sample = sample_of(text)
    if read_dates(sample).valid.mean() <= 0.2 and not SHORT_DATE.match(sample[0]):
        return False
    valid = read_dates(text.values).valid
    if SHORT_DATE.match(text.values[0]):
        valid |= read_dates(text.values, year_first=True).valid
    return is_mostly(text, valid)
