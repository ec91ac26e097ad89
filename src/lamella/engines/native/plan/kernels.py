"""Kernels: for each fused group, the shape of its loops and what they cost. `codegen` has a writer for each kind."""

import functools
import math

from lamella.engines.native.plan.costs import COSTS
from lamella.engines.native.plan.einsum import is_grouped
from lamella.engines.native.plan.fuse import REDUCTIONS, Fusion, Group
from lamella.engines.native.plan.layout import Geometry, ceil_div, lane_of, natural_lane
from lamella.engines.native.plan.lower import is_blockwise, is_row_major
from lamella.engines.precision import is_bfloat16
from lamella.ir.graph import Node
from lamella.ir.shapes import row_axis
from lamella.ir.trace import ROWS
from lamella.ops.names import Op

_TALLEST = 12  # lines in a tile


class Kernel:
    """Its work is a grid of `panels` by `pieces`, whose cells threads may take in any order."""

    pieces = 1
    workspace = 0  # floats of the thread's scratch that it uses during a call

    def __init__(self, group: Group, fusion: Fusion, geometry: Geometry) -> None:
        self.group = group
        self.fusion = fusion
        self.geometry = geometry
        self.node = group.nodes[0]
        self.shape = self.node.shape
        rows = None if is_row_major(self.node) else row_axis(self.node.shape)
        self.has_rows = rows is not None or is_blockwise(self.node)  # then each panel is a block of rows
        self.axis = lane_of(self.node) if rows is None else rows
        self.lane_panels = 1 if self.axis is None else geometry.panels(self.shape[self.axis])
        self.panels = geometry.panels(ROWS) if self.has_rows else self.lane_panels
        self.width = 0 if self.axis is None else geometry.width(self.shape[self.axis])
        self._cut()

    def _cut(self) -> None:
        """Set `pieces`, and whatever else this kind of kernel needs to know."""

    def __repr__(self) -> str:
        operations = " ".join(node.op for node in sorted(self.group.nodes, key=lambda node: node.serial))
        return f"{type(self).__name__}{list(self.shape)}: {operations}"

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


class MapKernel(Kernel):
    """Every line of a panel in turn. The pieces count along the first axis that has several."""

    def _cut(self) -> None:
        self.split = next((a for a, size in enumerate(self.shape) if a != self.axis and size > 1), None)
        self.pieces = 1 if self.split is None else self.shape[self.split]


class SumTileKernel(MapKernel):
    """A sum of products whose one factor is the same all along `tiled`, as in an einsum.

    `height` lines along that axis are summed in one loop, so that the factor is computed once for them all.
    """

    def _cut(self) -> None:
        super()._cut()
        self.total, self.tiled = _shared_factor(self.group, self.fusion) or (self.node, 0)
        lanes_of_terms = self.total.args[0].shape[natural_lane(self.total.args[0].shape) or 0]
        parts = self.geometry.width(lanes_of_terms) // self.geometry.target.lanes
        tallest = min(self.geometry.target.accumulators // parts, _TALLEST)
        self.height = max(height for height in range(1, tallest + 1) if self.shape[self.tiled] % height == 0)


def _shared_factor(group: Group, fusion: Fusion) -> tuple[Node, int] | None:
    """A sum of the group's shape, and an axis along which one factor is fixed. It is not the lanes' or the pieces'."""
    shape = group.nodes[0].shape
    lines = [axis for axis, size in enumerate(shape) if axis != natural_lane(shape) and size != 1]
    for total in group.having(Op.SUM):
        (terms,) = total.args
        is_fused = terms in fusion.inline or terms in group.nodes
        if (
            terms.op == Op.MULTIPLY
            and is_fused
            and total.shape == shape == terms.shape[:-1]
            and total.attrs["axis"] == len(shape)
        ):
            for axis in lines[1:]:
                if any(len(factor.shape) == len(terms.shape) and factor.shape[axis] == 1 for factor in terms.args):
                    return total, axis
    return None


class BlockSumKernel(Kernel):
    """Each column's sum over one block of rows. A piece is a panel of columns."""

    def _cut(self) -> None:
        self.pieces = self.lane_panels


class ScatterKernel(Kernel):
    """A piece is a row of the table. Each call reads every index, and adds those that are its own."""

    def _cut(self) -> None:
        self.pieces = self.shape[0]

    def _cost(self) -> float:
        return 2 * self.vectors(self.node) + 2 * math.prod(map(self.geometry.extent, self.node.args[0].shape))


def _heights(size: int, tallest: int) -> list[int]:
    """Cut `size` into the fewest tiles, as evenly as possible."""
    count = ceil_div(size, tallest)
    return [size // count + (tile < size % count) for tile in range(count)]


class ProductKernel(Kernel):
    """A matrix product and its epilogue. A piece is a tile: one panel wide, and a few lines high."""

    def _cut(self) -> None:
        geometry = self.geometry
        (self.product,) = self.group.having(Op.PRODUCT)
        self.vector_operand, self.scalar_operand = self.product.args
        self.inner = self.product.attrs["inner"]  # the axis of the scalar operand that is summed over
        self._find_groups()
        self.depth = self.scalar_operand.shape[self.inner]
        self.deepest = ceil_div(geometry.extent(self.depth), 2 if is_bfloat16(self.product) else 1)  # in 32-bit words
        self.inner_in_lanes = lane_of(self.scalar_operand) == self.inner
        self.parts = self.width // geometry.target.lanes
        # The last panel may need fewer registers across than the others: 79 rows are 48 and 32.
        extent = geometry.extent(self.shape[self.axis or 0])
        self.last_parts = ceil_div(extent - (self.lane_panels - 1) * self.width, geometry.target.lanes)
        lines = geometry.extent(self.scalar_operand.shape[self.across])
        run = lines if self.inner_in_lanes else geometry.width(lines)  # No tile straddles two panels.
        tallest = min(geometry.target.accumulators // self.parts, _TALLEST)
        self.heights = [h for at in range(0, lines, run) for h in _heights(min(run, lines - at), tallest)]
        self.pieces = len(self.heights) * (1 if self.sums_groups else self.groups)
        self.reloads = self.vector_operand.op == Op.RELOAD
        self.workspace = self.deepest * self.width if self.reloads else 0

    def _find_groups(self) -> None:
        """With groups, it is a product for each. A tile's lines run along the scalars' axis `across`."""
        self.groups = 1
        self.sums_groups = False
        self.group_axis: int | None = None  # of the scalars
        if is_grouped(self.product):
            sums_rows = self.scalar_operand.shape[self.inner] is ROWS
            self.groups = self.vector_operand.shape[0 if sums_rows else 1]
            self.sums_groups = len(self.shape) - is_blockwise(self.product) == 2
            if len(self.scalar_operand.shape) == 3:
                self.group_axis = 1 if sums_rows else 0
        (self.across,) = set(range(len(self.scalar_operand.shape))) - {self.inner, self.group_axis}

    def _cost(self) -> float:
        across = (self.lane_panels - 1) * self.parts + self.last_parts
        return super()._cost() + self.groups * sum(self.heights) * across * self.deepest


class BlockProductKernel(ProductKernel):
    """A product that sums over one block of rows."""


class LoadKernel(Kernel):
    """Gather a block of rows, and turn them so that they lie along the lanes."""

    def _cut(self) -> None:
        self.panels = self.panels if self.has_rows else 1

    def _cost(self) -> float:
        return 8 * self.vectors(self.node)


class ExportKernel(Kernel):
    """Write a value to an output array: at its rows' places, or at the step's."""

    def _cut(self) -> None:
        self.panels = self.panels if self.has_rows else 1

    def _cost(self) -> float:
        return 2.0 * math.prod(map(self.geometry.extent, self.shape))


class PackKernel(Kernel):
    """Transpose a matrix's storage in squares of one register a side."""

    def _cut(self) -> None:
        self.other = 2 if is_grouped(self.node) else 0 if self.axis else 1  # The pieces count along this axis.
        self.pieces = ceil_div(self.shape[self.other], self.geometry.target.lanes)

    def _cost(self) -> float:
        return 6 * self.vectors(self.node)


class PairKernel(Kernel):
    """Round a matrix to bfloat16, and pair its elements along the axis that a product sums over."""

    def _cut(self) -> None:
        (self.source,) = self.node.args
        self.paired: int = self.node.attrs["paired"]
        self.other = 0 if self.axis else 1  # The pieces count along this axis.
        self.pieces = ceil_div(self.shape[self.other], self.side(self.other))

    def side(self, axis: int) -> int:
        """How many elements along an axis are converted at once."""
        return 2 if axis == self.paired else 1

    def _cost(self) -> float:
        return 3 * self.vectors(self.source)


class PairLanesKernel(PairKernel):
    """Each line keeps its order, in half the room. A piece is a line."""


class PairLinesKernel(PairKernel):
    """Two lines become one. A piece is such a pair of lines."""


class PairPackKernel(PairKernel):
    """Pair the source's lanes, then transpose the words. A square of words covers 32 lanes of 16 lines."""

    def side(self, axis: int) -> int:
        return self.geometry.target.lanes * super().side(axis)


_KERNELS: dict[Op, type[Kernel]] = {
    Op.PRODUCT: ProductKernel,
    Op.LOAD: LoadKernel,
    Op.PACK: PackKernel,
    Op.EXPORT: ExportKernel,
    Op.SCATTER_ADD: ScatterKernel,
}


def kernel_for(group: Group, fusion: Fusion, geometry: Geometry) -> Kernel:
    first = group.nodes[0]
    kind: type[Kernel]
    if is_blockwise(first):
        kind = BlockProductKernel if group.having(Op.PRODUCT) else BlockSumKernel
    elif first.op == Op.PAIR and lane_of(first) != lane_of(first.args[0]):
        kind = PairPackKernel
    elif first.op == Op.PAIR:
        kind = PairLanesKernel if first.attrs["paired"] == lane_of(first) else PairLinesKernel
    else:
        kind = next((_KERNELS[node.op] for node in group.nodes if node.op in _KERNELS), MapKernel)
    if kind is MapKernel and _shared_factor(group, fusion):
        kind = SumTileKernel
    return kind(group, fusion, geometry)
