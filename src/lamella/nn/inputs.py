"""A network's input is one array, or a dictionary of named arrays with the same rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from lamella.checks import numeric_rows, require_finite
from lamella.hints import Selection
from lamella.ir import trace
from lamella.ops import Array

Inputs: TypeAlias = Any  # An array, a dictionary of them by name, or a tuple of them.
_PREFIX = "x."
_POSITION = "x#"


class Several(tuple[Array, ...]):
    """The arguments of a call such as `layer(a, b)`. Among a user's rows, a plain tuple is one array's rows."""


def each_input(function: Callable[[Any], Any], x: Inputs) -> Inputs:
    if isinstance(x, tuple):
        return Several(map(function, x))
    return {name: function(part) for name, part in x.items()} if isinstance(x, Mapping) else function(x)


def parts_of(x: Inputs) -> list[Array]:
    return list(x.values() if isinstance(x, Mapping) else x if isinstance(x, tuple) else [x])


def from_parts(parts: Sequence[Array], like: Inputs) -> Inputs:
    """The reverse of `parts_of`."""
    remaining = iter(parts)
    return each_input(lambda _: next(remaining), like)


def flattened(x: Inputs) -> dict[str, Any]:
    """The arrays under the names that an engine knows them by: "x", or such as "x.codes"."""
    if isinstance(x, Several):
        return {f"{_POSITION}{position}": part for position, part in enumerate(x)}
    return {_PREFIX + name: part for name, part in x.items()} if isinstance(x, Mapping) else {"x": x}


def inputs_in(data: Mapping[str, Array]) -> Inputs:
    """The reverse of `flattened`. Other arrays, such as the targets, are left out."""
    if "x" in data:
        return data["x"]
    if f"{_POSITION}0" in data:
        return Several(part for name, part in data.items() if name.startswith(_POSITION))
    return {name.removeprefix(_PREFIX): part for name, part in data.items() if name.startswith(_PREFIX)}


def rows_of(x: Inputs, rows: Selection) -> Inputs:
    return each_input(lambda part: part[rows], x)


def row_count(x: Inputs) -> int:
    return len(next(iter(flattened(x).values())))


def row_size(x: Inputs) -> int:
    """The number of values in one row, over all the arrays."""
    return sum(math.prod(part.shape[1:]) for part in flattened(x).values())


def symbols_for(data: Mapping[str, np.ndarray]) -> dict[str, Array]:
    return {name: trace.batch(name, array.shape[1:], array.dtype) for name, array in data.items()}


def checked_inputs(what: str, x: object) -> Inputs:
    """A user's rows as arrays that engines can read."""
    if isinstance(x, Several):
        return Several(checked_inputs(what, dict(enumerate(x))).values())
    if not isinstance(x, Mapping):
        return numeric_rows(what, x)
    arrays = {str(name): numeric_rows(f"{what}[{name!r}]", part) for name, part in x.items()}
    if len({len(part) for part in arrays.values()}) != 1:
        counts = {name: len(part) for name, part in arrays.items()}
        raise ValueError(f"The arrays in {what} must have the same number of rows; got {counts}.")
    return arrays


def require_finite_inputs(what: str, x: Inputs) -> None:
    if not isinstance(x, Mapping | Several):
        require_finite(what, x)
        return
    for name, part in x.items() if isinstance(x, Mapping) else enumerate(x):
        require_finite(f"{what}[{name!r}]", part)
