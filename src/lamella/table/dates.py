"""Dates and times in their usual spellings, as seconds since 1970. A time alone counts from midnight."""

import datetime
import functools
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lamella.table.cells import Times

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
_TIME = re.compile(
    r"(?:^|[\st,]+)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s?([ap]m)?\s?(z|utc|gmt|([-+])(\d\d):?(\d\d)?)?$"
)
_DOTTED_TIME = re.compile(r"(\d\d)\.(\d\d)\.(\d\d)")
_NOISE = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b")
_LONGEST = 64
_NONE = (math.nan, math.nan)


@dataclass(frozen=True)
class Dates:
    """What each of some texts says, with NaN where it is no date."""

    day_first: NDArray[np.float64]
    month_first: NDArray[np.float64]
    offsets: NDArray[np.float64]  # The readings are clock times. This is how far each is ahead of UTC, or NaN.

    @property
    def valid(self) -> NDArray[np.bool_]:
        return ~(np.isnan(self.day_first) & np.isnan(self.month_first))

    @property
    def ambiguous(self) -> NDArray[np.bool_]:
        """Such as "01/02/2024"."""
        return np.abs(self.day_first - self.month_first) > 0

    def evidence(self) -> dict[str, int]:
        """The orders that cells such as "25/12/2024" insist on, and how many do."""
        other = {"dmy": self.month_first, "mdy": self.day_first}
        return {order: count for order in other if (count := int((self.valid & np.isnan(other[order])).sum()))}

    @property
    def span(self) -> float:
        """Seconds from the first to the last, roughly."""
        readings = np.fmin(self.day_first, self.month_first)[self.valid]
        return float(np.ptp(readings)) if len(readings) else 0.0

    def times(self, order: str) -> Times:
        return Times(self.month_first if order == "mdy" else self.day_first, self.offsets)


def _seconds(year: str, month: int | str, day: str) -> float:
    full = int(year) if len(year) == 4 else int(year) + (2000 if int(year) < 69 else 1900)
    try:
        days = (datetime.date(full, int(month), int(day)) - datetime.date(1970, 1, 1)).days
    except ValueError:
        return math.nan
    return 86400.0 * days if len(year) in (2, 4) and 1500 < full < 2500 else math.nan


def _month(word: str) -> int:
    """The one month whose name starts so, or 0."""
    start = "".join(letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter))
    found = [number for number, names in enumerate(_MONTHS, 1) if f" {start}" in f" {names}"]
    return found[0] if len(found) == 1 else 0


@functools.lru_cache(maxsize=2**16)
def _day(text: str, year_first: bool) -> tuple[float, float]:
    parts = re.findall(r"[0-9]{1,5}|[^-/.,\s0-9年月日]+", _NOISE.sub("", text))
    digits = [part for part in parts if part.isascii() and part.isdigit()]
    words = [part for part in parts if part not in digits]
    if len(words) == 1 and len(words[0]) >= 3 and len(digits) in (1, 2):
        month = _month(words[0])
        if len(digits) == 1:  # "Jan 2018"
            return (_seconds(digits[0], month, "1"),) * 2 if len(digits[0]) == 4 else _NONE
        day, year = digits[::-1] if len(digits[0]) == 4 else digits
        return (_seconds(year, month, day),) * 2
    if words:
        return _NONE
    if re.fullmatch(r"\d{4}[-/]\d\d|\d{4}年\d\d?月", text):
        return (_seconds(digits[0], digits[1], "1"),) * 2
    if len(digits) != 3 or ("." in text and len(text) < 8):  # "1.2.10" is a version
        return _NONE
    a, b, c = digits
    if len(a) == 4 or (year_first and len(c) <= 2):
        return (_seconds(a, b, c),) * 2
    if "." in text:  # those who write points put the day first
        return (_seconds(c, b, a),) * 2
    return _seconds(c, b, a), _seconds(c, a, b)


def _read(text: str, year_first: bool) -> tuple[float, float, float]:
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if len(text) > _LONGEST:
        return *_NONE, math.nan
    clock = _TIME.search(text)
    if clock is None:
        return *_day(text, year_first), math.nan
    hour, minute, second, half, zone, sign, zone_hours, zone_minutes = clock.groups()
    if int(hour) > 24 or int(minute) > 59:
        return *_NONE, math.nan
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    time = 60 * (60 * hours + int(minute)) + float((second or "0").replace(",", "."))
    offset = 60 * int(f"{sign}1") * (60 * int(zone_hours) + int(zone_minutes or 0)) if sign else 0
    first, other = _day(text[: clock.start()], year_first) if clock.start() else (0.0, 0.0)
    return first + time, other + time, offset if zone else math.nan


def read_dates(texts: Sequence[str], year_first: bool = False) -> Dates:
    """`year_first` is for years of two digits, as in "23-12-31". One of four is found wherever it stands."""
    if all(_DOTTED_TIME.fullmatch(text) for text in texts) and any(".00." in text for text in texts):
        texts = [text.replace(".", ":") for text in texts]  # "18.00.00": no month is 00
    return Dates(*np.array([_read(text, year_first) for text in texts]).reshape(-1, 3).T)
