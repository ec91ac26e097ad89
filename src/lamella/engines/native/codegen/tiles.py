"""The matrix product, one register tile at a time.

A tile is one panel wide and a few lines high. For each step along the inner axis it loads a line of
the `vectors` operand, and adds its multiples by single elements of the `scalars` operand. Whatever
is fused with the product (a bias, an activation, an optimiser's update) is its epilogue, and runs on the tile at once.
"""

import itertools
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

from lamella.engines.native.codegen.builder import Int, Value, Variable
from lamella.engines.native.codegen.frame import Frame, Index, Lanes
from lamella.engines.native.codegen.gather import InputRows
from lamella.engines.native.codegen.microkernels import MICROKERNELS, Microkernel
from lamella.engines.native.codegen.prefetch import Stream, fetch
from lamella.engines.native.codegen.writers import Writer
from lamella.engines.native.plan import kernels
from lamella.engines.native.plan.costs import COSTS
from lamella.engines.native.plan.einsum import is_grouped
from lamella.engines.native.plan.fuse import REDUCTIONS
from lamella.engines.native.plan.layout import lane_of
from lamella.engines.native.plan.lower import is_blockwise
from lamella.ops.names import Op

_LINES_AHEAD = 16  # of `scalars`, to prefetch
_WORTH_NARROWING = 32  # words in a sum; in a shorter one, a second copy of the loop would not repay its compiling
_SMALL = 2**15  # elements; such a matrix is near the cache anyway, so it need not be fetched at an even pace
_SHORT_EPILOGUE = 8  # instructions a vector; a longer epilogue gets a loop, not a copy for each line


class ProductWriter(Writer[kernels.ProductKernel]):
    @property
    def _micro(self) -> Microkernel:
        return MICROKERNELS[self.kernel.product.attrs.get("precision", "float32")]

    def emit(self, frame: Frame) -> None:
        if self.kernel.reloads:
            InputRows(frame, self.kernel.vector_operand).copy_panel(
                self.lanes(frame).panel, self.kernel.width, self._micro
            )
        self._tiles(frame, self.lanes(frame))

    def _index(self, frame: Frame, lanes: Lanes, line: Int, group: Int | None) -> Index:
        """In the result. `group` is None unless each group has a result of its own."""
        groups = () if group is None else (group,)
        block = (frame.panel,) if is_blockwise(self.kernel.product) else ()
        return (*block, lanes, *groups, line) if self.kernel.axis == len(block) else (*block, *groups, line, lanes)

    def _summed(self, frame: Frame) -> tuple[Int, Int, int]:
        """Where the sum begins on the inner axis, its length in words, and the most that its length can be."""
        return 0, self._micro.words(frame.live(self.kernel.depth)), self.kernel.deepest

    def _widths(self, frame: Frame, lanes: Lanes) -> list[tuple[int, Value | Literal[True]]]:
        """How many registers across a tile hold anything, and in which panels. The others stay zero."""
        kernel = self.kernel
        if isinstance(lanes.panel, int):
            return [(kernel.last_parts, True)]
        if kernel.last_parts == kernel.parts or kernel.deepest < _WORTH_NARROWING:
            return [(kernel.parts, True)]
        last = frame.argument("last panel", kernel.lane_panels - 1)
        return [(kernel.parts, lanes.panel < last), (kernel.last_parts, lanes.panel >= last)]

    def _tiles(self, frame: Frame, lanes: Lanes) -> None:
        code = frame.code
        heights = sorted(set(self.kernel.heights))
        starts = frame.table([0, *itertools.accumulate(self.kernel.heights)])
        epilogue_cost = sum(99 if n.op in REDUCTIONS else COSTS.get(n.op, 1) for n in self.kernel.group.nodes)
        with code.loop(frame.first, frame.last) as piece:
            tile, group = piece, None
            if is_grouped(self.kernel.product) and not self.kernel.sums_groups:
                tile, group = piece % len(self.kernel.heights), piece // len(self.kernel.heights)
            start, stop = (code.load(starts.at(tile + end, "i64"), kind="i64") for end in (0, 1))
            sums = [Variable(code.splat(code.constant(0.0), self.kernel.parts)) for _ in range(heights[-1])]
            for height in heights:
                with code.when((stop - start).equals(height) if len(heights) > 1 else True):
                    for parts, applies in self._widths(frame, lanes):
                        with code.when(applies), self._summed_groups(frame, group) as each:
                            corner = self._index(frame, lanes, start, group)
                            self._add_up(frame, corner, lanes, each, tile, start, sums[:height], parts)
            if epilogue_cost <= _SHORT_EPILOGUE:
                here = code.pinned("i64", [f"freeze {start}"])  # keeps the epilogue below the sums
                for line, total in enumerate(sums):
                    with code.when(line < heights[0] or stop - start > line):
                        self._epilogue_line(frame, self._index(frame, lanes, here + line, group), total.get())
                return
            waiting = code.stack(f"[{heights[-1] * self.kernel.width} x float]")
            code.store(code.join([total.get() for total in sums]), waiting)
            with code.loop(start, stop) as position:
                vector = code.load(waiting.at((position - start) * self.kernel.width), self.kernel.parts, changing=True)
                self._epilogue_line(frame, self._index(frame, lanes, position, group), vector)

    def _summed_groups(self, frame: Frame, group: Int | None) -> AbstractContextManager[Int | None]:
        return frame.code.loop(0, self.kernel.groups) if self.kernel.sums_groups else nullcontext(group)

    def _operands(self, frame: Frame, lanes: Lanes, group: Int | None, begin: Int, start: Value) -> tuple[Value, Value]:
        """Where a tile's vectors begin, and its scalars."""
        kernel = self.kernel
        groups = () if group is None else (group,)
        corner = (lanes, *groups, begin) if lane_of(kernel.vector_operand) == 0 else (*groups, begin, lanes)
        vectors = frame.workspace() if kernel.reloads else frame.address(kernel.vector_operand, corner)
        by_axis = {kernel.inner: begin, kernel.across: start, kernel.group_axis: 0 if group is None else group}
        index = tuple(by_axis[axis] for axis in range(len(kernel.scalar_operand.shape)))
        return vectors, frame.address(kernel.scalar_operand, index)

    def _epilogue_line(self, frame: Frame, index: Index, total: Value) -> None:
        expressions = self.expressions(frame)
        expressions.given(self.kernel.product, index, total)
        self.epilogue(frame, expressions, index)

    def _add_up(
        self,
        frame: Frame,
        corner: Index,
        lanes: Lanes,
        group: Int | None,
        tile: Int,
        start: Value,
        sums: list[Variable],
        parts: int,
    ) -> None:
        code = frame.code
        layout = frame.layout(self.kernel.scalar_operand)
        (begin, depth, deepest) = self._summed(frame)
        vectors, scalars = self._operands(frame, lanes, group, begin, start)
        height = len(sums)
        for_epilogue = self._epilogue_streams(frame, corner, height, deepest)

        def add_multiples(vector_at: Value, scalar_at: Value, stride: int) -> None:
            vector = code.load(vector_at, parts, changing=True)
            for line, total in enumerate(sums):
                scalar = code.load(scalar_at.at(line * stride), changing=True)
                before = total.get().parts
                after = self._micro.multiply_add(vector, scalar, code.join(before[:parts]))
                total.set(code.join(after.parts + before[parts:]))

        if not self.kernel.inner_in_lanes:
            with code.loop(0, depth) as k:
                fetch(for_epilogue, k)
                if frame.cold:
                    code.prefetch(scalars.at(k * layout.width).at(_LINES_AHEAD * layout.width + height - 1))
                add_multiples(vectors.at(k * self.kernel.width), scalars.at(k * layout.width), 1)
            return
        with code.loop(0, 1 if deepest <= layout.width else depth, layout.width) as first:
            vectors = vectors.at(first * self.kernel.width)
            scalars = scalars.at(first * frame.size(layout.lines))
            coming = self._coming_streams(frame, tile, first, depth, scalars, height)
            with code.loop(0, code.least(depth - first, layout.width)) as k:
                fetch(for_epilogue, first + k)
                fetch(coming, k)
                add_multiples(vectors.at(k * self.kernel.width), scalars.at(k), layout.width)

    def _epilogue_streams(self, frame: Frame, corner: Index, height: int, length: int) -> list[Stream]:
        """What the tile's epilogue will read and write."""
        group = self.kernel.group
        read = [r.source for r in group.reads if r.aligned and r.source not in group.nodes]
        nodes = frame.shared(node for node in read + group.stored if node.shape == self.kernel.shape and frame.cold)
        size = 4 * height * self.kernel.width
        if all(frame.layout(node).size <= _SMALL for node in nodes):  # Sums of like lengths then share their code.
            length = 2 ** (length.bit_length() - 1)
        return [Stream(frame.address(node, corner), size, length, write=node in group.stored) for node in nodes]

    def _coming_streams(
        self, frame: Frame, tile: Int, first: Int, depth: Int, scalars: Value, height: int
    ) -> list[Stream]:
        """What to fetch during one panel of `scalars`: the next one, and some of the next step's input."""
        layout = frame.layout(self.kernel.scalar_operand)
        streams = []
        length = min(layout.width, self.kernel.deepest)
        source = (
            self.kernel.vector_operand.args[0]
            if self.kernel.vector_operand.op == Op.PAIR
            else self.kernel.vector_operand
        )
        if self.kernel.has_rows and source.op == Op.LOAD:
            turn = tile * layout.panels + first // layout.width
            streams += InputRows(frame, source).next_block(turn, self.kernel.pieces * layout.panels, length)
        if frame.cold and frame.shared([self.kernel.scalar_operand]):
            size = height * layout.width
            panel = layout.lines * layout.width
            ahead: Int = size
            if not isinstance(first, int):  # after the last panel comes the first, for the next tile
                more = first + layout.width < depth
                ahead = frame.code.select(more, frame.size(panel), size - frame.size(panel * (layout.panels - 1)))
            streams.append(Stream(scalars.at(ahead), 4 * size, length))
        return streams


class BlockProductWriter(ProductWriter):
    """A product that sums over one block of rows."""

    def emit(self, frame: Frame) -> None:
        with frame.code.loop(0, frame.size(self.kernel.lane_panels)) as panel:
            self._tiles(frame, Lanes(panel, self.kernel.width))

    def _summed(self, frame: Frame) -> tuple[Int, Int, int]:
        begin, end = frame.span(self.kernel.depth, frame.panel)
        return begin, self._micro.words(end - begin), self.kernel.geometry.width(self.kernel.depth) // self._micro.depth
