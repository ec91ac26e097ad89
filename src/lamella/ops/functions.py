"""The vocabulary that layers, losses and optimisers are written in. Meanings follow NumPy."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lamella.habits import with_axis
from lamella.ops.dispatch import Array, Interpreted, Size, Value, apply
from lamella.ops.names import Op

Axes = int | tuple[int, ...] | None

_LETTERS = "abcdefgh"


def shape_of(x: Value) -> tuple[Size, ...]:
    return x.shape if isinstance(x, (np.ndarray, Interpreted)) else np.shape(x)


def exp(x: Value) -> Array:
    """eˣ"""
    return apply(Op.EXP, x)


def log(x: Value) -> Array:
    """The natural logarithm."""
    return apply(Op.LOG, x)


def tanh(x: Value) -> Array:
    """The hyperbolic tangent."""
    return apply(Op.TANH, x)


def erf(x: Value) -> Array:
    """The error function: 2 / √π times the integral of exp(−t²) from 0 to x."""
    return apply(Op.ERF, x)


def sin(x: Value) -> Array:
    """The sine."""
    return apply(Op.SIN, x)


def cos(x: Value) -> Array:
    """The cosine."""
    return apply(Op.COS, x)


def stop_gradient(x: Value) -> Array:
    """x itself, through which no gradient flows. It is PyTorch's `detach`."""
    return apply(Op.STOP_GRADIENT, x)


def log1p(x: Array) -> Array:
    """log(1 + x), exact for a tiny x too. The second term gives back what rounding 1 + x has lost."""
    small = bounded(x, -0.5, 0.5)
    return log(1 + x) + stop_gradient((small - ((1 + small) - 1)) / (1 + small))


def softplus(x: Array) -> Array:
    """log(1 + eˣ), written so that nothing overflows."""
    return where(x > 0, x, 0) + log1p(exp(where(x > 0, -x, x)))


def sqrt(x: Value) -> Array:
    """√x"""
    return apply(Op.SQRT, x)


def abs(x: Value) -> Array:
    """|x|"""
    return apply(Op.ABSOLUTE, x)


def floor(x: Value) -> Array:
    """The greatest whole number that is not above x. Its slope is 0."""
    return apply(Op.FLOOR, x)


def maximum(a: Value, b: Value) -> Array:
    """The greater of a and b, element by element. A tie shares the gradient."""
    return apply(Op.MAXIMUM, a, b)


def minimum(a: Value, b: Value) -> Array:
    """The lesser of a and b, element by element. A tie shares the gradient."""
    return apply(Op.MINIMUM, a, b)


def equal(a: Value, b: Value) -> Array:
    """1.0 where a = b, else 0.0."""
    return apply(Op.EQUAL, a, b)


def where(condition: Value, a: Value, b: Value) -> Array:
    """a where the condition is not 0, and b elsewhere. Both are computed."""
    return apply(Op.WHERE, condition, a, b)


def clip(x: Array, low: Value, high: Value) -> Array:
    """x, but no less than `low` and no more than `high`. At a bound its slope is 1, as in PyTorch."""
    raised = where(x < low, low, x)
    return where(raised > high, high, raised)


def bounded(x: Array, low: Value, high: Value) -> Array:
    """`clip` in half the operations, for where the slope at a bound does not matter."""
    return minimum(maximum(x, low), high)


def sign(x: Array) -> Array:
    """−1, 0 or 1."""
    return apply(Op.GREATER, x, 0.0) - apply(Op.GREATER, 0.0, x)


def sigmoid(x: Array) -> Array:
    """1 / (1 + e⁻ˣ). The floor on x keeps e⁻ˣ and its derivative finite in float32."""
    return 1 / (1 + exp(-maximum(x, -87.0)))


def matmul(a: Array, b: Array) -> Array:
    """The matrix product along the last two axes. A vector is one row on the left, and one column on the right."""
    if len(shape_of(b)) == 1:
        return reshape(matmul(a, reshape(b, (-1, 1))), shape_of(a)[:-1])
    if len(shape_of(a)) == 1:
        return reshape(matmul(reshape(a, (1, -1)), b), shape_of(b)[1:])
    if len(shape_of(a)) == len(shape_of(b)) == 2:
        return apply(Op.MATMUL, a, b)
    leading = [shape_of(part)[:-2] for part in (a, b)]
    if not (shape_of(a) and shape_of(b)) or (all(leading) and leading[0] != leading[1]):
        raise ValueError(
            f"A matrix product takes the same leading axes on both sides, or none on one; got {shape_of(a)} @ "
            f"{shape_of(b)}. Use ops.einsum."
        )
    first, second = (_LETTERS[: len(sizes)] for sizes in leading)
    return einsum(f"{first}xy,{second}yz->{first or second}xz", a, b)


def summed_outer(a: Array, b: Array) -> Array:
    """aᵀ b, as if all the leading axes were rows: from (..., m) and (..., n) to (m, n)."""
    leading = _LETTERS[: len(shape_of(a)) - 1]
    return transpose(a) @ b if len(leading) == 1 else einsum(f"{leading}y,{leading}z->yz", a, b)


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
    return apply(Op.EINSUM, a, b, spec=spec)


def _axes(x: Array, axis: Axes) -> tuple[int, ...]:
    rank = len(shape_of(x))
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)


def _reduce(op: Op, x: Array, axis: Axes, keepdims: bool) -> Array:
    if type(axis) is int:
        return apply(op, x, axis=normalize_axis_index(axis, len(shape_of(x))), keepdims=keepdims)
    # One axis at a time, and a traced batch axis last: all else then stays within a row.
    sizes = shape_of(x)
    axes = sorted(_axes(x, axis), key=lambda a: (isinstance(sizes[a], Interpreted), a))
    while axes:
        first, *axes = axes
        x = apply(op, x, axis=first, keepdims=keepdims)
        axes = [a - (a > first and not keepdims) for a in axes]
    return x


@with_axis
def sum(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The sum along some axes, or by default along all."""
    return _reduce(Op.SUM, x, axis, keepdims)


@with_axis
def max(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The greatest value along some axes, or by default along all. A tie shares the gradient."""
    return _reduce(Op.MAX, x, axis, keepdims)


@with_axis
def min(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The least value along some axes, or by default along all. A tie shares the gradient."""
    return -max(-x, axis, keepdims)


@with_axis
def mean(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The mean along some axes, or by default along all."""
    count = math.prod(shape_of(x)[a] for a in _axes(x, axis))
    total = sum(x, axis, keepdims)
    return total if isinstance(count, int) and count == 1 else total * (1 / count)


@with_axis
def var(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """The variance along some axes, or by default along all. It divides by n, as NumPy's does."""
    centred = x - mean(x, axis, keepdims=True)
    return mean(centred * centred, axis, keepdims)


@with_axis
def norm(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """√Σx² along some axes, or by default along all. Its slope at 0 is 0, as in PyTorch."""
    squares = sum(x * x, axis, keepdims)
    is_zero = equal(squares, 0)
    return where(is_zero, 0, sqrt(squares + is_zero))


@with_axis
def cumsum(x: Array, axis: int = -1) -> Array:
    """Running totals along an axis. Each round doubles how many terms a total holds (Hillis and Steele, 1986)."""
    axis = normalize_axis_index(axis, len(shape_of(x)))
    size = _fixed_size(x, axis, "cumsum")
    distance = 1
    while distance < size:
        first, later, earlier = (
            apply(Op.SLICE, x, axis=axis, start=start, stop=stop)
            for start, stop in ((0, distance), (distance, size), (0, size - distance))
        )
        x = concatenate([first, later + earlier], axis)
        distance *= 2
    return x


def _fixed_size(x: Array, axis: int, name: str) -> int:
    size = shape_of(x)[axis]
    if isinstance(size, Interpreted):
        raise ValueError(f"A compiled step cannot take ops.{name} along its rows. Give another axis, such as axis=1.")
    return size


def argmax(x: Array) -> Array:
    """The position of the first maximum along the last axis."""
    size = shape_of(x)[-1]
    countdown = np.arange(size, 0, -1, dtype=np.float32)
    return size - max(equal(x, max(x, -1, keepdims=True)) * countdown, -1)


def relu(x: Array) -> Array:
    """max(x, 0), written so that its slope at 0 is 0."""
    return where(x <= 0, 0, x)


@with_axis
def logsumexp(x: Array, axis: int = -1, keepdims: bool = False) -> Array:
    """log Σ eˣ along an axis, shifted by the maximum so that nothing overflows."""
    shifted = x - max(x, axis, keepdims=True)
    return max(x, axis, keepdims) + log(sum(exp(shifted), axis, keepdims))


@with_axis
def log_softmax(x: Array, axis: int = -1) -> Array:
    """x − log Σ eˣ along an axis. The maximum is taken from x first, so that large values keep their digits."""
    shifted = x - max(x, axis, keepdims=True)
    return shifted - log(sum(exp(shifted), axis, keepdims=True))


@with_axis
def softmax(x: Array, axis: int = -1) -> Array:
    """eˣ / Σ eˣ along an axis."""
    powers = exp(x - max(x, axis, keepdims=True))
    return powers * (1 / sum(powers, axis, keepdims=True))


def one_hot(labels: Array, classes: int) -> Array:
    """Class numbers as rows of zeros, with a 1 at each class's place. It adds a last axis."""
    is_known = take(np.ones(classes, np.float32), labels)  # Every engine refuses an index that is out of range.
    return indicators(where(is_known, labels, 0), classes)


def indicators(labels: Array, classes: int) -> Array:
    """`one_hot`, for labels that have been checked."""
    return equal(reshape(labels, (*shape_of(labels), 1)), np.arange(classes, dtype=np.float32))


def transpose(x: Array, axes: Sequence[int] | None = None) -> Array:
    """x with its axes in the given order, or by default reversed."""
    rank = len(shape_of(x))
    order = tuple(reversed(range(rank))) if axes is None else normalize_axis_tuple(tuple(axes), rank)
    return apply(Op.TRANSPOSE, x, axes=order)


def reshape(x: Array, shape: Sequence[Size]) -> Array:
    """The same values in another shape, in which one size may be −1. The rows of a batch must stay apart."""
    return apply(Op.RESHAPE, x, shape=tuple(shape))


def broadcast_to(x: Value, shape: Sequence[Size]) -> Array:
    """x, repeated along new axes and along axes of size 1, to fill `shape`."""
    return apply(Op.BROADCAST, x, shape=tuple(shape))


@with_axis
def concatenate(parts: Sequence[Array], axis: int = 0) -> Array:
    """The parts, joined along an axis that they have."""
    return apply(Op.CONCATENATE, *parts, axis=normalize_axis_index(axis, len(shape_of(parts[0]))))


@with_axis
def stack(parts: Sequence[Array], axis: int = 0) -> Array:
    """The parts, which have one shape, joined along a new axis."""
    shape = shape_of(parts[0])
    axis = normalize_axis_index(axis, len(shape) + 1)
    return concatenate([reshape(part, (*shape[:axis], 1, *shape_of(part)[axis:])) for part in parts], axis)


@with_axis
def split(x: Array, sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """x cut along an axis: into so many equal parts, or at the given positions."""
    axis = normalize_axis_index(axis, len(shape_of(x)))
    size = _fixed_size(x, axis, "split")
    if not isinstance(sections, Sequence) and (sections < 1 or size % sections):
        raise ValueError(f"An axis of size {size} cannot be split into {sections} equal parts.")
    cuts = sections if isinstance(sections, Sequence) else range(size // sections, size, size // sections)
    return [x[(*[slice(None)] * axis, slice(*ends))] for ends in itertools.pairwise([0, *cuts, size])]


def take(table: Array, indices: Array) -> Array:
    """Rows of `table`, shaped indices.shape + table.shape[1:]."""
    return apply(Op.TAKE, table, indices)


@with_axis
def take_along_axis(x: Array, indices: Array, axis: int = -1) -> Array:
    """The values of x at the places along an axis that `indices` gives. It is PyTorch's `gather`.

    `indices` has as many axes as x. For each row's own column, give it the shape (rows, 1).
    """
    shape = shape_of(x)
    if len(shape_of(indices)) != len(shape):
        raise ValueError(
            f"take_along_axis needs indices with as many axes as x; got {shape_of(indices)} for {shape}. "
            "For one index a row, write indices[:, None]."
        )
    axis = normalize_axis_index(axis, len(shape))
    size = _fixed_size(x, axis, "take_along_axis")
    last = transpose(x, [*range(axis), *range(axis + 1, len(shape)), axis])
    choices = reshape(last, (*shape[:axis], 1, *shape[axis + 1 :], size))
    return sum(where(one_hot(indices, size), choices, 0), -1)


def take_columns(x: Array, columns: Array) -> Array:
    if type(x) is np.ndarray and columns.dtype.kind == "i":  # A prediction for one row would notice the long way.
        return x.take(columns, axis=1)
    return transpose(take(transpose(x), columns))


def scatter_add(values: Array, indices: Array, count: int) -> Array:
    """The reverse of `take`: a table of `count` rows, each the sum of the values that name it."""
    return apply(Op.SCATTER_ADD, values, indices, count=count)


def interpolate(x: Array, knots: Array, values: Array) -> Array:
    """For each column c of x, the broken line through the points (knots[c], values[c]), which is level past its ends.

    `x` is (rows, columns), and the others are (columns, points). Each row of `knots` must not fall.
    """
    if any(isinstance(arg, Interpreted) and arg.differentiates for arg in (x, knots, values)):
        return sum_of_ramps(x, knots, values)
    return apply(Op.INTERPOLATE, x, knots, values)


def sum_of_ramps(
    x: Array, knots: Array, values: Array, x_rest: Array | None = None, knots_rest: Array | None = None
) -> Array:
    """`interpolate` in other operations. `x_rest` and `knots_rest` are finer parts to add to `x` and to `knots`."""
    distance = x[:, :, None] - knots[:, :-1]  # (rows, columns, segments)
    length = knots[:, 1:] - knots[:, :-1]
    if x_rest is not None and knots_rest is not None:
        distance = distance + (x_rest[:, :, None] - knots_rest[:, :-1])
        length = length + (knots_rest[:, 1:] - knots_rest[:, :-1])
    ramps = bounded(distance * (1 / maximum(length, 1e-30)), 0, 1)
    return values[:, 0] + sum(ramps * (values[:, 1:] - values[:, :-1]), axis=2)
