"""A column of dates or times. It parses to seconds since 1970 in UTC."""

import contextlib
import datetime
import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from lamella import ops, schema
from lamella.features.columns import units
from lamella.features.columns.column import Column, Source
from lamella.features.columns.identifiers import is_code
from lamella.features.columns.measured import Measured, Typed, is_mostly, sample_of
from lamella.features.privacy import Extent
from lamella.hints import Floats, Mask
from lamella.ops import Array
from lamella.ops.dispatch import Value
from lamella.ops.functions import bounded
from lamella.table import zones
from lamella.table.cells import Cells, Durations, Text, Times, is_gap, label
from lamella.table.date_order import dates_in_order
from lamella.table.dates import Dates, read_dates
from lamella.table.numbers import read_numbers
from lamella.table.table import Style

_DECADES = 20 * units.YEAR
_CENTURY = 36_525 * units.DAY
_POSSIBLE = (-1.48e10, 1.67e10)  # seconds, about the years 1500 and 2500
_PLAIN = re.compile(r"(1[6-9]|2[0-4])[0-9]{2}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2})?)?")
_EPOCH = datetime.datetime(1970, 1, 1)
_FAR_FUTURE = 70 * units.YEAR  # It is 2040.
_BIRTH_NAME = re.compile(r"(?i)birth|born|(?<![a-z])d\W?o\W?b(?![a-z])")
_FEWEST_DAYS = 12
_MOST_STAND_INS = 3  # at each end
_CYCLES = np.array([units.YEAR, 7 * units.DAY, units.DAY])
_ALL_BUT_THE_YEAR = np.array([0.0, 1, 1])


class TimeZoneWarning(UserWarning):
    """Times have a zone where those in training had none."""


@dataclass
class Date(Measured):
    kind = "date"
    STORED: ClassVar = Measured.STORED | {
        "order": schema.TEXT,
        "zone": schema.TEXT,
        "yearly": schema.FLAG,
        "clock_changes": schema.ARRAY,
        "limits": schema.sequence(schema.NUMBER),
    }

    order: str = ""  # "dmy", "mdy" or "ymd", if its training cells showed one
    zone: str = ""  # It is "" for times that had none.
    yearly: bool = True  # Whether the network gets the place in the year.
    # As `zones.clock_changes` gives them. With none, the clock is UTC's.
    clock_changes: Floats = field(default_factory=lambda: np.zeros((2, 0)), compare=False)
    limits: list[float] = field(default_factory=lambda: list(_POSSIBLE))  # A date outside them stands for a gap.

    @classmethod
    def infer(cls, source: Source) -> Column | None:
        cells = source.cells
        if source.categorical:
            return None
        if isinstance(cells, Times):
            column = cls(source.name, zone=zones.zone_of(cells), limits=_limits_of(cells.clock))
        elif holds_compact_dates(source):
            column = cls(source.name, limits=_limits_of(cls(source.name).parse(cells, source.style, quiet=True)))
        elif isinstance(cells, Text) and (dates := _dates_in(cells, source.style)):
            times, order, _ = dates_in_order(source.name, cells.values, dates, source.style.date_order, "")
            clock = _in_likeliest_century(source.name, times.clock, dates.lacks_century, None)
            column = cls(source.name, order=order, zone=zones.zone_of(times), limits=_limits_of(clock))
        else:
            return None
        column.note = "a date far from all the others counts as a gap" * (column.limits != list(_POSSIBLE))
        column, values = column._surveyed(source)
        if column.zone not in ("", zones.SEVERAL):
            column.clock_changes = zones.clock_changes(column.zone, np.append(values - _DECADES, values + 2 * _DECADES))
        return column

    def typed(self, text: Text, style: Style) -> Cells:
        times = Times.unzoned(self.parse(text, style, quiet=True))
        return replace(times, offsets=np.zeros(len(text))) if self.zone else times

    def _real(self, seconds: Array) -> Array:
        """It is in `ops`, since an export is given the stand-ins too."""
        low, high = self.limits
        if low == -np.inf:
            return seconds
        return ops.where((seconds > low) * (seconds < high), seconds, np.nan)

    def parse_plain(self, value: object) -> float | None:
        """A time that has a zone just if training's had; or with none, a text such as "2024-12-31 18:30:00"."""
        if value is None:
            return math.nan
        if type(value) is str and _PLAIN.fullmatch(value):
            with contextlib.suppress(ValueError):  # The calendar may have no such day.
                value = datetime.datetime.fromisoformat(value)
        elif type(value) is datetime.date:
            value = datetime.datetime.combine(value, datetime.time())
        if not isinstance(value, datetime.datetime) or is_gap(value) or (value.tzinfo is None) != (self.zone == ""):
            return None
        seconds = (
            datetime.datetime.timestamp(value)
            if self.zone
            else datetime.datetime.__sub__(value, _EPOCH).total_seconds()
        )
        return seconds if self.limits[0] < seconds < self.limits[1] else None

    def _offsets(self, seconds: Array) -> Value:
        """From (rows, 1) times to how far the clock was then ahead of UTC."""
        if self.clock_changes.shape[1] < 2:
            return sum(self.clock_changes[1].tolist())
        starts, offsets = self.clock_changes
        # Time is cut into slots that hold one change at most. Each has its next change, and the offsets round that.
        length = np.diff(starts[1:]).min(initial=units.YEAR)
        slots = np.arange(starts[1], starts[-1] + length, length)
        places = np.minimum(starts.searchsorted(slots), len(starts) - 1)
        table = np.stack([starts[places], offsets[places - 1], offsets[places]], axis=1)
        known = ops.where(ops.equal(seconds, seconds), seconds, starts[1])  # NaN differs from itself.
        slot = bounded(ops.floor((known - starts[1]) / length), 0, len(slots) - 1)
        found = ops.take(table, ops.reshape(slot, (seconds.shape[0],)))
        return ops.where(known >= found[:, :1], found[:, 2:], found[:, 1:2])

    @property
    def width(self) -> int:
        return 1 + len(_CYCLES)

    @classmethod
    def features(cls, columns: Sequence[Self], parsed: Array) -> Array:
        """The time itself, then how far the local clock is through its year, its week and its day."""
        features = []
        for number, column in enumerate(columns):
            seconds = column._real(parsed[:, number : number + 1])
            clock = seconds + column._offsets(seconds)
            phases = (clock - ops.floor(clock / _CYCLES) * _CYCLES) / _CYCLES  # (rows, cycles)
            features += [seconds, phases if column.yearly else phases * _ALL_BUT_THE_YEAR]
        return ops.concatenate(features, axis=1)

    def adapted_to(self, cells: Cells, style: Style) -> Self:
        if not isinstance(cells, Text):
            return self
        _, order, has_changed = dates_in_order(
            self.name, cells.values, cells.read_by(read_dates), style.date_order, self.order
        )
        if has_changed:
            self._note_change("date order", self.order, style)
        return replace(self, order=order or self.order)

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
        dates = text.read_by(read_dates)
        times, _, has_changed = dates_in_order(self.name, text.values, dates, style.date_order, self.order)
        if self.extent and self.extent.high > 2 * units.DAY:  # A time alone is not one in 1970.
            times = replace(times, clock=np.where(dates.is_time, np.nan, times.clock))
        times = replace(times, clock=_in_likeliest_century(self.name, times.clock, dates.lacks_century, self.extent))
        if has_changed and not quiet:
            self._note_change("date order", self.order, style)
        if len(others := np.flatnonzero(np.isnan(times.clock))):
            numbers = read_numbers([text.values[i] for i in others.tolist()])
            serials = np.where(numbers.are_in(""), numbers.values(style.decimal or "."), np.nan)
            times = replace(times, clock=times.clock.copy())
            times.clock[others] = units.from_serials(serials, self.extent)
        return self._instants(times, quiet)


def _in_likeliest_century(name: str, clock: Floats, lacks_century: Mask, trained: Extent | None) -> Floats:
    """A year of two digits goes back a century if it is then nearer to the training dates.

    In training, such years are taken to start after the longest stretch that has none of them. Only the name can tell
    births in the 1940s from loans that end in the 2040s.
    """
    known = np.sort(clock[lacks_century & ~np.isnan(clock)])
    if not len(known):
        return clock
    if trained:
        last = max(trained.high, (trained.low + trained.high + _CENTURY) / 2)
    else:
        last = known[np.diff(known, append=known[0] + _CENTURY).argmax()]  # The last stretch goes round to the first.
        if _BIRTH_NAME.search(name) and np.median(known) > _FAR_FUTURE and last == known[-1]:
            last = -np.inf
    return np.where(lacks_century & (clock > last), clock - _CENTURY, clock)


def _dates_in(text: Text, style: Style) -> Dates | None:
    """What its texts may say, if it is a column of dates."""
    if text.categorical or not text.values or is_code(text, style):
        return None
    dates = read_dates(sample_of(text))
    if (dates.valid | dates.is_short).mean() <= 0.2:
        return None
    dates = text.read_by(read_dates)
    return dates if is_mostly(text, dates.valid | ~np.isnan(dates.year_first)) else None


def holds_compact_dates(source: Source) -> bool:
    """Such as 20241231 or 202412. Few numbers are a day or a month of the calendar, so a dozen are no chance."""
    cells = source.cells
    if re.fullmatch(r"x\d+", source.name) or not isinstance(cells, Text | np.ndarray):  # An array's numbers stay so.
        return False

    def are_dates(some: Text | Floats, fewest: int) -> bool:
        numbers = read_numbers(some.values).with_point if isinstance(some, Text) else np.unique(some[~np.isnan(some)])
        if fewest and (len(numbers) < fewest or np.ptp(numbers) < 1):  # An exchange rate may stay near 1.2024.
            return False
        turns_a_year = np.isin(np.diff(np.sort(numbers)), (89, 91)).any()  # It goes from 202412 to 202501 or 202503.
        if fewest and 1e5 < numbers[0] < 1e6 and not turns_a_year:  # These may be weeks or quarters.
            return False
        return not np.isnan(units.from_compact(numbers)).any()

    return are_dates(cells[:_FEWEST_DAYS], 0) and are_dates(cells, _FEWEST_DAYS)


def _limits_of(seconds: Floats) -> list[float]:
    """A few dates that lie far from all the others are stand-ins, such as 1900-01-01 for "not known"."""
    low, high = _POSSIBLE
    days = np.unique(seconds[(seconds > low) & (seconds < high)] // units.DAY) * units.DAY
    if len(days) >= _FEWEST_DAYS:
        is_far = np.diff(days) > max(_DECADES / 2, np.ptp(days[_MOST_STAND_INS:-_MOST_STAND_INS]) / 4)
        years = days // units.YEAR  # A limit is a round year, since a stand-in may be one row's cell.
        low = ((years[:_MOST_STAND_INS] + 2) * units.YEAR)[is_far[:_MOST_STAND_INS]].max(initial=low)
        high = ((years[-_MOST_STAND_INS:] - 1) * units.YEAR)[is_far[-_MOST_STAND_INS:]].min(initial=high)
    return [float(low), float(high)]
