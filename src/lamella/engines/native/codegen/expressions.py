"""The code for a node's value at an index, with everything that is fused into it."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lamella.engines.native.codegen.builder import Int, Value, Variable
from lamella.engines.native.codegen.frame import Frame, Index, Lanes, flatten
from lamella.engines.native.codegen.vector_math import COMPARISONS, FUNCTIONS, at_most
from lamella.engines.native.plan.fuse import Fusion, Group
from lamella.engines.native.plan.layout import natural_lane
from lamella.engines.native.plan.lower import is_blockwise
from lamella.ir.graph import Node, Shape
from lamella.ir.trace import ROWS
from lamella.ops.dispatch import Size
from lamella.ops.names import Op
from lamella.ops.random import KEY_BITS, random_bits

_COMBINE = {Op.SUM: (FUNCTIONS[Op.ADD], 0.0), Op.MAX: (FUNCTIONS[Op.MAXIMUM], -math.inf)}


def _broadcast(index: Index, shape: Shape) -> Index:
    tail = index[len(index) - len(shape) :]
    return tuple(0 if size == 1 else entry for entry, size in zip(tail, shape, strict=True))


def replaced(index: Index, axis: int, entry: Int | Lanes) -> Index:
    return (*index[:axis], entry, *index[axis + 1 :])


class Expressions:
    def __init__(self, frame: Frame, fusion: Fusion, group: Group) -> None:
        self._frame = frame
        self._code = frame.code
        self._uses = fusion.uses
        self._computed = fusion.inline | set(group.nodes)
        self._known: dict[tuple[Node, Index], Value] = {}

    def given(self, node: Node, index: Index, value: Value) -> None:
        self._known[node, _broadcast(index, node.shape)] = value

    def value(self, node: Node, index: Index) -> Value:
        """`index` may belong to a larger shape that the node broadcasts to."""
        index = _broadcast(index, node.shape)
        if node not in self._computed:
            return self._frame.load(node, index)
        if (node, index) not in self._known:
            rule = getattr(self, f"_{node.op}", self._elementwise)
            self._known[node, index] = rule(node, index)
        return self._known[node, index]

    def table_row(self, node: Node, index: Index, count: int) -> Value:
        """A value used as an index, forced into its table. NaN gives 0."""
        value = self.value(node, index)
        whole = at_most(self._code.select(value > 0.0, value, 0.0), 2.0**30)
        position = self._code.least(whole.cast("fptosi", "i32" if value.wide else "i64"), self._frame.size(count - 1))
        assert isinstance(position, Value)
        return position

    # Arithmetic

    def _constant(self, node: Node, index: Index) -> Value:
        return self._code.constant(node.attrs["value"])

    def _column(self, node: Node, index: Index) -> Value:
        return self._code.load(
            self._code.parameter("ptr", "columns").at(self._frame.argument(node, node.attrs["index"]))
        )

    def _elementwise(self, node: Node, index: Index) -> Value:
        if node.op in COMPARISONS:
            return self._code.select(self._truth(node, index), 1.0, 0.0)
        return FUNCTIONS[node.op](*(self.value(arg, index) for arg in node.args))

    def _truth(self, node: Node, index: Index) -> Value:
        if node.op in COMPARISONS and node in self._computed:
            return COMPARISONS[node.op](*(self.value(arg, index) for arg in node.args))
        return self.value(node, index).differs(0.0)

    def _where(self, node: Node, index: Index) -> Value:
        condition, a, b = node.args
        return self._code.select(self._truth(condition, index), self.value(a, index), self.value(b, index))

    def _plus(self, other: Value, node: Node, index: Index, negated: bool = False) -> Value:
        """other ± node. A product that nothing else reads is added with no rounding in between."""
        if self._is_lone_product(node):
            a, b = (self.value(arg, index) for arg in node.args)
            return self._code.fma(-a if negated else a, b, other)
        return other - self.value(node, index) if negated else other + self.value(node, index)

    def _is_lone_product(self, node: Node) -> bool:
        return node.op == Op.MULTIPLY and node in self._computed and self._uses[node] == 1

    def _add(self, node: Node, index: Index) -> Value:
        a, b = sorted(node.args, key=self._is_lone_product)
        return self._plus(self.value(a, index), b, index)

    def _subtract(self, node: Node, index: Index) -> Value:
        return self._plus(self.value(node.args[0], index), node.args[1], index, negated=True)

    def _uniform(self, node: Node, index: Index) -> Value:
        row, *others = map(self._frame.positions, index)
        column = flatten(others, [self._frame.geometry.extent(size) for size in node.shape[1:]])
        seed, step = (self.value(arg, ()).cast("fptosi", "i32") for arg in node.args)
        bits = random_bits(seed, step, self._frame.argument(node, node.attrs["stream"]), row, column)
        return bits.cast("sitofp", "float") * 2.0**-KEY_BITS

    # Views change only the index.

    def _broadcast(self, node: Node, index: Index) -> Value:
        return self.value(node.args[0], index)

    def _transpose(self, node: Node, index: Index) -> Value:
        axes = node.attrs["axes"]
        return self.value(node.args[0], tuple(index[axes.index(axis)] for axis in range(len(axes))))

    def _slice(self, node: Node, index: Index) -> Value:
        axis = node.attrs["axis"]
        position = self._frame.positions(index[axis]) + self._frame.size(node.attrs["start"])
        return self.value(node.args[0], replaced(index, axis, position))

    def _concatenate(self, node: Node, index: Index) -> Value:
        axis = node.attrs["axis"]
        start = 0
        position = self._frame.positions(index[axis])
        for part in node.args:
            first, length = (n if isinstance(position, int) else self._frame.size(n) for n in (start, part.shape[axis]))
            within = self._code.clamp(position - first, length)
            value = self.value(part, replaced(index, axis, within))
            if start == 0 or (isinstance(position, int) and position >= start):
                result = value
            elif isinstance(position, Value):
                result = self._code.select(position >= first, value, result)
            start += part.shape[axis]
        return result

    def _take(self, node: Node, index: Index) -> Value:
        table, indices = node.args
        rank = len(indices.shape)
        return self.value(table, (self.table_row(indices, index[:rank], table.shape[0]), *index[rank:]))

    def _reshape(self, node: Node, index: Index) -> Value:
        source = node.args[0]
        result: list[Int | Lanes] = [0] * len(source.shape)
        for ours, theirs in _matching_axes(node.shape, source.shape):
            if len(ours) == len(theirs) == 1:
                result[theirs[0]] = index[ours[0]]
                continue
            flat = flatten([self._frame.positions(index[a]) for a in ours], [node.shape[a] for a in ours])
            for axis in theirs[:0:-1]:
                flat, result[axis] = flat // source.shape[axis], flat % source.shape[axis]
            result[theirs[0]] = flat
        return self.value(source, tuple(result))

    # Reductions

    def _reduction(self, node: Node, index: Index) -> Value:
        return self.reductions(node, [index])[0]

    _sum = _max = _reduction

    def reductions(self, node: Node, indices: list[Index]) -> list[Value]:
        """At several indices in one loop, so that what their terms have in common is computed once."""
        source = node.args[0]
        axis = node.attrs["axis"]
        if not node.attrs["keepdims"]:
            indices = [(*index[:axis], 0, *index[axis:]) for index in indices]
        if axis != natural_lane(source.shape):
            return self._down_lines(node, indices)
        spread = next((a for a, entry in enumerate(indices[0]) if isinstance(entry, Lanes)), None)
        code = self._code
        combine = _COMBINE[node.op][0]
        if spread is None:
            return [_fold_lanes(vector, combine) for vector in self._over_panels(node, indices)]
        lanes = indices[0][spread]  # Each lane of the result is a reduction of its own.
        assert isinstance(lanes, Lanes)
        squares = code.stack(f"[{len(indices) * code.lanes**2} x float]")
        results = code.stack(f"[{len(indices) * lanes.width} x float]")
        code.store(self._filled(0.0, len(indices) * lanes.width), results)
        start, stop = self._frame.span(source.shape[spread], lanes.panel)
        with self._loop(start, stop, code.lanes) as first:
            with self._loop(first, code.least(first + code.lanes, stop)) as position:
                vectors = self._over_panels(node, [replaced(index, spread, position) for index in indices])
                for line, vector in enumerate(vectors):
                    code.store(vector, squares.at((position - first) * code.lanes).at(line * code.lanes**2))
            with self._loop(0, len(indices)) as each:
                square = code.load(squares.at(each * code.lanes**2), code.lanes, changing=True)
                folded = _fold_each(square.parts[: source.shape[spread]], combine)
                code.store(folded, results.at(each * lanes.width).at(first - start))
        parts = self._frame.parts(lanes.width)
        return [code.load(results.at(line * lanes.width), parts, changing=True) for line in range(len(indices))]

    def _filled(self, number: float, width: int) -> Value:
        value = self._code.constant(number)
        return self._code.splat(value, self._frame.parts(width)) if width else value

    @contextmanager
    def _loop(self, start: Int, stop: Int, step: int = 1) -> Iterator[Int]:
        with self._code.loop(start, stop, step) as position:
            known = dict(self._known)
            yield position
            self._known = known

    def _accumulate(self, node: Node, total: Value, index: Index) -> Value:
        if node.op == Op.SUM:
            return self._plus(total, node.args[0], index)
        return FUNCTIONS[Op.MAXIMUM](total, self.value(node.args[0], index))

    def _down_lines(self, node: Node, indices: list[Index]) -> list[Value]:
        axis = node.attrs["axis"]
        width = max((entry.width for entry in indices[0] if isinstance(entry, Lanes)), default=0)
        totals = [Variable(self._filled(_COMBINE[node.op][1], width)) for _ in indices]
        count = self._live_panels(ROWS) if "blocks" in node.attrs else self._frame.size(node.args[0].shape[axis])
        with self._loop(0, count) as position:
            for total, index in zip(totals, indices, strict=True):
                total.set(self._accumulate(node, total.get(), replaced(index, axis, position)))
        return [total.get() for total in totals]

    def _live_panels(self, size: Size) -> Int:
        geometry = self._frame.geometry
        width = geometry.width(size)
        return 1 if geometry.panels(size) == 1 else (self._frame.live(size) + (width - 1)) // width

    def _over_panels(self, node: Node, indices: list[Index]) -> list[Value]:
        """Panel by panel, then register by register: one order on any thread. The lanes are still to combine."""
        code = self._code
        axis = node.attrs["axis"]
        size = node.args[0].shape[axis]
        width = self._frame.geometry.width(size)
        live = self._frame.live(size)
        combine, neutral = _COMBINE[node.op]

        def with_panel(before: Value, index: Index, panel: Int) -> Value:
            after = self._accumulate(node, before, replaced(index, axis, Lanes(panel, width)))
            return code.select(code.counting(self._frame.parts(width)) < live - panel * width, after, before)

        if is_blockwise(node):
            sums = [with_panel(self._filled(neutral, width), index, self._frame.panel) for index in indices]
        else:
            totals = [Variable(self._filled(neutral, width)) for _ in indices]
            with self._loop(0, self._live_panels(size)) as panel:
                for total, index in zip(totals, indices, strict=True):
                    total.set(with_panel(total.get(), index, panel))
            sums = [total.get() for total in totals]
        return [functools.reduce(combine, total.parts) for total in sums]


def _fold_each(vectors: list[Value], combine: Callable[[Value, Value], Value]) -> Value:
    """Lane i combines all the lanes of vector i. Each round joins neighbouring lanes, in two vectors at once."""
    code = vectors[0].code
    evens, odds = (range(first, 2 * code.lanes, 2) for first in (0, 1))
    for _ in range(code.lanes.bit_length() - 1):
        pairs = itertools.zip_longest(vectors[::2], vectors[1::2], fillvalue=vectors[-1])
        vectors = [combine(code.shuffle(a, b, evens), code.shuffle(a, b, odds)) for a, b in pairs]
    return vectors[0]


def _fold_lanes(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    code = vector.code
    distance = code.lanes
    while distance := distance // 2:
        vector = combine(vector, code.shuffle(vector, vector, [i ^ distance for i in range(code.lanes)]))
    return code.pure("float", [f"extractelement {vector}, i32 0"], False, vector.depth)


def _matching_axes(a: Shape, b: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes, in two shapes of one size, that hold the same elements."""
    axes_a, axes_b = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (a, b))
    while axes_a:
        run_a = [axes_a.pop(0)]
        run_b = [axes_b.pop(0)]
        while isinstance(a[run_a[0]], int):
            excess = math.prod(a[axis] for axis in run_a) - math.prod(b[axis] for axis in run_b)
            if excess == 0:
                break
            run, axes = (run_b, axes_b) if excess > 0 else (run_a, axes_a)
            run.append(axes.pop(0))
        yield run_a, run_b
