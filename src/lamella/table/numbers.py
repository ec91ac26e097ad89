"""Numbers as people type them: "$1,200", "8,9 %", "19M", "76.8 m²", "(12)"."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lamella.hints import Floats, Integers, Mask
from lamella.table.cells import Text
from lamella.table.shapes import by_shape, number_at, shape_of

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪฿￥]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|kr\.?"
_CELL = re.compile(
    rf"""(?P<open>\()? (?P<sign>[-+−–])? \s? (?P<before>{_CURRENCY}|[\u4e00-\u9fff]{{1,3}})?
    \s* (?P<sign2>[-+−]|(?P<inner>\())?
    (?P<digits>\d(?:[\d.,'’\s]*\d)?\.?|[.,]\d+) (?P<exponent>[eE][-+]?\d{{1,3}})? (?P<sign3>-$)? (?(inner)\))
    (?:(?:\s(?!K))?(?P<multiple>[kKM]|bn)(?![^\W\d_]|/))? \+? \s?
    (?P<after>(?![²³])(?:[^\W\d_]|[%‰°$€£¥₹₩₽])[^\s\d()]{{0,14}}[23]?)? (?(open)\))""",
    re.VERBOSE,
)
_NIL = re.compile(rf"({_CURRENCY})\s*[-–]|[-–]\s*({_CURRENCY})")  # An accountant's zero is "$ -".
_LIMIT = re.compile(r"(?:[<>]=?|[≤≥]) ?(.+)")
_MULTIPLES = {None: 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "bn": 1e9}
_TRUTHS = {"true": 1.0, "false": 0.0}
_FEWEST_MARKED = 20  # So many decimals would hardly all have three places, unless every number had.


def _grouped(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{other}'’\s]\d{{3}})+|[1-9]\d?(?:{other}\d\d)+{other}\d{{3}}"  # the last is Indian
    return re.compile(rf"({whole})(?:{mark}(\d*))?")


_BY_MARK = (_grouped(r"\.", ","), _grouped(",", r"\."))


@dataclass(frozen=True)
class Numbers:
    """What each of some texts says, with NaN where it is no number."""

    with_point: Floats  # if the decimal mark is a point
    with_comma: Floats
    units: Text  # with a gap for none

    @property
    def valid(self) -> Mask:
        return ~(np.isnan(self.with_point) & np.isnan(self.with_comma))

    @property
    def ambiguous(self) -> Mask:
        """Such as "1,234"."""
        return np.abs(self.with_point - self.with_comma) > 0

    def are_in(self, *units: str) -> Mask:
        """Which have one of these units, where "" stands for none."""
        return self.units.spread(np.array([unit in units for unit in self.units.values], bool), "" in units)

    def evidence(self, counts: Integers | int = 1) -> tuple[str | None, int]:
        """The decimal mark that cells which can be read in only one way point to, and how many more do."""
        lead = int((counts * np.isnan(self.with_comma)).sum() - (counts * np.isnan(self.with_point)).sum())
        return "." if lead > 0 else "," if lead < 0 else None, abs(lead)

    @property
    def may_have_thousands(self) -> bool:
        """Whether they are written like "200" and "8.999": with three digits after each point, and some with none."""
        marked = int((self.with_comma > self.with_point).sum())
        bare = np.unique(self.with_point[self.with_comma == self.with_point])
        are_hundreds = (bare >= 10).sum() > 2 and bare[-1] < 1000
        return bool(marked >= _FEWEST_MARKED and are_hundreds and self.evidence()[0] is None)

    def values(self, mark: str) -> Floats:
        first, second = (self.with_comma, self.with_point) if mark == "," else (self.with_point, self.with_comma)
        return np.where(np.isnan(first), second, first)


@dataclass(frozen=True)
class _Layout:
    places: list[list[int] | None]  # For each decimal mark, the characters that spell the number, if it can be one.
    is_grouped: list[bool]  # whether it then has marks between its thousands
    factor: float
    unit: str


@functools.lru_cache(maxsize=2**12)
def _layout(shape: str) -> _Layout | None:
    match = _CELL.fullmatch(shape)
    if match is None:
        return None
    start = match.start("digits")
    exponent = list(range(*match.span("exponent")))
    ways = [pattern.fullmatch(match["digits"]) for pattern in _BY_MARK]
    places = [
        parts
        and [start + at for at, character in enumerate(parts[0]) if character.isdecimal() or at == parts.end(1)]
        + exponent
        for parts in ways
    ]
    negative = match["open"] or {match["sign"], match["sign2"], match["sign3"]} - {None, "+"}
    unit = ((match["before"] or "") + (match["after"] or "")).rstrip(".").replace("²", "2").replace("³", "3")
    unit = unit if unit[:1] == "M" and len(unit) <= 3 else unit.casefold()  # MW is not mW
    unit = unit.removesuffix("s") if len(unit) > 2 else unit  # "1 year", "2 years"
    is_grouped = [bool(parts and parts[1] and not parts[1].isdecimal()) for parts in ways]
    return (
        _Layout(places, is_grouped, _MULTIPLES[match["multiple"]] * (-1 if negative else 1), unit)
        if any(places)
        else None
    )


def is_number(text: str) -> bool:
    return _layout(shape_of(text)) is not None or text.lower() in _TRUTHS


def read_numbers(texts: Sequence[str]) -> Numbers:
    values = np.full((2, len(texts)), math.nan)
    codes = np.full(len(texts), -1, np.int32)
    units: dict[str, int] = {}
    for shape, rows, characters in by_shape(texts):
        layout = _layout(shape)
        if layout is None:
            values[:, rows] = 0.0 if _NIL.fullmatch(shape) else _TRUTHS.get(shape.lower(), math.nan)
            continue
        codes[rows] = units.setdefault(layout.unit, len(units)) if layout.unit else -1
        for found, places, is_grouped in zip(values, layout.places, layout.is_grouped, strict=True):
            if places:
                is_padded = is_grouped & (characters[:, places[0]] == ord("0"))  # "0,125" has no thousands.
                with np.errstate(over="ignore"):
                    found[rows] = np.where(is_padded, math.nan, layout.factor * number_at(characters, places))
    values[np.isinf(values)] = math.nan
    return Numbers(values[0], values[1], Text(codes, list(units)))


def middles(texts: Sequence[str], mark: str) -> Floats:
    """The middle of each range such as "1133 - 1384", the limit in each "<5", and NaN for any other text."""
    ends = [re.split(r"(?<=\d) *[-–] *(?=\d)", text) for text in texts]
    low, high = (read_numbers([each[at] if len(each) == 2 else "" for each in ends]).values(mark) for at in (0, 1))
    limits = read_numbers([limit[1] if (limit := _LIMIT.fullmatch(text)) else "" for text in texts]).values(mark)
    return np.where(low < high, (low + high) / 2, limits)


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit, re.IGNORECASE))


def outweighs(clear: int, doubtful: int) -> bool:
    """One odd cell must not change how all the others are read."""
    return clear >= min(doubtful, 5)
