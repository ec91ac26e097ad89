"""A whole plan as one module of LLVM IR, with the list of calls that it runs."""

import itertools
from typing import Any

import numpy as np

from lamella.engines.native.codegen import gather, pairing, runtime, shuffle, tiles, transfer, writers
from lamella.engines.native.codegen.builder import Code
from lamella.engines.native.codegen.frame import Frame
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


class Module:
    def __init__(self, plan: Plan) -> None:
        arrays = [f"in {name}" for name in plan.inputs] + [f"out {name}" for name in plan.outputs]
        cold = plan.threads > 1 or plan.memory.scratch_start(1) > _CACHED
        self._frames = {kernel: Frame(plan.geometry, plan.memory, arrays, cold) for kernel in plan.kernels}
        self._bodies: dict[str, int] = {}
        self.numbers: dict[Kernel, int] = {}  # kernels with the same code share a number
        for kernel, frame in self._frames.items():
            _WRITERS[type(kernel)](kernel).emit(frame)
            self.numbers[kernel] = self._bodies.setdefault(frame.code.text(), len(self._bodies))

        shares = [share for phase in plan.phases for share in phase.tasks(plan.threads)]
        tasks = [[word for call in task for word in self._words(call)] for share in shares for task in share]
        self.calls = np.array([word for task in tasks for word in task], np.int64)
        task_starts = [0, *itertools.accumulate(map(len, tasks))]
        share_starts = [0, *itertools.accumulate(map(len, shares))]
        self.text = self._module(runtime.Runner(plan.geometry.target, task_starts, share_starts, plan.threads).code)
        del self._frames, self._bodies

    def _words(self, call: Call) -> list[int]:
        kernel = call.kernel
        arguments = self._frames[kernel].arguments.values()
        first_row = call.panel * kernel.geometry.width(ROWS) if kernel.has_rows else 0
        length = runtime.CALL_HEADER + len(arguments)
        return [length, self.numbers[kernel], first_row, call.panel, call.first, call.last, *arguments]

    def _module(self, runner: Code) -> str:
        shuffler = shuffle.shuffle_code(runner.lanes)
        functions = [runner, shuffler, *(frame.code for frame in self._frames.values())]
        declarations = {line for code in functions for line in code.declarations}
        names = ", ".join(f"ptr @kernel{number}" for number in self._bodies.values())
        return "\n".join(
            [
                *sorted(declarations),
                f"@kernels = private constant [{len(self._bodies)} x ptr] [{names}]",
                *(
                    f"define void @kernel{number}({runtime.KERNEL_PARAMETERS}) {ATTRIBUTES} {{\n{body}\n}}"
                    for body, number in self._bodies.items()
                ),
                f"define void @run({runtime.RUN_PARAMETERS}) {ATTRIBUTES} {{\n{runner.text()}\n}}",
                f"define void @shuffle({shuffle.PARAMETERS}) {ATTRIBUTES} {{\n{shuffler.text()}\n}}",
            ]
        )
