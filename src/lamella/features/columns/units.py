"""A value that comes in another form than it had in training: per cent or a fraction, a date or its serial number."""

import numpy as np

from lamella.features.privacy import Extent
from lamella.table.cells import Durations, Floats

DAY = 86_400.0
YEAR = 31_556_952.0
_SERIAL_OF_1970 = 25_569.0  # A spreadsheet counts days from the end of 1899.
_USUAL_SERIALS = (10_000.0, 80_000.0)  # These are the years 1927 and 2119.


def per_cent_divisor(name: str, shown: Floats, trained: Extent | None, workbook: bool) -> float:
    """For a column that had bare numbers in training: 100 if "25%" was 0.25 there, or 1 if it was 25."""
    if trained is None or trained.typical > 5:
        return 1.0
    if trained.holds(shown) != trained.holds(shown / 100):
        is_fraction = trained.holds(shown / 100) or (trained.high <= 2 and workbook)
        return 100.0 if is_fraction else 1.0
    ratio = np.median(np.abs(shown)) / (trained.typical or 1)
    if trained.typical <= 1 and (trained.high <= 2 or workbook or ratio > 10):
        return 100.0
    if trained.typical > 2 and ratio < 10:
        return 1.0
    raise ValueError(
        f"Column {name!r} had bare numbers near {trained.typical:.2g} in training, and now has {shown[0]:g}%, "
        f"which could stand for {shown[0]:g} or {shown[0] / 100:g}. Write it as it was in training."
    )


def require_per_cent(name: str, bare: Floats, trained: Extent | None) -> None:
    """A column had "25%" in training, and read it as 25. Bare numbers must not have become fractions."""
    bare = bare[np.isfinite(bare) & (bare != 0)]
    if trained is None or trained.typical <= 2 or not len(bare):
        return
    usual = float(np.median(np.abs(bare)))
    fits_only_as_fractions = trained.holds(100 * bare) and not trained.holds(bare)
    is_far_smaller = usual < trained.typical / 20 and (len(bare) >= 10 or usual < 1)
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


def from_serials(serials: Floats, trained: Extent | None) -> Floats:
    """A spreadsheet's serial numbers as clock times, with NaN where one is no likely date."""
    if trained is not None and trained.low > -DAY and trained.high < 2 * DAY:  # The column holds times of day.
        return np.where((serials >= 0) & (serials < 1), np.round(serials * DAY, 3), np.nan)
    if trained is not None and trained.holds(serials * DAY) and not trained.holds((serials - _SERIAL_OF_1970) * DAY):
        return serials * DAY  # Polars and R count days from 1970.
    earliest = min(_USUAL_SERIALS[0], trained.low / DAY + _SERIAL_OF_1970 if trained else np.inf)
    likely = (serials >= earliest) & (serials <= _USUAL_SERIALS[1])
    return np.round((np.where(likely, serials, np.nan) - _SERIAL_OF_1970) * DAY, 3)


def held_serials(trained: Extent | None) -> bool:
    return trained is not None and _USUAL_SERIALS[0] <= trained.low and trained.high <= _USUAL_SERIALS[1]


def to_serials(clock: Floats) -> Floats:
    return clock / DAY + _SERIAL_OF_1970
