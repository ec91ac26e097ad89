"""What every kind of column offers. A new kind is a subclass in a file of its own, and a line in `kinds.py`.

A column's kind is decided once, from the training rows. Later cells then pass through two steps: `parse` turns them
into numbers, in Python, and `features` turns those into what the network learns from, in `ops`.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from lamella import schema
from lamella.hints import Floats, Selection
from lamella.ops import Array
from lamella.table.cells import Cells, Text
from lamella.table.spellings import fingerprint, normal_form
from lamella.table.table import Style, Table

_MOST_RARE = 256


@dataclass(frozen=True)
class Source:
    """A column of the training table, and what the user has said of it."""

    name: str
    cells: Cells
    style: Style
    categorical: bool = False
    text: bool = False
    partial: bool = False  # More rows will come, so values that look unique may yet repeat.
    is_time: bool = False  # It says when a row happened, so it is no identifier, whatever its name.
    has_statistics: bool = False  # The encoder will give the network the mean target of each value of a large category.


@dataclass
class Column(ABC):
    kind: ClassVar[str]  # It is the name in `columns_` and in a model file.
    gives: ClassVar[str] = "numbers"  # The network's input that its features go to: "numbers" or "codes".
    takes: ClassVar[str] = "number"  # What an export is given for it: a "number" or a "text".
    STORED: ClassVar[dict[str, schema.Field]] = {
        "name": schema.TEXT,
        "missing": schema.WHOLE,
        "note": schema.TEXT,
        "rare": schema.optional(schema.sequence(schema.WHOLE)),
    }

    name: str
    missing: int = 0  # the number of gaps in training
    note: str = ""
    rare: list[int] | None = field(default_factory=list)  # Fingerprints of texts that it did not keep, if few.

    # Training

    @classmethod
    @abstractmethod
    def infer(cls, source: Source) -> "Column | None":
        """The column, if its cells are of this kind."""

    def learn(self, source: Source, rows: Selection) -> None:  # noqa: B027
        """Learn what must come from these training rows alone. partial_fit calls it for each batch."""

    @property
    def is_looked_up(self) -> bool:
        """Whether a lookup is likely to say more of it than the network can learn."""
        return False

    def unlearned(self) -> Self:
        """A copy that keeps its kind, and can learn afresh from other rows."""
        return copy.deepcopy(self)

    def remember(self, values: Sequence[str]) -> None:
        """Note that training had these values, without storing them."""
        if self.rare is not None and len(values) <= _MOST_RARE:
            self.rare = sorted({*self.rare, *(fingerprint(normal_form(value)) for value in values)})
        if len(values) > _MOST_RARE or len(self.rare or ()) > _MOST_RARE:
            self.rare = None

    def remembers(self, value: str) -> bool:
        return self.rare is not None and fingerprint(normal_form(value)) in self.rare

    # From cells to features

    @property
    def width(self) -> int:
        """How many features it gives."""
        return 1

    @abstractmethod
    def parse(self, cells: Cells, style: Style, quiet: bool = False) -> Floats:
        """A number for each row, with NaN for a gap. With `quiet`, unreadable cells are gaps and raise no warning."""

    @classmethod
    def parse_all(cls, columns: Sequence[Self], table: Table, positions: list[int], quiet: bool) -> Floats:
        """(rows, columns), for columns of this kind and their positions in the table."""
        parsed = np.empty((table.shape[0], len(columns)), order="F")
        for number, (column, position) in enumerate(zip(columns, positions, strict=True)):
            parsed[:, number] = column.parse(table.column(position), table.style, quiet)
        return parsed

    def typed(self, text: Text, style: Style) -> Cells:
        """Training cells in the form that parses quickest to the same values. A fit parses its rows many times."""
        return text

    def parse_plain(self, value: object) -> float | None:
        """A shortcut for one cell that needs no thought. None sends its row through `parse`."""
        return None

    def adapted_to(self, cells: Cells, style: Style) -> Self:
        """For a file that is read in pieces: the column with the conventions that a sample of the whole file shows."""
        return self

    @classmethod
    def features(cls, columns: Sequence[Self], parsed: Array) -> Array:
        """From (rows, columns) to (rows, the sum of their widths). It runs in float64, for all the columns at once."""
        return parsed

    # Checking new rows

    @property
    def usual_range(self) -> tuple[float, float]:
        """A parsed value outside it is worth a warning."""
        return -np.inf, np.inf

    def complaint(self, tally: "Tally") -> str | None:
        """What is unlike training about the new rows, as the end of a sentence that starts with the name."""
        if not self.missing and tally.gaps > tally.rows / 2:
            return f"had no gaps in training, and is now {tally.gaps / tally.rows:.0%} gaps"
        return None

    def spellings(self) -> dict[str, int] | None:
        """For a column that an export takes as text, the parsed value of each known text."""
        return None

    @property
    def level_count(self) -> int:
        return max((self.spellings() or {}).values(), default=-1) + 1


@dataclass(frozen=True)
class Tally:
    """What one column held in some new rows."""

    rows: int
    gaps: int
    unusual: int  # How many lay outside the usual range.
    largest: float
    texts: dict[str, int]  # For a column with spellings, the unusual cells and their counts.
