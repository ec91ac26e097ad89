"""The first layer of a network for tables."""

from collections.abc import Sequence

import numpy as np

from lamella import ops
from lamella.checks import check_int
from lamella.nn.dropout import Dropout
from lamella.nn.embeddings import NumericEmbedding
from lamella.nn.init import Constant
from lamella.nn.layer import Layer
from lamella.nn.linear import require_columns
from lamella.nn.parameter import Parameter
from lamella.nn.shaping import Flatten
from lamella.nn.tape import Context
from lamella.ops import Array


def _pick(x: Array, columns: Array) -> Array:
    return ops.take(x.T, columns).T


class TableInput(Layer):
    """y = [z, embedding(u), one-hot(codes)] · gate, with one learned gate for each column of a table

    A row holds `numeric` scaled values z; then the ranks u of those that `ranked` lists; then a code
    for each entry of `levels`, which says how many values that code takes. Any other code gives all
    zeros. Dropout removes whole columns, and so teaches the network what all zeros means.
    """

    def __init__(
        self,
        numeric: int,
        ranked: Sequence[int] = (),
        levels: Sequence[int] = (),
        embedding_dim: int = 3,
        bins: int = 32,
        dropout: float = 0.0,
    ) -> None:
        self.numeric, self.levels = check_int("numeric", numeric, 0), [check_int("A level count", n) for n in levels]
        self.ranked = [check_int("A ranked column", column, 0, numeric - 1) for column in ranked]
        self.embedding_dim, self.bins, self.dropout = embedding_dim, bins, dropout
        self.embedding = NumericEmbedding(len(self.ranked), embedding_dim, bins) if self.ranked else None
        self.flatten, self.drop = Flatten(), Dropout(dropout)
        self.columns = check_int("The number of columns", numeric + len(self.levels))
        self.gate: Array = Parameter(shape=(self.columns,), init=Constant(1.0))
        self.out_features = numeric + len(self.ranked) * embedding_dim + sum(self.levels)

    def forward(self, x: Array, ctx: Context) -> Array:
        require_columns(self, x, self.columns + len(self.ranked))
        count, codes_start = self.numeric, self.numeric + len(self.ranked)
        coded = np.repeat(np.arange(len(self.levels)), self.levels)
        parts = [x[:, :count]] if count else []
        if self.embedding is not None:
            parts.append(self.flatten(self.embedding(x[:, count:codes_start])))
        if self.levels:
            values = np.concatenate([np.arange(size, dtype=np.float32) for size in self.levels])
            parts.append(ops.equal(_pick(x, codes_start + coded), values))
        # For each output, the column of the table that it comes from.
        ctx.column = np.concatenate([np.arange(count), np.repeat(self.ranked, self.embedding_dim), count + coded])
        ctx.kept = _pick(self.drop(1 + 0 * x[:, : self.columns]), ctx.column) if ctx.training else 1
        ctx.features = ops.concatenate(parts, axis=1) * ctx.kept
        ctx.gate = ops.take(self.gate, ctx.column)
        return ctx.features * ctx.gate

    def backward(self, dy: Array, ctx: Context) -> Array:
        ctx.add_gradients(gate=ops.scatter_add(ops.sum(dy * ctx.features, axis=0), ctx.column, self.columns))
        dy, count = dy * ctx.gate * ctx.kept, self.numeric
        parts = [dy[:, :count]] if count else []
        if self.embedding is not None:
            embedded = dy[:, count : count + len(self.ranked) * self.embedding_dim]
            parts.append(ctx.backward(self.embedding, ctx.backward(self.flatten, embedded)))
        if self.levels:
            parts.append(0 * ctx.x[:, -len(self.levels) :])  # a code has no slope
        return ops.concatenate(parts, axis=1)

    def input_shape(self) -> tuple[int, ...]:
        return (self.columns + len(self.ranked),)

    def __repr__(self) -> str:
        return f"TableInput(numeric={self.numeric}, categories={len(self.levels)}, dropout={self.dropout:.3g})"
