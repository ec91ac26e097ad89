"""A sparse matrix with thousands of columns, which never becomes dense.

The network gets the columns that say most of the target, the main components, and a ridge regression's scores.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lamella import nn, ops, schema
from lamella.engines import Arrays
from lamella.features.checks.drift import Drift
from lamella.features.encoders.encoder import Encoder, InputStage
from lamella.features.supervised import projection
from lamella.features.supervised.lookup import CrossFit, Disclosure, Features
from lamella.features.supervised.outcomes import Outcomes
from lamella.nn.inputs import Inputs
from lamella.ops import Array
from lamella.ops.functions import bounded, take_columns
from lamella.table.frames import Input
from lamella.table.table import Table

if TYPE_CHECKING:
    from scipy import sparse

MOST_DENSE_COLUMNS = 2000  # A sparse matrix with more columns than this takes this encoder.
_MOST_KEPT = 256
_COMPONENTS = 32
_FARTHEST = 30.0


def _matrix(X: Input, columns: int) -> "sparse.csr_matrix":
    """As a sparse matrix of float32, in which a gap is 0."""
    from scipy.sparse import csr_array

    if not isinstance(X, Table) or X.shape[1] != columns:
        raise ValueError(f"This model takes a table of {columns:,} columns of numbers; got shape {X.shape}.")
    values = np.column_stack([np.asarray(X.column(at)) for at in range(columns)]) if X.matrix is None else X.matrix
    matrix = csr_array(values, dtype=np.float32, copy=True)
    if np.isinf(matrix.data).any():
        raise ValueError("X holds a value that is infinite or too large to scale. Replace it, or make it a gap (NaN).")
    matrix.data[np.isnan(matrix.data)] = 0
    return matrix


def _telling_columns(X: "sparse.csr_matrix", outcomes: Outcomes) -> NDArray[np.int64]:
    """Those that go with the target far beyond chance, and then the fullest. None is chosen for a fluke of the rows."""
    rows = X.shape[0]
    counts = np.bincount(X.indices, minlength=X.shape[1])
    y = outcomes.weight[:, None] * (outcomes.values - outcomes.mean)
    agreement = ((X.T @ y) ** 2 / (X.power(2).T @ y**2 + 1e-30)).max(axis=1)  # It is the square of a z-score.
    merit = np.where(agreement > 2 * np.log(X.shape[1] * y.shape[1]) + 4, rows + agreement, counts)
    return np.sort(np.argsort(-merit, kind="stable")[: min(_MOST_KEPT, max(rows // 20, 8))])


@dataclass
class SparseEncoder(Encoder):
    kind = "sparse table"
    STORED: ClassVar = dict.fromkeys(("factors", "kept", "kept_factors", "used", "vectors"), schema.ARRAY) | {
        "mixes": schema.FLAG
    }

    factors: NDArray[np.float32]  # For each column. They bring a usual row to the length 1.
    kept: NDArray[np.int64]  # the columns that the network gets as they are
    kept_factors: NDArray[np.float32]
    used: NDArray[np.int64]  # the columns that at least two rows fill
    vectors: NDArray[np.float32]  # (used, scores and components)
    mixes: bool = True  # as for `Outcomes.reduced`

    def __post_init__(self) -> None:
        self.columns = []
        self.row_shape = (self.column_count,)

    @classmethod
    def fit(cls, table: Table, outcomes: Outcomes) -> Self:
        X = _matrix(table, table.shape[1])
        X.eliminate_zeros()
        outcomes = outcomes.reduced(projection.MOST_SCORES)
        counts = np.bincount(X.indices, minlength=X.shape[1])
        squares = np.bincount(X.indices, X.data.astype(np.float64) ** 2, X.shape[1])
        # A power of two stands for each column's usual size, so that no cell can be read from it.
        sizes = np.exp2(np.round(np.log2(np.sqrt(np.where(counts > 1, squares / np.maximum(counts, 1), 1)))))
        length = np.sqrt((squares / sizes**2)[counts > 1].sum() / X.shape[0]) or 1.0
        kept = _telling_columns(X, outcomes)
        used = np.flatnonzero(counts > 1) if (counts > 1).any() else kept
        factors = (1 / (sizes * length)).astype(np.float32)
        encoder = cls(factors, kept, (1 / sizes[kept]).astype(np.float32), used, np.zeros((0, 0), np.float32))
        scaled = encoder._scaled(X)
        scores = projection.ridge_weights(scaled, np.arange(X.shape[0]), outcomes)
        encoder.vectors = np.hstack([scores, projection.components(scaled, _COMPONENTS)])
        return encoder

    def _scaled(self, X: "sparse.csr_matrix") -> "sparse.csr_matrix":
        return X[:, self.used].multiply(self.factors[self.used]).tocsr()

    def parsed_blocks(self, X: Input, rows: int, drift: Drift | None) -> Iterator[Arrays]:
        for start in range(0, X.shape[0] or 1, rows):
            part = _matrix(X.take(slice(start, start + rows)) if isinstance(X, Table) else X, self.column_count)
            yield {"kept": part[:, self.kept].toarray(), "lookups": self._scaled(part) @ self.vectors}

    def parsed_dense(self, X: Array) -> dict[str, Array]:
        """The same in `ops`, for an export, which takes a dense matrix."""
        X = ops.where(ops.equal(X, X), X, 0)
        return {
            "kept": take_columns(X, self.kept),
            "lookups": (take_columns(X, self.used) * self.factors[self.used]) @ self.vectors,
        }

    def block_rows(self, other_values: int = 0) -> int:
        return max(16, 2**20 // (len(self.kept) + other_values))

    def empty(self) -> Arrays:
        return {
            "kept": np.empty((0, len(self.kept)), np.float32),
            "lookups": np.empty((0, self.vectors.shape[1]), np.float32),
        }

    def inputs(self, scaled: Mapping[str, Array], constants: Mapping[str, Array]) -> Inputs:
        return bounded(
            ops.concatenate([scaled["kept"] * self.kept_factors, scaled["lookups"]], axis=1), -_FARTHEST, _FARTHEST
        )

    def first_layers(self, stage: InputStage) -> tuple[list[nn.Layer], int]:
        return [nn.Dropout(stage.dropout)], len(self.kept) + self.vectors.shape[1]

    @property
    def column_count(self) -> int:
        return len(self.factors)

    @property
    def column_kinds(self) -> dict[str, str]:
        return {f"x{position}": "numeric" for position in range(self.column_count)}

    @property
    def has_seen_targets(self) -> bool:
        return True

    @property
    def _scores(self) -> int:
        """How many of the features are ridge scores."""
        return self.vectors.shape[1] - _COMPONENTS

    def cross_fit(self, X: Input, outcomes: Outcomes) -> list[CrossFit]:
        scaled = self._scaled(_matrix(X, self.column_count))
        features = scaled @ self.vectors
        if self.vectors[:, : self._scores].any() and not outcomes.is_a_small_batch:
            outcomes = outcomes.reduced(self._scores, self.mixes)
            features[:, : self._scores] = projection.cross_fitted_scores(scaled, np.arange(len(features)), outcomes)
        return [lambda usable: features]

    def with_targets(self, X: Input, outcomes: Outcomes, earlier_rows: int) -> Self:
        scaled = self._scaled(_matrix(X, self.column_count))
        outcomes = outcomes.reduced(self._scores, self.mixes)
        old, components = np.split(self.vectors, [self._scores], axis=1)
        scores = projection.updated_weights(old, scaled, np.arange(X.shape[0]), outcomes, earlier_rows)
        return replace(self, vectors=np.hstack([scores, components]))

    def disclosures(self, features: Features) -> Iterator[Disclosure]:
        """With more columns than rows, a regression can give back each training row's target."""
        is_kept = np.arange(self.vectors.shape[1]) >= self._scores
        yield Disclosure(
            np.ones(len(features), bool),
            np.flatnonzero(~is_kept),
            lambda old: replace(old, vectors=old.vectors * is_kept),
        )

    def features_in(self, inputs: Inputs) -> Features:
        return inputs[:, len(self.kept) :]

    def with_features(self, inputs: Inputs, features: Features) -> Inputs:
        return np.hstack([inputs[:, : len(self.kept)], np.clip(features, -_FARTHEST, _FARTHEST)])
