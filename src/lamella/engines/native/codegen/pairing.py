"""Kernels that round a matrix to bfloat16, and pair its elements along the axis that a product sums over.

If that axis has an odd length, the last word's second number is zero.
"""

from lamella.engines.native.codegen.bfloat16 import pair_lines, pair_neighbours
from lamella.engines.native.codegen.builder import Int, Value
from lamella.engines.native.codegen.frame import Frame, Index, Lanes
from lamella.engines.native.codegen.transfer import transposed
from lamella.engines.native.codegen.writers import Writer
from lamella.engines.native.plan import kernels


def _index(axis: int | None, along: Int | Lanes, across: Int) -> Index:
    return (across, along) if axis else (along, across)


class _PairWriter(Writer[kernels.PairKernel]):
    def _zero_past_end(self, frame: Frame, value: Value, positions: Int) -> Value:
        size = self.kernel.shape[self.kernel.paired]
        if isinstance(size, int) and size % 2 == 0:
            return value
        inside = positions < frame.live(size)
        if isinstance(inside, bool):
            return value if inside else frame.code.splat(frame.code.constant(0.0), len(value.parts))
        return frame.code.select(inside, value, 0.0)


class PairLanesWriter(_PairWriter):
    def emit(self, frame: Frame) -> None:
        code = frame.code
        lanes = self.lanes(frame)
        with code.loop(frame.first, frame.last) as line:
            index = _index(self.kernel.axis, lanes, line)
            parts = self._zero_past_end(frame, frame.load(self.kernel.source, index), frame.positions(lanes)).parts
            for at in range(0, len(parts), 2):
                two = parts[at : at + 2]
                count = len(two) * code.lanes // 2
                place = frame.address(self.kernel.node, index).at(at * code.lanes // 2)
                code.store_first(count, pair_neighbours(two[0], two[-1]), place)


class PairLinesWriter(_PairWriter):
    def emit(self, frame: Frame) -> None:
        code = frame.code
        lanes = self.lanes(frame)
        last = frame.size(self.kernel.shape[self.kernel.other] - 1)
        with code.loop(frame.first, frame.last) as piece:
            line = piece * 2
            even = frame.load(self.kernel.source, _index(self.kernel.axis, lanes, line))
            odd = frame.load(self.kernel.source, _index(self.kernel.axis, lanes, code.least(line + 1, last)))
            words = pair_lines(even, self._zero_past_end(frame, odd, line + 1))
            code.store(words, frame.address(self.kernel.node, _index(self.kernel.axis, lanes, line)))


class PairPackWriter(_PairWriter):
    def emit(self, frame: Frame) -> None:
        code = frame.code
        axis = 1 - self.kernel.other
        start, stop = frame.span(self.kernel.shape[axis], frame.panel)
        end = stop if axis == self.kernel.paired else frame.live(self.kernel.shape[self.kernel.paired])
        with code.loop(frame.first, frame.last) as piece, code.loop(start, stop, self.kernel.side(axis)) as position:
            corner = [position, piece * self.kernel.side(self.kernel.other)]
            self._square(frame, corner[self.kernel.paired != axis], corner[self.kernel.paired == axis], end)

    def _square(self, frame: Frame, lane: Int, line: Int, end: Int) -> None:
        """From this lane and line of the source on. Its lanes stop before `end`, perhaps in the first half."""
        code = frame.code
        lane = code.constant(lane, "i64") if isinstance(lane, int) else lane
        is_whole = lane + code.lanes < end
        halves = [lane, code.select(is_whole, lane + code.lanes, lane)]
        source = frame.layout(self.kernel.source)
        result = frame.layout(self.kernel.node)
        words = [code.splat(code.constant(0.0))] * code.lanes
        for number in range(min(source.lines, code.lanes)):
            numbers = []
            for half in halves:
                place = frame.address(self.kernel.source, _index(self.kernel.paired, half, line)).at(
                    number * source.width
                )
                numbers.append(self._zero_past_end(frame, code.load(place, 1), code.counting(1) + half))
            words[number] = pair_neighbours(*numbers)
        corner = frame.address(self.kernel.node, _index(self.kernel.paired, lane, line))
        lines = list(enumerate(transposed(code, words)))[: result.lines]
        for number, value in lines[: code.lanes // 2]:
            code.store(value, corner.at(number * result.width))
        with code.when(is_whole):
            for number, value in lines[code.lanes // 2 :]:
                code.store(value, corner.at(number * result.width))
