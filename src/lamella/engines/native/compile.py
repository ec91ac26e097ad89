"""From a program to a plan and its machine code, once for each shape of step."""

import functools
import itertools
from dataclasses import dataclass, field

import numpy as np

from lamella.engines.native.codegen import runtime
from lamella.engines.native.codegen.builder import Code
from lamella.engines.native.codegen.frame import Frame
from lamella.engines.native.codegen.gather import LoadKernel
from lamella.engines.native.codegen.kernels import BlockSumKernel, Kernel, MapKernel, ScatterKernel
from lamella.engines.native.codegen.pairing import pair_kernel
from lamella.engines.native.codegen.tiles import BlockProductKernel, ProductKernel
from lamella.engines.native.codegen.transfer import ExportKernel, PackKernel
from lamella.engines.native.jit import LOCK, MachineCode
from lamella.engines.native.plan.fuse import Fusion, Group
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.lower import is_blockwise, lower
from lamella.engines.native.plan.memory import Memory
from lamella.engines.native.plan.schedule import Call, schedule
from lamella.ir.graph import identity
from lamella.ir.trace import ROWS, Program

_KERNELS: dict[str, type[Kernel]] = {
    "product": ProductKernel,
    "load": LoadKernel,
    "pack": PackKernel,
    "export": ExportKernel,
    "scatter_add": ScatterKernel,
}
_CACHED = 2**17  # floats that stay in a core's own cache
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'


def _kernel(group: Group, fusion: Fusion, geometry: Geometry) -> Kernel:
    if is_blockwise(group.nodes[0]):
        return (BlockProductKernel if group.having("product") else BlockSumKernel)(group, fusion, geometry)
    if group.having("pair"):
        return pair_kernel(group.nodes[0])(group, fusion, geometry)
    kind = next((_KERNELS[node.op] for node in group.nodes if node.op in _KERNELS), MapKernel)
    return kind(group, fusion, geometry)


class Plan:
    """All that sessions of one program share: the arena's map, the list of calls, and the IR."""

    def __init__(self, program: Program, geometry: Geometry, most_threads: int) -> None:
        fusion = Fusion(lower(program, geometry))
        kernels = [_kernel(group, fusion, geometry) for group in fusion.groups]
        self.cost = sum(kernel.cost for kernel in kernels)
        self.phases, self.threads = schedule(kernels, most_threads)
        lasting = [node for node in fusion.uses if node.op in ("state", "array", "commit")]
        self.memory = Memory(self.phases, lasting, geometry)
        self.inputs = list(dict.fromkeys(n.attrs["name"] for n in fusion.uses if n.op in ("load", "reload")))
        self.outputs = list(program.outputs)

        arrays = [f"in {name}" for name in self.inputs] + [f"out {name}" for name in self.outputs]
        cold = self.threads > 1 or self.memory.scratch_start(1) > _CACHED
        self._frames = {kernel: Frame(geometry, self.memory, arrays, cold) for kernel in kernels}
        self._bodies: dict[str, int] = {}
        self.numbers: dict[Kernel, int] = {}  # kernels with the same code share a number
        for kernel, frame in self._frames.items():
            kernel.emit(frame)
            self.numbers[kernel] = self._bodies.setdefault(frame.code.text(), len(self._bodies))

        shares = [share for phase in self.phases for share in phase.tasks(self.threads)]
        tasks = [[word for call in task for word in self._words(call)] for share in shares for task in share]
        self.calls = np.array([word for task in tasks for word in task], np.int64)
        task_starts = [0, *itertools.accumulate(map(len, tasks))]
        share_starts = [0, *itertools.accumulate(map(len, shares))]
        self.text = self._module(runtime.Runner(geometry.target, task_starts, share_starts, self.threads).code)
        del self._frames, self._bodies

    def _words(self, call: Call) -> list[int]:
        kernel = call.kernel
        arguments = self._frames[kernel].arguments.values()
        first_row = call.panel * kernel.geometry.width(ROWS) if kernel.has_rows else 0
        length = runtime.CALL_HEADER + len(arguments)
        return [length, self.numbers[kernel], first_row, call.panel, call.first, call.last, *arguments]

    def _module(self, runner: Code) -> str:
        declarations = runner.declarations.union(*(frame.code.declarations for frame in self._frames.values()))
        names = ", ".join(f"ptr @kernel{number}" for number in self._bodies.values())
        return "\n".join(
            [
                *sorted(declarations),
                f"@kernels = private constant [{len(self._bodies)} x ptr] [{names}]",
                *(
                    f"define void @kernel{number}({runtime.KERNEL_PARAMETERS}) {_ATTRIBUTES} {{\n{body}\n}}"
                    for body, number in self._bodies.items()
                ),
                f"define void @run({runtime.RUN_PARAMETERS}) {_ATTRIBUTES} {{\n{runner.text()}\n}}",
            ]
        )


@dataclass(frozen=True)
class _Shape:
    """A program, compared by its structure."""

    structure: tuple[object, ...]
    program: Program = field(compare=False)


@functools.lru_cache(maxsize=64)
def _compiled(shape: _Shape, geometry: Geometry, most_threads: int) -> tuple[Plan, MachineCode]:
    plan = Plan(shape.program, geometry, most_threads)
    return plan, MachineCode(plan.text, geometry.target)


def compile_program(program: Program, geometry: Geometry, most_threads: int) -> tuple[Plan, MachineCode]:
    numbers = {node: number for number, node in enumerate(program.nodes())}
    nodes = [(identity(node), *(numbers[arg] for arg in node.args)) for node in numbers]
    roots = tuple(program.outputs), tuple(program.updates), *(numbers[root] for root in program.roots)
    with LOCK:  # so that threads with the same step compile it once
        return _compiled(_Shape((*nodes, roots), program), geometry, most_threads)
