"""Give each stored value a place in one arena. A place is reused once its value is dead."""

from collections import defaultdict
from dataclasses import dataclass

from lamella.engines.native.plan.layout import Geometry, Layout, ceil_div
from lamella.engines.native.plan.schedule import Phase
from lamella.ir.graph import Node
from lamella.ops.names import Op

GAP = 16  # floats: a cache line between buffers, which also keeps them off each other's cache sets
_LARGEST = 2**31 - 1  # floats that a vector of 32-bit offsets reaches


@dataclass(frozen=True, eq=False)
class Buffer:
    layout: Layout
    offset: int
    private: bool = False  # one block of rows, in each thread's own scratch


class _Region:
    def __init__(self) -> None:
        self.size = GAP
        self.spans: list[tuple[int, int]] = []
        self._free: dict[int, list[int]] = defaultdict(list)

    def take(self, size: int) -> int:
        if size > _LARGEST:
            raise MemoryError(f"One value in this step has {size:,} elements; the limit is {_LARGEST:,}.")
        if self._free[size]:
            return self._free[size].pop()
        self.spans.append((self.size, size))
        self.size += ceil_div(size, GAP) * GAP + GAP
        return self.spans[-1][0]

    def give_back(self, buffer: Buffer) -> None:
        self._free[buffer.layout.size].append(buffer.offset)


class Memory:
    """The arena holds the `shared` region, then a copy of `scratch` for each thread."""

    def __init__(self, phases: list[Phase], leaves: list[Node], geometry: Geometry) -> None:
        self._geometry = geometry
        self.shared = _Region()
        self.scratch = _Region()
        self.buffers: dict[Node, Buffer] = {}
        self.states: dict[str, list[Buffer]] = defaultdict(list)  # one for each layout in use
        for node in leaves:
            self._place_leaf(node)
        self.lasting = self.shared.size  # what outlives a step lies before this
        needed = max(kernel.workspace for phase in phases for kernel in phase.kernels)
        self.workspace = self.scratch.take(needed) if needed else 0
        readers = defaultdict(list)
        for phase in phases:
            for kernel in phase.kernels:
                for node in kernel.group.inputs:
                    readers[node].append(kernel)
        ending = defaultdict(list)  # by the kernel that reads them last
        for phase in phases:
            chain = set(phase.by_block)
            finished = []
            for kernel in phase.kernels:
                for node in kernel.group.stored:
                    if node.op != Op.COMMIT:
                        self._place(node, private=chain >= {kernel, *readers[node]})
                        ending[readers[node][-1]].append(self.buffers[node])
                for buffer in ending[kernel]:
                    if buffer.private:
                        self.scratch.give_back(buffer)
                    else:
                        finished.append(buffer)
            for buffer in finished:
                self.shared.give_back(buffer)

    def _place(self, node: Node, private: bool = False) -> None:
        layout = self._geometry.layout(node, one_block=private)
        region = self.scratch if private else self.shared
        self.buffers[node] = Buffer(layout, region.take(layout.size), private)

    def _place_leaf(self, node: Node) -> None:
        copies = self.states[node.attrs["name"]]
        layout = self._geometry.layout(node)
        if not any(copy.layout == layout for copy in copies):
            copies.append(Buffer(layout, self.shared.take(layout.size)))
        self.buffers[node] = next(copy for copy in copies if copy.layout == layout)

    def scratch_start(self, thread: int) -> int:
        return self.shared.size + thread * self.scratch.size
