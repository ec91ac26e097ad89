"""The derivative of each primitive: from g = ∂L/∂y to ∂L/∂(an argument), where y is the result."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lamella.hints import Keywords
from lamella.ops import functions as ops
from lamella.ops.dispatch import Array, Size, apply
from lamella.ops.functions import shape_of
from lamella.ops.names import Op


def _share(a: Array, b: Array) -> Array:
    """a's share in max(a, b). A tie is split, as in PyTorch."""
    return 0.5 + 0.5 * ops.sign(a - b)


# One rule for each argument, as a function of (g, y, *arguments).
_ELEMENTWISE: dict[Op, Sequence[Callable[..., Array] | None]] = {
    Op.ADD: (lambda g, y, a, b: g, lambda g, y, a, b: g),
    Op.SUBTRACT: (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    Op.MULTIPLY: (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    Op.DIVIDE: (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b),
    Op.POWER: (
        lambda g, y, a, b: g * b * a ** (b - 1 + (b == 0)),
        lambda g, y, a, b: g * y * ops.log(a + ops.equal(a, 0)),
    ),
    Op.MAXIMUM: (lambda g, y, a, b: g * _share(a, b), lambda g, y, a, b: g * _share(b, a)),
    Op.MINIMUM: (lambda g, y, a, b: g * _share(b, a), lambda g, y, a, b: g * _share(a, b)),
    Op.NEGATIVE: (lambda g, y, x: -g,),
    Op.ABSOLUTE: (lambda g, y, x: g * ops.sign(x),),
    Op.SQRT: (lambda g, y, x: 0.5 * g / y,),
    Op.EXP: (lambda g, y, x: g * y,),
    Op.LOG: (lambda g, y, x: g / x,),
    Op.TANH: (lambda g, y, x: g * (1 - y * y),),
    Op.ERF: (lambda g, y, x: g * (2 / math.sqrt(math.pi)) * ops.exp(-x * x),),
    Op.SIN: (lambda g, y, x: g * ops.cos(x),),
    Op.COS: (lambda g, y, x: -g * ops.sin(x),),
    Op.WHERE: (None, lambda g, y, c, a, b: ops.where(c, g, 0), lambda g, y, c, a, b: ops.where(c, 0, g)),
}
_PIECEWISE_CONSTANT = (Op.FLOOR, Op.GREATER, Op.GREATER_EQUAL, Op.EQUAL, Op.UNIFORM, Op.STOP_GRADIENT)


def _unbroadcast(g: Array, shape: tuple[Size, ...]) -> Array:
    """A value that was used many times gets the sum of their gradients."""
    full = shape_of(g)
    padded = (1,) * (len(full) - len(shape)) + shape
    return ops.reshape(ops.sum(g, tuple(a for a, size in enumerate(full) if size != padded[a]), True), shape)


def _kept(x: Array, like: Array, axis: int) -> Array:
    """A reduction's result, with the reduced axis back at size 1."""
    shape = shape_of(like)
    return ops.reshape(x, (*shape[:axis], 1, *shape[axis + 1 :]))


def _max(g: Array, y: Array, i: int, x: Array, *, axis: int, keepdims: bool) -> Array:
    winners = ops.equal(x, _kept(y, x, axis))
    return winners * (_kept(g, x, axis) / ops.sum(winners, axis, keepdims=True))


def _einsum(g: Array, y: Array, i: int, *args: Array, spec: str) -> Array:
    *terms, result = spec.replace("->", ",").split(",")
    return ops.einsum(f"{result},{terms[1 - i]}->{terms[i]}", g, args[1 - i])


def _slice(g: Array, y: Array, i: int, x: Array, *, axis: int, start: int, stop: int) -> Array:
    shape = shape_of(x)
    zero = np.float32(0)
    before, after = (
        [ops.broadcast_to(zero, (*shape[:axis], size, *shape[axis + 1 :]))] if size else []
        for size in (start, shape[axis] - stop)
    )
    return ops.concatenate([*before, g, *after], axis)


def _concatenate(g: Array, y: Array, i: int, *parts: Array, axis: int) -> Array:
    start = sum(shape_of(part)[axis] for part in parts[:i])
    return apply(Op.SLICE, g, axis=axis, start=start, stop=start + shape_of(parts[i])[axis])


def _take(g: Array, y: Array, i: int, table: Array, indices: Array) -> Array:
    count, *others = shape_of(table)
    if len(others) == 1 and not isinstance(others[0], int):  # It picks columns of a batch, which has no scatter.
        return ops.transpose(ops.transpose(g) @ ops.indicators(indices, count))
    return ops.scatter_add(g, indices, count)


# Functions of (g, y, the argument's position, *arguments, **attributes).
_OTHERS: dict[Op, Callable[..., Array]] = {
    Op.MATMUL: lambda g, y, i, a, b: ops.transpose(a) @ g if i else g @ ops.transpose(b),
    Op.EINSUM: _einsum,
    Op.SUM: lambda g, y, i, x, axis, keepdims: ops.broadcast_to(_kept(g, x, axis), shape_of(x)),
    Op.MAX: _max,
    Op.TRANSPOSE: lambda g, y, i, x, axes: ops.transpose(g, np.argsort(axes).tolist()),
    Op.RESHAPE: lambda g, y, i, x, shape: ops.reshape(g, shape_of(x)),
    Op.BROADCAST: lambda g, y, i, x, shape: _unbroadcast(g, shape_of(x)),
    Op.SLICE: _slice,
    Op.CONCATENATE: _concatenate,
    Op.TAKE: _take,
    Op.SCATTER_ADD: lambda g, y, i, values, indices, count: ops.take(g, indices),
}


def derivative(
    op: Op, position: int, args: Sequence[Array], y: Array, attrs: Keywords
) -> Callable[[Array], Array] | None:
    """The rule for one argument, or None where no gradient flows."""
    if op in _PIECEWISE_CONSTANT or (op in (Op.TAKE, Op.SCATTER_ADD) and position == 1):
        return None
    if op in _OTHERS:
        return lambda g: _OTHERS[op](g, y, position, *args, **attrs)
    rule = _ELEMENTWISE[op][position]
    return None if rule is None else lambda g: _unbroadcast(rule(g, y, *args), shape_of(args[position]))
