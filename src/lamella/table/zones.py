"""Time zones: naming the one that some times are in, and reading clock times in it."""

import datetime
import re
import zoneinfo

import numpy as np

from lamella.table.cells import Floats, Times

SEVERAL = "several"  # It stands for the zone of times whose offsets fit no single one.
_EPOCH = datetime.datetime(1970, 1, 1)
_QUARTER = 900  # Clocks change at a quarter of an hour, so the times within one share their offset.
_RANGE = (-6e10, 2.5e11)  # seconds; Python's dates run from the year 1 to 9999
_SAMPLES = 200


def _rules(zone: str) -> datetime.tzinfo | None:
    if zone == "UTC":
        return datetime.UTC
    if match := re.fullmatch(r"(?:UTC)?([-+])([01]\d):?(\d\d)", zone):
        minutes = int(match[1] + "1") * (60 * int(match[2]) + int(match[3]))
        return datetime.timezone(datetime.timedelta(minutes=minutes))
    try:
        return zoneinfo.ZoneInfo(zone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return None


def _offsets(seconds: Floats, zone: str, from_utc: bool) -> Floats:
    rules = _rules(zone)
    if rules is None:
        raise ValueError(f"The time zone {zone!r} is not known on this machine. Install the tzdata package.")

    def offset(quarter: float) -> float:
        moment = _EPOCH + datetime.timedelta(seconds=quarter * _QUARTER)
        local = moment.replace(tzinfo=datetime.UTC).astimezone(rules) if from_utc else moment.replace(tzinfo=rules)
        return (local.utcoffset() or datetime.timedelta()).total_seconds()

    quarters, positions = np.unique(np.clip(np.nan_to_num(seconds), *_RANGE) // _QUARTER, return_inverse=True)
    return np.where(np.isnan(seconds), np.nan, np.array([offset(quarter) for quarter in quarters.tolist()])[positions])


def in_zone(utc: Floats, zone: str) -> Times:
    offsets = _offsets(utc, zone, from_utc=True)
    return Times(utc + offsets, offsets, zone)


def offsets_of_clock(clock: Floats, zone: str) -> Floats:
    """An hour that comes twice, when the clocks go back, is taken for the first of the two."""
    return _offsets(clock, zone, from_utc=False)


def zone_of(times: Times) -> str:
    """The zone's name; a fixed offset; `SEVERAL`; or "" if no time has an offset."""
    known = times[~np.isnan(times.offsets) & ~np.isnan(times.clock)]
    if not len(known) or (times.zone and _rules(times.zone)):
        return times.zone if len(known) else ""
    if np.ptp(known.offsets) == 0:
        hours, minutes = divmod(int(abs(known.offsets[0])) // 60, 60)
        return f"{'-' if known.offsets[0] < 0 else '+'}{hours:02}:{minutes:02}" if hours < 20 else SEVERAL
    # The rows on either side of each change of offset tell one zone from another.
    known = known[np.argsort(known.clock - known.offsets)]
    changes = np.flatnonzero(np.diff(known.offsets))[:_SAMPLES]
    sample = known[np.concatenate([changes, changes + 1])]
    utc = sample.clock - sample.offsets
    for zone in sorted(name for name in zoneinfo.available_timezones() if "/" in name):
        if (
            in_zone(utc[:1], zone).offsets[0] == sample.offsets[0]
            and (in_zone(utc, zone).offsets == sample.offsets).all()
        ):
            return zone
    return SEVERAL
