"""A network's outputs in evaluation mode."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from lamella import ops
from lamella.checks import require_finite
from lamella.engines import Arrays, Placement, Session
from lamella.hints import Reals, Stored
from lamella.ir import trace
from lamella.ir.graph import in_order
from lamella.nn.inputs import (
    checked_inputs,
    each_input,
    flattened,
    from_parts,
    inputs_in,
    parts_of,
    require_finite_inputs,
    row_count,
    row_size,
    rows_of,
    symbols_for,
)
from lamella.nn.tape import Tape
from lamella.nn.tree import LayerTree
from lamella.ops import Array
from lamella.ops.dispatch import Interpreted
from lamella.ops.names import Op
from lamella.ops.noise import fresh_key

Item = TypeVar("Item")

BATCH = 1024
_WORTH_COMPILING = 2**30  # rows times parameters; compiled code is kept for later calls
_DENSE_VALUES = 2**22  # of a sparse matrix, made dense at once


def dense_batch(row_size: int) -> int:
    """How many rows to take at once: fewer where they are very long, as a sparse matrix's are."""
    return min(max(_DENSE_VALUES // max(row_size, 1), 16), BATCH)


def _in_dense_blocks(function: Callable[[np.ndarray], Reals], X: Any) -> Reals:
    matrix = X.tocsr()
    step = dense_batch(X.shape[1])
    return np.concatenate([function(matrix[at : at + step].toarray()) for at in range(0, X.shape[0] or 1, step)])


def traced_state(net: LayerTree) -> dict[str, Array]:
    return {name: trace.state(name, slot.shape) for name, slot in net.slots().items()}


def traced_tape(net: LayerTree, training: bool = False, differentiable: bool = False) -> Tape:
    """A pass on symbols. The weights and the key of its random numbers come at run time."""
    return Tape(net, traced_state(net), training, trace.key(), differentiable)


def _one_array(y: Array) -> Array:
    if isinstance(y, tuple | dict):
        raise ValueError("To be compiled alone or exported, a network must return one array. Use ops.concatenate.")
    return y


def exported_output(net: LayerTree, x: Array) -> Array:
    tape = traced_tape(net)
    y = _one_array(tape.forward(x))
    if any(node.op == Op.UNIFORM for node in in_order([trace.as_node(y)])):
        layer = next(ctx.layer for ctx in tape.contexts if ctx.has_drawn)
        raise ValueError(
            f"{type(layer).__name__} draws random numbers outside training, which an export cannot do. "
            "Draw them only `if ctx.training`, or give them to the network as further columns."
        )
    return y


def _evaluated(net: LayerTree, x: Reals) -> Array:
    tape = Tape(net, key=fresh_key())
    y = tape.forward(x)
    tape.contexts.clear()  # They refer back to the tape, so their arrays would wait for the garbage collector.
    return y


def predict(net: LayerTree, x: Array) -> Array:
    """The engine follows from sizes alone, so the same call gives the same numbers unless a layer draws some."""
    if any(isinstance(part, Interpreted) for part in flattened(x).values()):
        return Tape(net, key=fresh_key()).forward(x)
    if hasattr(x, "tocsr") and x.ndim == 2:
        return _in_dense_blocks(functools.partial(predict, net), x)
    rows = checked_inputs("X", x)
    dtype = net.dtype
    count = row_count(rows)
    size = sum(slot.array.size for slot in net.slots().values())
    if count >= BATCH and count * size >= _WORTH_COMPILING and _gives_one_array(net, rows):
        return Predictor(net, "auto", None)(rows)
    require_finite_inputs("X", rows)
    batches = (rows_of(rows, slice(at, at + BATCH)) for at in range(0, count or 1, BATCH))
    with np.errstate(all="ignore"):
        parts = [_evaluated(net, each_input(lambda part: part.astype(dtype), batch)) for batch in batches]
    joined = [np.concatenate(each).astype(dtype, copy=False) for each in zip(*map(parts_of, parts), strict=True)]
    return from_parts(joined, parts[0])


def _gives_one_array(net: LayerTree, rows: Array) -> bool:
    symbols = inputs_in(symbols_for(flattened(rows)))
    return not isinstance(traced_tape(net).forward(symbols), tuple | dict)


class Predictor:
    """`predictor(X)` is `net(X)` for the weights that `net` had, compiled. Threads may share it."""

    def __init__(self, net: LayerTree, engine: str, threads: int | None) -> None:
        self._net = net
        self._placement = Placement.of(engine, threads, "cpu")
        self._state = net.state_dict()
        self._dtype = net.dtype
        # Sessions not in use, by the shape and type of input they take.
        self._idle: dict[tuple[object, ...], list[Session]] = defaultdict(list)
        self._idle_for_one: dict[tuple[int, ...], list[Callable[[Arrays], Arrays]]] = defaultdict(list)

    def __call__(self, X: ArrayLike) -> Reals:
        plain = type(X) is np.ndarray and X.dtype.char == "f" and X.ndim == 2 and X.size
        if not plain and hasattr(X, "tocsr") and np.ndim(X) == 2:
            return _in_dense_blocks(self, X)
        rows: Any = X if plain else checked_inputs("X", X)
        if not isinstance(rows, dict | tuple) and len(rows) == 1:
            return self._one(rows)
        data = flattened(rows)
        idle = self._idle[tuple((name, part.shape[1:], part.dtype) for name, part in data.items())]
        session = take_idle(idle) or self._open(data, dense_batch(row_size(rows)))
        if not row_count(rows):
            return np.empty((0, *session.program.outputs["y"].shape[1:]), self._dtype)
        results = session.run(data, np.arange(row_count(rows)))
        idle.append(session)
        if np.isnan(results["probe"].sum()):
            require_finite_inputs("X", rows)
        return results["y"]

    def follow(self, net: LayerTree) -> None:
        """Take up the weights of a network with the same layers. No thread may be using it meanwhile."""
        self._state = net.state_dict()
        self._idle_for_one.clear()
        for session in (session for sessions in self._idle.values() for session in sessions):
            session.write(self._state)

    def _one(self, row: Reals) -> Reals:
        if row.dtype.char == "d":
            require_finite("X", row)
        idle = self._idle_for_one[row.shape]
        step = take_idle(idle) or self._open({"x": row.astype(self._dtype)}, 1).single_step()
        results = step({"x": row})
        y = results["y"].copy()
        probe = results["probe"].item()
        idle.append(step)
        if probe:
            require_finite("X", row)
        return y

    def _open(self, data: Arrays, batch_size: int) -> Session:
        symbols = symbols_for(data)
        y = _one_array(traced_tape(self._net).forward(inputs_in(symbols)))
        # It is 0 for a finite row, and otherwise NaN. So the check costs no second pass over the input.
        floats = [x for name, x in symbols.items() if data[name].dtype.kind == "f"]
        probe = sum(ops.sum(x - x, tuple(range(1, x.ndim))) for x in floats)
        program = trace.Program.of({"y": y, "probe": probe})
        placement = self._placement.settled(self._dtype, program)
        session = placement.open(program, batch_size, self._dtype)
        session.write(self._state)
        return session

    def __getstate__(self) -> Stored:
        return self.__dict__ | {"_idle": defaultdict(list), "_idle_for_one": defaultdict(list)}


def take_idle(idle: list[Item]) -> Item | None:
    """A session that no thread is using, or None."""
    try:
        return idle.pop()
    except IndexError:
        return None
