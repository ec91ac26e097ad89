"""Where each element of a stored value lies.

One axis runs along the lanes of the vector registers: the batch's rows if the value has them, and
otherwise its last axis. That axis is cut into panels a few registers wide, and a value is stored as
[panel][line][lane], where the lines count through its other axes. So a block of rows is one piece
of memory, a layer of width 3 wastes no lanes, and most matrix products read their operands as they lie.

A matrix in bfloat16 is laid out as a matrix of 32-bit words, half as long on one axis. Each word holds
two neighbours along that axis.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lamella.engines.native.target import Target
from lamella.ir.graph import Node, Shape
from lamella.ir.shapes import row_axis
from lamella.ops.dispatch import Size

# Time for each lane, by the registers across a panel: a narrow tile loads more for each product.
_SLOWDOWN = {1: 1.3, 2: 1.04, 3: 1.02, 4: 1.0}


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


@functools.lru_cache(maxsize=1024)
def _panel_width(extent: int, lanes: int, widest: int) -> int:
    """Wide, unless that adds much padding."""
    widths = range(lanes, lanes * widest + 1, lanes)
    return min(widths, key=lambda width: ceil_div(extent, width) * width * _SLOWDOWN[width // lanes])


def natural_lane(shape: Shape) -> int | None:
    rows = row_axis(shape)
    if rows is not None or not shape:
        return rows
    return max((axis for axis, size in enumerate(shape) if size > 1), default=len(shape) - 1)


def lane_of(node: Node) -> int | None:
    return node.attrs.get("lane", natural_lane(node.shape))


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    lane: int | None
    panels: int
    lines: int
    width: int  # lanes in a panel
    paired: int | None = None  # the axis along which a word holds two bfloat16 numbers

    @property
    def size(self) -> int:
        return self.panels * self.lines * self.width

    def views(self, array: np.ndarray, memory: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Matching views of `array` and of its stored form: the whole panels, then the last part.

        `array` may be a stack of such values. Its views then keep the first axis.
        """
        stack = array.shape[: array.ndim - len(self.shape)]
        if self.lane is None:
            return [(array.reshape(*stack, 1), memory[:1])]
        table = array.swapaxes(len(stack) + self.lane, -1).reshape(*stack, -1, self.shape[self.lane])
        lines, length = table.shape[-2:]
        if self.lines == 1 or self.panels == 1:  # Each line is then in one piece.
            return [(table, memory[: self.size].reshape(self.lines, -1)[:lines, :length])]
        stored = memory[: self.size].reshape(self.panels, self.lines, self.width)[:, :lines]
        whole, rest = divmod(length, self.width)
        head = table[..., : whole * self.width].reshape(*stack, lines, whole, self.width)
        pairs = [(head, stored[:whole].swapaxes(0, 1))]
        return [*pairs, (table[..., whole * self.width :], stored[-1, :, :rest])] if rest else pairs

    def write(self, array: np.ndarray, memory: NDArray[np.float32]) -> None:
        for plain, stored in self.views(array, memory):
            stored[...] = plain

    def read(self, memory: NDArray[np.float32]) -> NDArray[np.float32]:
        array = np.empty(self.shape, np.float32)
        for plain, stored in self.views(array, memory):
            plain[...] = stored
        return array


@dataclass(frozen=True)
class Geometry:
    """The sizes that follow from a target and a batch size. None depends on the thread count."""

    target: Target
    batch: int

    def extent(self, size: Size) -> int:
        return size if isinstance(size, int) else self.batch

    def width(self, size: Size) -> int:
        return _panel_width(self.extent(size), self.target.lanes, self.target.widest)

    def panels(self, size: Size) -> int:
        return ceil_div(self.extent(size), self.width(size))

    def line_cost(self, size: Size) -> float:
        """Multiply-adds for one line along an axis, with its padding and the slowness of narrow tiles."""
        parts = self.width(size) // self.target.lanes
        return self.panels(size) * parts * _SLOWDOWN[parts]

    def layout(self, node: Node, one_block: bool = False) -> Layout:
        """With `one_block`, the layout has room for a single panel of rows."""
        lane = lane_of(node)
        lanes = self.target.lanes
        if lane is None:
            return Layout((), None, 1, 1, 1)
        shape = tuple(
            size if isinstance(size, int) else self.width(size) * (1 if one_block else self.panels(size))
            for size in node.shape
        )
        width = self.width(node.shape[lane])
        paired = node.attrs.get("paired")
        shape = tuple(ceil_div(size, 2) if axis == paired else size for axis, size in enumerate(shape))
        if paired == lane:
            width //= 2
        lines = math.prod(shape) // shape[lane]
        if lines > lanes:  # a pack moves whole squares of lanes × lanes
            lines = ceil_div(lines, lanes) * lanes
        return Layout(shape, lane, ceil_div(shape[lane], width), lines, width, paired)
