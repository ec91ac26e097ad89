"""The training targets, in the form that lookups learn from."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lamella.hints import Floats, Mask

Parts = NDArray[np.intp]  # For each row, a number below PARTS. A row learns nothing from the rows of its own part.

PARTS = 10
_CONVINCING = 2.0  # standard errors
_SMALL_BATCH = 0.1


@dataclass(frozen=True)
class Outcomes:
    values: Any  # (rows, outputs): 0 or 1 for classes, and standardised for amounts. It is sparse until it is reduced.
    count: Floats  # how many observations each row stands for
    weight: Floats  # It adds up to the same.
    are_classes: bool
    parts: Parts  # Rows that must be held out together share a part.
    earlier_rows: int = 0  # that the lookups have learned from, where training goes on

    @property
    def is_a_small_batch(self) -> bool:
        """A regression on so few rows would be noise, and the networks would learn to ignore the lookup's scores."""
        return len(self.count) < _SMALL_BATCH * self.earlier_rows

    @property
    def mean(self) -> Floats:
        return self.weight @ self.values / self.weight.sum()

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in ("values", "count", "weight", "parts")})

    def only(self, rows: Mask) -> Self:
        """With the other rows counting for nothing."""
        return replace(self, count=self.count * rows, weight=self.weight * rows)

    def reduced(self, most: int, mixes: bool = True) -> Self:
        """With at most so many outputs, as a dense array.

        Each is then a sum of all the outputs with random signs, which keeps any two classes apart (Johnson and
        Lindenstrauss, 1984). A lookup from format version 2 does not mix, and knows only the first outputs.
        """
        width = self.values.shape[1]
        is_one_hot = hasattr(self.values, "toarray")
        if width <= most or not mixes:
            values = self.values[:, :most]
            return replace(self, values=values.toarray() if is_one_hot else values)
        signs = np.random.RandomState(0).choice([-1.0, 1.0], (width, most))  # NumPy never changes this stream.
        return replace(self, values=self.values @ signs / (2 if is_one_hot else np.sqrt(width)), are_classes=False)


def is_convincing(gains: Floats, standard_errors: float = _CONVINCING) -> bool:
    """Whether these independent gains add up to more than chance would give."""
    return bool(gains.sum() > standard_errors * np.sqrt(gains @ gains))
