"""The forms that a column's cells take in memory: numbers, times, durations or text."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.hints import Floats, Integers, Mask, Selection

T = TypeVar("T")

LARGEST_EXACT = 2**53  # A float64 holds every whole number up to this one.
_STRAIGHT = str.maketrans("‘’“”–—", "''\"\"--")


@dataclass(frozen=True)
class Text:
    """A column of strings. Row i holds `values[codes[i]]`, and a code of −1 is a gap."""

    codes: NDArray[np.int32]
    values: Sequence[str]
    categorical: bool = False  # Its source calls it a category, whatever it looks like.
    ordinals: Floats | None = None  # For periods in Parquet, the number that the file stores for each row.

    @classmethod
    def of(cls, cells: Iterable[str | None], categorical: bool = False) -> "Text":
        known: dict[str, int] = {}
        codes = np.fromiter((known.setdefault(cell, len(known)) if cell else -1 for cell in cells), np.int32)
        return cls(codes, list(known), categorical)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Selection) -> "Text":
        """Some rows, and only the values that they use."""
        return Text(
            self.codes[rows], self.values, self.categorical, None if self.ordinals is None else self.ordinals[rows]
        ).in_use()

    def in_use(self) -> "Text":
        """Without the values that no row holds."""
        is_used = np.zeros(len(self.values) + 1, bool)
        is_used[self.codes] = True
        return self.without(~is_used[:-1])

    def without(self, is_gap: Mask) -> "Text":
        """With gaps in the place of some of its values."""
        return self._listing(np.flatnonzero(~is_gap)) if is_gap.any() else self

    def _listing(self, places: Integers) -> "Text":
        codes = np.full(len(self.values) + 1, -1, np.int32)
        codes[places] = np.arange(len(places))
        values = self.values
        return Text(codes[self.codes], [values[at] for at in places.tolist()], self.categorical, self.ordinals)

    def respelled(self, values: Iterable[str | None]) -> "Text":
        """With these in the place of its values. Some may now be the same, or be gaps."""
        merged = Text.of(values)
        return Text(self.spread(merged.codes, np.int32(-1)), merged.values, self.categorical)

    def in_order_of_use(self) -> "Text":
        """The same cells, with the values listed as the rows first have them."""
        used, firsts = np.unique(self.codes, return_index=True)
        return self._listing(used[used >= 0][np.argsort(firsts[used >= 0])])

    def read_by(self, parser: Callable[[Sequence[str]], T]) -> T:
        """What a parser makes of its values. That is kept, since a fit asks several times."""
        readings = vars(self).setdefault("_readings", {})
        if parser not in readings:
            readings[parser] = parser(self.values)
        return readings[parser]

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def spread(self, per_value: ArrayLike, gap: object) -> np.ndarray:
        """From something for each distinct value to something for each row."""
        return np.concatenate([per_value, [gap]])[self.codes]

    def cells(self) -> list[str]:
        return self.spread(np.array(self.values, object), "").tolist()


@dataclass(frozen=True)
class Times:
    """Dates and times, as seconds since 1970, with NaN for a gap."""

    clock: Floats  # What the calendar and the clock on the wall showed.
    offsets: Floats  # How far that clock was ahead of UTC, or NaN where the cell does not say.
    zone: str = ""  # The zone's name, if the source gives one.

    @classmethod
    def of(cls, moments: NDArray[np.datetime64]) -> "Times":
        return cls.unzoned((moments.astype("datetime64[us]") - np.datetime64(0, "s")) / np.timedelta64(1, "s"))

    @classmethod
    def unzoned(cls, clock: Floats) -> "Times":
        return cls(clock, np.broadcast_to(np.nan, len(clock)))

    def __len__(self) -> int:
        return len(self.clock)

    def __getitem__(self, rows: Selection) -> "Times":
        return Times(self.clock[rows], self.offsets[rows], self.zone)


@dataclass(frozen=True)
class Durations:
    seconds: Floats
    tick: float = 1.0  # For Parquet, the seconds in the unit that the file counts in.

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, rows: Selection) -> "Durations":
        return replace(self, seconds=self.seconds[rows])


Cells = np.ndarray | Times | Durations | Text  # Plain numbers are floats, with NaN for a gap.


def folded(text: str) -> str:
    """Without the differences that come from typing: letter case, spacing, curly quotes, wide letters."""
    plain = text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_STRAIGHT)
    return " ".join(plain.casefold().split())


def label(value: object) -> str:
    """One spelling for a value, so that 3, 3.0 and "3" name the same category."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 2**63:
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_gap(value: object) -> bool:
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except TypeError:  # pandas' NA has no truth value.
        return True


def _time_label(seconds: float) -> str:
    return str(np.datetime64(round(seconds * 1e6), "us"))


def as_text(cells: Cells) -> Text:
    if isinstance(cells, Text):
        return cells
    if isinstance(cells, Times):
        return spelled(cells.clock - np.nan_to_num(cells.offsets), _time_label)
    return spelled(cells.seconds if isinstance(cells, Durations) else cells, label)


def spelled(numbers: np.ndarray, spell: Callable[[float], str]) -> Text:
    """Each distinct number is spelled once."""
    gaps = np.isnan(numbers)
    values, codes = np.unique(numbers[~gaps], return_inverse=True)
    full = np.full(len(numbers), -1, np.int32)
    full[~gaps] = codes
    return Text(full, [spell(value) for value in values])
