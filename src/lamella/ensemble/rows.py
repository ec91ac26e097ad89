"""Encoded rows, from which each member takes its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lamella.engines import Arrays
from lamella.features.drift import Drift
from lamella.features.encoder import Encoder
from lamella.nn.inputs import Inputs, flattened, inputs_in, row_size
from lamella.nn.predictor import BATCH, dense_batch
from lamella.resources import require_memory
from lamella.table.frames import Input
from lamella.table.table import Table
from lamella.training.sources import Fetched, InMemory, Source

_DENSE_VALUES = 2**24  # A sparse matrix with more values than this stays sparse.


class EncodedRows:
    """Encoded once; but a large sparse matrix stays sparse, and is encoded a few batches at a time."""

    def __init__(
        self, encoder: Encoder, X: Input, y: NDArray[np.float32], weight: NDArray[Any] | None, drift: Drift | None
    ) -> None:
        self._encoder = encoder
        self.count = X.shape[0]
        self.row_size = row_size(encoder.example())
        self.data: Arrays = {"y": y} if weight is None else {"y": y, "weight": weight.astype(np.float32)}
        self.sparse = X if isinstance(X, Table) and X.is_sparse and X.shape[0] * X.shape[1] > _DENSE_VALUES else None
        if self.sparse is None:
            if isinstance(X, Table):
                require_memory("Encoding this table", self.count * (4 * self.row_size + 9 * X.shape[1]))
            self.data |= flattened(encoder.transform(X, drift))

    def fetch(self, rows: NDArray[np.int64]) -> Arrays:
        data = {name: array[rows] for name, array in self.data.items()}
        return data if self.sparse is None else data | flattened(self._encoder.transform(self.sparse.take(rows)))


class Part(Protocol):
    """The rows that a member trains on."""

    @property
    def count(self) -> int: ...

    def source(self, batch_size: int) -> Source: ...


@dataclass(frozen=True)
class Subset:
    rows: EncodedRows
    numbers: NDArray[np.int64]

    @property
    def count(self) -> int:
        return len(self.numbers)

    def source(self, batch_size: int) -> Source:
        if self.rows.sparse is None:
            return InMemory(self.rows.data, batch_size, self.numbers)
        return Fetched(lambda rows: self.rows.fetch(self.numbers[rows]), self.count, batch_size)

    def source_for_scoring(self) -> Source:
        return self.source(BATCH if self.rows.sparse is None else dense_batch(self.rows.row_size))

    def weights(self) -> NDArray[Any] | None:
        return self.rows.data["weight"][self.numbers] if "weight" in self.rows.data else None

    def inputs(self) -> Iterator[Inputs]:
        step = max(1, _DENSE_VALUES // self.rows.row_size)
        return (inputs_in(self.rows.fetch(self.numbers[at : at + step])) for at in range(0, self.count, step))
