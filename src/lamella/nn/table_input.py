"""The first layer of a network for tables."""

from collections.abc import Sequence

import numpy as np

from lamella import ops
from lamella.checks import whole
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

    A row holds `numeric` scaled values z, their ranks u, and then a code for each entry of `levels`,
    which gives how many values that code takes. Dropout removes whole columns.
    """

    def __init__(
        self,
        numeric: int,
        levels: Sequence[int] = (),
        embedding_dim: int = 3,
        bins: int = 32,
        dropout: float = 0.0,
    ) -> None:
        self.numeric, self.levels = whole("numeric", numeric, 0), [whole("A level count", n) for n in levels]
        self.embedding_dim, self.bins, self.dropout = embedding_dim, bins, dropout
        self.embedding = NumericEmbedding(numeric, embedding_dim, bins) if numeric else None
        self.flatten, self.drop = Flatten(), Dropout(dropout)
        columns = whole("The number of columns", numeric + len(self.levels))
        self.gate: Array = Parameter(shape=(columns,), init=Constant(1.0))
        self.out_features = numeric * (1 + embedding_dim) + sum(self.levels)

    def forward(self, x: Array, ctx: Context) -> Array:
        count, coded = self.numeric, np.repeat(np.arange(len(self.levels)), self.levels)
        require_columns(self, x, 2 * count + len(self.levels))
        parts = []
        if self.embedding is not None:
            parts += [x[:, :count], self.flatten(self.embedding(x[:, count : 2 * count]))]
        if self.levels:
            values = np.concatenate([np.arange(size, dtype=np.float32) for size in self.levels])
            parts.append(ops.equal(_pick(x, 2 * count + coded), values))
        numbers = np.arange(count)
        ctx.column = np.concatenate([numbers, np.repeat(numbers, self.embedding_dim), count + coded])
        ctx.kept = _pick(self.drop(1 + 0 * x[:, count:]), ctx.column)  # (rows, outputs)
        ctx.features = ops.concatenate(parts, axis=1) * ctx.kept
        ctx.gate = ops.take(self.gate, ctx.column)
        return ctx.features * ctx.gate

    def backward(self, dy: Array, ctx: Context) -> Array:
        count, columns = self.numeric, self.numeric + len(self.levels)
        ctx.add_gradients(gate=ops.scatter_add(ops.sum(dy * ctx.features, axis=0), ctx.column, columns))
        dy, parts = dy * ctx.gate * ctx.kept, []
        if self.embedding is not None:
            embedded = ctx.backward(self.flatten, dy[:, count : count * (1 + self.embedding_dim)])
            parts += [dy[:, :count], ctx.backward(self.embedding, embedded)]
        if self.levels:
            parts.append(0 * ctx.x[:, 2 * count :])  # a code has no slope
        return ops.concatenate(parts, axis=1)

    def input_shape(self) -> tuple[int, ...]:
        return (2 * self.numeric + len(self.levels),)
