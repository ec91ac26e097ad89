"""Checks on what users pass in. Each error gives the rule, the value and the repair."""

import math
import numbers
import warnings
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_CHUNK = 2**17  # values; the second pass over a chunk finds it in the cache


def check_choice(what: str, name: object, choices: Mapping[Any, T]) -> T:
    for key, value in choices.items():
        if type(name) in (str, np.str_, type(key)) and name == key:
            return value
    raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}; got {name!r}.")


def check_int(what: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{what} must be a whole number {span}; got {value!r}.")
    return int(value)


def check_float(what: str, value: Any, interval: str = "[0, inf)") -> float:
    """`interval` is written as in mathematics: "[0, 1)" holds 0 and not 1."""
    low, high = map(float, interval[1:-1].split(","))
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        x = float(value)
        if low < x < high or (x == low and interval[0] == "[") or (x == high and interval[-1] == "]"):
            return x
    raise ValueError(f"{what} must be a number in {interval}; got {value!r}.")


def numeric_rows(what: str, values: object) -> np.ndarray:
    """An array of rows that engines can read. One that already is, is not copied."""
    if hasattr(values, "toarray"):
        values = values.toarray()
    parts = values if isinstance(values, list | tuple) else [values]
    if any(isinstance(part, np.ma.MaskedArray) and part.mask.any() for part in parts):
        raise ValueError(f"{what} has masked values. Fill them in first.")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" or (array.dtype.kind == "f" and array.dtype.char not in "fd"):
            array = array.astype(np.float64 if array.itemsize > 4 else np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold numbers, in rows of one length: {error}") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold real numbers; got {array.dtype}.")
    if array.ndim == 0 or 0 in array.shape[1:]:
        raise ValueError(f"{what} must have rows, each with at least one value; got shape {array.shape}.")
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def require_finite(what: str, array: np.ndarray) -> None:
    """Refuse NaN, infinity and what float32 cannot hold, with no temporary the size of the array."""
    if array.dtype.kind != "f":
        return
    flat = array.reshape(-1)
    for start in range(0, len(flat), _CHUNK):
        chunk = flat[start : start + _CHUNK]
        if not (chunk.min() >= -_FLOAT32_MAX and chunk.max() <= _FLOAT32_MAX):
            position = start + int(np.argmin(np.abs(chunk) <= _FLOAT32_MAX))
            value = flat[position]
            where = ", ".join(map(str, np.unravel_index(position, array.shape)))
            problem = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"{value:g}, past float32"
            raise ValueError(f"{what}[{where}] is {problem}. Every value must be a finite number.")


class MisalignedRowsWarning(UserWarning):
    """Rows are paired by position, and pandas' labels suggest another pairing."""


def warn_if_misaligned(X: Any, **others: Any) -> None:
    """The same index labels in another order mean that one side was sorted or shuffled without the other."""
    indexed = [(name, part.index) for name, part in {"X": X, **others}.items() if hasattr(part, "iloc")]
    for name, index in indexed[1:]:
        first, labels = indexed[0]
        if len(index) == len(labels) and not index.equals(labels) and index.isin(labels).all():
            warnings.warn(
                f"{first} and {name} have the same index labels in another order, and rows are paired by position. "
                f"To pair them by label, give {name}.loc[{first}.index].",
                MisalignedRowsWarning,
                stacklevel=4,
            )
