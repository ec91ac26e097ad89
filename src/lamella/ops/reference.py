"""The primitive operations, each defined by what it does to NumPy arrays.

Every interpreter implements these names and no others. Truth values are 0.0 and 1.0, and
indices are whole floats, so that a program has one element type.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from lamella.ops.names import Op
from lamella.ops.random import uniform_array

_DOUBLE = np.dtype(np.float64)


def _float_type(*values: ArrayLike) -> np.dtype:
    for value in values:
        if value.__class__ is np.ndarray and value.dtype is _DOUBLE:  # Nothing is wider, and asking takes time.
            return _DOUBLE
    dtype = np.result_type(*values)
    return dtype if dtype.kind == "f" else np.dtype(np.float32)


def _comparison(
    compare: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    return lambda a, b: compare(a, b).astype(_float_type(a, b))


def _where(condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where(condition, a, b).astype(_float_type(condition, a, b), copy=False)


def _erf(x: np.ndarray) -> np.ndarray:
    from scipy.special import erf

    return erf(x)


def rounded_to_bfloat16(x: np.ndarray) -> np.ndarray:
    """The nearest number with 8 significant bits: the upper half of a float32. A tie goes to the even one."""
    bits = np.asarray(x, np.float32).view(np.uint32)
    nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
    return np.where(np.isnan(x), x, nearest.view(np.float32))


def _matmul(a: np.ndarray, b: np.ndarray, *, precision: str = "float32") -> np.ndarray:
    if precision == "bfloat16":
        return np.matmul(rounded_to_bfloat16(a), rounded_to_bfloat16(b))
    return np.matmul(a, b)


def row_numbers(indices: np.ndarray, count: int) -> np.ndarray:
    indices = np.asarray(indices)
    wrong = ~((indices >= 0) & (indices < count) & (indices == np.floor(indices)))
    if wrong.any():
        raise ValueError(f"An index must be a whole number from 0 to {count - 1}; got {indices[wrong][0]}.")
    return indices.astype(np.intp)


def _scatter_add(values: np.ndarray, indices: np.ndarray, *, count: int) -> np.ndarray:
    table = np.zeros((count, *values.shape[np.ndim(indices) :]), values.dtype)
    np.add.at(table, row_numbers(indices, count), values)
    return table


def _interpolate(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    columns = [np.interp(*parts) for parts in zip(x.T, knots, values, strict=True)]
    return np.stack(columns, axis=1).astype(_float_type(x), copy=False)


ELEMENTWISE: dict[Op, Callable[..., np.ndarray]] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.POWER: np.power,
    Op.MAXIMUM: np.maximum,
    Op.MINIMUM: np.minimum,
    Op.NEGATIVE: np.negative,
    Op.ABSOLUTE: np.absolute,
    Op.FLOOR: np.floor,
    Op.SQRT: np.sqrt,
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.TANH: np.tanh,
    Op.ERF: _erf,
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.STOP_GRADIENT: lambda x: x,
    Op.GREATER: _comparison(np.greater),
    Op.GREATER_EQUAL: _comparison(np.greater_equal),
    Op.EQUAL: _comparison(np.equal),
    Op.WHERE: _where,
}

PRIMITIVES: dict[Op, Callable[..., np.ndarray]] = ELEMENTWISE | {
    Op.MATMUL: _matmul,
    Op.EINSUM: lambda a, b, *, spec: np.einsum(spec, a, b, optimize=True),
    Op.SUM: np.add.reduce,
    Op.MAX: np.max,
    Op.TRANSPOSE: np.transpose,
    Op.RESHAPE: lambda x, *, shape: np.reshape(x, shape),
    Op.BROADCAST: np.broadcast_to,
    Op.SLICE: lambda x, *, axis, start, stop: x[(slice(None),) * axis + (slice(start, stop),)],
    Op.CONCATENATE: lambda *parts, axis: np.concatenate(parts, axis),
    Op.TAKE: lambda table, indices: table[row_numbers(indices, len(table))],
    Op.SCATTER_ADD: _scatter_add,
    Op.INTERPOLATE: _interpolate,
    Op.UNIFORM: uniform_array,
}
