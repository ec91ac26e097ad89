"""What a kernel sees while it is written: its arguments, and its way to memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from lamella.engines.native.codegen import runtime
from lamella.engines.native.codegen.builder import Code, Int, Value
from lamella.engines.native.plan.layout import Geometry, Layout
from lamella.engines.native.plan.memory import Memory
from lamella.ir.graph import Node
from lamella.ir.shapes import row_axis
from lamella.ops.dispatch import Size


@dataclass(frozen=True)
class Lanes:
    """All the positions in one panel of an axis."""

    panel: Int
    width: int


Index: TypeAlias = tuple[Int | Lanes, ...]


def flatten(positions: Sequence[Int], sizes: Sequence[int]) -> Int:
    flat: Int = 0
    for position, size in zip(positions, sizes, strict=True):
        flat = flat * size + position
    return flat


class Frame:
    """One call covers the pieces from `first` to before `last` of one `panel`."""

    def __init__(self, geometry: Geometry, memory: Memory, arrays: list[str], cold: bool, tables: list[int]) -> None:
        self.cold = cold  # whether the arena may be far from this core's cache
        self.geometry = geometry
        self._buffers = memory.buffers
        self._arrays = arrays
        self._tables = tables  # The words that stand before the program's calls.
        self.code = code = Code(geometry.target.lanes)
        self._workspace = memory.workspace
        self.arguments: dict[object, int] = {}
        self._loaded: dict[object, Value] = {}
        self.step = code.parameter("i64", "step")
        self.start = code.parameter("i64", "start")  # the place in the order of this step's first row
        self.rows = code.parameter("i64", "rows")
        self.panel, self.first, self.last = (self._from_call(i) for i in runtime.CALL_RANGE)

    def _from_call(self, position: int) -> Value:
        return self.code.load(self.code.parameter("ptr", "call").at(position, "i64"), kind="i64")

    def argument(self, key: object, number: int) -> Value:
        """A number that comes with each call, so that kernels which differ only in it share their code."""
        if key not in self.arguments:
            self._loaded[key] = self._from_call(runtime.CALL_HEADER + len(self.arguments))
            self.arguments[key] = number
        return self._loaded[key]

    def size(self, number: int) -> Int:
        """A length or a stride. It comes with each call too, so that layers of other sizes need no new code."""
        return number if number <= 1 else self.argument(len(self.arguments), number)

    def table(self, numbers: Sequence[int]) -> Value:
        """The address of these numbers, which are no part of the code either."""
        offset = self.argument(len(self.arguments), len(self._tables))
        self._tables += numbers
        return self.job("calls").at(offset, "i64")

    def job(self, name: str) -> Value:
        return runtime.job_field(self.code, name)

    def array(self, key: str) -> Value:
        """The address of one of the caller's arrays."""
        return runtime.job_array(self.code, self.argument(key, self._arrays.index(key)))

    def workspace(self) -> Value:
        return self.code.parameter("ptr", "scratch").at(self._workspace)

    def live(self, size: Size) -> Int:
        return self.size(size) if isinstance(size, int) else self.rows

    def span(self, size: Size, panel: Int) -> tuple[Int, Int]:
        """The first live position in a panel of an axis, and the one after its last."""
        if self.geometry.panels(size) == 1:
            return 0, self.live(size)
        width = self.geometry.width(size)
        return panel * width, self.code.least(panel * width + width, self.live(size))

    def parts(self, width: int) -> int:
        return width // self.code.lanes

    def positions(self, entry: Int | Lanes) -> Int:
        """An index entry as numbers: a vector, for `Lanes`."""
        if isinstance(entry, Lanes):
            return self.code.counting(self.parts(entry.width)) + entry.panel * entry.width
        return entry

    def shared(self, nodes: Iterable[Node]) -> list[Node]:
        """Those that are not in the thread's own scratch, and one for each place."""
        return list({self._buffers[node]: node for node in nodes if not self._buffers[node].private}.values())

    def layout(self, node: Node) -> Layout:
        return self._buffers[node].layout

    def address(self, node: Node, index: Index) -> Value:
        """Of one element, of a line of a panel, or (as a vector) of scattered elements."""
        buffer = self._buffers[node]
        offset = self.argument(buffer, buffer.offset)
        base = self.code.parameter("ptr", "scratch" if buffer.private else "arena").at(offset)
        layout = buffer.layout
        entries = list(index)
        if layout.lane is None:
            return base
        if buffer.private:  # holds only this call's block of rows
            rows = row_axis(node.shape) or 0
            row = entries[rows]
            start = self.span(node.shape[rows], self.panel)[0]
            entries[rows] = Lanes(0, row.width) if isinstance(row, Lanes) else row - start
        if layout.paired is not None:
            entry = entries[layout.paired]
            entries[layout.paired] = Lanes(entry.panel, layout.width) if isinstance(entry, Lanes) else entry // 2
        if not self._is_line(layout, entries):
            for axis, entry in enumerate(map(self.positions, entries)):
                padded = isinstance(entry, Value) and entry.wide
                entries[axis] = self.code.clamp(entry, self.size(layout.shape[axis])) if padded else entry
        lane = entries.pop(layout.lane)
        sizes = list(layout.shape)
        del sizes[layout.lane]
        if isinstance(lane, Lanes):
            start = self._panel_start(node, lane.panel)
        elif layout.panels == 1 or layout.lines == 1:
            start = lane
        else:
            start = self._panel_start(node, lane // layout.width) + lane % layout.width
        line = flatten([self.positions(entry) for entry in entries], sizes) * layout.width
        if any(isinstance(offset, Value) and offset.wide for offset in (start, line)):
            return base.at(start + line)
        return base.at(start).at(line)

    def _panel_start(self, node: Node, panel: Int) -> Int:
        if isinstance(panel, int) and panel == 0:
            return 0
        layout = self.layout(node)
        return panel * self.argument((self._buffers[node], "panel"), layout.lines * layout.width)

    def _is_line(self, layout: Layout, index: Sequence[Int | Lanes]) -> bool:
        return all(
            isinstance(entry, Lanes) and entry.width == layout.width
            if axis == layout.lane
            else not isinstance(entry, Lanes) and not getattr(entry, "wide", False)
            for axis, entry in enumerate(index)
        )

    def load(self, node: Node, index: Index) -> Value:
        layout = self.layout(node)
        pointer = self.address(node, index)
        if pointer.wide:
            return self.code.gather(pointer)
        return self.code.load(pointer, self.parts(layout.width) if self._is_line(layout, index) else 0)

    def store(self, node: Node, index: Index, value: Value) -> None:
        parts = self.parts(self.layout(node).width)
        self.code.store(self.code.splat(value, parts) if parts else value, self.address(node, index))
