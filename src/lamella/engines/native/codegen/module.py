"""A whole plan as LLVM IR, with the list of calls that it runs.

Each function is a unit of its own, so that programs which have a kernel in common compile it once between them.
"""

import hashlib
from typing import Any

import numpy as np

from lamella.engines.native.codegen import gather, pairing, runtime, shuffle, tiles, transfer, writers
from lamella.engines.native.codegen.builder import Code
from lamella.engines.native.codegen.frame import Frame
from lamella.engines.native.job import Tasks
from lamella.engines.native.plan import kernels
from lamella.engines.native.plan.kernels import Kernel
from lamella.engines.native.plan.plan import Plan
from lamella.engines.native.plan.schedule import Call
from lamella.ir.trace import ROWS

_WRITERS: dict[type[Kernel], type[writers.Writer[Any]]] = {
    kernels.MapKernel: writers.MapWriter,
    kernels.SumTileKernel: writers.SumTileWriter,
    kernels.BlockSumKernel: writers.BlockSumWriter,
    kernels.ScatterKernel: writers.ScatterWriter,
    kernels.ProductKernel: tiles.ProductWriter,
    kernels.BlockProductKernel: tiles.BlockProductWriter,
    kernels.LoadKernel: gather.LoadWriter,
    kernels.PackKernel: transfer.PackWriter,
    kernels.ExportKernel: transfer.ExportWriter,
    kernels.PairLanesKernel: pairing.PairLanesWriter,
    kernels.PairLinesKernel: pairing.PairLinesWriter,
    kernels.PairPackKernel: pairing.PairPackWriter,
}
_CACHED = 2**17  # floats that stay in a core's own cache
ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'


def _unit(name: str, parameters: str, code: Code) -> str:
    head = f"define void @{name}({parameters}) {ATTRIBUTES} {{"
    return "\n".join([*sorted(code.declarations), head, code.text(), "}"])


class Module:
    def __init__(self, plan: Plan) -> None:
        arrays = [f"in {name}" for name in plan.inputs] + [f"out {name}" for name in plan.outputs]
        cold = plan.threads > 1 or plan.memory.scratch_start(1) > _CACHED
        self._tables: list[int] = []
        self._frames = {
            kernel: Frame(plan.geometry, plan.memory, arrays, cold, self._tables) for kernel in plan.kernels
        }
        self.names: dict[Kernel, str] = {}  # A kernel is named by its code.
        units = {}
        for kernel, frame in self._frames.items():
            _WRITERS[type(kernel)](kernel).emit(frame)
            name = self.names[kernel] = "kernel" + hashlib.sha256(frame.code.text().encode()).hexdigest()[:24]
            units[name] = _unit(name, runtime.KERNEL_PARAMETERS, frame.code)
        self._numbers = {name: number for number, name in enumerate(units)}
        self.kernels = list(units)  # A call gives a place in this list.
        self.tasks = {threads: self._tasks(plan, threads) for threads in plan.thread_counts}
        target = plan.geometry.target
        self.units = [
            *units.values(),
            _unit("run", runtime.RUN_PARAMETERS, runtime.Runner(target).code),
            _unit("shuffle", shuffle.PARAMETERS, shuffle.shuffle_code(target.lanes)),
        ]
        del self._frames

    def _tasks(self, plan: Plan, threads: int) -> Tasks:
        shares = [share for phase in plan.phases for share in phase.tasks(threads)]
        tasks = [[word for call in task for word in self._words(call)] for share in shares for task in share]
        return Tasks(
            calls=np.array([word for words in (self._tables, *tasks) for word in words], np.int64),
            starts=np.cumsum([len(self._tables), *map(len, tasks)], dtype=np.int64),
            shares=np.cumsum([0, *map(len, shares)], dtype=np.int64),
        )

    def _words(self, call: Call) -> list[int]:
        kernel = call.kernel
        arguments = self._frames[kernel].arguments.values()
        first_row = call.panel * kernel.geometry.width(ROWS) if kernel.has_rows else 0
        length = runtime.CALL_HEADER + len(arguments)
        return [length, self._numbers[self.names[kernel]], first_row, call.panel, call.first, call.last, *arguments]
