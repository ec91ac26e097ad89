"""What columns of numbers and of dates share: values on a line, among which a few cells may hold stray words."""

import warnings
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from lamella import schema
from lamella.features.columns.column import Column, Source, Tally
from lamella.features.privacy import Extent
from lamella.hints import Floats, Mask, Selection
from lamella.table.cells import Cells, Durations, Text, Times, folded
from lamella.table.dates import is_stand_in
from lamella.table.spellings import NO_NUMBER
from lamella.table.table import Style

Typed = Floats | Times | Durations

_SAMPLE = 300
_EXTENT = schema.record(Extent, {"low": schema.NUMBER, "high": schema.NUMBER, "typical": schema.NUMBER})


class UnreadCellsWarning(UserWarning):
    """Some cells of a column of numbers or dates hold something else, and count as gaps."""


class ConventionWarning(UserWarning):
    """A file plainly writes its dates or its decimals in another way than training did, and is read that way."""


@dataclass
class Measured(Column):
    STORED: ClassVar = Column.STORED | {"strays": schema.sequence(schema.TEXT), "extent": schema.optional(_EXTENT)}

    strays: list[str] = field(default_factory=list)  # common words among its values
    extent: Extent | None = None

    @abstractmethod
    def _from_typed(self, cells: Typed, quiet: bool) -> Floats: ...

    @abstractmethod
    def _from_text(self, text: Text, style: Style, quiet: bool) -> Floats:
        """A value for each of `text.values`."""

    @property
    @abstractmethod
    def _expected(self) -> str:
        """What its cells should hold, for a message."""

    def _surveyed(self, source: Source) -> tuple[Self, Floats]:
        """Note the gaps, the extent and the stray words of the training cells. Also gives their values."""
        read = self._read(source.cells, source.style, quiet=True)
        values = self._real(read)
        self.missing = int(np.isnan(values).sum())
        self.extent = Extent.of(values)
        if isinstance(source.cells, Text) and (strays := unread_cells(source.cells, read)):
            self.strays = [value for value, count in Counter(strays).most_common(20) if count > 1]
            self.remember(list(strays))
            total = sum(strays.values())
            remark = f"{total:,} {'cell holds' if total == 1 else 'cells hold'} other text: missing"
            self.note = f"{self.note}; {remark}" if self.note else remark
        return self, values

    def learn(self, source: Source, rows: Selection) -> None:
        if source.partial or self.extent is None:
            extent = Extent.of(self.parse(source.cells, source.style, quiet=True))
            self.extent = self.extent.joined(extent) if self.extent else extent

    def parse(self, cells: Cells, style: Style, quiet: bool = False) -> Floats:
        return self._real(self._read(cells, style, quiet))

    def _real(self, values: Floats) -> Floats:
        """With gaps in the place of any values that only stand for one."""
        return values

    def _read(self, cells: Cells, style: Style, quiet: bool) -> Floats:
        if not isinstance(cells, Text):
            return self._from_typed(cells, quiet)
        values = self._from_text(cells, style, quiet)
        strays = _strays(cells, ~np.isnan(values))
        unread = {text: count for text, count in strays.items() if text not in self.strays and not self.remembers(text)}
        if unread and not quiet:
            problem = f"Column {self.name!r} holds {self._expected}, but {_some(unread)}"
            if sum(unread.values()) > len(cells) / 2:
                raise ValueError(f"{problem}. Convert them, or leave them empty.")
            warnings.warn(f"{problem}. They count as missing.", UnreadCellsWarning, stacklevel=2)
        return cells.spread(values, np.nan)

    def _note_change(self, what: str, trained: str, style: Style) -> None:
        """A file is written one way throughout. Other rows may have several sources, so none may settle another."""
        change = f"Column {self.name!r} had the {what} {trained!r} in training, and some cells plainly have another."
        if style.typed:
            raise ValueError(
                f"{change} So others could be read in two ways. Write them all as in training, or convert them."
            )
        warnings.warn(f"{change} The whole file is read that way.", ConventionWarning, stacklevel=2)

    def _wrong_kind(self, example: str, wanted: str) -> ValueError:
        return ValueError(
            f"Column {self.name!r} was {self.kind} in training, and now holds {example}. Give it {wanted}."
        )

    @property
    def usual_range(self) -> tuple[float, float]:
        if self.extent is None:
            return super().usual_range
        margin = (self.extent.high - self.extent.low) / 2
        return self.extent.low - margin, self.extent.high + margin

    def complaint(self, tally: Tally) -> str | None:
        if tally.unusual > tally.rows / 2:
            return f"lies far outside its training range in {tally.unusual / tally.rows:.0%} of the rows"
        if self.extent and self.extent.typical > 2 and tally.rows >= 20 and 0 < tally.largest < 1:
            return f"was about {self.extent.typical:.2g} in training, and now never passes 1"
        return super().complaint(tally)


def sample_of(text: Text) -> list[str]:
    """Enough of its texts to rule a kind out, which spares parsing a column of prose."""
    return list(text[:: max(1, len(text) // _SAMPLE)].values or text.values[:_SAMPLE])


def _strays(text: Text, valid: Mask) -> dict[str, int]:
    counts = text.counts()
    found = {text.values[i]: int(counts[i]) for i in np.flatnonzero(~valid & (counts > 0)).tolist()}
    return {value: count for value, count in found.items() if not (folded(value) in NO_NUMBER or is_stand_in(value))}


def _some(strays: dict[str, int]) -> str:
    total = sum(strays.values())
    examples = ", ".join(repr(v[:30]) for v, _ in Counter(strays).most_common(3))
    return f"{total:,} {'cell says' if total == 1 else 'cells say'} {examples}{', …' if len(strays) > 3 else ''}"


def is_mostly(text: Text, valid: Mask) -> bool:
    """Whether the cells that are not valid are a few stray words, and not the column's real content."""
    good = int(text.counts()[valid].sum())
    strays = _strays(text, valid)
    bad = sum(strays.values())
    # "Varies with device" may be common, but "< 1 year" is a value like the others.
    words = len(strays) <= 5 and not any(c.isdecimal() for stray in strays for c in stray)
    return good > 0 and (bad <= 0.05 * good + (good >= 8) or (words and bad < good and valid.sum() > 2 * len(strays)))


def unread_cells(text: Text, values: Floats) -> dict[str, int]:
    """The texts that gave no value, apart from words for a gap, and how many rows hold each."""
    valid = np.zeros(len(text.values) + 1, bool)
    valid[text.codes] = ~np.isnan(values)
    return _strays(text, valid[:-1])
