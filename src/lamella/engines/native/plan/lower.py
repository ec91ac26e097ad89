"""Rewrite a program into the operations that kernels exist for.

Values that cross between threads are kept few, by `sum_by_blocks` and `reload_rows`. To overwrite what
another core has read, a core must take back each cache line, and between chiplets that is slow.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from lamella import ops
from lamella.engines.native.plan import einsum
from lamella.engines.native.plan.costs import EXTRA_KERNELS, PACKING_WEIGHTS, UNFUSED_EPILOGUE
from lamella.engines.native.plan.layout import Geometry, lane_of, natural_lane
from lamella.engines.precision import is_bfloat16
from lamella.ir import debug
from lamella.ir.graph import Node, Shape, rewrite
from lamella.ir.shapes import fixed_size, row_axis
from lamella.ir.trace import ROWS, Program, Symbol, as_node
from lamella.ops import Array
from lamella.ops.functions import sum_of_ramps
from lamella.ops.names import Op

REMAINDER = " (remainder)"  # After a state's name, it stands for what float32 leaves out of its values.
_LONG_ROW = 64  # columns
_FEWEST_LINES = 3  # A lower tile takes no less time, because it waits for its loads.


@dataclass(frozen=True)
class _Setting:
    """What a pass may know besides the node."""

    program: Program
    geometry: Geometry


def lower(program: Program, geometry: Geometry) -> list[Node]:
    """The exports, then the commits, after every pass in `PASSES`."""
    roots = [Node(Op.EXPORT, (node,), node.shape, name=name) for name, node in program.outputs.items()]
    roots += [Node(Op.COMMIT, (node,), node.shape, name=name) for name, node in program.updates.items()]
    debug.check("the traced program", roots)
    for rule in PASSES:
        roots = rewrite(roots, functools.partial(rule, setting=_Setting(program, geometry)))
        debug.check(f"after {rule.__name__}", roots)
    return roots


def split_interpolation(node: Node, setting: _Setting) -> Node:
    """Ranks as a sum of ramps. Inputs in float64 come as two float32 parts, so that close knots stay apart."""
    if node.op != Op.INTERPOLATE:
        return node
    x, knots, values = node.args
    if (x.op, knots.op) != (Op.BATCH, Op.STATE) or x.attrs["dtype"] != np.float64:
        return as_node(sum_of_ramps(*map(Symbol, node.args)))
    x_rest = Node(Op.BATCH, (), x.shape, **x.attrs, remainder=True)
    knots_rest = Node(Op.STATE, (), knots.shape, name=knots.attrs["name"] + REMAINDER)
    return as_node(sum_of_ramps(*map(Symbol, (x, knots, values, x_rest, knots_rest))))


def single_row(node: Node, setting: _Setting) -> Node:
    """One row would fill a single lane, so its features go along the lanes instead."""
    if setting.geometry.batch > 1:
        return node
    shape = tuple(size if isinstance(size, int) else 1 for size in node.shape)
    attrs = node.attrs | ({"shape": shape} if "shape" in node.attrs else {})
    return Node(node.op, node.args, shape, **attrs)


def expand(node: Node, setting: _Setting) -> Node:
    """Write powers and einsums with simpler operations."""
    symbols = [Symbol(arg) for arg in node.args]
    if node.op == Op.POWER:
        return as_node(_power(*symbols))
    if node.op == Op.EINSUM:
        return as_node(einsum.expanded(symbols[0], symbols[1], node.attrs["spec"]))
    if node.op == Op.SCATTER_ADD:  # into a matrix, so that the lanes never run along the destinations
        values, indices = symbols
        columns = fixed_size(node.shape[1:])
        flat = as_node(ops.reshape(values, (*indices.shape, columns)))
        return _reshaped(Node(node.op, (flat, indices.node), (node.shape[0], columns), lane=1), node.shape)
    return node


def _power(base: Array, exponent: Symbol) -> Array:
    n = exponent.node.attrs["value"] if exponent.node.op == Op.CONSTANT else math.nan
    if n == 0:
        return 1 + 0 * ops.equal(base, 0)
    if abs(n) == 0.5 or abs(n) in range(1, 9):
        result = ops.sqrt(base) if abs(n) == 0.5 else math.prod([base] * (int(abs(n)) - 1), start=base)
        return result if n > 0 else 1 / result
    size = ops.exp(exponent * ops.log(ops.abs(base)))
    whole = ops.equal(ops.floor(exponent), exponent)
    sign = ops.where(whole, 1 - 2 * (exponent - 2 * ops.floor(exponent * 0.5)), math.nan)
    signed = ops.where(base < 0, sign * size, size)
    return ops.where(ops.equal(exponent, 0) | ops.equal(base, 1), 1, signed)


def choose_lanes(node: Node, setting: _Setting) -> Node:
    """Choose which axis of each matrix lies along the lanes."""
    if node.op == Op.BATCH:
        return _load(node.shape, scale=1.0, **node.attrs)
    if node.op == Op.MULTIPLY and node.args[1].op == Op.CONSTANT and node.shape == node.args[0].shape:
        source = node.args[0]
        source = source.args[0] if source.op == Op.RESHAPE else source
        if source.op == Op.LOAD and source.attrs["scale"] == 1 and node.shape[:1] == source.shape[:1]:
            return _load(node.shape, **source.attrs | {"scale": node.args[1].attrs["value"]})
    if node.op == Op.RESHAPE:
        return _reshaped(node.args[0], node.shape)
    if node.op == Op.MATMUL:
        return _product(node, setting)
    if node.op == Op.EINSUM:
        return _grouped_product(node)
    if node.attrs.get("axes") == (1, 0) and row_axis(node.shape) is None and min(node.shape) > 1:
        return node.with_args((_along(node.args[0], 0),))
    if node.op == Op.COMMIT and not node.args[0].args:
        return node.with_args((Node(Op.COPY, node.args, node.shape),))
    return node


def _reshaped(node: Node, shape: Shape) -> Node:
    node = node.args[0] if node.op == Op.RESHAPE else node
    if node.shape == shape:
        return _along(node, natural_lane(shape))
    return Node(Op.RESHAPE, (node,), shape, shape=shape)


def _load(shape: Shape, **attrs: object) -> Node:
    flat = (shape[0], fixed_size(shape[1:]))
    return _reshaped(Node(Op.LOAD, (), flat, **attrs), shape)


def _along(matrix: Node, lane: int | None) -> Node:
    if lane_of(matrix) == lane:
        return matrix
    source = _unpacked(matrix)
    return source if source is not matrix else Node(Op.PACK, (matrix,), matrix.shape, lane=lane)


def _unpacked(matrix: Node) -> Node:
    """What a pack was made from. A row-major product keeps its pack, since no other kernel can read it."""
    return matrix.args[0] if matrix.op == Op.PACK and not is_row_major(matrix.args[0]) else matrix


def _product(node: Node, setting: _Setting) -> Node:
    """product(vectors, scalars): lines of the first, times single elements of the second."""
    operands = []
    for matrix, inner in zip(node.args, (1, 0), strict=True):
        while matrix.op == Op.TRANSPOSE:
            matrix, inner = matrix.args[0], matrix.attrs["axes"][inner]
        operands.append((matrix, inner))
    usual = natural_lane(node.shape)
    row_major = node.shape[0] is ROWS and _is_faster_row_major(node, *operands[1], setting)
    (vectors, across), (scalars, inner) = operands if usual == 0 and not row_major else operands[::-1]
    args = _along(vectors, 1 - across), _along(scalars, natural_lane(scalars.shape))
    if row_major:
        return _along(Node(Op.PRODUCT, args, node.shape, inner=inner, lane=1, **node.attrs), usual)
    return Node(Op.PRODUCT, args, node.shape, inner=inner, **node.attrs)


def _grouped_product(node: Node) -> Node:
    """A product for each group, from one of the einsums that `expand` leaves."""
    first, second = node.args
    if node.shape[0] is not ROWS:  # It sums over the rows. Each group's rows are packed together.
        _, groups, columns = second.shape
        return Node(Op.PRODUCT, (Node(Op.PACK, (second,), (groups, ROWS, columns), lane=2), first), node.shape, inner=0)
    inner = node.attrs["spec"].split(",")[1].index("k")
    while second.op == Op.TRANSPOSE and len(second.shape) == 2:
        second, inner = second.args[0], second.attrs["axes"][inner]
    return Node(Op.PRODUCT, (first, _along(second, natural_lane(second.shape))), node.shape, inner=inner)


def _is_faster_row_major(node: Node, weights: Node, inner: int, setting: _Setting) -> bool:
    """Whether the features should lie along the lanes, because the rows would leave too many lanes empty.

    The result must then be packed before its epilogue, and the weights may need packing too.
    """
    geometry = setting.geometry
    depth = weights.shape[inner]
    features = node.shape[1]
    if geometry.panels(ROWS) > 1 or not isinstance(depth, int) or min(depth, features) == 1:
        return False
    words = depth / 2 if is_bfloat16(node) else depth
    usual = features * words * geometry.line_cost(ROWS)
    row_major = max(geometry.batch, _FEWEST_LINES) * words * geometry.line_cost(features)
    row_major += EXTRA_KERNELS + UNFUSED_EPILOGUE * features * geometry.line_cost(ROWS)
    stored = _unpacked(weights)
    if lane_of(stored) == inner and _is_fixed(stored, setting.program):
        # Fixed weights are packed once, for nothing. But a TrainStep and its live network copy them in at each call,
        # which is slow once they are packed. Their batches fill a vector, so only smaller batches are let through.
        return geometry.batch < geometry.target.lanes and row_major < usual
    if lane_of(stored) == inner:
        row_major += PACKING_WEIGHTS[node.attrs.get("precision", "float32")] * features * words / geometry.target.lanes
    return row_major < usual


def _is_fixed(node: Node, program: Program) -> bool:
    """Whether it is a state that no step changes."""
    return node.op == Op.STATE and node.attrs["name"] not in program.updates


def _takes_input(product: Node) -> bool:
    """Whether its vectors are the input's rows, packed."""
    vectors = product.args[0]
    return vectors.op == Op.PACK and vectors.args[0].op == Op.LOAD and vectors.shape[0] is ROWS


def sum_by_blocks(node: Node, setting: _Setting) -> Node:
    """A small sum over the rows, as a sum for each block and then a sum of those.

    The block's thread then keeps its activations to itself. The blocks are the same for any number of threads.
    """
    geometry = setting.geometry
    blocks = geometry.panels(ROWS)
    keepdims = node.attrs.get("keepdims", False)
    if blocks == 1 or row_axis(node.shape) is not None or fixed_size(node.shape) == 1:
        return node
    if node.op == Op.SUM and node.args[0].shape[0] is ROWS and len(node.args[0].shape) == 2:
        each = Node(Op.SUM, node.args, (blocks, node.shape[-1]), axis=0, keepdims=True, blocks="each")
    elif node.op == Op.PRODUCT and row_axis(node.args[0].shape) is not None:
        vectors, scalars = (fixed_size(arg.shape) for arg in node.args)
        crossing = scalars + (0 if _takes_input(node) else vectors)  # for each row, if summed all at once
        words = crossing / 2 if is_bfloat16(node) else crossing
        if fixed_size(node.shape) > geometry.width(ROWS) * words:
            return node
        each = Node(Op.PRODUCT, node.args, (blocks, *node.shape), **node.attrs, blocks="each")
    else:
        return node
    return Node(Op.SUM, (each,), node.shape, axis=0, keepdims=keepdims, blocks="live")


def is_blockwise(node: Node) -> bool:
    """Whether its first axis counts the blocks of rows."""
    return node.attrs.get("blocks") == "each"


def is_row_major(node: Node) -> bool:
    """Whether it is a product over rows that has its features along the lanes."""
    return node.op == Op.PRODUCT and "lane" in node.attrs


def reload_rows(node: Node, setting: _Setting) -> Node:
    """A product that sums over all the input's rows gathers them for itself, a panel at a time."""
    if node.op != Op.PRODUCT or "blocks" in node.attrs or not _takes_input(node):
        return node
    load = node.args[0].args[0]
    return node.with_args((Node(Op.RELOAD, (), load.shape, **load.attrs, lane=1), node.args[1]))


def pack_in_advance(node: Node, setting: _Setting) -> Node:
    """What no step changes is packed once, as the session stores it."""
    if node.op == Op.PACK and _is_fixed(source := node.args[0], setting.program):
        return Node(source.op, (), source.shape, **source.attrs | node.attrs)
    return node


def pair_operands(node: Node, setting: _Setting) -> Node:
    """A bfloat16 product reads two neighbours along its inner axis from each 32-bit word."""
    if not is_bfloat16(node):
        return node
    vectors, scalars = node.args
    vectors_inner = 0 if lane_of(vectors) == 1 else 1
    if vectors.op == Op.LOAD and vectors.shape[0] is ROWS and vectors_inner == 1 and vectors.shape[1] >= _LONG_ROW:
        # Pairs are transposed in half as many moves. The gradient reloads such long rows, so it needs no other copy.
        paired = Node(Op.LOAD, (), vectors.shape, **vectors.attrs, paired=1)
    else:
        paired = _paired(vectors, vectors_inner)
    return node.with_args((paired, _paired(scalars, node.attrs["inner"])))


def _paired(matrix: Node, axis: int) -> Node:
    if matrix.op == Op.RELOAD:  # The product converts the rows as it gathers them.
        return matrix
    source = _unpacked(matrix)  # Pairs are packed in half as many moves.
    return Node(Op.PAIR, (source,), matrix.shape, lane=lane_of(matrix), paired=axis)


def share_results(node: Node, setting: _Setting) -> Node:
    """Any rewrite computes equal nodes once. This one does so for those that the last pass made."""
    return node


PASSES = (
    split_interpolation,
    single_row,
    expand,
    choose_lanes,
    sum_by_blocks,
    pack_in_advance,
    reload_rows,
    pair_operands,
    share_results,
)
