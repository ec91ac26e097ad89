"""The primitive operations, each defined by what it does to NumPy arrays.

Every interpreter implements these names and no others. Truth values are 0.0 and 1.0, and
indices are whole floats, so that a program has one element type.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lamella.ops.random import uniform_array


def _float_type(*values: Any) -> np.dtype[Any]:
    dtype = np.result_type(*values)
    return dtype if dtype.kind == "f" else np.dtype(np.float32)


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: compare(a, b).astype(_float_type(a, b))


def _where(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b).astype(_float_type(condition, a, b), copy=False)


def _erf(x: Any) -> Any:
    from scipy.special import erf

    return erf(x)


def rounded_to_bfloat16(x: Any) -> Any:
    """The nearest number with 8 significant bits: the upper half of a float32. A tie goes to the even one."""
    bits = np.asarray(x, np.float32).view(np.uint32)
    nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
    return np.where(np.isnan(x), x, nearest.view(np.float32))


def _matmul(a: Any, b: Any, *, precision: str = "float32") -> Any:
    if precision == "bfloat16":
        return np.matmul(rounded_to_bfloat16(a), rounded_to_bfloat16(b))
    return np.matmul(a, b)


def row_numbers(indices: Any, count: int) -> Any:
    indices = np.asarray(indices)
    wrong = ~((indices >= 0) & (indices < count) & (indices == np.floor(indices)))
    if wrong.any():
        raise ValueError(f"An index must be a whole number from 0 to {count - 1}; got {indices[wrong][0]}.")
    return indices.astype(np.intp)


def _scatter_add(values: Any, indices: Any, *, count: int) -> Any:
    table = np.zeros((count, *values.shape[np.ndim(indices) :]), values.dtype)
    np.add.at(table, row_numbers(indices, count), values)
    return table


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "negative": np.negative,
    "absolute": np.absolute,
    "floor": np.floor,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "erf": _erf,
    "greater": _comparison(np.greater),
    "greater_equal": _comparison(np.greater_equal),
    "equal": _comparison(np.equal),
    "where": _where,
}

PRIMITIVES: dict[str, Callable[..., Any]] = ELEMENTWISE | {
    "matmul": _matmul,
    "einsum": lambda a, b, *, spec: np.einsum(spec, a, b, optimize=True),
    "sum": np.sum,
    "max": np.max,
    "transpose": np.transpose,
    "reshape": lambda x, *, shape: np.reshape(x, shape),
    "broadcast": np.broadcast_to,
    "slice": lambda x, *, axis, start, stop: x[(slice(None),) * axis + (slice(start, stop),)],
    "concatenate": lambda *parts, axis: np.concatenate(parts, axis),
    "take": lambda table, indices: table[row_numbers(indices, len(table))],
    "scatter_add": _scatter_add,
    "uniform": uniform_array,
}
