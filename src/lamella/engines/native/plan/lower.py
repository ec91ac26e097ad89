"""Rewrite a program into the operations that kernels exist for.

The new ones are `load` (gather a batch's rows), `pack` (the same matrix with its other axis along
the lanes), `pair` (a matrix in bfloat16), `product`, `copy`, `commit` (replace a state)
and `export` (write an output).

Values that cross between threads are kept few, by `_sum_by_blocks` and `_reload`. To overwrite what
another core has read, a core must take back each cache line, and between chiplets that is slow.
"""

import math
from typing import Any

from lamella import ops
from lamella.engines.native.plan.layout import Geometry, lane_of, natural_lane
from lamella.engines.precision import is_bfloat16
from lamella.ir.graph import Node, Shape, rewrite
from lamella.ir.shapes import fixed_size, row_axis
from lamella.ir.trace import ROWS, Program, Symbol


def lower(program: Program, geometry: Geometry) -> list[Node]:
    """The exports, then the commits."""
    roots = [Node("export", (node,), node.shape, name=name) for name, node in program.outputs.items()]
    roots += [Node("commit", (node,), node.shape, name=name) for name, node in program.updates.items()]
    if geometry.batch == 1:  # one row would fill a single lane, so put its features along the lanes
        roots = rewrite(roots, _single_row)
    roots = rewrite(rewrite(roots, _simplify), _arrange)
    if geometry.panels(ROWS) > 1:
        roots = rewrite(roots, lambda node: _sum_by_blocks(node, geometry))
    roots = rewrite(roots, lambda node: _reload(_pack_in_advance(node, program)))
    return rewrite(rewrite(roots, _pair_operands))


def _single_row(node: Node) -> Node:
    shape = tuple(size if isinstance(size, int) else 1 for size in node.shape)
    attrs = node.attrs | ({"shape": shape} if "shape" in node.attrs else {})
    return Node(node.op, node.args, shape, **attrs)


def _simplify(node: Node) -> Node:
    symbols = [Symbol(arg) for arg in node.args]
    if node.op == "power":
        return _power(*symbols).node
    if node.op == "einsum":
        return _einsum(symbols[0], symbols[1], node.attrs["spec"]).node
    if node.op == "scatter_add":  # into a matrix, so that the lanes never run along the destinations
        values, indices = symbols
        columns = fixed_size(node.shape[1:])
        flat = ops.reshape(values, (*indices.shape, columns)).node
        return _reshaped(Node(node.op, (flat, indices.node), (node.shape[0], columns), lane=1), node.shape)
    return node


def _power(base: Symbol, exponent: Symbol) -> Symbol:
    n = exponent.node.attrs["value"] if exponent.node.op == "constant" else math.nan
    if abs(n) == 0.5 or abs(n) in range(1, 9):
        result = ops.sqrt(base) if abs(n) == 0.5 else math.prod([base] * (int(abs(n)) - 1), start=base)
        return result if n > 0 else 1 / result
    size = ops.exp(exponent * ops.log(ops.abs(base)))
    whole = ops.equal(ops.floor(exponent), exponent)
    sign = ops.where(whole, 1 - 2 * (exponent - 2 * ops.floor(exponent * 0.5)), math.nan)
    signed = ops.where(base < 0, sign * size, size)
    return ops.where(ops.equal(exponent, 0) | ops.equal(base, 1), 1, signed)


def _einsum(a: Symbol, b: Symbol, spec: str) -> Symbol:
    """A broadcast product and a sum. They fuse, so the large product is never stored."""
    *terms, result = spec.replace("->", ",").split(",")
    letters = result + "".join(letter for letter in terms[0] if letter not in result)

    def spread(x: Symbol, term: str) -> Symbol:
        ordered = ops.transpose(x, [term.index(letter) for letter in letters if letter in term])
        return ops.reshape(ordered, [x.shape[term.index(c)] if c in term else 1 for c in letters])

    return ops.sum(spread(a, terms[0]) * spread(b, terms[1]), tuple(range(len(result), len(letters))))


def _arrange(node: Node) -> Node:
    """Choose which axis of each matrix lies along the lanes."""
    if node.op == "batch":
        return _load(node.shape, scale=1.0, **node.attrs)
    if node.op == "multiply" and node.args[1].op == "constant" and node.shape == node.args[0].shape:
        source = node.args[0]
        source = source.args[0] if source.op == "reshape" else source
        if source.op == "load" and source.attrs["scale"] == 1 and node.shape[:1] == source.shape[:1]:
            return _load(node.shape, **source.attrs | {"scale": node.args[1].attrs["value"]})
    if node.op == "reshape":
        return _reshaped(node.args[0], node.shape)
    if node.op == "matmul":
        return _product(node)
    if node.attrs.get("axes") == (1, 0) and row_axis(node.shape) is None and min(node.shape) > 1:
        return node.with_args((_along(node.args[0], 0),))
    if node.op == "commit" and not node.args[0].args:
        return node.with_args((Node("copy", node.args, node.shape),))
    return node


def _reshaped(node: Node, shape: Shape) -> Node:
    node = node.args[0] if node.op == "reshape" else node
    if node.shape == shape:
        return _along(node, natural_lane(shape))
    return Node("reshape", (node,), shape, shape=shape)


def _load(shape: Shape, **attrs: Any) -> Node:
    flat = (shape[0], fixed_size(shape[1:]))
    return _reshaped(Node("load", (), flat, **attrs), shape)


def _along(matrix: Node, lane: int | None) -> Node:
    if lane_of(matrix) == lane:
        return matrix
    return matrix.args[0] if matrix.op == "pack" else Node("pack", (matrix,), matrix.shape, lane=lane)


def _product(node: Node) -> Node:
    """product(vectors, scalars): lines of the first, times single elements of the second."""
    operands = []
    for matrix, inner in zip(node.args, (1, 0), strict=True):
        while matrix.op == "transpose":
            matrix, inner = matrix.args[0], matrix.attrs["axes"][inner]
        operands.append((matrix, inner))
    (vectors, across), (scalars, inner) = operands if natural_lane(node.shape) == 0 else operands[::-1]
    args = _along(vectors, 1 - across), _along(scalars, natural_lane(scalars.shape))
    return Node("product", args, node.shape, inner=inner, **node.attrs)


def _takes_input(product: Node) -> bool:
    """Whether its vectors are the input's rows, packed."""
    vectors = product.args[0]
    return vectors.op == "pack" and vectors.args[0].op == "load" and vectors.shape[0] is ROWS


def _sum_by_blocks(node: Node, geometry: Geometry) -> Node:
    """A small sum over the rows, as a sum for each block and then a sum of those.

    The block's thread then keeps its activations to itself. The blocks are the same for any number of threads.
    """
    blocks, keepdims = geometry.panels(ROWS), node.attrs.get("keepdims", False)
    if row_axis(node.shape) is not None or fixed_size(node.shape) == 1:
        return node
    if node.op == "sum" and node.args[0].shape[0] is ROWS and len(node.args[0].shape) == 2:
        each = Node("sum", node.args, (blocks, node.shape[-1]), axis=0, keepdims=True, blocks="each")
    elif node.op == "product" and row_axis(node.args[0].shape) is not None:
        vectors, scalars = (fixed_size(arg.shape) for arg in node.args)
        crossing = scalars + (0 if _takes_input(node) else vectors)  # for each row, if summed all at once
        if vectors * scalars > geometry.width(ROWS) * crossing:
            return node
        each = Node("product", node.args, (blocks, *node.shape), **node.attrs, blocks="each")
    else:
        return node
    return Node("sum", (each,), node.shape, axis=0, keepdims=keepdims, blocks="live")


def is_blockwise(node: Node) -> bool:
    """Whether its first axis counts the blocks of rows."""
    return node.attrs.get("blocks") == "each"


def _reload(node: Node) -> Node:
    """A product that sums over all the input's rows gathers them for itself, a panel at a time."""
    if node.op != "product" or "blocks" in node.attrs or not _takes_input(node):
        return node
    load = node.args[0].args[0]
    return node.with_args((Node("reload", (), load.shape, **load.attrs, lane=1), node.args[1]))


def _pack_in_advance(node: Node, program: Program) -> Node:
    """What no step changes is packed once, as the session stores it."""
    if node.op == "pack":
        source = node.args[0]
        if source.op == "array" or (source.op == "state" and source.attrs["name"] not in program.updates):
            return Node(source.op, (), source.shape, **source.attrs | node.attrs)
    return node


def _pair_operands(node: Node) -> Node:
    """A bfloat16 product reads two neighbours along its inner axis from each 32-bit word."""
    if not is_bfloat16(node):
        return node
    vectors, scalars = node.args
    vectors_inner = 0 if lane_of(vectors) == 1 else 1
    return node.with_args((_paired(vectors, vectors_inner), _paired(scalars, node.attrs["inner"])))


def _paired(matrix: Node, axis: int) -> Node:
    if matrix.op == "reload":  # The product converts the rows as it gathers them.
        return matrix
    source = matrix.args[0] if matrix.op == "pack" else matrix  # Pairs are packed in half as many moves.
    return Node("pair", (source,), matrix.shape, lane=lane_of(matrix), paired=axis)
