"""One more interpreter of `ops`: a trace for one row, written out as loops in C.

What does not depend on the row is worked out now, and becomes a constant. A chain of elementwise operations becomes
one expression, and a transpose or a slice becomes arithmetic on indices. The rest is stored in one array on the stack.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from lamella.formats.c import text as c_text
from lamella.formats.c.source import Source
from lamella.ir.graph import Node, count_uses, rewrite
from lamella.ir.trace import as_node
from lamella.ops import Array
from lamella.ops.names import Op
from lamella.ops.reference import PRIMITIVES

Index = Sequence[str]  # a C expression for each axis
Shape = tuple[int, ...]

# {f} is the ending that makes a function of the C library take floats.
_FORMULAS = {
    Op.ADD: "({0} + {1})", Op.SUBTRACT: "({0} - {1})", Op.MULTIPLY: "({0} * {1})", Op.DIVIDE: "({0} / {1})",
    Op.POWER: "pow{f}({0}, {1})", Op.MAXIMUM: "larger{f}({0}, {1})", Op.MINIMUM: "smaller{f}({0}, {1})",
    Op.NEGATIVE: "(- {0})", Op.ABSOLUTE: "fabs{f}({0})", Op.FLOOR: "floor{f}({0})", Op.SQRT: "sqrt{f}({0})",
    Op.EXP: "exp{f}({0})", Op.LOG: "log{f}({0})", Op.TANH: "tanh{f}({0})", Op.ERF: "erf{f}({0})",
    Op.SIN: "sin{f}({0})", Op.COS: "cos{f}({0})", Op.STOP_GRADIENT: "{0}",
    Op.GREATER: "({0} > {1} ? 1.0{f} : 0.0{f})", Op.GREATER_EQUAL: "({0} >= {1} ? 1.0{f} : 0.0{f})",
    Op.EQUAL: "({0} == {1} ? 1.0{f} : 0.0{f})", Op.WHERE: "({0} != 0 ? {1} : {2})",
}  # fmt: skip
_LONGEST_EXPRESSION = 70  # characters; a longer one is stored, so that a line can be read
_LETTERS = "ijklmnpqrstu"


@dataclass(frozen=True)
class _Value:
    shape: Shape
    at: Callable[[Index], str]  # the C expression for one element
    array: str | None = None  # It is the name of a C array that holds the elements in order, if one does.
    is_free: bool = True  # Reading an element takes no arithmetic, so it may be read many times.


def _offset(shape: Shape, index: Index) -> str:
    terms = []
    for axis, position in enumerate(index):
        stride = math.prod(shape[axis + 1 :])
        if shape[axis] > 1 and position != "0":
            factor = f"({position})" if " " in position else position
            terms.append(position if stride == 1 else f"{factor} * {stride}")
    return " + ".join(terms) or "0"


def _in_array(name: str, shape: Shape) -> _Value:
    return _Value(shape, lambda index: f"{name}[{_offset(shape, index)}]", name)


def _broadcast(value: _Value, index: Index) -> str:
    return value.at(["0" if size == 1 else at for size, at in zip(value.shape[::-1], index[::-1], strict=False)][::-1])


def _with(index: Index, axis: int, position: str) -> Index:
    return [*index[:axis], position, *index[axis + 1 :]]


def _plus(position: str, start: int) -> str:
    return str(start) if position == "0" else f"{position} + {start}" if start else position


def _one_row(node: Node) -> Shape:
    return tuple(size if isinstance(size, int) else 1 for size in node.shape)


class Loops:
    """The body of one C function. `inputs` names the C array for each batch, and `state` gives the fixed arrays."""

    def __init__(
        self, source: Source, dtype: DTypeLike, inputs: Mapping[str, str], state: Mapping[str, np.ndarray]
    ) -> None:
        self._source = source
        self._dtype = np.dtype(dtype)
        self._type = c_text.C_TYPES[self._dtype.name]
        self._f = "f" if self._type == "float" else ""
        self._inputs = inputs
        self._fixed_state = state
        self._fixed: dict[Node, tuple[str, np.ndarray]] = {}  # a name for each, and its numbers
        self._values: dict[Node, _Value] = {}
        self._steps: list[str] = []
        self._sizes: dict[str, int] = {}  # of the arrays that lie in `work`

    def body(self, results: Mapping[str, Array]) -> list[str]:
        """The statements that put each traced result into the C array of its name."""
        roots = rewrite([as_node(result) for result in results.values()])
        for node, uses in count_uses(roots).items():
            if (fixed := self._folded(node)) is not None:
                self._fixed[node] = fixed
                continue
            value = self._computed(node)
            is_long = len(value.at(_LETTERS[: len(value.shape)])) > _LONGEST_EXPRESSION
            self._values[node] = self._stored(value) if is_long or (uses > 1 and not value.is_free) else value
        for name, root in zip(results, roots, strict=True):
            self._copy(self._value(root), _in_array(name, _one_row(root)).at)
        return self._with_memory()

    # Constants

    def _folded(self, node: Node) -> tuple[str, np.ndarray] | None:
        if node.op == Op.STATE:
            return node.attrs["name"], self._fixed_state[node.attrs["name"]].astype(self._dtype)
        if node.op in (Op.CONSTANT, Op.ARRAY, Op.ROWS):
            return "", np.asarray(node.attrs.get("value", 1))
        if node.op not in PRIMITIVES or node.op == Op.UNIFORM or not all(arg in self._fixed for arg in node.args):
            return None
        names, arrays = zip(*(self._fixed[arg] for arg in node.args), strict=True)
        attrs = node.attrs | ({"shape": _one_row(node)} if "shape" in node.attrs else {})
        with np.errstate(all="ignore"):
            result = PRIMITIVES[node.op](*(array.astype(self._dtype) for array in arrays), **attrs)
        return next(filter(None, names), ""), np.asarray(result)

    def _value(self, node: Node) -> _Value:
        if node not in self._values:
            array = self._fixed[node][1]
            if (array == array.flat[0]).all() or array.size == 1:
                literal = c_text.number(array.flat[0], self._type)
                self._values[node] = _Value(array.shape, lambda index: literal)
            else:
                self._values[node] = self._constant(node)
        return self._values[node]

    def _constant(self, node: Node) -> _Value:
        name, array = self._fixed[node]
        with np.errstate(over="ignore"):
            return _in_array(self._source.constant(name or "table", array.astype(self._dtype)), array.shape)

    # Statements

    def _loop(self, shape: Shape, statement: Callable[[Index], str]) -> None:
        index = ["0"] * len(shape)
        lines: list[str] = []
        for letter, axis in zip(_LETTERS, (axis for axis, size in enumerate(shape) if size != 1), strict=False):
            index[axis] = letter
            lines.append("    " * len(lines) + f"for (int32_t {letter} = 0; {letter} < {shape[axis]}; {letter}++)")
        self._steps.append("\n".join([*lines, "    " * len(lines) + statement(index)]))

    def _copy(self, value: _Value, target: Callable[[Index], str]) -> None:
        self._loop(value.shape, lambda index: f"{target(index)} = {value.at(index)};")

    def _new(self, kind: str, shape: Shape) -> _Value:
        name = f"{kind}_{len(self._sizes) + 1}"
        self._sizes[name] = math.prod(shape)
        return _in_array(name, shape)

    def _stored(self, value: _Value) -> _Value:
        if value.array:
            return value
        stored = self._new("values", value.shape)
        self._copy(value, stored.at)
        return stored

    def _free(self, node: Node) -> _Value:
        value = self._value(node)
        return value if value.is_free else self._stored(value)

    def _array(self, node: Node) -> str | None:
        return (self._constant(node) if node in self._fixed else self._stored(self._value(node))).array

    def _with_memory(self) -> list[str]:
        """Each array takes the first gap in `work` that is free from its first statement to its last."""
        mentions = [[word for word in re.findall(r"\w+", step) if word in self._sizes] for step in self._steps]
        last = {name: number for number, names in enumerate(mentions) for name in names}
        taken: dict[str, range] = {}
        lines = []
        most = 0
        for number, (step, names) in enumerate(zip(self._steps, mentions, strict=True)):
            for name in (name for name in names if name not in taken):
                start = 0
                for span in sorted(taken.values(), key=lambda span: span.start):
                    if span.start < start + self._sizes[name]:
                        start = span.stop
                taken[name] = range(start, start + self._sizes[name])
                most = max(most, taken[name].stop)
                lines += ["", f"{self._type} *const {name} = work + {start};"]
            lines.append(step)
            taken = {name: span for name, span in taken.items() if last[name] > number}
        self._source.stack_bytes += most * self._dtype.itemsize
        return [f"{self._type} work[{most}];", *lines] if most else lines

    # Operations

    def _computed(self, node: Node) -> _Value:
        shape = _one_row(node)
        attrs = node.attrs
        match node.op:
            case Op.BATCH:
                return _in_array(self._inputs[attrs["name"]], shape)
            case op if op in _FORMULAS:
                return self._elementwise(node)
            case Op.MATMUL | Op.EINSUM:
                return self._product(node, attrs.get("spec", "ik,kj->ij"))
            case Op.SUM | Op.MAX:
                return self._reduction(node)
            case Op.TRANSPOSE:
                x = self._value(node.args[0])
                order = np.argsort(attrs["axes"]).tolist()
                return _Value(shape, lambda index: x.at([index[axis] for axis in order]), None, x.is_free)
            case Op.RESHAPE:
                return self._reshaped(node.args[0], shape)
            case Op.BROADCAST:
                x = self._free(node.args[0])
                return _Value(shape, lambda index: _broadcast(x, index))
            case Op.SLICE:
                x = self._value(node.args[0])
                axis = attrs["axis"]
                start = attrs["start"]
                return _Value(shape, lambda index: x.at(_with(index, axis, _plus(index[axis], start))), None, x.is_free)
            case Op.CONCATENATE:
                return self._joined(node)
            case Op.TAKE:
                return self._taken(node)
            case Op.INTERPOLATE:
                x = self._value(node.args[0])
                knots, heights = map(self._array, node.args[1:])
                count = node.args[1].shape[1]
                call = f"interpolated{self._f}({{0}}, {knots} + {{1}} * {count}, {heights} + {{1}} * {count}, {count})"
                return self._stored(_Value(shape, lambda index: call.format(x.at(index), index[1])))
        raise ValueError(f"A network that uses {node.op.value!r} in evaluation cannot be exported.")

    def _elementwise(self, node: Node) -> _Value:
        shape = _one_row(node)
        formula = _FORMULAS[node.op]
        if node.op == Op.EQUAL and node.args[0] is node.args[1]:  # A compiler would warn of a self-comparison.
            formula = "(isnan({0}) ? 0.0{f} : 1.0{f})"
        args = [
            self._value(arg) if math.prod(_one_row(arg)) == math.prod(shape) else self._free(arg) for arg in node.args
        ]
        return _Value(
            shape, lambda index: formula.format(*(_broadcast(x, index) for x in args), f=self._f), None, False
        )

    def _product(self, node: Node, spec: str) -> _Value:
        """The result's last axis runs innermost, which lets a compiler use vectors without reordering a sum."""
        left, right, kept = spec.replace("->", ",").split(",")
        a, b = map(self._free, node.args)
        sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
        order = [*kept[:-1], *(letter for letter in sizes if letter not in kept), *kept[-1:]]
        result = self._new("product", _one_row(node))

        def statement(index: Index) -> str:
            into, of_a, of_b = ([index[order.index(letter)] for letter in term] for term in (kept, left, right))
            return f"{result.at(into)} += {a.at(of_a)} * {b.at(of_b)};"

        self._loop(result.shape, lambda index: f"{result.at(index)} = 0;")
        self._loop(tuple(sizes[letter] for letter in order), statement)
        return result

    def _reduction(self, node: Node) -> _Value:
        x = self._value(node.args[0])
        kept = tuple(1 if axis == node.attrs["axis"] else size for axis, size in enumerate(x.shape))
        result = self._new(node.op.value, kept)
        step = "{0} += {1};" if node.op == Op.SUM else f"{{0}} = larger{self._f}({{0}}, {{1}});"
        self._loop(kept, lambda index: f"{result.at(index)} = {0 if node.op == Op.SUM else '-INFINITY'};")
        self._loop(x.shape, lambda index: step.format(result.at(index), x.at(index)))
        return _in_array(str(result.array), _one_row(node))

    def _reshaped(self, node: Node, shape: Shape) -> _Value:
        x = self._value(node)
        if x.array or [size for size in shape if size != 1] != [size for size in x.shape if size != 1]:
            return _in_array(str(self._stored(x).array), shape)

        def at(index: Index) -> str:
            moving = (position for position, size in zip(index, shape, strict=True) if size != 1)
            return x.at(["0" if size == 1 else next(moving) for size in x.shape])

        return _Value(shape, at, None, x.is_free)

    def _joined(self, node: Node) -> _Value:
        axis = node.attrs["axis"]
        result = self._new("joined", _one_row(node))

        def from_position(start: int) -> Callable[[Index], str]:
            return lambda index: result.at(_with(index, axis, _plus(index[axis], start)))

        start = 0
        for part in (self._value(arg) for arg in node.args if 0 not in _one_row(arg)):
            self._copy(part, from_position(start))
            start += part.shape[axis]
        return result

    def _taken(self, node: Node) -> _Value:
        """An index outside its table gives NaN."""
        table = self._free(node.args[0])
        axes = len(node.args[1].shape)
        if node.args[1] in self._fixed:
            numbers = self._fixed[node.args[1]][1].astype(np.int32)
            rows = _in_array(self._source.constant("positions", numbers), numbers.shape)
            return _Value(_one_row(node), lambda index: table.at([rows.at(index[:axes]), *index[axes:]]))
        rows = self._free(node.args[1])

        def at(index: Index) -> str:
            row = rows.at(index[:axes])
            return f"(is_index({row}, {table.shape[0]}) ? {table.at([f'(int32_t){row}', *index[axes:]])} : NAN)"

        return _Value(_one_row(node), at, None, False)
