"""Made-up rows for a student to learn from. Each mixes two real ones, so it lies where new rows may."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lamella.hints import Floats, Integers

_FEW_VALUES = 32  # A column with no more may hold codes, between which nothing lies.


@dataclass(frozen=True)
class Mixtures:
    firsts: NDArray[np.intp]  # for each made-up row, the real one that it starts from
    seconds: NDArray[np.intp]
    shares: NDArray[np.float32]  # (rows, columns): how far each cell moves from the first row's to the second's

    @classmethod
    def of(cls, weight: Floats, count: int, columns: int, rng: np.random.Generator) -> Self:
        """A row swaps any share of its cells. Half of those go all the way."""
        firsts, seconds = rng.choice(len(weight), (2, count), p=weight / weight.sum())
        is_swapped = rng.random((count, columns), np.float32) < rng.random((count, 1), np.float32)
        return cls(firsts, seconds, np.minimum(2 * rng.random((count, columns), np.float32), 1) * is_swapped)

    def chosen(self, values: np.ndarray, owners: Integers | int) -> np.ndarray:
        """Each cell is one row's or the other's. `owners` gives the table's column for each column of `values`."""
        return np.where(self.shares[:, owners] > 0, values[self.seconds], values[self.firsts])

    def between(self, values: np.ndarray, owners: Integers | int) -> np.ndarray:
        """The same for numbers, which may also lie between the two."""
        shares = self.shares[:, owners]
        firsts = values[self.firsts]
        seconds = values[self.seconds]
        return np.where(shares == 1, seconds, firsts + (seconds - firsts) * shares)  # Rounding must not move an end.

    def _of_a_column(self, values: np.ndarray, position: int, is_an_amount: bool) -> np.ndarray:
        """Whole numbers stay whole, and a gap has nothing beside it."""
        chosen = self.chosen(values, position)
        if not is_an_amount or values.dtype.kind != "f":
            return chosen
        if len(np.unique(values)) <= _FEW_VALUES or not np.nan_to_num(values % 1).any():
            return chosen
        between = self.between(values, position)
        return np.where(np.isnan(between), chosen, between).astype(values.dtype)

    def like(self, X: Any, amounts: Collection[int]) -> Any:
        """From an array or a frame of real rows to one of the same kind, with the same types.

        Only in the columns of `amounts` may a cell lie between two real ones.
        """
        if isinstance(X, np.ndarray):
            return np.stack([self._of_a_column(values, at, at in amounts) for at, values in enumerate(X.T)], axis=1)
        import narwhals as nw

        frame = nw.maybe_reset_index(nw.from_native(X, eager_only=True))
        columns = []
        for position, series in enumerate(frame.iter_columns()):
            if series.dtype.is_float() and not series.null_count():
                values = self._of_a_column(series.to_numpy(), position, position in amounts)
                mixed = nw.new_series(series.name, values, series.dtype, backend=frame.implementation)
            else:
                mixed = nw.maybe_reset_index(series[self.chosen(np.arange(len(series)), position)])
            columns.append(mixed.to_frame())
        return nw.concat(columns, how="horizontal").to_native()
