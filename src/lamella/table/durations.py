"""Lengths of time as people and programs write them: "6h 30m", "1 day, 2:03:04", "PT90M", "36:15:00"."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from lamella.hints import Floats

_NAMES = {
    604_800.0: "w wk wks week weeks",
    86_400.0: "d day days",
    3600.0: "h hr hrs hour hours",
    60.0: "m min mins minute minutes",
    1.0: "s sec secs second seconds",
    0.001: "ms millisecond milliseconds",
}
SECONDS_IN = {name: seconds for seconds, names in _NAMES.items() for name in names.split()}

_AMOUNT = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)"
_PART = re.compile(rf"{_AMOUNT} ?([A-Za-z]+)\.?,? ?(?:and )?")
_CLOCK = re.compile(r"(\+?)([0-9]{1,9}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]{1,9})?))?")
_MINUTES = re.compile(r"([0-9]{1,3}):([0-5][0-9])(\.[0-9]{1,9})?")
# From 24 hours on, a spreadsheet adds seconds to the hours and minutes that were typed. So those show nothing.
_HOURS = re.compile(r"(0?[1-9]|1[0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?")
_ISO = re.compile(rf"P(?=.*\d)(?:{_AMOUNT}W)?(?:{_AMOUNT}D)?(?:T(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?")
_LONGEST = 64
_HAS_A_UNIT = re.compile(r"[0-9]\s*[A-Za-z:]")  # This quick look rules out most texts.


def seconds_in(text: str, has_minutes: bool = False) -> float:
    """With `has_minutes`, "50:00" is minutes and seconds. "50:00.5" always is."""
    text = " ".join(text.split())
    sign, text = (-1, text[1:]) if text.startswith("-") else (1, text)
    if not text or len(text) > _LONGEST:
        return math.nan
    if (short := _MINUTES.fullmatch(text)) and (has_minutes or short[3]):
        return sign * (60 * int(short[1]) + float(short[2] + (short[3] or "")))
    if iso := _ISO.fullmatch(text):
        return sign * sum(float(amount or 0) * unit for amount, unit in zip(iso.groups(), _NAMES, strict=False))
    text = re.sub(r"^([0-9]+ ?h[0-5][0-9])$", r"\1m", text)  # "1h30" leaves its minutes unsaid.
    total = 0.0
    position = 0
    last_unit = math.inf
    while part := _PART.match(text, position):
        # A single capital is no unit: "3D" is a code, and "19M" is millions.
        unit = SECONDS_IN.get(part[2].lower() if len(part[2]) > 1 else part[2], math.inf)
        if unit >= last_unit:
            return math.nan
        total = total + float(part[1]) * unit
        position = part.end()
        last_unit = unit
    if position == len(text):
        return sign * total
    clock = _CLOCK.fullmatch(text, position)
    if clock is None or last_unit < 86_400:
        return math.nan
    seconds = 3600 * int(clock[2]) + 60 * int(clock[3]) + float(clock[4] or 0)
    # Python and pandas write an hour before zero as minus one day plus 23 hours.
    return sign * total + seconds if position else sign * seconds


def shows_minutes(texts: Sequence[str]) -> bool:
    """Whether the hours are written only where there are some, as in race times: "59:10" and "1:06:40"."""
    clocks = [text for text in map(str.strip, texts) if ":" in text]
    with_hours = sum(bool(_HOURS.fullmatch(text)) for text in clocks)
    without = sum(int(short[1]) < 60 for short in map(_MINUTES.fullmatch, clocks) if short)
    passes_the_hour = any(text.lstrip("0").startswith("1:") for text in filter(_HOURS.fullmatch, clocks))
    return passes_the_hour and with_hours < with_hours + without == len(clocks)


def first_with_hours(texts: Iterable[str]) -> str | None:
    """The first text such as "1:06:40"."""
    return next(filter(_HOURS.fullmatch, map(str.strip, texts)), None)


def read_durations(texts: Sequence[str], has_minutes: bool = False) -> Floats:
    """Seconds, with NaN where a text is no duration."""
    return np.array(
        [seconds_in(text, has_minutes) if _HAS_A_UNIT.search(text) else math.nan for text in texts], np.float64
    )
