"""A key gives each value of a column a number, however many values there are. An unknown value gets −1."""

import bisect
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import mmh3
import numpy as np
from numpy.typing import NDArray

from lamella import schema
from lamella.features.columns.units import DAY
from lamella.table.cells import Cells, Floats, Text, as_text, is_gap
from lamella.table.spellings import GAP_WORDS, loosely, usual_spellings

Numbers = NDArray[np.int64]

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def _hash(value: str) -> int:
    """By MurmurHash3, which ONNX Runtime has too."""
    return mmh3.hash(value.encode(errors="replace"), 0, False)


def _hashed(values: Sequence[str]) -> NDArray[np.uint32]:
    return np.fromiter(map(_hash, values), np.uint32, len(values))


def _as_onnx_loosens(value: str) -> list[str]:
    """What an ONNX graph makes of the value in each usual letter case.

    Unlike `loosely`, it lowers only ASCII letters and keeps a last full stop. So these spellings need hashes too.
    """
    value = " ".join(value.split())
    cases = (value, value.lower(), value.upper(), value.title(), value.capitalize())
    return [case.translate(_ASCII_LOWER) for case in dict.fromkeys(cases)]


def places_in(table: NDArray[np.integer], wanted: NDArray[np.integer]) -> Numbers:
    """Where each wanted number stands in a sorted table, or −1."""
    places = table.searchsorted(wanted) % len(table)
    return np.where(table[places] == wanted, places, -1)


@dataclass
class ValueKey:
    """For a category. It holds hashes of the spellings, and so none can be read from it."""

    kind: ClassVar = "values"
    STORED: ClassVar = {
        "position": schema.WHOLE,
        "hashes": schema.ARRAY,
        "numbers": schema.ARRAY,
        "had_gaps": schema.FLAG,
    }

    position: int
    hashes: NDArray[np.uint32]  # sorted
    numbers: NDArray[np.int32]  # A gap has the number 0.
    had_gaps: bool  # If training had next to none, a gap is no rare value: it says nothing at all.

    @classmethod
    def fit(cls, position: int, text: Text, typed: bool) -> Self:
        values = list(text.values)
        usual = {} if typed else usual_spellings(dict(zip(values, text.counts().tolist(), strict=True)))
        numbers = {value: number for number, value in enumerate(sorted({usual.get(v, v) for v in values}), 1)}
        known = {value: numbers[usual.get(value, value)] for value in values}
        loose = dict.fromkeys(GAP_WORDS, 0) | {loosely(value): number for value, number in known.items()}
        spellings = loose | known
        for value in (value for value in values if not value.isascii() or value.rstrip().endswith(".")):
            for form in _as_onnx_loosens(value):
                if form not in spellings and (number := loose.get(loosely(form))) is not None:
                    spellings[form] = number
        hashes, firsts = np.unique(_hashed(list(spellings)), return_index=True)
        return cls(
            position,
            hashes,
            np.array(list(spellings.values()), np.int32)[firsts],
            bool(np.mean(text.codes < 0) > 0.002),
        )

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    def parse(self, cells: Cells) -> Numbers:
        text = as_text(cells)
        places = places_in(self.hashes, _hashed(text.values))
        if len(missed := np.flatnonzero(places < 0)):
            places[missed] = places_in(self.hashes, _hashed([loosely(text.values[i]) for i in missed.tolist()]))
        return text.spread(np.where(places < 0, -1, self.numbers[places]), 0).astype(np.int64)

    def parse_plain(self, value: Any) -> int | None:
        """The number of a gap, or of a text that training had in this very spelling. Any other value gives None."""
        if type(value) is not str:
            return 0 if is_gap(value) else None
        wanted = _hash(value)
        place = bisect.bisect_left(self.hashes.data, wanted) % len(self.hashes)
        return self.numbers.item(place) if self.hashes.item(place) == wanted else None


@dataclass
class DayKey:
    """For a date. What was special about one day is then kept here, and a network need not learn days by heart."""

    kind: ClassVar = "days"
    STORED: ClassVar = {"position": schema.WHOLE, "first": schema.WHOLE, "count": schema.WHOLE}

    had_gaps: ClassVar = True  # A gap is an unknown day.

    position: int
    first: int  # counted from 1970
    count: int

    @classmethod
    def fit(cls, position: int, seconds: Floats) -> Self:
        first = int(np.nanmin(seconds) // DAY)
        return cls(position, first, int(np.nanmax(seconds) // DAY) - first + 1)

    def parse(self, seconds: Cells) -> Numbers:
        days = np.floor(np.asarray(seconds) / DAY) - self.first
        return np.where((days >= 0) & (days < self.count), days, -1).astype(np.int64)

    def parse_plain(self, value: Any) -> int | None:
        """A date is never plain: its column must read it first."""
        return None
