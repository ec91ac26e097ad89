"""Time zones: naming the one that some times are in, and the changes of its clocks."""

import bisect
import datetime
import functools
import re
import zoneinfo

import numpy as np

from lamella.hints import Floats
from lamella.table.cells import Times

SEVERAL = "several"  # It stands for the zone of times whose offsets fit no single one.
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_WEEK = 604_800  # Clocks do not change twice within one.
_ERA = 512 * _WEEK  # Changes are worked out about ten years at a time.
_RANGE = (-3e9, 7e9)  # seconds. Before 1875 and after 2191, the offset stays as it is there.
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


def _offset(rules: datetime.tzinfo | None, utc: float) -> float:
    moment = _EPOCH + datetime.timedelta(seconds=min(max(utc, _RANGE[0]), _RANGE[1]))
    return (moment.astimezone(rules).utcoffset() or datetime.timedelta()).total_seconds()


@functools.cache
def _changes_in(zone: str, era: int) -> list[tuple[int, float]]:
    """The offset at the era's start, and after each change."""
    if (rules := _rules(zone)) is None:
        raise ValueError(f"The time zone {zone!r} is not known on this machine. Install the tzdata package.")
    changes = [(era * _ERA, _offset(rules, era * _ERA))]
    for start in range(era * _ERA, (era + 1) * _ERA, _WEEK):
        if (after := _offset(rules, start + _WEEK)) != changes[-1][1]:
            second = bisect.bisect(range(start, start + _WEEK), False, key=lambda utc: _offset(rules, utc) == after)
            changes.append((start + second, after))
    return changes


def clock_changes(zone: str, times: Floats) -> Floats:
    """(2, changes) over the range of these times: from which second in UTC each offset holds. The first always has."""
    ends = np.clip(
        [np.fmin.reduce(times, initial=_RANGE[1]) - _WEEK, np.fmax.reduce(times, initial=_RANGE[0]) + _WEEK], *_RANGE
    )
    first, last = sorted((ends // _ERA).astype(int).tolist())
    changes = np.array([change for era in range(first, last + 1) for change in _changes_in(zone, era)]).T
    changes[0, 0] = -1e30
    return changes[:, np.diff(changes[1], prepend=np.inf) != 0]


def in_zone(utc: Floats, zone: str) -> Times:
    starts, offsets = clock_changes(zone, utc)
    found = offsets[starts.searchsorted(utc, "right") - 1] if len(offsets) > 1 else np.broadcast_to(offsets, len(utc))
    return Times(utc + found, found, zone)


def offsets_of_clock(clock: Floats, zone: str) -> Floats:
    """An hour that comes twice, when the clocks go back, is taken for the first of the two."""
    starts, offsets = clock_changes(zone, clock)
    return offsets[(starts + np.maximum(offsets, np.roll(offsets, 1))).searchsorted(clock, "right") - 1]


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
    pairs = list(zip((sample.clock - sample.offsets).tolist(), sample.offsets.tolist(), strict=True))
    zones = sorted(name for name in zoneinfo.available_timezones() if "/" in name)
    return next((zone for zone in zones if all(_offset(_rules(zone), utc) == offset for utc, offset in pairs)), SEVERAL)
