"""Encoded rows, from which each member takes its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lamella.engines import Arrays
from lamella.features.encoder import Encoder
from lamella.resources import require_memory
from lamella.table.table import Table
from lamella.training.sources import Fetched, InMemory, Source

Input = Table | NDArray[Any]

_DENSE_VALUES = 2**24  # of a sparse matrix, made dense at once


def take(X: Input, rows: Any) -> Input:
    return X.take(rows) if isinstance(X, Table) else X[rows]


def encoded_blocks(encoder: Encoder, X: Input, quiet: bool = False) -> Iterator[NDArray[Any]]:
    if not (isinstance(X, Table) and X.matrix is not None):
        yield encoder.transform(X, quiet)
        return
    step = max(1, _DENSE_VALUES // X.shape[1])
    for start in range(0, X.shape[0] or 1, step):
        yield encoder.transform(X.take(slice(start, start + step)), quiet)


class Rows:
    """Encoded once; but a large sparse matrix stays sparse, and is encoded a few batches at a time."""

    def __init__(
        self, encoder: Encoder, X: Input, y: NDArray[np.float32], weight: NDArray[Any] | None, quiet: bool = True
    ) -> None:
        self._encoder, self.count = encoder, X.shape[0]
        self.data: Arrays = {"y": y} if weight is None else {"y": y, "weight": weight.astype(np.float32)}
        self._sparse = X if isinstance(X, Table) and X.is_sparse and X.shape[0] * X.shape[1] > _DENSE_VALUES else None
        if self._sparse is None:
            if isinstance(X, Table):
                require_memory("Encoding this table", X.shape[0] * (4 * encoder.row_shape[0] + 9 * X.shape[1]))
            self.data["x"] = encoder.transform(X, quiet)

    def fetch(self, rows: NDArray[np.int64]) -> Arrays:
        data = {name: array[rows] for name, array in self.data.items()}
        return (
            data if self._sparse is None else data | {"x": self._encoder.transform(self._sparse.take(rows), quiet=True)}
        )


class Part(Protocol):
    """The rows that a member trains on, or is scored on."""

    @property
    def count(self) -> int: ...

    def source(self, batch_size: int) -> Source: ...


@dataclass(frozen=True)
class Subset:
    rows: Rows
    numbers: NDArray[np.int64]

    @property
    def count(self) -> int:
        return len(self.numbers)

    def source(self, batch_size: int) -> Source:
        if "x" in self.rows.data:
            return InMemory(self.rows.data, batch_size, self.numbers)
        return Fetched(lambda rows: self.rows.fetch(self.numbers[rows]), self.count, batch_size)

    def weights(self) -> NDArray[Any] | None:
        return self.rows.data["weight"][self.numbers] if "weight" in self.rows.data else None

    def inputs(self) -> Iterator[NDArray[Any]]:
        step = max(1, _DENSE_VALUES // self.rows.fetch(self.numbers[:1])["x"].size)
        return (self.rows.fetch(self.numbers[at : at + step])["x"] for at in range(0, self.count, step))
