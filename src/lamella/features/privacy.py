"""Facts about a column that give away no cell which only one row holds. A model file keeps only such facts."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lamella.hints import Floats, Mask

_GROUP = 4  # This many values that each occur once are averaged into one.
_ENOUGH = 100_000  # values, for a median that is to be rounded


def _step(size: float) -> float:
    """The place of the second significant digit."""
    return 10.0 ** (math.floor(math.log10(size)) - 1) if 1e-290 < size < math.inf else 1.0


def _between_round_numbers(value: float, size: float) -> float:
    return (math.floor(value / _step(size)) + 0.5) * _step(size)


@dataclass(frozen=True)
class Extent:
    """Roughly where a column's values lie. The bounds are round numbers, just outside them."""

    low: float
    high: float
    typical: float  # The usual size of a value that is not zero.

    @classmethod
    def of(cls, values: Floats) -> "Extent | None":
        values = values[np.isfinite(values)]
        if not len(values):
            return None
        low = float(values.min())
        high = float(values.max())
        sizes = np.abs(values[values != 0])
        sizes = sizes[:: 1 + len(sizes) // _ENOUGH]
        step = _step(high - low or abs(high))
        typical = float(np.median(sizes)) if len(sizes) else 0.0
        rounded = typical and _between_round_numbers(typical, typical)
        return cls((math.ceil(low / step) - 1) * step, (math.floor(high / step) + 1) * step, rounded)

    def joined(self, other: "Extent | None") -> "Extent":
        return self if other is None else Extent(min(self.low, other.low), max(self.high, other.high), self.typical)

    def covers(self, values: Floats) -> Mask:
        return (values >= self.low) & (values <= self.high)

    def holds(self, values: Floats) -> bool:
        """Whether nine in ten of these values lie within it."""
        return bool(self.covers(values).sum() >= 0.9 * len(values))


def concealed(statistic: float, distinct: Floats, counts: NDArray[np.intp], size: float) -> float:
    """A median or a range may be one row's value. It is then rounded, to a hundredth of `size` or so."""
    lone = np.abs(distinct[counts == 1])
    is_a_cell = abs(statistic) in lone or 2 * abs(statistic) in lone
    return _between_round_numbers(statistic, size or abs(statistic)) if statistic and is_a_cell else statistic


def shared_points(distinct: Floats, counts: NDArray[np.intp]) -> Floats:
    """Sorted points that cover the values: those that several rows hold, and means of neighbours among the rest."""
    lone = distinct[counts == 1]
    extent = Extent.of(distinct)
    assert extent is not None
    means = lone[: len(lone) // _GROUP * _GROUP].reshape(-1, _GROUP).mean(axis=1)
    ends = [end for end, count in ((extent.low, counts[0]), (extent.high, counts[-1])) if count == 1]
    return np.setdiff1d(np.concatenate([distinct[counts > 1], means, ends]), lone)
