"""The vocabulary that layers, losses and optimisers are written in. Meanings follow NumPy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lamella.ops.dispatch import Array, Interpreted, apply

Axes = int | tuple[int, ...] | None


def shape_of(x: Array) -> tuple[Any, ...]:
    return x.shape if isinstance(x, Interpreted) else np.shape(x)  # type: ignore[attr-defined]


def exp(x: Array) -> Array:
    return apply("exp", x)


def log(x: Array) -> Array:
    return apply("log", x)


def tanh(x: Array) -> Array:
    return apply("tanh", x)


def erf(x: Array) -> Array:
    return apply("erf", x)


def sqrt(x: Array) -> Array:
    return apply("sqrt", x)


def abs(x: Array) -> Array:
    return apply("absolute", x)


def floor(x: Array) -> Array:
    return apply("floor", x)


def maximum(a: Array, b: Array) -> Array:
    return apply("maximum", a, b)


def minimum(a: Array, b: Array) -> Array:
    return apply("minimum", a, b)


def equal(a: Array, b: Array) -> Array:
    """1.0 where a = b, else 0.0."""
    return apply("equal", a, b)


def where(condition: Array, a: Array, b: Array) -> Array:
    return apply("where", condition, a, b)


def clip(x: Array, low: Array, high: Array) -> Array:
    return minimum(maximum(x, low), high)


def sign(x: Array) -> Array:
    return apply("greater", x, 0.0) - apply("greater", 0.0, x)


def sigmoid(x: Array) -> Array:
    """1 / (1 + e⁻ˣ). The floor on x keeps e⁻ˣ and its derivative finite in float32."""
    return 1 / (1 + exp(-maximum(x, -87.0)))


def matmul(a: Array, b: Array) -> Array:
    """The matrix product; a vector counts as one row on the left and one column on the right."""
    if len(shape_of(b)) == 1:
        return reshape(matmul(a, reshape(b, (-1, 1))), shape_of(a)[:-1])
    if len(shape_of(a)) == 1:
        return reshape(matmul(reshape(a, (1, -1)), b), shape_of(b)[1:])
    if len(shape_of(a)) != 2 or len(shape_of(b)) != 2:
        raise ValueError(
            f"A matrix product takes one or two axes a side; got {shape_of(a)} @ {shape_of(b)}. "
            "Flatten the input, or use ops.einsum."
        )
    return apply("matmul", a, b)


def einsum(spec: str, a: Array, b: Array) -> Array:
    """A product with named axes: "rck,cek->rce" is a matrix product for each column c.

    Each letter stands in at least two of the three terms, and at most once in any.
    """
    spec = spec.replace(" ", "")
    terms = spec.replace("->", ",").split(",")
    letters = "".join(terms)
    if (
        "->" not in spec
        or [len(term) for term in terms[:-1]] != [len(shape_of(a)), len(shape_of(b))]
        or any(len(set(term)) < len(term) for term in terms)
        or any(letters.count(letter) < 2 for letter in letters)
    ):
        raise ValueError(
            f"einsum {spec!r} does not fit shapes {shape_of(a)} and {shape_of(b)}: give each axis one "
            "letter, and use each letter in at least two of the three terms."
        )
    return apply("einsum", a, b, spec=spec)


def _axes(x: Array, axis: Axes) -> tuple[int, ...]:
    rank = len(shape_of(x))
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)


def _reduce(op: str, x: Array, axis: Axes, keepdims: bool) -> Array:
    # One axis at a time, and a traced batch axis last: all else then stays within a row.
    sizes = shape_of(x)
    axes = sorted(_axes(x, axis), key=lambda a: (isinstance(sizes[a], Interpreted), a))
    while axes:
        first, *axes = axes
        x = apply(op, x, axis=first, keepdims=keepdims)
        axes = [a - (a > first and not keepdims) for a in axes]
    return x


def sum(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return _reduce("sum", x, axis, keepdims)


def max(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return _reduce("max", x, axis, keepdims)


def mean(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    count = math.prod(shape_of(x)[a] for a in _axes(x, axis))
    total = sum(x, axis, keepdims)
    return total if isinstance(count, int) and count == 1 else total * (1 / count)


def argmax(x: Array) -> Array:
    """The position of the first maximum along the last axis."""
    size = shape_of(x)[-1]
    countdown = np.arange(size, 0, -1, dtype=np.float32)
    return size - max(equal(x, max(x, -1, keepdims=True)) * countdown, -1)


def log_softmax(x: Array) -> Array:
    """x − log Σ eˣ along the last axis, shifted by the maximum so that nothing overflows."""
    shifted = x - max(x, -1, keepdims=True)
    return shifted - log(sum(exp(shifted), -1, keepdims=True))


def softmax(x: Array) -> Array:
    """eˣ / Σ eˣ along the last axis."""
    powers = exp(x - max(x, -1, keepdims=True))
    return powers * (1 / sum(powers, -1, keepdims=True))


def one_hot(labels: Array, classes: int) -> Array:
    return equal(reshape(labels, (*shape_of(labels), 1)), np.arange(classes, dtype=np.float32))


def transpose(x: Array, axes: Sequence[int] | None = None) -> Array:
    rank = len(shape_of(x))
    order = tuple(reversed(range(rank))) if axes is None else normalize_axis_tuple(tuple(axes), rank)
    return apply("transpose", x, axes=order)


def reshape(x: Array, shape: Sequence[Any]) -> Array:
    return apply("reshape", x, shape=tuple(shape))


def broadcast_to(x: Array, shape: Sequence[Any]) -> Array:
    return apply("broadcast", x, shape=tuple(shape))


def concatenate(parts: Sequence[Array], axis: int = 0) -> Array:
    return apply("concatenate", *parts, axis=normalize_axis_index(axis, len(shape_of(parts[0]))))


def take(table: Array, indices: Array) -> Array:
    """Rows of `table`, shaped indices.shape + table.shape[1:]."""
    return apply("take", table, indices)


def scatter_add(values: Array, indices: Array, count: int) -> Array:
    """The reverse of `take`: a table of `count` rows, each the sum of the values that name it."""
    return apply("scatter_add", values, indices, count=count)


def uniform(key: tuple[Array, Array], stream: int, shape: Sequence[Any]) -> Array:
    """Random numbers in [0, 1), fixed by a `random_key`, a stream number and their position."""
    return apply("uniform", *key, stream=stream, shape=tuple(shape))
