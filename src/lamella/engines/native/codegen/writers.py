"""The loops around a group's expressions."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Generic, TypeVar

from lamella.engines.native.codegen.builder import Int
from lamella.engines.native.codegen.expressions import Expressions, replaced
from lamella.engines.native.codegen.frame import Frame, Index, Lanes
from lamella.engines.native.plan import kernels

K = TypeVar("K", bound=kernels.Kernel)


class Writer(ABC, Generic[K]):
    """Writes the code of one kernel."""

    def __init__(self, kernel: K) -> None:
        self.kernel = kernel

    def lanes(self, frame: Frame) -> Lanes:
        return Lanes(frame.panel if self.kernel.panels > 1 else 0, self.kernel.width)

    def expressions(self, frame: Frame) -> Expressions:
        return Expressions(frame, self.kernel.fusion, self.kernel.group)

    def epilogue(self, frame: Frame, expressions: Expressions, index: Index) -> None:
        """Compute all the results at `index`, and only then store them: a state is replaced in place."""
        values = [expressions.value(node, index) for node in self.kernel.group.stored]
        for node, value in zip(self.kernel.group.stored, values, strict=True):
            frame.store(node, index, value)

    @abstractmethod
    def emit(self, frame: Frame) -> None: ...


class MapWriter(Writer[kernels.MapKernel]):
    def emit(self, frame: Frame) -> None:
        with ExitStack() as loops:
            index: list[Int | Lanes] = []
            for axis, size in enumerate(self.kernel.shape):
                bounds = (frame.first, frame.last) if axis == self.kernel.split else (0, size)
                is_lane = axis == self.kernel.axis
                index.append(self.lanes(frame) if is_lane else loops.enter_context(frame.code.loop(*bounds)))
            self.epilogue(frame, self.expressions(frame), tuple(index))


class SumTileWriter(Writer[kernels.SumTileKernel]):
    def emit(self, frame: Frame) -> None:
        code = frame.code
        kernel = self.kernel
        with ExitStack() as loops:
            corner: list[Int | Lanes] = []
            for axis, size in enumerate(kernel.shape):
                start, stop = (frame.first, frame.last) if axis == kernel.split else (0, size)
                step = kernel.height if axis == kernel.tiled else 1
                is_lane = axis == kernel.axis
                corner.append(self.lanes(frame) if is_lane else loops.enter_context(code.loop(start, stop, step)))

            def index_of(line: Int) -> Index:
                return replaced(tuple(corner), kernel.tiled, frame.positions(corner[kernel.tiled]) + line)

            sums = self.expressions(frame).reductions(kernel.total, [index_of(line) for line in range(kernel.height)])
            waiting = code.stack(f"[{kernel.height * kernel.width} x float]")
            code.store(code.join([code.splat(total, frame.parts(kernel.width)) for total in sums]), waiting)
            with code.loop(0, kernel.height) as line:
                index = index_of(line)
                expressions = self.expressions(frame)
                total = code.load(waiting.at(line * kernel.width), frame.parts(kernel.width), changing=True)
                expressions.given(kernel.total, index, total)
                self.epilogue(frame, expressions, index)


class BlockSumWriter(Writer[kernels.BlockSumKernel]):
    def emit(self, frame: Frame) -> None:
        with frame.code.loop(frame.first, frame.last) as columns:
            self.epilogue(frame, self.expressions(frame), (frame.panel, Lanes(columns, self.kernel.width)))


class ScatterWriter(Writer[kernels.ScatterKernel]):
    def emit(self, frame: Frame) -> None:
        code = frame.code
        lanes = self.lanes(frame)
        expressions = self.expressions(frame)
        values, indices = self.kernel.node.args
        with code.loop(frame.first, frame.last) as row:
            frame.store(self.kernel.node, (row, lanes), code.constant(0.0))
        with ExitStack() as loops:
            index = tuple(loops.enter_context(code.loop(0, frame.live(size))) for size in indices.shape)
            row = expressions.table_row(indices, index, self.kernel.pieces)
            with code.when((row >= frame.first) & (row < frame.last)):
                place = frame.address(self.kernel.node, (row, lanes))
                total = code.load(place, frame.parts(self.kernel.width), changing=True)
                code.store(total + expressions.value(values, (*index, lanes)), place)
