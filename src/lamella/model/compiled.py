"""A model's program, compiled.

No row affects another, and each sum adds its terms in one order. So a row's answer has the same bits alone and
anywhere in a batch, whichever of the three sizes of batch the code was compiled for.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lamella.engines import Arrays, Placement, Session
from lamella.model.program import ModelProgram
from lamella.nn.predictor import take_idle
from lamella.resources import thread_limit

_SMALLEST_BATCH = 2  # It serves one row. Code for a batch of 1 would add its terms in another order.
_SMALL_BATCH = 16  # One vector of rows, which is quick to compile.
_LARGE_BATCH = 1024
_WORTH_THREADS = 2**27  # rows times weights
_WORTH_LARGE = 2**33  # rows times weights; below this, the faster code would not repay its compiling


class CompiledProgram:
    """Threads may share it: each call takes a session that is not in use."""

    def __init__(self, traced: ModelProgram, engine: str, threads: int | None) -> None:
        self._traced = traced
        self._state = {name: array.copy() for name, array in traced.state.items()}
        self._weights = sum(array.size for array in traced.state.values())
        placement = Placement("numpy" if engine == "numpy" else "auto", 1)
        self._placement = placement.settled(np.dtype(np.float32), traced.program)
        self._idle: dict[int, list[Session]] = {_SMALL_BATCH: [], _LARGE_BATCH: []}
        self._idle_for_one: list[Callable[[Arrays], Arrays]] = []
        self._rows_seen = 0
        self._threads = threads
        self.width: int = traced.program.outputs["answer"].shape[1]

    def is_current(self) -> bool:
        """Whether the model's arrays still have the values that they had when it was made."""
        return all(np.array_equal(array, self._state[name]) for name, array in self._traced.state.items())

    def _open(self, batch_size: int) -> Session:
        if self._placement.engine == "numpy":
            # BLAS sums in an order that depends on a row's place. In float64, that is lost in the final rounding.
            session = self._placement.open(self._traced.program, _LARGE_BATCH, np.float64)
        else:
            session = self._placement.open(self._traced.program, batch_size)
        session.write(self._state)
        return session

    def threads_for(self, rows: int) -> int:
        """Each call runs on one core. So many calls should share these rows."""
        return thread_limit(self._threads) if rows * self._weights > _WORTH_THREADS else 1

    def expect(self, rows: int) -> None:
        """Say that so many rows are coming, perhaps in several blocks."""
        self._rows_seen += rows

    def __call__(self, scaled: Arrays) -> NDArray[np.float32]:
        rows = len(next(iter(scaled.values())))
        if rows == 0:
            return np.empty((0, self.width), np.float32)
        if rows == 1:
            step = take_idle(self._idle_for_one) or self._open(_SMALLEST_BATCH).single_step()
            answer = step(scaled)["answer"].astype(np.float32)
            self._idle_for_one.append(step)
            return answer
        is_large = rows > 4 * _SMALL_BATCH and self._rows_seen * self._weights > _WORTH_LARGE
        size = _LARGE_BATCH if is_large else _SMALL_BATCH
        session = take_idle(self._idle[size]) or self._open(size)
        answer = session.run(scaled, np.arange(rows))["answer"].astype(np.float32, copy=False)
        self._idle[size].append(session)
        return answer
