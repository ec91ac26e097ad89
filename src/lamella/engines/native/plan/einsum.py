"""An einsum as matrix products where its matrices are large enough, and otherwise as a product and a sum.

A layer on rows of shape (groups, k), such as the samples along a ray, is a matrix product for each group.
"""

import math

from lamella import ops
from lamella.ir.graph import Node
from lamella.ir.trace import ROWS
from lamella.ops import Array
from lamella.ops.dispatch import Size
from lamella.ops.names import Op

_SMALLEST_SIDE = 8  # A thinner matrix would not fill a tile, and its operands are better left fused.

Sizes = dict[str, Size]  # by the letter of each axis


def expanded(a: Array, b: Array, spec: str) -> Array:
    """Any einsum that is left is "rgk,[g]nk->rgn", "rgk,[g]kn->rgn" or "rgn,rgk->[g]nk", with rows r and groups g."""
    first, second, result = spec.replace("->", ",").split(",")
    sizes = dict(zip(first + second, a.shape + b.shape, strict=True))
    rows = next((letter for letter, size in sizes.items() if size is ROWS), None)
    product = None
    if rows and len(first) == len(result) == 3 and len(second) == 2 and _shares(second, first, rows):
        b, second = _for_each_group(b, second, first, sizes)
    elif rows and len(second) == len(result) == 3 and len(first) == 2 and _shares(first, second, rows):
        a, first = _for_each_group(a, first, second, sizes)
    if rows and rows not in result:
        product = _over_the_rows(a, first, b, second, result, rows, sizes)
    elif rows and rows not in second:
        product = _for_each_row(a, first, b, second, result, rows, sizes)
    elif rows and rows not in first:
        product = _for_each_row(b, second, a, first, result, rows, sizes)
    return _product_and_sum(a, first, b, second, result) if product is None else product


def _shares(term: str, other: str, rows: str) -> bool:
    return term[0] == rows and len(_letters(other, other, term)) == 2


def _for_each_group(x: Array, term: str, other: str, sizes: Sizes) -> tuple[Array, str]:
    """A matrix that all the groups share, repeated for each. What follows the product can then be fused with it."""
    groups = _letters(other, other, term)[:1]
    return ops.broadcast_to(x[:, None], [sizes[c] for c in term[0] + groups + term[1]]), term[0] + groups + term[1]


def _letters(term: str, within: str, outside: str = "") -> str:
    return "".join(letter for letter in term if letter in within and letter not in outside)


def _size(letters: str, sizes: Sizes) -> Size:
    return sizes[letters] if len(letters) == 1 else math.prod(sizes[letter] for letter in letters)


def _ordered(x: Array, term: str, letters: str) -> Array:
    return x if term == letters else ops.transpose(x, [term.index(letter) for letter in letters])


def _merged(x: Array, term: str, runs: list[str], sizes: Sizes) -> Array:
    """With one axis for each run of letters that is not empty."""
    return ops.reshape(_ordered(x, term, "".join(runs)), [_size(run, sizes) for run in runs if run])


def _parted(x: Array, letters: str, result: str, sizes: Sizes) -> Array:
    """The reverse of `_merged`."""
    return _ordered(ops.reshape(x, [sizes[letter] for letter in letters]), letters, result)


def _for_each_row(x: Array, term: str, w: Array, w_term: str, result: str, r: str, sizes: Sizes) -> Array | None:
    g = _letters(term, result, r)
    k = _letters(term, w_term, result)
    n = _letters(w_term, result, term)
    own = _letters(g, w_term)  # With these, each group has a matrix of its own.
    if own not in ("", g) or min(_size(k, sizes), _size(n, sizes)) < _SMALLEST_SIDE:
        return None
    x = _merged(x, term, [r, g, k], sizes)
    is_by_inputs = w_term.index(k[0]) < w_term.index(n[0])
    w = _merged(w, w_term, [own, k, n] if is_by_inputs else [own, n, k], sizes)
    if not g:
        return _parted(x @ (w if is_by_inputs else w.T), r + n, result, sizes)
    spec = f"rgk,{'g' * bool(own)}{'kn' if is_by_inputs else 'nk'}->rgn"
    return _parted(ops.einsum(spec, x, w), r + g + n, result, sizes)


def _over_the_rows(a: Array, first: str, b: Array, second: str, result: str, r: str, sizes: Sizes) -> Array | None:
    g = _letters(first, second, r)
    n = _letters(first, result, second)
    k = _letters(second, result, first)
    own = _letters(g, result)
    if own not in ("", g) or min(_size(k, sizes), _size(n, sizes)) < _SMALLEST_SIDE:
        return None
    if result.index(k[0]) < result.index(n[0]):  # The result then needs no transposing.
        return _over_the_rows(b, second, a, first, result, r, sizes)
    a = _merged(a, first, [r, g, n], sizes)
    b = _merged(b, second, [r, g, k], sizes)
    product = ops.einsum(f"rgn,rgk->{'g' * bool(own)}nk", a, b) if g else a.T @ b
    return _parted(product, own + n + k, result, sizes)


def _product_and_sum(a: Array, first: str, b: Array, second: str, result: str) -> Array:
    """They fuse, so the large product is never stored."""
    letters = result + _letters(first, first, result)

    def spread(x: Array, term: str) -> Array:
        ordered = ops.transpose(x, [term.index(letter) for letter in letters if letter in term])
        return ops.reshape(ordered, [x.shape[term.index(c)] if c in term else 1 for c in letters])

    return ops.sum(spread(a, first) * spread(b, second), tuple(range(len(result), len(letters))))


def is_grouped(node: Node) -> bool:
    """Whether it is a product, or a pack, of a matrix for each group."""
    return node.op in (Op.PRODUCT, Op.PACK) and len(node.args[0].shape) == 3
