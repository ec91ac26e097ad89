"""A lookup turns cells into features through a table that was learned beforehand, such as a category's mean target.

A lookup that has seen a row's target would give that target away. So a training row never gets the lookup's own
features. It gets *cross-fitted* ones, which are worked out from the other rows alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lamella import schema
from lamella.features.supervised.outcomes import Outcomes
from lamella.hints import Mask
from lamella.table.cells import Cells
from lamella.table.frames import from_objects

Features = NDArray[np.float32]  # (rows, features), each of a size near 1, and 0 for "nothing is known"
CellsOf = Callable[[int], Cells]  # From a column's position in the model to its cells.
CrossFit = Callable[[Mask], Features]  # From the rows whose targets may be used to every row's features.


@dataclass(frozen=True)
class Disclosure:
    """Something in a lookup that tells of single training rows. A model keeps it only if held-out rows gain from it."""

    rows: Mask  # the rows whose features rest on it
    features: NDArray[np.intp]  # These would be 0 without it.
    forget: Callable[[Any], Any]  # From what holds it to a copy that does not.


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

    def rests_on(self, positions: Collection[int]) -> list[bool]:
        """For each feature, whether one of these columns goes into it."""
        return [owner in positions for owner in self.owners]

    def count_feature(self, position: int) -> tuple[int, float] | None:
        """Which feature counts the rows of this column's value, and what it is for a value that is new."""
        return None

    @abstractmethod
    def parse(self, cells_of: CellsOf) -> np.ndarray:
        """(rows, len(positions)). Each value follows from one cell."""

    def parse_plain(self, cells: list[object]) -> np.ndarray | None:
        """The same for one row's cells at `positions`, or None if one of them needs a table's care."""
        if not all(type(cell) in (str, int) for cell in cells):
            return None
        by_position = dict(zip(self.positions, cells, strict=True))
        return self.parse(lambda position: from_objects(position, [by_position[position]]))

    def features(self, parsed: np.ndarray) -> Features:
        return parsed.astype(np.float32, copy=False)

    def cross_fit(self, cells_of: CellsOf, outcomes: Outcomes) -> CrossFit:
        features = self.features(self.parse(cells_of))
        return lambda usable: features

    def as_unseen(self, parsed: np.ndarray, cross_fitted: Features) -> np.ndarray:
        """Parsed training rows, changed so that they give the features that like rows would if they were new."""
        return parsed

    def updated(self, cells_of: CellsOf, outcomes: Outcomes, earlier_rows: int) -> Self:
        """After it has learned from these rows too, which may be old ones. With no earlier rows, from them alone."""
        return self

    def renumbered(self, parsed: np.ndarray, earlier: Self) -> np.ndarray:
        """What `parse` would now give for rows that it parsed before it was updated."""
        return parsed

    def disclosures(self, features: Features) -> Iterator[Disclosure]:
        """`features` are those of held-out rows."""
        return iter(())
