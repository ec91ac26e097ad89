"""The shape of each primitive's result. A size is a whole number, or the traced row count."""

import math
from collections.abc import Callable

from lamella.hints import Keywords
from lamella.ir.graph import Shape
from lamella.ops.dispatch import Size
from lamella.ops.names import Op
from lamella.ops.reference import ELEMENTWISE


def row_axis(shape: Shape) -> int | None:
    """Which axis runs over the batch's rows, if any."""
    for axis, size in enumerate(shape):
        if not isinstance(size, int):
            return axis
    return None


def fixed_size(shape: Shape) -> int:
    """The number of elements, per row if the shape has rows."""
    return math.prod(size for size in shape if isinstance(size, int))


def _require(condition: bool, message: str, *shapes: Shape) -> None:
    if not condition:
        raise ValueError(f"{message}; got shapes {' and '.join(map(str, shapes))}.")


def _elementwise(*shapes: Shape) -> Shape:
    if len(shapes) <= 2 and (shapes[0] == shapes[-1] or not shapes[0] or not shapes[-1]):  # Most are so.
        return shapes[0] or shapes[-1]
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1:
                _require(result[axis] in (1, size), "These values do not broadcast together", *shapes)
                result[axis] = size
    return tuple(result)


def _matmul(a: Shape, b: Shape) -> Shape:
    _require(a[1] == b[0], "A matrix product needs equal inner sizes", a, b)
    return a[0], b[1]


def _einsum(a: Shape, b: Shape, *, spec: str) -> Shape:
    inputs, output = spec.split("->")
    sizes: dict[str, Size] = {}
    for letter, size in zip(inputs.replace(",", ""), a + b, strict=True):
        _require(sizes.setdefault(letter, size) == size, f"Axis {letter} of {spec!r} has two sizes", a, b)
    _require_one_row_axis(tuple(sizes.values()))
    return tuple(sizes[letter] for letter in output)


def _reduction(x: Shape, *, axis: int, keepdims: bool) -> Shape:
    return x[:axis] + (1,) * keepdims + x[axis + 1 :]


def _reshape(x: Shape, *, shape: Shape) -> Shape:
    if -1 in shape:
        rows = row_axis(x)
        rest = fixed_size(x) // -fixed_size(shape)
        missing = x[rows] if rows is not None and row_axis(shape) is None else rest
        shape = tuple(missing if size == -1 else size for size in shape)
    _require(fixed_size(x) == fixed_size(shape), "A reshape keeps the number of values in a row", x, shape)
    before = [None if (axis := row_axis(s)) is None else fixed_size(s[:axis]) for s in (x, shape)]
    _require(before[0] == before[1], "A compiled reshape keeps the batch's rows apart", x, shape)
    return shape


def _broadcast(x: Shape, *, shape: Shape) -> Shape:
    _require(_elementwise(x, shape) == shape, "The value does not broadcast to this shape", x, shape)
    return shape


def _concatenate(*parts: Shape, axis: int) -> Shape:
    others = {part[:axis] + part[axis + 1 :] for part in parts}
    _require(len(others) == 1, "Concatenated values must agree on their other axes", *parts)
    _require(all(row_axis(p) != axis for p in parts), "A compiled step cannot add rows to its batch", *parts)
    return (*parts[0][:axis], sum(part[axis] for part in parts), *parts[0][axis + 1 :])


def _take(table: Shape, indices: Shape) -> Shape:
    _require(row_axis(table) != 0, "A compiled step cannot take rows of its batch", table, indices)
    return indices + table[1:]


def _scatter_add(values: Shape, indices: Shape, *, count: int) -> Shape:
    _require(values[: len(indices)] == indices, "scatter_add needs one index for each value", values, indices)
    _require(row_axis(values) == row_axis(indices), "A compiled table has no batch axis", values, indices)
    return (count, *values[len(indices) :])


def _interpolate(x: Shape, knots: Shape, values: Shape) -> Shape:
    fits = len(x) == len(knots) == 2 and knots == values and knots[0] == x[1] and knots[1] > 1
    _require(fits, "interpolate needs two or more points for each column", x, knots, values)
    return x


def _require_one_row_axis(shape: Shape) -> None:
    rows = sum(not isinstance(size, int) for size in shape)
    if rows > 1:
        raise ValueError(
            f"A compiled step cannot pair each row of its batch with every other, as shape {shape} does. "
            "If an array y of shape (rows,) meets one of shape (rows, 1), write y[:, None]. "
            "A loss of your own gets its targets in the second shape."
        )


_RULES: dict[Op, Callable[..., Shape]] = dict.fromkeys(ELEMENTWISE, _elementwise) | {
    Op.MATMUL: _matmul,
    Op.EINSUM: _einsum,
    Op.SUM: _reduction,
    Op.MAX: _reduction,
    Op.TRANSPOSE: lambda x, *, axes: tuple(x[axis] for axis in axes),
    Op.RESHAPE: _reshape,
    Op.BROADCAST: _broadcast,
    Op.SLICE: lambda x, *, axis, start, stop: (*x[:axis], stop - start, *x[axis + 1 :]),
    Op.CONCATENATE: _concatenate,
    Op.TAKE: _take,
    Op.SCATTER_ADD: _scatter_add,
    Op.INTERPOLATE: _interpolate,
    Op.UNIFORM: lambda seed, step, *, stream, shape: shape,
}


def result_shape(op: Op, shapes: list[Shape], attrs: Keywords) -> Shape:
    shape = _RULES[op](*shapes, **attrs)
    if op not in ELEMENTWISE or shape not in shapes:
        _require_one_row_axis(shape)
        _require(all(not isinstance(s, int) or s > 0 for s in shape), "A compiled value is not empty", shape)
    return shape
