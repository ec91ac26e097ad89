"""The first layer of a network for tables."""

import itertools
from collections.abc import Sequence

import numpy as np

from lamella import ops
from lamella.checks import check_int
from lamella.nn.dropout import Dropout
from lamella.nn.embeddings import NumericEmbedding
from lamella.nn.init import Constant
from lamella.nn.inputs import Inputs
from lamella.nn.layer import Layer
from lamella.nn.linear import require_columns
from lamella.nn.parameter import Parameter
from lamella.nn.shaping import Flatten
from lamella.nn.tape import Context
from lamella.ops import Array
from lamella.ops.functions import take_columns


class TableInput(Layer):
    """y = [z, embedding(u), one-hot(codes)] · gate, with one learned gate for each column of a table

    The input is a dictionary. "numbers" has `numeric` scaled values z. "ranks" has the ranks u of those that `ranked`
    lists. "codes" has a code for each entry of `levels`, which says how many values that code takes; any other code
    gives all zeros. One array with the three side by side will do as well.

    Dropout removes whole columns, and so teaches the network what all zeros means.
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
        self.numeric = check_int("numeric", numeric, 0)
        self.levels = [check_int("A level count", n) for n in levels]
        self.ranked = [check_int("A ranked column", column, 0, numeric - 1) for column in ranked]
        self.embedding_dim = embedding_dim
        self.bins = bins
        self.dropout = dropout
        self.embedding = NumericEmbedding(len(self.ranked), embedding_dim, bins) if self.ranked else None
        self.flatten = Flatten()
        self.drop = Dropout(dropout)
        self.columns = check_int("The number of columns", numeric + len(self.levels))
        self.gate: Array = Parameter(shape=(self.columns,), init=Constant(1.0))
        self.out_features = numeric + len(self.ranked) * embedding_dim + sum(self.levels)

    def _named(self, x: Inputs) -> dict[str, Array]:
        widths = {"numbers": self.numeric, "ranks": len(self.ranked), "codes": len(self.levels)}
        widths = {name: width for name, width in widths.items() if width}
        if isinstance(x, dict):
            if {name: tuple(part.shape[1:]) for name, part in x.items()} != {k: (n,) for k, n in widths.items()}:
                raise ValueError(f"{self!r} takes these arrays, with so many columns each: {widths}.")
            return x
        require_columns(self, x, sum(widths.values()))
        ends = itertools.accumulate(widths.values())
        return {name: x[:, end - width : end] for (name, width), end in zip(widths.items(), ends, strict=True)}

    def forward(self, x: Inputs, ctx: Context) -> Array:
        ctx.named = x = self._named(x)
        coded = np.repeat(np.arange(len(self.levels)), self.levels)
        parts = [x["numbers"]] if self.numeric else []
        if self.embedding is not None:
            parts.append(self.flatten(self.embedding(x["ranks"])))
        if self.levels:
            values = np.concatenate([np.arange(size, dtype=np.float32) for size in self.levels])
            parts.append(ops.equal(take_columns(x["codes"], coded), values))
        # For each output, this is the column of the table that it comes from.
        embedded = np.repeat(self.ranked, self.embedding_dim)
        ctx.column = np.concatenate([np.arange(self.numeric), embedded, self.numeric + coded])
        ctx.kept = 1
        if ctx.training:
            ones = ops.broadcast_to(1 + 0 * parts[0][:, :1], (parts[0].shape[0], self.columns))
            ctx.kept = take_columns(self.drop(ones), ctx.column)
        ctx.features = ops.concatenate(parts, axis=1) * ctx.kept
        ctx.gate = ops.take(self.gate, ctx.column)
        return ctx.features * ctx.gate

    def backward(self, dy: Array, ctx: Context) -> Inputs:
        ctx.add_gradients(gate=ops.scatter_add(ops.sum(dy * ctx.features, axis=0), ctx.column, self.columns))
        dy = dy * ctx.gate * ctx.kept
        dx = {"numbers": dy[:, : self.numeric]} if self.numeric else {}
        if self.embedding is not None:
            embedded = dy[:, self.numeric : self.numeric + len(self.ranked) * self.embedding_dim]
            dx["ranks"] = ctx.backward(self.embedding, ctx.backward(self.flatten, embedded))
        if self.levels:
            dx["codes"] = 0 * ctx.named["codes"]  # A code has no slope.
        return dx if isinstance(ctx.x, dict) else ops.concatenate(list(dx.values()), axis=1)

    def input_shape(self) -> tuple[int, ...]:
        return (self.columns + len(self.ranked),)

    def __repr__(self) -> str:
        return f"TableInput(numeric={self.numeric}, categories={len(self.levels)}, dropout={self.dropout:.3g})"
