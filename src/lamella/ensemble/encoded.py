"""Encoded rows, from which each member takes its own."""

import functools
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lamella import nn
from lamella.engines import Arrays
from lamella.features.checks.drift import Drift
from lamella.features.encoders.encoder import Encoder
from lamella.features.supervised.lookup import CrossFit, Features
from lamella.features.supervised.outcomes import Parts
from lamella.hints import Floats, Mask, Reals
from lamella.model.specialists import blinded
from lamella.nn.inputs import Inputs, flattened, inputs_in, row_size
from lamella.nn.predictor import BATCH, dense_batch
from lamella.resources import require_memory
from lamella.table.frames import Input
from lamella.table.table import Table
from lamella.training.sources import Fetched, InMemory, Source

_DENSE_VALUES = 2**24  # A sparse matrix with more values than this stays sparse.


@dataclass(frozen=True)
class EncodedRows:
    """Encoded once; but a large sparse matrix stays sparse, and is encoded a few batches at a time."""

    encoder: Encoder
    data: Arrays
    sparse: Table | None

    @classmethod
    def of(
        cls, encoder: Encoder, X: Input, y: NDArray[np.float32], weight: Reals | None, drift: Drift | None
    ) -> "EncodedRows":
        data: Arrays = {"y": y} if weight is None else {"y": y, "weight": weight.astype(np.float32)}
        size = row_size(encoder.example())
        if isinstance(X, Table):
            if X.is_sparse and len(y) * size > _DENSE_VALUES and not encoder.has_seen_targets:
                return cls(encoder, data, X)
            require_memory("Encoding this table", len(y) * 12 * size)
        return cls(encoder, data | flattened(encoder.transform(X, drift)), None)

    @property
    def count(self) -> int:
        return len(self.data["y"])

    @functools.cached_property
    def row_size(self) -> int:
        return row_size(self.encoder.example())

    def fetch(self, rows: NDArray[np.int64]) -> Arrays:
        data = {name: array[rows] for name, array in self.data.items()}
        return data if self.sparse is None else data | flattened(self.encoder.transform(self.sparse.take(rows)))

    @property
    def inputs(self) -> Inputs:
        return inputs_in(self.data)

    def cross_fitted(self, cross_fits: list[CrossFit], usable: Mask) -> "EncodedRows":
        """With features that rest only on the `usable` rows' targets, and never on a row's own."""
        return self.with_features(np.hstack([cross_fit(usable) for cross_fit in cross_fits])) if cross_fits else self

    def blinded(self, hidden: Arrays) -> "EncodedRows":
        return replace(self, data=self.data | flattened(blinded(self.inputs, hidden))) if hidden else self

    def with_features(self, features: Features, where: Mask | None = None) -> "EncodedRows":
        """With other features in the place of the lookups' own: in all the rows, or in some."""
        changed = flattened(self.encoder.with_features(self.inputs, features))
        if where is not None:
            changed = {name: np.where(where[:, None], part, self.data[name]) for name, part in changed.items()}
        return replace(self, data=self.data | changed)

    def checksums(self) -> NDArray[np.uint32]:
        """One for each row, of its inputs and its target."""
        total = np.zeros(self.count, np.uint32)
        rng = np.random.default_rng(0)
        for name in sorted(self.data.keys() - {"weight"}):
            bits = self.data[name].reshape(self.count, -1).view(np.uint32)
            total += (bits ^ (bits >> 16)) @ (rng.integers(2**32, size=bits.shape[1], dtype=np.uint32) | 1)
        return total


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

    def weights(self) -> Reals | None:
        return self.rows.data["weight"][self.numbers] if "weight" in self.rows.data else None

    def outputs(self, net: nn.Sequential) -> Floats:
        step = max(1, _DENSE_VALUES // self.rows.row_size)
        blocks = (inputs_in(self.rows.fetch(self.numbers[at : at + step])) for at in range(0, self.count, step))
        return np.concatenate([net(block) for block in blocks]).astype(np.float64)


@dataclass(frozen=True)
class Watched:
    """The rows that a member is scored on after each epoch."""

    subset: Subset
    parts: Parts | None  # Rows that the user gave for validation have none.
