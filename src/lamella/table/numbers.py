"""Numbers as people type them: "$1,200", "8,9 %", "19M", "76.8 m²", "(12)"."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪฿￥]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|kr\.?"
_CELL = re.compile(
    rf"""(?P<open>\()? (?P<sign>[-+−–])? \s? (?P<before>{_CURRENCY}|[\u4e00-\u9fff]{{1,3}})? \s? (?P<sign2>[-+−])?
    (?P<digits>\d(?:[\d.,'’\s]*\d)?\.?|[.,]\d+) (?P<exponent>[eE][-+]?\d{{1,3}})? (?P<sign3>-$)?
    (?:(?:\s(?!K))?(?P<multiple>[kKM]|bn)(?![^\W\d_]|/))? \+? \s?
    (?P<after>(?![²³])(?:[^\W\d_]|[%‰°$€£¥₹₩₽])[^\s\d()]{{0,14}}[23]?)? (?(open)\))""",
    re.VERBOSE,
)
_MULTIPLES = {None: 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "bn": 1e9}
_TRUTHS = {"true": 1.0, "false": 0.0}
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width forms
_LONGEST = 48  # characters; anything longer is no number


def _grouped(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{other}'’\s]\d{{3}})+|[1-9]\d?(?:{other}\d\d)+{other}\d{{3}}"  # the last is Indian
    return re.compile(rf"({whole})(?:{mark}(\d*))?")


_BY_MARK = (_grouped(r"\.", ","), _grouped(",", r"\."))


@dataclass(frozen=True)
class Numbers:
    """What each of some texts says, with NaN where it is no number."""

    with_point: NDArray[np.float64]  # if the decimal mark is a point
    with_comma: NDArray[np.float64]
    units: NDArray[np.object_]  # "" for none

    @property
    def valid(self) -> NDArray[np.bool_]:
        return ~(np.isnan(self.with_point) & np.isnan(self.with_comma))

    @property
    def ambiguous(self) -> NDArray[np.bool_]:
        """Such as "1,234"."""
        return np.abs(self.with_point - self.with_comma) > 0

    def evidence(self) -> tuple[str | None, int]:
        """The decimal mark that cells which can be read in only one way point to, and how many more do."""
        lead = int(np.isnan(self.with_comma).sum() - np.isnan(self.with_point).sum())
        return "." if lead > 0 else "," if lead < 0 else None, abs(lead)

    def values(self, mark: str) -> NDArray[np.float64]:
        first, second = (self.with_comma, self.with_point) if mark == "," else (self.with_point, self.with_comma)
        return np.where(np.isnan(first), second, first)


def _read(text: str) -> tuple[float, float, str]:
    text = text.translate(_NARROW).strip()
    match = _CELL.fullmatch(text) if len(text) <= _LONGEST else None
    if match is None:
        truth = _TRUTHS.get(text.lower(), math.nan)
        return truth, truth, ""
    negative = match["open"] or {match["sign"], match["sign2"], match["sign3"]} - {None, "+"}
    factor = _MULTIPLES[match["multiple"]] * (-1 if negative else 1)
    values = [math.nan, math.nan]
    for way, pattern in enumerate(_BY_MARK):
        if parts := pattern.fullmatch(match["digits"]):
            whole = "".join(filter(str.isdecimal, parts[1]))
            value = factor * float(f"{whole}.{parts[2] or 0}{match['exponent'] or ''}")
            values[way] = value if math.isfinite(value) else math.nan
    unit = ((match["before"] or "") + (match["after"] or "")).rstrip(".").replace("²", "2").replace("³", "3")
    unit = unit if unit[:1] == "M" and len(unit) <= 3 else unit.casefold()  # MW is not mW
    return values[0], values[1], unit.removesuffix("s") if len(unit) > 2 else unit  # "1 year", "2 years"


def read_numbers(texts: Sequence[str]) -> Numbers:
    cells = np.array([_read(text) for text in texts], [("point", "f8"), ("comma", "f8"), ("unit", "O")])
    return Numbers(cells["point"], cells["comma"], cells["unit"])


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit, re.IGNORECASE))


def outweighs(clear: int, doubtful: int) -> bool:
    """One odd cell must not change how all the others are read."""
    return clear >= min(doubtful, 5)
