"""A program's kernels, the phases in which they run, and the place of each value."""

from lamella.engines.native.plan.fuse import Fusion
from lamella.engines.native.plan.kernels import kernel_for
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.lower import lower
from lamella.engines.native.plan.memory import Memory
from lamella.engines.native.plan.schedule import schedule, thread_counts
from lamella.ir.trace import Program
from lamella.ops.names import Op


class Plan:
    """It is made for up to `threads`. With `spare` cores, which may come free later, it can use those too."""

    def __init__(self, program: Program, geometry: Geometry, threads: int, spare: int = 0) -> None:
        self.geometry = geometry
        fusion = Fusion(lower(program, geometry))
        self.kernels = [kernel_for(group, fusion, geometry) for group in fusion.groups]
        self.cost = sum(kernel.cost for kernel in self.kernels)
        self.phases, self.threads = schedule(self.kernels, threads)
        self.thread_counts = thread_counts(self.phases, self.threads, threads + spare) if spare else [self.threads]
        lasting = [node for node in fusion.uses if node.op in (Op.STATE, Op.COMMIT)]
        self.memory = Memory(self.phases, lasting, geometry)
        self.inputs = list(dict.fromkeys(n.attrs["name"] for n in fusion.uses if n.op in (Op.LOAD, Op.RELOAD)))
        self.outputs = list(program.outputs)

    def __str__(self) -> str:
        lines = [f"{len(self.kernels)} kernels on {self.threads} threads"]
        for number, phase in enumerate(self.phases, 1):
            lines += [f"phase {number}", *(f"  {kernel}" for kernel in phase.kernels)]
        return "\n".join(lines)
