"""Where a number stands among those of its own group, such as a year's population among those of one country.

A network cannot work that out for hundreds of groups. So it gets each group's centre and spread from a table.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from lamella import ops, schema
from lamella.features.supervised.keys import Numbers, ValueKey
from lamella.features.supervised.lookup import CellsOf, CrossFit, Features, Lookup
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.supervised.statistic import Others, tally
from lamella.hints import Floats
from lamella.ops import Array
from lamella.ops.functions import bounded

_FEWEST = 4  # rows. The mean and the spread of fewer would show their cells.
_EVEN_SPREAD = 12**-0.5  # of ranks in [0, 1]
_LEAST_SPREAD = 1e-4  # Float32 holds a rank a thousand times as finely.
_FARTHEST = 3.0  # standard deviations


def moments(ranks: Floats, outcomes: Outcomes) -> Outcomes:
    """The ranks and their squares, in the place of the targets. A gap counts for nothing."""
    values = np.nan_to_num(ranks)[:, None] ** [1, 2]
    return replace(outcomes, values=values).only(~np.isnan(ranks))


def centres_and_spreads(totals: Floats, fewest: int) -> Features:
    """From a tally of `moments` to (rows, 2) features. Both are 0 for a group that is like the whole table."""
    rows = totals[:, 0]
    mean, square = totals[:, 2:].T / np.maximum(totals[:, 1], 1e-300)
    spread = np.sqrt(np.maximum(square - mean**2, 0) * rows / np.maximum(rows - 1, 1) + _LEAST_SPREAD**2)
    features = np.stack([2 * mean - 1, np.log(spread / _EVEN_SPREAD) / 4], axis=1)
    return (features * (rows > fewest - 0.5)[:, None]).astype(np.float32)


def standing(ranks: Array, features: Array) -> Array:
    """(rows, 1): how many of its group's standard deviations each rank lies above that group's mean."""
    mean = (features[:, :1] + 1) * 0.5
    return bounded((ranks - mean) * ops.exp(-4 * features[:, 1:]) * (1 / _EVEN_SPREAD), -_FARTHEST, _FARTHEST)


@dataclass(frozen=True)
class GroupRanks(Lookup):
    """For each value of a category, the centre and the spread of one number's ranks. It knows no target."""

    kind = "group ranks"
    STORED: ClassVar = {
        "key": schema.one_of([ValueKey]),
        "position": schema.WHOLE,
        "knots": schema.ARRAY,
        "table": schema.ARRAY,
    }

    key: ValueKey
    position: int  # of the number's column
    knots: Floats  # (2, knots): its values and their ranks
    table: Features  # (key.count + 1, 2). The last row is for an unknown value.

    def __post_init__(self) -> None:
        if self.table.shape != (self.key.count + 1, 2):
            raise ValueError("a category's tables differ in length")

    @classmethod
    def fit(cls, key: ValueKey, position: int, knots: Floats, cells_of: CellsOf, outcomes: Outcomes) -> Self:
        return cls(key, position, knots, np.zeros((key.count + 1, 2), np.float32)).updated(cells_of, outcomes, 0)

    def _moments(self, cells_of: CellsOf, outcomes: Outcomes) -> tuple[Numbers, Outcomes]:
        """Each row's group, which is 0 for a gap, and what it adds to that group's tally."""
        groups = np.maximum(self.key.parse(cells_of(self.key.position)), 0)
        ranks = np.interp(np.asarray(cells_of(self.position)), *self.knots)
        return groups, moments(ranks, outcomes).only(groups > 0)

    def updated(self, cells_of: CellsOf, outcomes: Outcomes, earlier_rows: int) -> Self:
        """A group keeps the centre and the spread that the networks know it by."""
        key, _ = self.key.extended(cells_of(self.key.position))
        old = np.pad(self.table, [(0, key.count - self.key.count), (0, 0)])
        grown = replace(self, key=key, table=old)
        groups, added = grown._moments(cells_of, outcomes)
        new = centres_and_spreads(tally(groups, len(old), added), _FEWEST)
        return replace(grown, table=np.where(old.any(axis=1, keepdims=True), old, new))

    @property
    def positions(self) -> list[int]:
        return [self.key.position]

    @property
    def owners(self) -> list[int]:
        return [self.key.position] * 2

    def parse(self, cells_of: CellsOf) -> Numbers:
        return self.key.parse(cells_of(self.key.position))[:, None]

    def parse_plain(self, cells: list[object]) -> np.ndarray | None:
        number = self.key.parse_plain(cells[0])
        return super().parse_plain(cells) if number is None else np.array([[number]], np.int64)

    def features(self, parsed: np.ndarray) -> Features:
        return self.table[parsed[:, 0]]

    def cross_fit(self, cells_of: CellsOf, outcomes: Outcomes) -> CrossFit:
        """A new row has had no say in its group's spread, so a training row gets that of the other rows."""
        groups, added = self._moments(cells_of, outcomes)
        stored = self.table[groups]
        whole = centres_and_spreads(tally(groups, len(self.table), added), _FEWEST)[groups]
        others = centres_and_spreads(Others(groups, outcomes.parts).tally(added), _FEWEST - 1)
        is_from_these_rows = (np.abs(whole - stored).max(axis=1) < 1e-3) & (stored[:, 1] != 0)
        features = np.where(is_from_these_rows[:, None], others, stored)
        return lambda usable: features
