"""Learned vectors for categories and for numbers."""

import numpy as np

from lamella import ops
from lamella.checks import check_int
from lamella.nn.init import Constant, Normal
from lamella.nn.layer import Layer
from lamella.nn.linear import require_columns
from lamella.nn.parameter import Parameter
from lamella.nn.tape import Context
from lamella.ops import Array
from lamella.ops.functions import bounded


class Embedding(Layer):
    """y = W[x]: each whole number picks a row of a table, which adds an axis to the input"""

    def __init__(self, num_embeddings: int, embedding_dim: int) -> None:
        self.num_embeddings = check_int("num_embeddings", num_embeddings, most=2**24)  # exact in float32
        self.embedding_dim = check_int("embedding_dim", embedding_dim)
        self.weight: Array = Parameter(shape=(self.num_embeddings, self.embedding_dim), init=Normal(1.0))

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.take(self.weight, x)

    def backward(self, dy: Array, ctx: Context) -> Array:
        ctx.add_gradients(weight=ops.scatter_add(dy, ctx.x, self.num_embeddings))
        return 0 * ctx.x  # an index has no slope


class NumericEmbedding(Layer):
    """y = (u − ½) · slope + Σₖ (clip(bins · u − k, 0, 1) − ½) · rampₖ, for each column's u in [0, 1]

    Each column gets `embedding_dim` piecewise-linear functions of its own, which start as straight
    lines (after Gorishniy, Rubachev and Babenko, 2022). The output is (rows, columns, embedding_dim).
    """

    def __init__(self, num_features: int, embedding_dim: int = 3, bins: int = 32) -> None:
        self.num_features = check_int("num_features", num_features)
        self.bins = check_int("bins", bins)
        self.embedding_dim = check_int("embedding_dim", embedding_dim)
        shape = (self.num_features, self.embedding_dim)
        self.slope: Array = Parameter(shape=shape, init=Normal(2.0), decay=False)
        self.ramps: Array = Parameter(shape=(*shape, self.bins), init=Constant(0.0), decay=False)

    def forward(self, x: Array, ctx: Context) -> Array:
        require_columns(self, x, self.num_features)
        u = x[:, :, None]
        ctx.position = self.bins * u - np.arange(self.bins, dtype=np.float32)  # (rows, columns, bins)
        ctx.ramps = bounded(ctx.position, 0, 1) - 0.5
        return (u - 0.5) * self.slope + ops.einsum("rck,cek->rce", ctx.ramps, self.ramps)

    def backward(self, dy: Array, ctx: Context) -> Array:
        ctx.add_gradients(
            slope=ops.einsum("rce,rc->ce", dy, ctx.x - 0.5), ramps=ops.einsum("rce,rck->cek", dy, ctx.ramps)
        )
        rising = 0.5 * (ops.sign(ctx.position) - ops.sign(ctx.position - 1))  # 1 on a ramp, and ½ at its ends
        through_ramps = rising * ops.einsum("rce,cek->rck", dy, self.ramps)
        return ops.einsum("rce,ce->rc", dy, self.slope) + self.bins * ops.sum(through_ramps, axis=2)

    def input_shape(self) -> tuple[int, ...]:
        return (self.num_features,)
