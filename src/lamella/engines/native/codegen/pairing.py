"""Kernels that round a matrix to bfloat16, and pair its elements along the axis that a product sums over.

If that axis has an odd length, the last word's second number is zero.
"""

from lamella.engines.native.codegen.bfloat16 import pair_lines, pair_neighbours
from lamella.engines.native.codegen.builder import Int, Value
from lamella.engines.native.codegen.frame import Frame, Index, Lanes
from lamella.engines.native.codegen.kernels import Kernel
from lamella.engines.native.codegen.transfer import transposed
from lamella.engines.native.plan.fuse import Fusion, Group
from lamella.engines.native.plan.layout import Geometry, ceil_div, lane_of
from lamella.ir.graph import Node


def _index(axis: int | None, along: Int | Lanes, across: Int) -> Index:
    return (across, along) if axis else (along, across)


class _PairKernel(Kernel):
    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        super().__init__(group, fusion, geometry)
        (self.source,) = self.node.args
        self.paired: int = self.node.attrs["paired"]
        self.other = 0 if self.axis else 1  # The pieces count along this axis.

    def _cost(self) -> float:
        return 3 * self.vectors(self.source)

    def _zero_past_end(self, frame: Frame, value: Value, positions: Int) -> Value:
        size = self.shape[self.paired]
        if isinstance(size, int) and size % 2 == 0:
            return value
        inside = positions < frame.live(size)
        if isinstance(inside, bool):
            return value if inside else frame.code.splat(frame.code.constant(0.0), len(value.parts))
        return frame.code.select(inside, value, 0.0)


class PairLanesKernel(_PairKernel):
    """Each line keeps its order, in half the room. A piece is a line."""

    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        super().__init__(group, fusion, geometry)
        self.pieces = self.shape[self.other]

    def emit(self, frame: Frame) -> None:
        code, lanes = frame.code, self.lanes(frame)
        with code.loop(frame.first, frame.last) as line:
            index = _index(self.axis, lanes, line)
            parts = self._zero_past_end(frame, frame.load(self.source, index), frame.positions(lanes)).parts
            for at in range(0, len(parts), 2):
                two = parts[at : at + 2]
                count = len(two) * code.lanes // 2
                place = frame.address(self.node, index).at(at * code.lanes // 2)
                code.store_first(count, pair_neighbours(two[0], two[-1]), place)


class PairLinesKernel(_PairKernel):
    """Two lines become one. A piece is such a pair of lines."""

    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        super().__init__(group, fusion, geometry)
        self.pieces = ceil_div(self.shape[self.other], 2)

    def emit(self, frame: Frame) -> None:
        code, lanes, lines = frame.code, self.lanes(frame), self.shape[self.other]
        with code.loop(frame.first, frame.last) as piece:
            line = piece * 2
            even = frame.load(self.source, _index(self.axis, lanes, line))
            odd = frame.load(self.source, _index(self.axis, lanes, code.least(line + 1, lines - 1)))
            words = pair_lines(even, self._zero_past_end(frame, odd, line + 1))
            code.store(words, frame.address(self.node, _index(self.axis, lanes, line)))


class PairPackKernel(_PairKernel):
    """Pair the source's lanes, then transpose the words. A square of words covers 32 lanes of 16 lines."""

    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        super().__init__(group, fusion, geometry)
        self._sides = [geometry.target.lanes * (2 if axis == self.paired else 1) for axis in (0, 1)]
        self.pieces = ceil_div(self.shape[self.other], self._sides[self.other])

    def _cost(self) -> float:
        return 4 * self.vectors(self.source)

    def emit(self, frame: Frame) -> None:
        code, axis = frame.code, 1 - self.other
        start, stop = frame.span(self.shape[axis], frame.panel)
        end = stop if axis == self.paired else self.shape[self.paired]
        with code.loop(frame.first, frame.last) as piece, code.loop(start, stop, self._sides[axis]) as position:
            corner = [position, piece * self._sides[self.other]]
            self._square(frame, corner[self.paired != axis], corner[self.paired == axis], end)

    def _square(self, frame: Frame, lane: Int, line: Int, end: Int) -> None:
        """From this lane and line of the source on. Its lanes stop before `end`, perhaps in the first half."""
        code = frame.code
        lane = code.constant(lane, "i64") if isinstance(lane, int) else lane
        is_whole = lane + code.lanes < end
        halves = [lane, code.select(is_whole, lane + code.lanes, lane)]
        source, result = frame.layout(self.source), frame.layout(self.node)
        words = [code.splat(code.constant(0.0))] * code.lanes
        for number in range(min(source.lines, code.lanes)):
            numbers = []
            for half in halves:
                place = frame.address(self.source, _index(self.paired, half, line)).at(number * source.width)
                numbers.append(self._zero_past_end(frame, code.load(place, 1), code.counting(1) + half))
            words[number] = pair_neighbours(*numbers)
        corner = frame.address(self.node, _index(self.paired, lane, line))
        lines = list(enumerate(transposed(code, words)))[: result.lines]
        for number, value in lines[: code.lanes // 2]:
            code.store(value, corner.at(number * result.width))
        with code.when(is_whole):
            for number, value in lines[code.lanes // 2 :]:
                code.store(value, corner.at(number * result.width))


def pair_kernel(node: Node) -> type[Kernel]:
    if lane_of(node) != lane_of(node.args[0]):
        return PairPackKernel
    return PairLanesKernel if node.attrs["paired"] == lane_of(node) else PairLinesKernel
