"""Dropout."""

from lamella import ops
from lamella.checks import check_float
from lamella.nn.layer import Layer
from lamella.nn.tape import Context
from lamella.ops import Array


class Dropout(Layer):
    """In training, y = 0 with probability p, else x / (1 − p); in evaluation, y = x

    The division keeps the expected value (Srivastava and others, 2014).
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = check_float("Dropout's p", p, "[0, 1)")

    def forward(self, x: Array, ctx: Context) -> Array:
        check_float("Dropout's p", self.p, "[0, 1)")  # It may have been changed since.
        ctx.keep = ctx.uniform(x.shape) >= self.p if ctx.training and self.p else None
        return self._masked(x, ctx)

    def backward(self, dy: Array, ctx: Context) -> Array:
        return self._masked(dy, ctx)

    def _masked(self, values: Array, ctx: Context) -> Array:
        return values if ctx.keep is None else ops.where(ctx.keep, values * (1 / (1 - self.p)), 0)
