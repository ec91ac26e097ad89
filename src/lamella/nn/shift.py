"""Random shifts of images."""

from lamella import ops
from lamella.checks import check_float
from lamella.nn.layer import Layer
from lamella.nn.tape import Context
from lamella.ops import Array


def _moved(x: Array, axis: int, step: Array) -> Array:
    """Each image moved along an axis by its own step of −1, 0 or 1, with zeros moving in."""
    before = (slice(None),) * axis
    edge = 0 * x[(*before, slice(1))]
    later = ops.concatenate([edge, x[(*before, slice(-1))]], axis)
    earlier = ops.concatenate([x[(*before, slice(1, None))], edge], axis)
    return ops.where(step > 0, later, ops.where(step < 0, earlier, x))


class RandomShift(Layer):
    """In training, with probability p, an image moves by −1, 0 or 1 pixels down, and likewise across

    The input is (rows, height, width), perhaps with channels after. In evaluation, y = x.
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = check_float("RandomShift's p", p, "[0, 1]")

    def forward(self, x: Array, ctx: Context) -> Array:
        if x.ndim < 3 or min(x.shape[1:3]) < 2:
            raise ValueError(f"RandomShift takes images shaped (rows, height, width); got {x.shape}.")
        if not ctx.training:
            return x
        each = (x.shape[0], *[1] * (x.ndim - 1))
        chosen = ctx.uniform(each) < self.p
        ctx.down, ctx.across = (chosen * (ops.floor(3 * ctx.uniform(each)) - 1) for _ in range(2))
        return _moved(_moved(x, 1, ctx.down), 2, ctx.across)

    def backward(self, dy: Array, ctx: Context) -> Array:
        return _moved(_moved(dy, 2, -ctx.across), 1, -ctx.down) if ctx.training else dy
