"""A key gives each value of a column a number, however many values there are. An unknown value gets −1."""

import bisect
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import mmh3
import numpy as np
from numpy.typing import NDArray

from lamella import schema
from lamella.hints import Floats, Integers
from lamella.table.cells import Cells, Text, as_text, is_gap
from lamella.table.spellings import is_gap_word, normal_form, usual_spellings, with_other_spellings

Numbers = NDArray[np.int64]

_DIGITS = 6
_MARGIN = 32  # A range ends at multiples of this, because its first or last value may be one row's cell.


def _hash(value: str) -> int:
    """By MurmurHash3, which ONNX Runtime has too."""
    return mmh3.hash(value.encode(errors="replace"), 0, False)


def _hashed(values: Sequence[str]) -> NDArray[np.uint32]:
    return np.fromiter(map(_hash, values), np.uint32, len(values))


def places_in(table: Integers, wanted: Integers) -> Numbers:
    """Where each wanted number stands in a sorted table, or −1."""
    places = table.searchsorted(wanted) % len(table)
    return np.where(table[places] == wanted, places, -1)


def strides_of(counts: Sequence[int], used: Sequence[int]) -> Numbers:
    """What each key's number is multiplied by in a code, as a digit is by its place. A key that is not used gets 0."""
    strides = np.zeros(len(counts), np.int64)
    strides[list(used)] = [math.prod(counts[key] for key in used[at + 1 :]) for at in range(len(used))]
    return strides


def combined(numbers: Numbers, counts: Sequence[int], used: Sequence[int]) -> Numbers:
    """From (rows, keys) to one code for a value or a combination. It is −1 if any part is unknown."""
    strides = strides_of(counts, used)
    codes = sum(numbers[:, key] * strides[key] for key in used)
    return np.where(functools.reduce(np.minimum, (numbers[:, key] for key in used)) < 0, -1, codes)


@dataclass(frozen=True)
class ValueKey:
    """For a category. It holds hashes of the spellings, and so none can be read from it."""

    kind: ClassVar = "values"
    STORED: ClassVar = {
        "position": schema.WHOLE,
        "hashes": schema.ARRAY,
        "numbers": schema.ARRAY,
        "had_gaps": schema.FLAG,
    }

    is_a_name: ClassVar = True

    position: int
    hashes: NDArray[np.uint32]  # sorted
    numbers: NDArray[np.int32]  # A gap has the number 0.
    had_gaps: bool  # If training had next to none, a gap is no rare value: it says nothing at all.

    @classmethod
    def fit(cls, position: int, text: Text, typed: bool) -> Self:
        values = list(text.values)
        usual = {} if typed else usual_spellings(dict(zip(values, text.counts().tolist(), strict=True)))
        numbers = {value: number for number, value in enumerate(sorted({usual.get(v, v) for v in values}), 1)}
        known = {value: 0 if is_gap_word(value) else numbers[usual.get(value, value)] for value in values}
        spellings = with_other_spellings(known | {"": 0})
        gaps = text.spread([is_gap_word(value) for value in values], True).mean()
        hashes, firsts = np.unique(_hashed(list(spellings)), return_index=True)
        return cls(
            position,
            hashes,
            np.array(list(spellings.values()), np.int32)[firsts],
            bool(gaps > 0.002),
        )

    def extended(self, cells: Cells) -> tuple[Self, int]:
        """With a number for each new value too. Also gives how far the old numbers have moved."""
        is_new = self.parse(cells) < 0
        if not is_new.any():
            return self, 0
        added = self.fit(self.position, as_text(cells)[is_new], typed=False)
        numbers = np.concatenate([self.numbers, np.where(added.numbers > 0, added.numbers + self.count - 1, 0)])
        hashes, firsts = np.unique(np.concatenate([self.hashes, added.hashes]), return_index=True)
        return replace(self, hashes=hashes, numbers=numbers[firsts].astype(np.int32)), 0

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    def parse(self, cells: Cells) -> Numbers:
        text = as_text(cells)
        places = places_in(self.hashes, _hashed(text.values))
        if len(missed := np.flatnonzero(places < 0)):
            places[missed] = places_in(self.hashes, _hashed([normal_form(text.values[i]) for i in missed.tolist()]))
        return text.spread(np.where(places < 0, -1, self.numbers[places]), 0).astype(np.int64)

    def parse_plain(self, value: object) -> int | None:
        """The number of a gap, or of a text that training had in this very spelling. Any other value gives None."""
        if type(value) is not str:
            return 0 if is_gap(value) else None
        wanted = _hash(value)
        place = bisect.bisect_left(self.hashes.data, wanted) % len(self.hashes)
        return self.numbers.item(place) if self.hashes.item(place) == wanted else None


@dataclass(frozen=True)
class RangeKey:
    """For the days of a date, or for numbers that stand for things. A network need not learn those by heart."""

    kind: ClassVar = "range"
    STORED: ClassVar = {
        "position": schema.WHOLE,
        "step": schema.NUMBER,
        "first": schema.NUMBER,
        "count": schema.WHOLE,
        "is_a_name": schema.FLAG,
    }
    LARGEST: ClassVar = 2**30  # It is the farthest step from 0, which exported C holds in 32 bits.

    had_gaps: ClassVar = True  # A gap is an unknown value.

    position: int
    step: float  # the seconds in a day, or the place of a number's last digit
    first: float  # Where the range starts, in steps. A fraction lies in mid-step, so rounding cannot move it.
    count: int
    is_a_name: bool = (
        True  # A new value is a new subject or day, which may lie anywhere. Otherwise it is an amount too.
    )

    @classmethod
    def fit(cls, position: int, values: Floats, step: float) -> Self:
        shift = 0.5 * (step < 1)
        steps = np.floor(values / step + shift)
        steps = steps[np.abs(steps) < cls.LARGEST]
        first, last = (int(steps.min()), int(steps.max())) if len(steps) else (0, 0)
        first -= first % _MARGIN
        return cls(position, step, first - shift, last - last % _MARGIN + _MARGIN - first)

    @classmethod
    def of_numbers(cls, position: int, values: Floats) -> Self:
        """Its step is their last decimal place. Only six digits of a fraction count, as float32 holds few more."""
        present = values[~np.isnan(values)]
        size = np.abs(present).max(initial=1e-30)
        for places in range(max(_DIGITS - math.ceil(math.log10(size)), 0) + 1):
            if np.abs(present - np.round(present, places)).max(initial=0) <= size * 10.0**-_DIGITS / 5:
                break
        return replace(cls.fit(position, values, 10.0**-places), is_a_name=False)

    def extended(self, cells: Cells) -> tuple[Self, int]:
        """With a range that covers these values too. Also gives how far the old numbers have moved."""
        ends = self.step * (self.first + np.array([0.25, self.count - 0.75]))
        key = self.fit(self.position, np.append(np.asarray(cells), ends), self.step)
        return replace(key, is_a_name=self.is_a_name), round(self.first - key.first)

    def parse(self, cells: Cells) -> Numbers:
        steps = np.floor(np.asarray(cells) / self.step - self.first)
        return np.where((steps >= 0) & (steps < self.count), steps, -1).astype(np.int64)

    def parse_plain(self, value: Any) -> int | None:
        """From a value that its column has read."""
        if type(value) not in (int, float):
            return None
        steps = value / self.step - self.first
        return math.floor(steps) if 0 <= steps < self.count else -1


@dataclass(frozen=True)
class GapKey:
    """Whether a number is missing. That may mean one thing at one site, and another at the next."""

    kind: ClassVar = "gap"
    STORED: ClassVar = {"position": schema.WHOLE}
    count: ClassVar = 2
    had_gaps: ClassVar = True
    is_a_name: ClassVar = False

    position: int

    def extended(self, cells: Cells) -> tuple[Self, int]:
        return self, 0

    def parse(self, cells: Cells) -> Numbers:
        return np.isnan(np.asarray(cells)).astype(np.int64)

    def parse_plain(self, value: Any) -> int | None:
        return int(math.isnan(value)) if type(value) in (int, float) else None


Key = ValueKey | RangeKey | GapKey
