"""The matrix product, one register tile at a time.

A tile is one panel wide and a few lines high. For each step along the inner axis it loads a line of
the `vectors` operand, and adds its multiples by single elements of the `scalars` operand. Whatever
is fused with the product (a bias, an activation, an optimiser's update) finishes the tile at once.
"""

import itertools

from lamella.engines.native.codegen.builder import Int, Value, Variable
from lamella.engines.native.codegen.frame import Frame, Index, Lanes
from lamella.engines.native.codegen.gather import InputRows
from lamella.engines.native.codegen.kernels import Kernel
from lamella.engines.native.codegen.microkernels import MICROKERNELS
from lamella.engines.native.codegen.prefetch import Stream, fetch
from lamella.engines.native.codegen.vector_math import COSTS
from lamella.engines.native.plan.fuse import REDUCTIONS, Fusion, Group
from lamella.engines.native.plan.layout import Geometry, ceil_div, lane_of

_TALLEST = 12
_LINES_AHEAD = 16  # of `scalars`, to prefetch
_SHORT_FINISH = 8  # instructions a vector; a longer finish gets a loop, not a copy for each line


def _heights(size: int, tallest: int) -> list[int]:
    """Cut `size` into the fewest tiles, as evenly as possible."""
    count = ceil_div(size, tallest)
    return [size // count + (tile < size % count) for tile in range(count)]


class ProductKernel(Kernel):
    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        super().__init__(group, fusion, geometry)
        (self._product,) = group.having("product")
        self._vectors, self._scalars = self._product.args
        self._inner = self._product.attrs["inner"]  # the axis of `scalars` that is summed over
        self._depth = self._scalars.shape[self._inner]
        self._micro = MICROKERNELS[self._product.attrs.get("precision", "float32")]
        self._deepest = ceil_div(geometry.extent(self._depth), self._micro.depth)  # in words
        self._inner_in_lanes = lane_of(self._scalars) == self._inner
        self._parts = self.width // geometry.target.lanes
        lines = self._scalars.shape[1 - self._inner]
        run = lines if self._inner_in_lanes else geometry.width(lines)  # no tile straddles two panels
        tallest = min(geometry.target.accumulators // self._parts, _TALLEST)
        self._heights = [h for at in range(0, lines, run) for h in _heights(min(run, lines - at), tallest)]
        self.pieces = len(self._heights)
        self._reloads = self._vectors.op == "reload"
        self.workspace = self._deepest * self.width if self._reloads else 0

    def _cost(self) -> float:
        return super()._cost() + sum(self._heights) * self.lane_panels * self._parts * self._deepest

    def emit(self, frame: Frame) -> None:
        if self._reloads:
            InputRows(frame, self._vectors).copy_panel(self.lanes(frame).panel, self.width, self._micro)
        self._tiles(frame, self.lanes(frame))

    def _index(self, frame: Frame, lanes: Lanes, line: Int) -> Index:
        return (lanes, line) if self.axis == 0 else (line, lanes)

    def _summed(self, frame: Frame) -> tuple[Int, Int, int]:
        """Where the sum begins on the inner axis, its length in words, and the most that its length can be."""
        return 0, self._micro.words(frame.live(self._depth)), self._deepest

    def _tiles(self, frame: Frame, lanes: Lanes) -> None:
        code, heights = frame.code, sorted(set(self._heights))
        starts = code.table([0, *itertools.accumulate(self._heights)])
        finish_cost = sum(99 if n.op in REDUCTIONS else COSTS.get(n.op, 1) for n in self.group.nodes)
        with code.loop(frame.first, frame.last) as tile:
            start, stop = (code.load(starts.at(tile + end, "i64"), kind="i64") for end in (0, 1))
            sums = [Variable(code.splat(code.constant(0.0), self._parts)) for _ in range(heights[-1])]
            for height in heights:
                with code.when((stop - start).equals(height) if len(heights) > 1 else True):
                    self._add_up(frame, lanes, tile, start, sums[:height])
            if finish_cost <= _SHORT_FINISH:
                here = code.pinned("i64", [f"freeze {start}"])  # keeps the finish below the sums
                for line, total in enumerate(sums):
                    with code.when(line < heights[0] or stop - start > line):
                        self._finish_line(frame, self._index(frame, lanes, here + line), total.get())
                return
            waiting = code.stack(f"[{heights[-1] * self.width} x float]")
            code.store(code.join([total.get() for total in sums]), waiting)
            with code.loop(start, stop) as position:
                vector = code.load(waiting.at((position - start) * self.width), self._parts, changing=True)
                self._finish_line(frame, self._index(frame, lanes, position), vector)

    def _finish_line(self, frame: Frame, index: Index, total: Value) -> None:
        expressions = self.expressions(frame)
        expressions.given(self._product, index, total)
        self.finish(frame, expressions, index)

    def _add_up(self, frame: Frame, lanes: Lanes, tile: Int, start: Value, sums: list[Variable]) -> None:
        code, layout, (begin, depth, deepest) = frame.code, frame.layout(self._scalars), self._summed(frame)
        corner = (lanes, begin) if lane_of(self._vectors) == 0 else (begin, lanes)
        vectors = frame.workspace() if self._reloads else frame.address(self._vectors, corner)
        scalars = frame.address(self._scalars, (begin, start) if self._inner == 0 else (start, begin))
        height = len(sums)
        finishing = self._finish_streams(frame, self._index(frame, lanes, start), height, deepest)

        def add_multiples(vector_at: Value, scalar_at: Value, stride: int) -> None:
            vector = code.load(vector_at, self._parts, changing=True)
            for line, total in enumerate(sums):
                scalar = code.load(scalar_at.at(line * stride), changing=True)
                total.set(self._micro.multiply_add(vector, scalar, total.get()))

        if not self._inner_in_lanes:
            with code.loop(0, depth) as k:
                fetch(finishing, k)
                if frame.cold:
                    code.prefetch(scalars.at(k * layout.width).at(_LINES_AHEAD * layout.width + height - 1))
                add_multiples(vectors.at(k * self.width), scalars.at(k * layout.width), 1)
            return
        with code.loop(0, 1 if deepest <= layout.width else depth, layout.width) as first:
            vectors, scalars = vectors.at(first * self.width), scalars.at(first * layout.lines)
            coming = self._coming_streams(frame, tile, first, scalars, height)
            with code.loop(0, code.least(depth - first, layout.width)) as k:
                fetch(finishing, first + k)
                fetch(coming, k)
                add_multiples(vectors.at(k * self.width), scalars.at(k), layout.width)

    def _finish_streams(self, frame: Frame, corner: Index, height: int, length: int) -> list[Stream]:
        """What the tile's finish will read and write."""
        group = self.group
        read = [r.source for r in group.reads if r.aligned and r.source not in group.nodes]
        nodes = frame.shared(node for node in read + group.stored if node.shape == self.shape and frame.cold)
        size = 4 * height * self.width
        return [Stream(frame.address(node, corner), size, length, write=node in group.stored) for node in nodes]

    def _coming_streams(self, frame: Frame, tile: Int, first: Int, scalars: Value, height: int) -> list[Stream]:
        """What to fetch during one panel of `scalars`: the next one, and some of the next step's input."""
        layout, streams = frame.layout(self._scalars), []
        length = min(layout.width, self._deepest)
        source = self._vectors.args[0] if self._vectors.op == "pair" else self._vectors
        if self.has_rows and source.op == "load":
            turn = tile * layout.panels + first // layout.width
            streams += InputRows(frame, source).next_block(turn, self.pieces * layout.panels, length)
        if frame.cold and frame.shared([self._scalars]):
            size, panel = height * layout.width, layout.lines * layout.width
            ahead: Int = size
            if not isinstance(first, int):  # after the last panel comes the first, for the next tile
                more = first + layout.width < self._micro.words(frame.live(self._depth))
                ahead = frame.code.select(more, frame.code.constant(panel, "i64"), size - panel * (layout.panels - 1))
            streams.append(Stream(scalars.at(ahead), 4 * size, length))
        return streams


class BlockProductKernel(ProductKernel):
    """A product that sums over one block of rows."""

    def emit(self, frame: Frame) -> None:
        with frame.code.loop(0, self.lane_panels) as panel:
            self._tiles(frame, Lanes(panel, self.width))

    def _index(self, frame: Frame, lanes: Lanes, line: Int) -> Index:
        return (frame.panel, lanes, line) if self.axis == 1 else (frame.panel, line, lanes)

    def _summed(self, frame: Frame) -> tuple[Int, Int, int]:
        begin, end = frame.span(self._depth, frame.panel)
        return begin, self._micro.words(end - begin), self.geometry.width(self._depth) // self._micro.depth
