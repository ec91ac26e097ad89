"""A value that comes in another form than it had in training: per cent or a fraction, a date or its serial number."""

import re

import numpy as np

from lamella.features.privacy import Extent
from lamella.hints import Floats
from lamella.table.cells import Durations
from lamella.table.dates import seconds_of

DAY = 86_400.0
YEAR = 31_556_952.0
_SERIAL_OF_1970 = 25_569.0  # A spreadsheet counts days from the end of 1899.
_ABOUT_ONE = 1.15  # The extent of fractions is rounded up to no more than this.
_MANY = 10  # values
_DATE_NAME = re.compile(r"(?i)date|dat[ua]m?\b|(?<![a-z])day(?![a-z])|time|fecha|日|дата")
_USUAL_SERIALS = (10_000.0, 80_000.0)  # These are the years 1927 and 2119.


def per_cent_divisors(name: str, shown: Floats, trained: Extent, workbook: bool) -> Floats:
    """For a column that had bare numbers in training: 100 where "25%" would have been 0.25 there, and 1 where 25."""
    if trained.typical > 5 or trained.high <= _ABOUT_ONE:
        return np.where(trained.typical > 5, 1.0, 100.0)
    as_shown, as_fractions = trained.covers(shown), trained.covers(shown / 100)
    ratios = np.abs(shown) / (trained.typical or 1)
    are_fractions = (trained.typical <= 1) & ((trained.high <= 2 or workbook) | (ratios > 10))
    are_plain = (ratios < 10) & (trained.typical > 2)
    if (is_doubtful := (as_shown == as_fractions) & ~are_fractions & ~are_plain).any():
        value = shown[is_doubtful][0]
        raise ValueError(
            f"Column {name!r} had bare numbers near {trained.typical:.2g} in training, and now has {value:g}%, "
            f"which could stand for {value:g} or {value / 100:g}. Write it as it was in training."
        )
    return np.where(np.where(as_shown == as_fractions, are_fractions, as_fractions), 100.0, 1.0)


def require_per_cent(name: str, bare: Floats, trained: Extent | None) -> None:
    """A column had "25%" in training, and read it as 25. Bare numbers must not have become fractions."""
    bare = bare[np.isfinite(bare) & (bare != 0)]
    fewest = 1 if trained and trained.typical > 2 else _MANY  # Small per cents look like fractions anyway.
    if trained is None or len(bare) < fewest:
        return
    usual = float(np.median(np.abs(bare)))
    fits_only_as_fractions = trained.holds(100 * bare) and not trained.holds(bare)
    is_far_smaller = usual < trained.typical / 20 and (len(bare) >= _MANY or usual < 1)
    if fits_only_as_fractions or (is_far_smaller and 100 * usual <= 2 * trained.high):
        raise ValueError(
            f"Column {name!r} was in per cent in training, and now holds {bare[0]:g}, which looks like a fraction. "
            "Multiply fractions by 100, or write each value with its % sign."
        )


def _usual_size(values: Floats) -> float:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if len(sizes) else np.nan


def as_trained_numbers(cells: Durations, trained: Extent | None) -> Floats:
    """For a column that had bare numbers in training: seconds, unless the numbers were far more like another count.

    Parquet counts in ticks, such as microseconds, and a spreadsheet counts in days.
    """
    ratio = _usual_size(cells.seconds) / trained.typical if trained and trained.typical else np.nan
    if ratio < cells.tick**0.5:
        return cells.seconds / cells.tick
    return cells.seconds / DAY if ratio > 10 * DAY**0.5 else cells.seconds


def as_seconds(bare: Floats, trained: Extent | None) -> Floats:
    """For a column that had durations in training: bare numbers are seconds, or if far too small, days."""
    are_days = trained is not None and _usual_size(bare) < trained.typical / (10 * DAY**0.5)
    return bare * DAY if are_days else bare


def from_compact(numbers: Floats) -> Floats:
    """Dates such as 20241231, and months such as 202412 and 12.2024, as seconds. Any other number gives NaN."""
    with np.errstate(all="ignore"):
        months = np.floor(numbers)
        numbers = np.where(numbers < 13, 100 * np.round(10_000 * (numbers - months), 4) + months, numbers)
        numbers = np.where(numbers < 1e6, 100 * numbers + 1, numbers)
    whole = np.where((numbers > 1.9e7) & (numbers < 2.2e7) & (numbers == np.floor(numbers)), numbers, 0)
    return seconds_of(whole // 10_000, whole // 100 % 100, whole % 100)


def from_serials(serials: Floats, trained: Extent | None) -> Floats:
    """A spreadsheet's serial numbers as clock times, with NaN where one is no likely date."""
    if trained is not None and trained.low > -DAY and trained.high < 2 * DAY:  # The column holds times of day.
        return np.where((serials >= 0) & (serials < 1), np.round(serials * DAY, 3), np.nan)
    earliest = min(_USUAL_SERIALS[0], trained.low / DAY + _SERIAL_OF_1970 if trained else np.inf)
    is_likely = (serials >= earliest) & (serials <= _USUAL_SERIALS[1])
    clock = np.where(is_likely, np.round((serials - _SERIAL_OF_1970) * DAY, 3), from_compact(serials))
    if trained is None:
        return clock
    return np.where(trained.covers(serials * DAY) & ~trained.covers(clock), serials * DAY, clock)  # R counts from 1970.


def held_serials(name: str, trained: Extent | None) -> bool:
    """Whether a column of numbers was one of dates that had lost their format. Salaries have the same size."""
    return (
        trained is not None
        and bool(_DATE_NAME.search(name))
        and _USUAL_SERIALS[0] <= trained.low
        and trained.high <= _USUAL_SERIALS[1]
    )


def to_serials(clock: Floats) -> Floats:
    return clock / DAY + _SERIAL_OF_1970
