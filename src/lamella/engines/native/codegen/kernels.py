"""Kernels: the loops around a group's expressions."""

import functools
import math
from abc import ABC, abstractmethod
from contextlib import ExitStack

from lamella.engines.native.codegen.builder import Int
from lamella.engines.native.codegen.expressions import Expressions
from lamella.engines.native.codegen.frame import Frame, Index, Lanes
from lamella.engines.native.codegen.vector_math import COSTS
from lamella.engines.native.plan.fuse import REDUCTIONS, Fusion, Group
from lamella.engines.native.plan.layout import Geometry, lane_of
from lamella.engines.native.plan.lower import is_blockwise
from lamella.ir.graph import Node
from lamella.ir.shapes import row_axis
from lamella.ir.trace import ROWS


class Kernel(ABC):
    """Its work is a grid of `panels` by `pieces`, whose cells threads may take in any order."""

    pieces = 1
    workspace = 0  # floats of the thread's scratch that it uses during a call

    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        self.group, self.fusion, self.geometry = group, fusion, geometry
        self.node = group.nodes[0]
        self.shape, rows = self.node.shape, row_axis(self.node.shape)
        self.has_rows = rows is not None or is_blockwise(self.node)  # then each panel is a block of rows
        self.axis = lane_of(self.node) if rows is None else rows
        self.lane_panels = 1 if self.axis is None else geometry.panels(self.shape[self.axis])
        self.panels = geometry.panels(ROWS) if self.has_rows else self.lane_panels
        self.width = 0 if self.axis is None else geometry.width(self.shape[self.axis])

    @functools.cached_property
    def cost(self) -> float:
        """A rough count of vector instructions."""
        return self._cost()

    def _cost(self) -> float:
        arithmetic = sum(self._cost_of(node) for node in self.group.nodes)
        return arithmetic + self.vectors(self.node) * (len(self.group.inputs) + 2 * len(self.group.stored))

    def vectors(self, node: Node) -> float:
        return self.geometry.layout(node).size / self.geometry.target.lanes

    def _cost_of(self, node: Node) -> float:
        if node.op in REDUCTIONS:
            return 2 * self.vectors(node.args[0])
        return self.vectors(node) * COSTS.get(node.op, 1)

    def lanes(self, frame: Frame) -> Lanes:
        return Lanes(frame.panel if self.panels > 1 else 0, self.width)

    def expressions(self, frame: Frame) -> Expressions:
        return Expressions(frame, self.fusion, self.group)

    def finish(self, frame: Frame, expressions: Expressions, index: Index) -> None:
        """Compute all the results at `index`, and only then store them: a state is replaced in place."""
        values = [expressions.value(node, index) for node in self.group.stored]
        for node, value in zip(self.group.stored, values, strict=True):
            frame.store(node, index, value)

    @abstractmethod
    def emit(self, frame: Frame) -> None: ...


class MapKernel(Kernel):
    """Every line of a panel in turn. The pieces count along the first axis that has several."""

    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        super().__init__(group, fusion, geometry)
        self._split = next((a for a, size in enumerate(self.shape) if a != self.axis and size > 1), None)
        self.pieces = 1 if self._split is None else self.shape[self._split]

    def emit(self, frame: Frame) -> None:
        with ExitStack() as loops:
            index: list[Int | Lanes] = []
            for axis, size in enumerate(self.shape):
                bounds = (frame.first, frame.last) if axis == self._split else (0, size)
                is_lane = axis == self.axis
                index.append(self.lanes(frame) if is_lane else loops.enter_context(frame.code.loop(*bounds)))
            self.finish(frame, self.expressions(frame), tuple(index))


class BlockSumKernel(Kernel):
    """Each column's sum over one block of rows. A piece is a panel of columns."""

    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        super().__init__(group, fusion, geometry)
        self.pieces = self.lane_panels

    def emit(self, frame: Frame) -> None:
        with frame.code.loop(frame.first, frame.last) as columns:
            self.finish(frame, self.expressions(frame), (frame.panel, Lanes(columns, self.width)))


class ScatterKernel(Kernel):
    """A piece is a row of the table. Each call reads every index, and adds those that are its own."""

    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        super().__init__(group, fusion, geometry)
        self.pieces = self.shape[0]

    def _cost(self) -> float:
        return 2 * self.vectors(self.node) + 2 * math.prod(map(self.geometry.extent, self.node.args[0].shape))

    def emit(self, frame: Frame) -> None:
        code, lanes, expressions = frame.code, self.lanes(frame), self.expressions(frame)
        values, indices = self.node.args
        with code.loop(frame.first, frame.last) as row:
            frame.store(self.node, (row, lanes), code.constant(0.0))
        with ExitStack() as loops:
            index = tuple(loops.enter_context(code.loop(0, frame.live(size))) for size in indices.shape)
            row = expressions.table_row(indices, index, self.pieces)
            with code.when((row >= frame.first) & (row < frame.last)):
                place = frame.address(self.node, (row, lanes))
                total = code.load(place, frame.parts(self.width), changing=True)
                code.store(total + expressions.value(values, (*index, lanes)), place)
