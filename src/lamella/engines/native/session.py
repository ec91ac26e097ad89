"""A compiled step with an arena of its own."""

import ctypes
import functools
import struct
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from lamella.engines.indices import IndexChecks
from lamella.engines.native.compile import compile_program, is_cached, without_arrays
from lamella.engines.native.exchange import Transfer, address_of, runs_of
from lamella.engines.native.job import COUNTER_STRIDE
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.lower import REMAINDER
from lamella.engines.native.plan.memory import GAP
from lamella.engines.native.target import Target
from lamella.engines.native.workers import WORKERS, yield_address
from lamella.engines.precision import is_bfloat16
from lamella.engines.scalars import StepScalars
from lamella.engines.session import Arrays, BoundStep, EpochStates, Session, Steps
from lamella.ir.shapes import row_axis
from lamella.ir.trace import Program
from lamella.resources import SharedCores

_WORK_PER_CALL = 1e8  # vector instructions, under 0.1 s: Python sees Ctrl-C between calls
_OVERREAD = 1024  # floats. A pack may read one square of lines past the end of a value.
_MOST_RANDOM_WORDS = 2**14  # at a time, so that they stay in the cache


def _target_for(program: Program, target: Target) -> Target:
    return target.with_bfloat16() if any(map(is_bfloat16, program.nodes())) else target


def is_compiled(program: Program, batch_size: int, target: Target, threads: int, cores: SharedCores | None) -> bool:
    """Whether a session with these arguments would find its code in the cache."""
    geometry = Geometry(_target_for(program, target), batch_size)
    spare = cores.spare if cores else 0
    program = program.derive(IndexChecks).program.derive(StepScalars).program
    return is_cached(program.derive(without_arrays)[0], geometry, threads, spare)


class NativeSession(Session):
    def __init__(
        self, program: Program, batch_size: int, target: Target, threads: int, cores: SharedCores | None = None
    ) -> None:
        super().__init__(program, batch_size, np.dtype(np.float32))
        target = _target_for(program, target)
        self._cores = cores or SharedCores(threads, 1, threads)
        program, arrays = self.program.derive(without_arrays)
        executable, self._code = compile_program(program, Geometry(target, batch_size), threads, self._cores.spare)
        self._executable = executable
        self._target = target
        self.threads = min(executable.tasks)
        self._snapshots: dict[weakref.ref[object], np.ndarray] = {}
        space = np.zeros(executable.scratch[-1] + GAP + _OVERREAD, np.float32)
        self.arena = space[-address_of(space) // 4 % GAP :]
        start = address_of(self.arena)
        self._scratch = [start + 4 * offset for offset in executable.scratch]
        for_any_count = [executable.phases, address_of(self._code.kernels), start, yield_address()]
        self._fixed_fields = {
            count: [count, address_of(tasks.calls), address_of(tasks.starts), address_of(tasks.shares), *for_any_count]
            for count, tasks in executable.tasks.items()
        }
        for name, value in arrays.items():
            self._write(name, value)

    def _places(self, name: str, value: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The parts of a state's value, or of a stack of values, each with its place in the arena."""
        states = self._executable.states
        for buffer in states.get(name, ()):
            yield from buffer.layout.views(value, self.arena[buffer.offset :])
        for buffer in states.get(name + REMAINDER, ()):
            yield from buffer.layout.views(value - value.astype(np.float32), self.arena[buffer.offset :])

    def _write(self, name: str, value: np.ndarray) -> None:
        for part, place in self._places(name, value):
            place[...] = part

    def snapshot(self) -> Callable[[str], np.ndarray]:
        states = self._executable.states
        state = self.arena[: self._executable.lasting]
        dropped = [reader for reader in self._snapshots if reader() is None]  # Fresh memory is far slower to fill.
        saved = self._snapshots.pop(dropped[0]) if dropped else np.empty_like(state)
        saved[...] = state

        def read(name: str) -> np.ndarray:
            return states[name][0].layout.read(saved[states[name][0].offset :])

        self._snapshots[weakref.ref(read)] = saved
        return read

    def shuffle(self, order: NDArray[np.int64], rng: np.random.Generator) -> None:
        last = ctypes.c_int64(len(order) - 1)
        while last.value > 0:
            # A row takes under two draws on average, and a word holds two.
            words = rng.bit_generator.random_raw(min(last.value * 3 // 4 + 16, _MOST_RANDOM_WORDS))
            self._code.shuffle(address_of(order), address_of(words), 2 * len(words), ctypes.addressof(last))

    def single_step(self) -> Callable[[Mapping[str, np.ndarray]], Arrays]:
        if self.threads > 1 or self.is_random:
            return super().single_step()
        rooms = {node.attrs["name"]: np.zeros((1, *node.shape[1:]), node.attrs["dtype"]) for node in self._batches}
        outputs = self._empty_outputs(1, 1)
        scalars = self._scalars.table(np.ones(1), {}, self.dtype)
        job = _Job(self, Steps(rooms, np.zeros(1, np.int64), np.array([0, 1], np.int64), scalars, outputs))
        run = job.call(first_step=0, steps=1, threads=1)

        def step(row: Mapping[str, np.ndarray]) -> Arrays:
            for name, room in rooms.items():
                room[...] = row[name]
            run()
            return self._indices.verify(outputs)

        return step

    def bind(self, arrays: Mapping[str, np.ndarray]) -> BoundStep:
        return _NativeBoundStep(self, arrays)

    def _run(self, steps: Steps) -> None:
        _Job(self, steps).run(range(len(steps.scalars)))

    def _run_epochs(self, steps: Steps, epochs: int, states: EpochStates) -> None:
        """The views are made first, so that only a few copies come between two epochs."""
        job = _Job(self, steps)
        length = len(steps.scalars) // epochs
        inward = [pair for name, stack in states.before.items() for pair in self._places(name, stack)]
        outward = []
        for name, stack in states.after.items():
            buffer = self._executable.states[name][0]
            outward += buffer.layout.views(stack, self.arena[buffer.offset :])
        for epoch in range(epochs):
            for stack, place in inward:
                place[...] = stack[epoch]
            job.run(range(epoch * length, (epoch + 1) * length))
            for stack, place in outward:
                stack[epoch] = place


class _Job:
    """The arrays that some steps read and write, as generated code takes them."""

    def __init__(self, session: NativeSession, steps: Steps) -> None:
        self._session = session
        arrays = [np.ascontiguousarray(steps.data[name]) for name in session._executable.inputs]
        arrays += [steps.outputs[name] for name in session._executable.outputs]
        self._alive = steps, arrays
        self._fields = [address_of(steps.order), address_of(steps.starts), address_of(steps.scalars)]
        self._fields += [steps.scalars.shape[1], len(steps.order), int(steps.starts[1])]
        self._fields += map(address_of, arrays)

    def run(self, steps: range) -> None:
        """Before each call, it looks whether other jobs have left it their cores."""
        executable = self._session._executable
        cores = self._session._cores
        stride = max(1, int(_WORK_PER_CALL * self._session.threads / executable.cost))
        for first in steps[::stride]:
            threads = cores.borrow(executable.tasks)
            try:
                self.call(first, min(stride, steps.stop - first), threads)()
            finally:
                cores.give_back(threads)

    def call(self, first_step: int, steps: int, threads: int) -> Callable[[], None]:
        """A function that runs these steps. With several threads it serves only once, because they use up counters."""
        session = self._session
        counters = np.zeros((session._executable.phases * threads + 1) * COUNTER_STRIDE, np.int64)
        # The fields come in the order of `job.FIELDS`.
        fields = [address_of(counters), first_step, steps, *session._fixed_fields[threads], *self._fields]
        words = np.array(fields, np.uint64)
        address = address_of(words)

        # A helper may start late, so it holds on to everything that the job points at.
        def take_part(thread: int, keep: object = (words, counters, self._alive)) -> None:
            session._code.run(address, thread, session._scratch[thread])

        own_part, *helpers = (functools.partial(take_part, thread) for thread in range(threads))
        return functools.partial(WORKERS.run, own_part, helpers) if helpers else own_part


class _NativeBoundStep(BoundStep):
    """All its memory is set aside once, so that a step is a few copies and three calls."""

    def __init__(self, session: NativeSession, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(session, arrays)
        executable = session._executable
        size = session.batch_size
        rooms = {
            node.attrs["name"]: np.zeros((size, *node.shape[1:]), node.attrs["dtype"]) for node in session._batches
        }
        self._rooms = {name: rooms[name] for name in executable.inputs}
        self._outputs = outputs = session._empty_outputs(size, 1)
        self._rows = size
        self._target = session._target
        self._starts = np.array([0, size], np.int64)
        self._row_of_scalars = session._scalars.row
        self._scalars = np.zeros((1, session._scalars.count), np.float32)
        self._pack = functools.partial(struct.Struct(f"{session._scalars.count}f").pack_into, self._scalars.data, 0)
        job = _Job(session, Steps(rooms, np.arange(size), self._starts, self._scalars, outputs))
        new_call = functools.partial(job.call, first_step=0, steps=1, threads=session.threads)
        self._run = new_call() if session.threads == 1 else lambda: new_call()()  # Threads need fresh counters.
        self._inward_runs = {
            name: [runs_of(array, buffer, session.arena) for buffer in executable.states.get(name, ())]
            for name, array in self._arrays.items()
        }
        self._inward: dict[Collection[str], Transfer] = {}  # by the arrays that it leaves out
        outward = [
            runs_of(self._arrays[name], executable.states[name][0], session.arena)[:, [1, 0, 2]]
            for name in session.program.updates
        ]
        for name, array in outputs.items():
            if row_axis(session.program.outputs[name].shape) is None:  # It is copied onto itself, to be checked.
                outward.append(np.array([[address_of(array), address_of(array), array.size]]))
        self._outward = Transfer(outward, session._target, only_if_finite=True)
        self._checks_indices = bool(session._indices.table_sizes)

    def __call__(self, batch: Mapping[str, np.ndarray], rows: int, scalars: Mapping[str, float]) -> Arrays | None:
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
        if self.untouched not in self._inward:
            runs = [run for name, each in self._inward_runs.items() if name not in self.untouched for run in each]
            self._inward[self.untouched] = Transfer(runs, self._target, only_if_finite=False)
        self._inward[self.untouched].run()
        self._run()
        if self._checks_indices:
            self._session._indices.verify(self._outputs)
        self._outward.run()
        return self._outputs if self._outward.done.item() else None
