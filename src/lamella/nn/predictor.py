"""A network's outputs in evaluation mode."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella import ops
from lamella.checks import numeric_rows, require_finite
from lamella.engines import Placement, Session
from lamella.ir import trace
from lamella.nn.tape import Tape
from lamella.ops import Array
from lamella.ops.dispatch import Interpreted

if TYPE_CHECKING:
    from lamella.nn.layer import Layer

BATCH = 1024
_WORTH_COMPILING = 2**30  # rows times parameters; compiled code is kept for later calls
_DENSE_VALUES = 2**22  # of a sparse matrix, made dense at once


def dense_batch(row_size: int) -> int:
    """How many rows to take at once: fewer where they are very long, as a sparse matrix's are."""
    return min(max(_DENSE_VALUES // max(row_size, 1), 16), BATCH)


def _in_dense_blocks(function: Callable[[Any], NDArray[Any]], X: Any) -> NDArray[Any]:
    matrix, step = X.tocsr(), dense_batch(X.shape[1])
    return np.concatenate([function(matrix[at : at + step].toarray()) for at in range(0, X.shape[0] or 1, step)])


def traced_state(net: "Layer") -> dict[str, Array]:
    return {name: trace.state(name, slot.shape) for name, slot in net.slots().items()}


def _evaluated(net: "Layer", x: NDArray[Any]) -> Array:
    tape = Tape(net)
    y = tape.forward(x)
    tape.contexts.clear()  # They refer back to the tape, so their arrays would wait for the garbage collector.
    return y


def predict(net: "Layer", x: Array) -> Array:
    """The engine follows from sizes alone, so the same call always gives the same numbers."""
    if isinstance(x, Interpreted):
        return Tape(net).forward(x)
    if hasattr(x, "tocsr") and x.ndim == 2:
        return _in_dense_blocks(net, x)
    rows, dtype = numeric_rows("X", x), net.dtype
    size = sum(slot.array.size for slot in net.slots().values())
    if len(rows) >= BATCH and len(rows) * size >= _WORTH_COMPILING:
        return Predictor(net, "auto", None)(rows)
    require_finite("X", rows)
    with np.errstate(all="ignore"):
        parts = [_evaluated(net, rows[at : at + BATCH].astype(dtype)) for at in range(0, len(rows) or 1, BATCH)]
    return np.concatenate(parts).astype(dtype, copy=False)


class Predictor:
    """`predictor(X)` is `net(X)` for the weights that `net` had, compiled. Threads may share it."""

    def __init__(self, net: "Layer", engine: str, threads: int | None) -> None:
        self._net, self._placement = net, Placement.of(engine, threads, "cpu")
        self._state, self._dtype = net.state_dict(), net.dtype
        # Sessions not in use, by the shape and type of input they take.
        self._idle: dict[tuple[Any, ...], list[Session]] = defaultdict(list)
        self._idle_for_one: dict[tuple[int, ...], list[Callable[[Any], dict[str, Any]]]] = defaultdict(list)

    def __call__(self, X: ArrayLike) -> NDArray[Any]:
        plain = type(X) is np.ndarray and X.dtype.char == "f" and X.ndim == 2 and X.size
        if not plain and hasattr(X, "tocsr") and np.ndim(X) == 2:
            return _in_dense_blocks(self, X)
        rows: Any = X if plain else numeric_rows("X", X)
        if len(rows) == 1:
            return self._one(rows)
        idle = self._idle[rows.shape[1:], rows.dtype]
        session = _taken(idle) or self._open(rows.shape[1:], rows.dtype, dense_batch(math.prod(rows.shape[1:])))
        if not len(rows):
            return np.empty((0, *session.program.outputs["y"].shape[1:]), self._dtype)
        results = session.run({"x": rows}, np.arange(len(rows)))
        idle.append(session)
        if np.isnan(results["probe"].sum()):
            require_finite("X", rows)
        return results["y"]

    def _one(self, row: NDArray[Any]) -> NDArray[Any]:
        if row.dtype.char == "d":
            require_finite("X", row)
        idle = self._idle_for_one[row.shape]
        step = _taken(idle) or self._open(row.shape[1:], self._dtype, 1).single_step("x")
        results = step(row)
        y, probe = results["y"].copy(), results["probe"].item()
        idle.append(step)
        if probe:
            require_finite("X", row)
        return y

    def _open(self, row_shape: tuple[int, ...], dtype: np.dtype[Any], batch_size: int) -> Session:
        x = trace.batch("x", row_shape, dtype)
        y = Tape(self._net, traced_state(self._net)).forward(x)
        # 0 for a finite row, else NaN: the check costs no second pass over the input.
        probe = ops.sum(x - x, tuple(range(1, x.ndim))) if dtype.kind == "f" else 0.0
        program = trace.Program.of({"y": y, "probe": probe})
        placement = self._placement.settled(self._dtype, program, rows=2**40, steps=2**30)
        session = placement.open(program, batch_size, self._dtype)
        session.write(self._state)
        return session

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": defaultdict(list), "_idle_for_one": defaultdict(list)}


def _taken(idle: list[Any]) -> Any:
    try:
        return idle.pop()
    except IndexError:
        return None
