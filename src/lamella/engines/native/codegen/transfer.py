"""Kernels that move values: from one layout to the other, and out to the caller's arrays."""

from contextlib import ExitStack

import numpy as np

from lamella.engines.native.codegen.builder import Code, Value
from lamella.engines.native.codegen.frame import Frame, flatten
from lamella.engines.native.codegen.kernels import Kernel
from lamella.engines.native.plan.fuse import Fusion, Group
from lamella.engines.native.plan.layout import Geometry, ceil_div, lane_of


class PackKernel(Kernel):
    """Transpose a matrix's storage in squares of one register a side."""

    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        super().__init__(group, fusion, geometry)
        self.pieces = ceil_div(self.shape[0 if self.axis else 1], geometry.target.lanes)

    def _cost(self) -> float:
        return 6 * self.vectors(self.node)

    def emit(self, frame: Frame) -> None:
        code, source, axis = frame.code, self.node.args[0], self.axis or 0
        with (
            code.loop(frame.first, frame.last) as piece,
            code.loop(*frame.span(self.shape[axis], frame.panel), code.lanes) as position,
        ):
            corner = (piece * code.lanes, position) if axis else (position, piece * code.lanes)
            read, write = (frame.address(node, corner) for node in (source, self.node))
            ins, outs = (
                min(frame.layout(node).shape[0 if lane_of(node) else 1], code.lanes) for node in (source, self.node)
            )
            lines = [code.load(read.at(i * frame.layout(source).width), 1) for i in range(ins)]
            lines += [code.splat(code.constant(0.0))] * (code.lanes - ins)
            for i, line in enumerate(transposed(code, lines)[:outs]):
                code.store(line, write.at(i * frame.layout(self.node).width))


def transposed(code: Code, lines: list[Value]) -> list[Value]:
    """Interleave within groups of four lanes, then between the groups: each is one cheap shuffle."""
    size = code.lanes
    for start in range(0, size, 4):
        four = lines[start : start + 4]
        for _ in range(2):
            four = [
                code.shuffle(four[i], four[i + 2], [j // 4 * 4 + half + j % 4 // 2 + j % 2 * size for j in range(size)])
                for i in range(2)
                for half in (0, 2)
            ]
        lines[start : start + 4] = four
    for offset in range(4):
        groups = lines[offset::4]
        for _ in range(len(groups).bit_length() - 1):
            groups = [
                code.shuffle(groups[i], groups[i + 1], [j // 4 * 8 + odd + j % 4 for j in range(size)])
                for odd in (0, 4)
                for i in range(0, len(groups), 2)
            ]
        lines[offset::4] = groups
    return lines


class ExportKernel(Kernel):
    """Write a value to an output array: at its rows' places, or at the step's."""

    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        super().__init__(group, fusion, geometry)
        self.panels = self.panels if self.has_rows else 1

    def _cost(self) -> float:
        return 2 * float(np.prod([self.geometry.extent(size) for size in self.shape]))

    def emit(self, frame: Frame) -> None:
        code = frame.code
        with ExitStack() as loops:
            bounds = [(0, size) if isinstance(size, int) else frame.span(size, frame.panel) for size in self.shape]
            index = tuple(loops.enter_context(code.loop(*pair)) for pair in bounds)
            if self.has_rows:
                offset = flatten([frame.step * frame.job("batch") + index[0], *index[1:]], [1, *self.shape[1:]])
            else:
                offset = flatten([frame.step, *index], [1, *self.shape])
            value = self.expressions(frame).value(self.node.args[0], index)
            code.store(value, frame.array("out " + self.node.attrs["name"]).at(offset))
