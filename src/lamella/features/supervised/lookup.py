"""A lookup turns cells into features through a table that was learned beforehand, such as a category's mean target.

A lookup that has seen a row's target would give that target away. So a training row never gets the lookup's own
features. It gets *cross-fitted* ones, which are worked out from the other rows alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lamella import schema
from lamella.table.cells import Cells, Floats
from lamella.table.frames import from_objects

Features = NDArray[np.float32]  # (rows, features), each of a size near 1, and 0 for "nothing is known"
Parts = NDArray[np.intp]  # For each row, a number below PARTS. A row learns nothing from the rows of its own part.
CellsOf = Callable[[int], Cells]  # From a column's position in the model to its cells.

PARTS = 10


@dataclass(frozen=True)
class Outcomes:
    """The training targets, in the form that lookups learn from."""

    values: Floats  # (rows, outputs): 0 or 1 for classes, and standardised for amounts
    weight: Floats  # Its mean is 1.
    are_classes: bool
    parts: Parts  # Rows that are alike in time, or that are of one subject, share a part.


CrossFit = Callable[[Parts, NDArray[np.bool_]], Features]
"""Features for every row, given each row's part and the rows whose targets may be used."""


class Lookup(ABC):
    kind: ClassVar[str]
    STORED: ClassVar[dict[str, schema.Field]]

    @property
    @abstractmethod
    def positions(self) -> list[int]:
        """For each value that `parse` gives a row, the position of its column."""

    @property
    def owners(self) -> list[int]:
        """For each feature, the position of a column that it comes from."""
        return self.positions

    @abstractmethod
    def parse(self, cells_of: CellsOf) -> NDArray[Any]:
        """(rows, len(positions)). Each value follows from one cell."""

    def parse_plain(self, cells: list[Any]) -> NDArray[Any] | None:
        """The same for one row's cells at `positions`, or None if one of them needs a table's care."""
        if not all(type(cell) in (str, int) for cell in cells):
            return None
        by_position = dict(zip(self.positions, cells, strict=True))
        return self.parse(lambda position: from_objects(position, [by_position[position]]))

    def features(self, parsed: NDArray[Any]) -> Features:
        return parsed.astype(np.float32, copy=False)

    def cross_fit(self, cells_of: CellsOf, outcomes: Outcomes) -> CrossFit:
        features = self.features(self.parse(cells_of))
        return lambda parts, usable: features
