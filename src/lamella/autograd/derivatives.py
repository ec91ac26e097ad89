"""The derivative of each primitive: from g = ∂L/∂y to ∂L/∂(an argument), where y is the result."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lamella import ops
from lamella.ops.dispatch import Array, apply
from lamella.ops.functions import shape_of


def _share(a: Array, b: Array) -> Array:
    """a's share in max(a, b). A tie is split, as in PyTorch."""
    return 0.5 + 0.5 * ops.sign(a - b)


# One rule for each argument, as a function of (g, y, *arguments).
_ELEMENTWISE: dict[str, Sequence[Callable[..., Array] | None]] = {
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "subtract": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "multiply": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "divide": (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b),
    "power": (
        lambda g, y, a, b: g * b * a ** (b - 1 + (b == 0)),
        lambda g, y, a, b: g * y * ops.log(a + ops.equal(a, 0)),
    ),
    "maximum": (lambda g, y, a, b: g * _share(a, b), lambda g, y, a, b: g * _share(b, a)),
    "minimum": (lambda g, y, a, b: g * _share(b, a), lambda g, y, a, b: g * _share(a, b)),
    "negative": (lambda g, y, x: -g,),
    "absolute": (lambda g, y, x: g * ops.sign(x),),
    "sqrt": (lambda g, y, x: 0.5 * g / y,),
    "exp": (lambda g, y, x: g * y,),
    "log": (lambda g, y, x: g / x,),
    "tanh": (lambda g, y, x: g * (1 - y * y),),
    "erf": (lambda g, y, x: g * (2 / math.sqrt(math.pi)) * ops.exp(-x * x),),
    "where": (None, lambda g, y, c, a, b: ops.where(c, g, 0), lambda g, y, c, a, b: ops.where(c, 0, g)),
}
_PIECEWISE_CONSTANT = ("floor", "greater", "greater_equal", "equal", "uniform")


def _unbroadcast(g: Array, shape: tuple[Any, ...]) -> Array:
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
    return apply("slice", g, axis=axis, start=start, stop=start + shape_of(parts[i])[axis])


# Functions of (g, y, the argument's position, *arguments, **attributes).
_OTHERS: dict[str, Callable[..., Array]] = {
    "matmul": lambda g, y, i, a, b: ops.transpose(a) @ g if i else g @ ops.transpose(b),
    "einsum": _einsum,
    "sum": lambda g, y, i, x, axis, keepdims: ops.broadcast_to(_kept(g, x, axis), shape_of(x)),
    "max": _max,
    "transpose": lambda g, y, i, x, axes: ops.transpose(g, np.argsort(axes).tolist()),
    "reshape": lambda g, y, i, x, shape: ops.reshape(g, shape_of(x)),
    "broadcast": lambda g, y, i, x, shape: _unbroadcast(g, shape_of(x)),
    "slice": _slice,
    "concatenate": _concatenate,
    "take": lambda g, y, i, table, indices: ops.scatter_add(g, indices, shape_of(table)[0]),
    "scatter_add": lambda g, y, i, values, indices, count: ops.take(g, indices),
}


def derivative(
    op: str, position: int, args: Sequence[Array], y: Array, attrs: dict[str, Any]
) -> Callable[[Array], Array] | None:
    """The rule for one argument, or None where no gradient flows."""
    if op in _PIECEWISE_CONSTANT or (op in ("take", "scatter_add") and position == 1):
        return None
    if op in _OTHERS:
        return lambda g: _OTHERS[op](g, y, position, *args, **attrs)
    rule = _ELEMENTWISE[op][position]
    return None if rule is None else lambda g: _unbroadcast(rule(g, y, *args), shape_of(args[position]))
