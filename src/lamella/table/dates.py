"""Dates and times in their usual spellings, as seconds since 1970. A time alone counts from midnight."""

import functools
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lamella.hints import Floats, Mask
from lamella.table.cells import Times
from lamella.table.shapes import Characters, by_shape, number_at, shape_of

_MONTHS = (  # In English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
    "january januar janner janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
# Each zone is so many hours ahead of UTC.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "bst": 1, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_TIME = re.compile(
    r"(?:^|[\st,]+)(?P<hour>99?):(?P<minute>99)(?::(?P<second>99(?:[.,]9+)?))?\s?(?P<half>[ap]m)?\s?"
    rf"(?P<zone>{'|'.join(_ZONES)}|(?:utc|gmt)?(?P<sign>[-+])(?P<zone_hours>99|9(?=:|$)):?(?P<zone_minutes>99)?)?"
    r"(?=( 9999)?$)"  # Unix writes the year last.
)
_DOTTED_TIME = re.compile(r"(\d\d)\.(\d\d)\.(\d\d)")
_NOISE = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b")
_YEARS = (1500, 2500)
_DAY = 86_400.0


@dataclass(frozen=True)
class Dates:
    """What each of some texts says, with NaN where it is no date."""

    day_first: Floats
    month_first: Floats
    year_first: Floats  # It differs only for a year of two digits, as in "23-12-31".
    offsets: Floats  # The readings are clock times. This is how far each is ahead of UTC, or NaN.
    is_short: Mask  # No part of it is plainly the year.
    lacks_century: Mask  # Its year has two digits, and is read as one from 1969 to 2068.
    is_time: Mask  # It has no day.
    is_dotted: Mask  # Those who write "01.02.2024" nearly always put the day first.

    @property
    def valid(self) -> Mask:
        return ~(np.isnan(self.day_first) & np.isnan(self.month_first))

    @property
    def ambiguous(self) -> Mask:
        """Such as "01/02/2024"."""
        return np.abs(self.day_first - self.month_first) > 0

    def evidence(self) -> dict[str, int]:
        """The orders that cells such as "25/12/2024" insist on, and how many do."""
        other = {"dmy": self.month_first, "mdy": self.day_first}
        return {order: count for order in other if (count := int((self.valid & np.isnan(other[order])).sum()))}

    def times(self, order: str) -> Times:
        return Times({"mdy": self.month_first, "ymd": self.year_first}.get(order, self.day_first), self.offsets)


Places = range  # of some digits
Day = tuple[Places, Places | int, Places | int]  # the year, the month and the day


def _month(word: str) -> int:
    """The one month whose name starts so, or 0."""
    start = "".join(letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter))
    found = [number for number, names in enumerate(_MONTHS, 1) if f" {start}" in f" {names}"]
    return found[0] if len(found) == 1 else 0


def _days(shape: str) -> list[Day | None] | None:
    """Where a date has its parts, if the day comes first, if the month does, and if the year does."""
    blanked = _NOISE.sub(lambda noise: " " * len(noise[0]), shape)
    parts = list(re.finditer(r"[0-9]{1,5}|[^-/.,\s0-9年月日]+", blanked))
    digits = [range(*part.span()) for part in parts if part[0].isascii() and part[0].isdigit()]
    words = [part[0] for part in parts if range(*part.span()) not in digits]
    if len(words) == 1 and len(words[0]) >= 3 and (month := _month(words[0])) and len(digits) in (1, 2):
        if len(digits) == 1:  # "Jan 2018", or a spreadsheet's "Jan-18"
            return [(digits[0], month, 1)] * 3 if len(digits[0]) == 4 or shape.endswith("-99") else None
        day, year = digits[::-1] if len(digits[0]) == 4 else digits
        return [(year, month, day)] * 3
    if re.fullmatch(r"9999[-/]99|9999年99?月", shape):
        return [(digits[0], digits[1], 1)] * 3
    if re.fullmatch(r"99?[-/]9999", shape):
        return [(digits[1], digits[0], 1)] * 3
    if words or len(digits) != 3 or ("." in shape and len(shape) < 8):  # "1.2.10" is a version.
        return None
    a, b, c = digits
    return [(a, b, c)] * 3 if len(a) == 4 else [(c, b, a), (c, a, b), (a, b, c) if len(a) == 2 >= len(c) else None]


@functools.lru_cache(maxsize=2**12)
def _layout(shape: str) -> tuple[list[Day | None], re.Match[str] | None] | None:
    """Its days, which a time alone lacks, and its time of day."""
    shape = re.sub(r"\d", "9", "".join(letter.lower()[0] for letter in shape))
    clock = _TIME.search(shape)
    if clock and clock[0] == shape:
        return [], clock
    days = _days(shape.replace(clock[0], " " * len(clock[0])).rstrip() if clock else shape)
    return (days, clock) if days and days[0] and len(days[0][0]) in (2, 4) else None


def is_date(text: str) -> bool:
    """By its shape alone."""
    return _layout(shape_of(text)) is not None


def is_stand_in(text: str) -> bool:
    """Databases write a date such as 9999-12-31 or 0000-00-00 where there is none."""
    return bool(re.search(r"(?<!\d)(000[01]|[2-9]999)(?!\d)", text)) and is_date(text)


def seconds_of(year: Any, month: Floats | int, day: Floats | int) -> Floats:
    """From arrays or numbers. It is NaN where the calendar has no such day."""
    months = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
    first, after = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1))
    exists = (
        (month >= 1) & (month <= 12) & (day >= 1) & (day <= after - first) & (year > _YEARS[0]) & (year < _YEARS[1])
    )
    return np.where(exists, _DAY * (first + day - 1), math.nan)


def _midnights(characters: Characters, parts: Day) -> Floats:
    year, month, day = (part if isinstance(part, int) else number_at(characters, part) for part in parts)
    return seconds_of(year if len(parts[0]) == 4 else year + np.where(year < np.int64(69), 2000, 1900), month, day)


def _clock_times(characters: Characters, clock: re.Match[str]) -> tuple[Floats, Floats | float]:
    """Seconds since midnight, and the offset from UTC."""

    def part(name: str) -> Floats | int:
        return number_at(characters, range(*clock.span(name))) if clock[name] else 0

    hour = part("hour")
    minute = part("minute")
    hours = hour % 12 + 12 * (clock["half"] == "pm") if clock["half"] else hour
    seconds = np.where((hour > 24) | (minute > 59), math.nan, 60 * (60 * hours + minute) + part("second"))
    offset = 60 * (60 * (part("zone_hours") + _ZONES.get(clock["zone"], 0)) + part("zone_minutes"))
    return seconds, (-offset if clock["sign"] == "-" else offset) if clock["zone"] else math.nan


def read_dates(texts: Sequence[str]) -> Dates:
    if all(_DOTTED_TIME.fullmatch(text) for text in texts) and any(".00." in text for text in texts):
        texts = [text.replace(".", ":") for text in texts]  # "18.00.00": no month is 00
    readings = np.full((3, len(texts)), math.nan)
    offsets = np.full(len(texts), math.nan)
    is_short, lacks_century, is_time, is_dotted = np.zeros((4, len(texts)), bool)
    for shape, rows, characters in by_shape(texts):
        if (layout := _layout(shape)) is None:
            continue
        days, clock = layout
        time, offsets[rows] = _clock_times(characters, clock) if clock else (0.0, math.nan)
        found = {parts: _midnights(characters, parts) + time for parts in set(days) if parts}
        for reading, parts in zip(readings, days or [None] * 3, strict=True):
            reading[rows] = found[parts] if parts else math.nan if days else time
        lacks_century[rows] = any(len(year) == 2 for year, _, _ in found)
        is_time[rows] = not days
        is_short[rows] = len(found) == 3
        is_dotted[rows] = len(found) > 1 and "." in shape[:3]
    return Dates(readings[0], readings[1], readings[2], offsets, is_short, lacks_century, is_time, is_dotted)
