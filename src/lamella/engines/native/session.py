"""A compiled step with an arena of its own."""

import ctypes
import functools
import struct
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.native.compile import compile_program
from lamella.engines.native.exchange import Transfer, address_of, runs_of
from lamella.engines.native.job import COUNTER_STRIDE
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.lower import REMAINDER
from lamella.engines.native.plan.memory import GAP
from lamella.engines.native.target import Target
from lamella.engines.native.workers import WORKERS, yield_address
from lamella.engines.session import Arrays, BoundStep, Session
from lamella.ir.shapes import row_axis
from lamella.ir.trace import Program

_WORK_PER_CALL = 1e8  # vector instructions, under 0.1 s: Python sees Ctrl-C between calls
_MOST_RANDOM_WORDS = 2**14  # at a time, so that they stay in the cache


class NativeSession(Session):
    def __init__(self, program: Program, batch_size: int, target: Target, threads: int) -> None:
        super().__init__(program, batch_size, np.dtype(np.float32))
        if self.precision == "bfloat16":
            target = target.with_bfloat16()
        executable, self._code = compile_program(self.program, Geometry(target, batch_size), threads)
        self._executable = executable
        self._target = target
        self.threads = executable.threads
        self._snapshots: dict[weakref.ref[Any], NDArray[Any]] = {}
        space = np.zeros(executable.scratch[-1] + GAP, np.float32)
        self.arena = space[-address_of(space) // 4 % GAP :]
        start = address_of(self.arena)
        self._scratch = [start + 4 * offset for offset in executable.scratch]
        self._fixed_fields = [start, address_of(executable.calls)]
        for buffer, value in executable.arrays:
            buffer.layout.write(value, self.arena[buffer.offset :])

    def _write(self, name: str, value: NDArray[Any]) -> None:
        states = self._executable.states
        for buffer in states.get(name, ()):
            buffer.layout.write(value, self.arena[buffer.offset :])
        for buffer in states.get(name + REMAINDER, ()):
            buffer.layout.write(value - value.astype(np.float32), self.arena[buffer.offset :])

    def snapshot(self) -> Callable[[str], NDArray[Any]]:
        states = self._executable.states
        state = self.arena[: self._executable.lasting]
        dropped = [reader for reader in self._snapshots if reader() is None]  # Fresh memory is far slower to fill.
        saved = self._snapshots.pop(dropped[0]) if dropped else np.empty_like(state)
        saved[...] = state

        def read(name: str) -> NDArray[Any]:
            return states[name][0].layout.read(saved[states[name][0].offset :])

        self._snapshots[weakref.ref(read)] = saved
        return read

    def shuffle(self, order: NDArray[np.int64], rng: np.random.Generator) -> None:
        last = ctypes.c_int64(len(order) - 1)
        while last.value > 0:
            # A row takes under two draws on average, and a word holds two.
            words = rng.bit_generator.random_raw(min(last.value * 3 // 4 + 16, _MOST_RANDOM_WORDS))
            self._code.shuffle(address_of(order), address_of(words), 2 * len(words), ctypes.addressof(last))

    def single_step(self) -> Callable[[Mapping[str, NDArray[Any]]], Arrays]:
        if self.threads > 1:
            return super().single_step()
        rooms = {node.attrs["name"]: np.zeros((1, *node.shape[1:]), node.attrs["dtype"]) for node in self._batches}
        outputs = self._empty_outputs(1, 1)
        scalars = self._scalars.table(np.ones(1), {}, self.dtype)
        arrays = [*(rooms[name] for name in self._executable.inputs), *outputs.values()]
        run = self._job(arrays, np.zeros(1, np.int64), np.array([0, 1], np.int64), scalars, 0, 1)

        def step(row: Mapping[str, NDArray[Any]]) -> Arrays:
            for name, room in rooms.items():
                room[...] = row[name]
            run()
            return self._indices.verify(outputs)

        return step

    def bind(self, arrays: Mapping[str, NDArray[Any]]) -> BoundStep:
        return _NativeBoundStep(self, arrays)

    def _run(
        self,
        data: Mapping[str, NDArray[Any]],
        order: NDArray[np.int64],
        starts: NDArray[np.int64],
        scalars: NDArray[Any],
        outputs: Arrays,
    ) -> None:
        executable = self._executable
        steps = len(scalars)
        arrays = [np.ascontiguousarray(data[name]) for name in executable.inputs]
        arrays += [outputs[name] for name in executable.outputs]
        stride = max(1, int(_WORK_PER_CALL * self.threads / executable.cost))
        for first in range(0, steps, stride):
            self._job(arrays, order, starts, scalars, first, min(stride, steps - first))()

    def _job(
        self,
        arrays: list[NDArray[Any]],
        order: NDArray[np.int64],
        starts: NDArray[np.int64],
        scalars: NDArray[np.float32],
        first_step: int,
        steps: int,
    ) -> Callable[[], None]:
        threads = self.threads
        counters = np.zeros((self._executable.phases * threads + 1) * COUNTER_STRIDE, np.int64)
        # The fields come in the order of `job.FIELDS`.
        fields = [
            *self._fixed_fields,
            *(address_of(array) for array in (order, starts, scalars, counters)),
            yield_address(),
        ]
        fields += [scalars.shape[1], len(order), int(starts[1]), first_step, steps]
        job = np.array([*fields, *map(address_of, arrays)], np.uint64)
        address = address_of(job)

        # A helper may start late, so it holds on to everything that the job points at.
        def take_part(thread: int, keep: object = (job, counters, arrays, order, starts, scalars)) -> None:
            self._code.run(address, thread, self._scratch[thread])

        def run() -> None:
            own_part, *helpers = (functools.partial(take_part, thread) for thread in range(threads))
            WORKERS.run(own_part, helpers)

        return run if threads > 1 else functools.partial(take_part, 0)


class _NativeBoundStep(BoundStep):
    """All its memory is set aside once, so that a step is a few copies and three calls."""

    def __init__(self, session: NativeSession, arrays: Mapping[str, NDArray[Any]]) -> None:
        super().__init__(session, arrays)
        executable = session._executable
        size = session.batch_size
        rooms = {
            node.attrs["name"]: np.zeros((size, *node.shape[1:]), node.attrs["dtype"]) for node in session._batches
        }
        self._rooms = {name: rooms[name] for name in executable.inputs}
        self._outputs = outputs = session._empty_outputs(size, 1)
        self._rows = size
        self._starts = np.array([0, size], np.int64)
        self._row_of_scalars = session._scalars.row
        self._scalars = np.zeros((1, session._scalars.count), np.float32)
        self._pack = functools.partial(struct.Struct(f"{session._scalars.count}f").pack_into, self._scalars.data, 0)
        self._job = functools.partial(
            session._job, [*self._rooms.values(), *outputs.values()], np.arange(size), self._starts, self._scalars, 0, 1
        )
        self._run = self._job() if session.threads == 1 else lambda: self._job()()  # Threads need fresh counters.
        inward = [
            runs_of(array, buffer, session.arena)
            for name, array in self._arrays.items()
            for buffer in executable.states.get(name, ())
        ]
        outward = [
            runs_of(self._arrays[name], executable.states[name][0], session.arena)[:, [1, 0, 2]]
            for name in session.program.updates
        ]
        for name, array in outputs.items():
            if row_axis(session.program.outputs[name].shape) is None:  # It is copied onto itself, to be checked.
                outward.append(np.array([[address_of(array), address_of(array), array.size]]))
        self._inward = Transfer(inward, session._target, only_if_finite=False)
        self._outward = Transfer(outward, session._target, only_if_finite=True)
        self._checks_indices = bool(session._indices.table_sizes)

    def __call__(self, batch: Mapping[str, NDArray[Any]], rows: int, scalars: Mapping[str, float]) -> Arrays | None:
        if rows != self._rows:
            if not 0 < rows <= self._session.batch_size:
                raise ValueError(f"This step takes 1 to {self._session.batch_size} rows; got {rows}.")
            self._starts[1] = self._rows = rows
        for name, room in self._rooms.items():
            room[:rows] = batch[name]
        try:
            self._pack(*self._row_of_scalars(rows, scalars))
        except (ArithmeticError, ValueError):
            self._scalars[...] = self._session._scalars.table(np.array([rows]), scalars, self._scalars.dtype)
        self._inward.run()
        self._run()
        if self._checks_indices:
            self._session._indices.verify(self._outputs)
        self._outward.run()
        return self._outputs if self._outward.done.item() else None
