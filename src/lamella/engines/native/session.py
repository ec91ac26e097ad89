"""A compiled step with an arena of its own."""

import functools
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.errand import Errands, attempt_all
from lamella.engines.native.codegen import runtime
from lamella.engines.native.compile import compile_program
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.memory import GAP
from lamella.engines.native.target import Target
from lamella.engines.native.workers import WORKERS, yield_address
from lamella.engines.session import Arrays, Session
from lamella.ir.trace import Program

_WORK_PER_CALL = 1e8  # vector instructions, under 0.1 s: Python sees Ctrl-C between calls


def _address(array: NDArray[Any]) -> int:
    return array.__array_interface__["data"][0]


class NativeSession(Session):
    def __init__(self, program: Program, batch_size: int, target: Target, threads: int) -> None:
        super().__init__(program, batch_size, np.dtype(np.float32))
        if self.precision == "bfloat16":
            target = target.with_bfloat16()
        self.plan, self._code = compile_program(self.program, Geometry(target, batch_size), threads)
        memory, self.threads = self.plan.memory, self.plan.threads
        self._snapshots: dict[weakref.ref[Any], NDArray[Any]] = {}
        self._may_lend = threads > 1
        space = np.zeros(memory.scratch_start(self.plan.threads) + GAP, np.float32)
        self.arena = space[-_address(space) // 4 % GAP :]
        start = _address(self.arena)
        self._scratch = [start + 4 * memory.scratch_start(thread) for thread in range(self.plan.threads)]
        self._fixed_fields = [start, _address(self.plan.calls)]
        with np.errstate(over="ignore"):
            for node in memory.arrays:
                buffer = memory.buffers[node]
                buffer.layout.write(node.attrs["value"], self.arena[buffer.offset :])

    def _write(self, name: str, value: NDArray[Any]) -> None:
        for buffer in self.plan.memory.states[name]:
            buffer.layout.write(value, self.arena[buffer.offset :])

    def snapshot(self) -> Callable[[str], NDArray[Any]]:
        states, state = self.plan.memory.states, self.arena[: self.plan.memory.lasting]
        dropped = [reader for reader in self._snapshots if reader() is None]  # fresh memory is far slower to fill
        saved = self._snapshots.pop(dropped[0]) if dropped else np.empty_like(state)
        saved[...] = state

        def read(name: str) -> NDArray[Any]:
            return states[name][0].layout.read(saved[states[name][0].offset :])

        self._snapshots[weakref.ref(read)] = saved
        return read

    def single_step(self, name: str) -> Callable[[NDArray[Any]], Arrays]:
        if self.plan.threads > 1 or self.plan.inputs != [name]:
            return super().single_step(name)
        (batch,) = self._batches
        row, outputs = np.zeros((1, *batch.shape[1:]), batch.attrs["dtype"]), self._empty_outputs(1, 1)
        scalars = self._scalars.table(np.ones(1), {}, self.dtype)
        run = self._job([row, *outputs.values()], np.zeros(1, np.int64), 1, scalars, 0, 1)

        def step(values: NDArray[Any]) -> Arrays:
            row[...] = values
            run()
            return self._indices.verify(outputs)

        return step

    def _run(
        self,
        data: Mapping[str, NDArray[Any]],
        order: NDArray[np.int64],
        batch_size: int,
        scalars: NDArray[Any],
        outputs: Arrays,
        errands: Errands,
    ) -> None:
        plan, steps = self.plan, len(scalars)
        arrays = [np.ascontiguousarray(data[name]) for name in plan.inputs]
        arrays += [outputs[name] for name in plan.outputs]
        stride = max(1, int(_WORK_PER_CALL * plan.threads / plan.cost))
        for first in range(0, steps, stride):
            job = self._job(arrays, order, batch_size, scalars, first, min(stride, steps - first))
            if first == 0 and self._may_lend and errands:  # the others cover for the thread that takes them
                WORKERS.lend([functools.partial(attempt_all, errands)])
            job()

    def _job(
        self,
        arrays: list[NDArray[Any]],
        order: NDArray[np.int64],
        batch_size: int,
        scalars: NDArray[np.float32],
        first_step: int,
        steps: int,
    ) -> Callable[[], None]:
        threads = self.plan.threads
        counters = np.zeros((len(self.plan.phases) * threads + 1) * runtime.COUNTER_STRIDE, np.int64)
        fields = [*self._fixed_fields, _address(order), _address(scalars), _address(counters), yield_address()]
        fields += [scalars.shape[1], len(order), batch_size, first_step, steps]  # as runtime.JOB lists them
        job = np.array([*fields, *map(_address, arrays)], np.uint64)
        address = _address(job)

        # A helper may start late, so it holds on to everything that the job points at.
        def take_part(thread: int, keep: object = (job, counters, arrays, order, scalars)) -> None:
            self._code.run(address, thread, self._scratch[thread])

        def run() -> None:
            WORKERS.lend([functools.partial(take_part, thread) for thread in range(1, threads)])
            take_part(0)

        return run if threads > 1 else functools.partial(take_part, 0)
