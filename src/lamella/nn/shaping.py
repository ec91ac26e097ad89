"""Layers that prepare an input."""

import math

from lamella import ops
from lamella.checks import check_float
from lamella.nn.layer import Layer
from lamella.nn.tape import Context
from lamella.ops import Array


class Flatten(Layer):
    """(rows, a, b, …) → (rows, a · b · …)"""

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.reshape(x, (x.shape[0], math.prod(x.shape[1:])))

    def backward(self, dy: Array, ctx: Context) -> Array:
        return ops.reshape(dy, ctx.x.shape)


class Rescale(Layer):
    """y = factor · x. With 1/255 it lets pixels stay bytes until a batch is gathered."""

    def __init__(self, factor: float) -> None:
        self.factor = check_float("factor", factor, "(-inf, inf)")

    def forward(self, x: Array, ctx: Context) -> Array:
        return x * self.factor

    def backward(self, dy: Array, ctx: Context) -> Array:
        return dy * self.factor
