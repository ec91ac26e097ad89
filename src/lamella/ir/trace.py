"""The tracer: run array code on symbols, and get back the program that it spells."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from lamella.hints import Keywords
from lamella.ir.graph import Node, Shape, in_order, rewrite
from lamella.ir.shapes import result_shape
from lamella.ops.dispatch import Array, Origin, Size, Value
from lamella.ops.names import Op
from lamella.ops.operand import Operand
from lamella.ops.random import random_key

T = TypeVar("T")


class Symbol(Operand):
    """A value with a shape and no numbers. Operations on it are recorded."""

    priority = 1

    def __init__(self, node: Node) -> None:
        self.node = node
        self.shape = node.shape

    @classmethod
    def interpret(cls, op: Op, args: tuple[Array, ...], attrs: Keywords) -> "Symbol":
        nodes = tuple(map(as_node, args))
        if "shape" in attrs:
            attrs = attrs | {"shape": _as_shape(attrs["shape"])}
        shape = result_shape(op, [node.shape for node in nodes], attrs)
        if op in (Op.RESHAPE, Op.BROADCAST) and shape == nodes[0].shape:
            return Symbol(nodes[0])
        if "shape" in attrs:
            attrs["shape"] = shape
        return Symbol(Node(op, nodes, shape, **attrs))

    def origin(self) -> Origin:
        node = self.node
        # A constant goes back to being a number, so that a rule can work x² out as 2x.
        args = [arg.attrs["value"] if arg.op == Op.CONSTANT else Symbol(arg) for arg in node.args]
        return Origin(node.serial, node.op, args, node.attrs)

    def _has_no_numbers(self, *args: object, **options: object) -> NoReturn:
        raise TypeError(
            "A value being compiled has no numbers yet, so Python cannot branch on it or convert it. "
            "Use ops.where for a choice, and x.shape[0] for the number of rows."
        )

    __bool__ = __float__ = __len__ = __iter__ = __array__ = _has_no_numbers

    def __repr__(self) -> str:
        return f"Symbol({self.node})"


class _RowCount(Symbol):
    """The batch's row count: a size in shapes, and a number in arithmetic."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __repr__(self) -> str:
        return "rows"


ROWS = _RowCount(Node(Op.ROWS, (), ()))


def _as_shape(sizes: Sequence[Size]) -> Shape:
    return tuple(size if size is ROWS else operator.index(size) for size in sizes)


def as_node(value: Value) -> Node:
    if isinstance(value, Symbol):
        return value.node
    if isinstance(value, float | int) or np.ndim(value) == 0:
        return Node(Op.CONSTANT, (), (), value=float(value))
    array = np.array(value, dtype=np.float64)
    return Node(Op.ARRAY, (), array.shape, value=array)


def batch(name: str, row_shape: Sequence[int], dtype: DTypeLike = np.float32) -> Symbol:
    """A step's rows of the array `name`, which is stored as `dtype`."""
    return Symbol(Node(Op.BATCH, (), (ROWS, *_as_shape(row_shape)), name=name, dtype=np.dtype(dtype)))


def state(name: str, shape: Sequence[int]) -> Symbol:
    """An array that lasts from step to step, such as a weight."""
    return Symbol(Node(Op.STATE, (), _as_shape(shape), name=name))


def scalar(name: str) -> Symbol:
    """A number given anew for each step, such as the rate."""
    return Symbol(Node(Op.SCALAR, (), (), name=name))


def key() -> tuple[Symbol, Symbol]:
    """The key of a step's random numbers."""
    return scalar("seed"), scalar("position")


def key_scalars(seed: int, steps_done: Value) -> dict[str, Any]:
    """What `key` stands for after so many steps."""
    return dict(zip(("seed", "position"), random_key(seed, steps_done), strict=True))


@dataclass(frozen=True)
class Program:
    """One step. It reads a batch and the state, gives `outputs`, then replaces state by `updates`."""

    outputs: dict[str, Node]
    updates: dict[str, Node]
    _derived: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, outputs: Mapping[str, Value], updates: Mapping[str, Array] | None = None) -> "Program":
        return cls.as_traced(outputs, updates).shared()

    @classmethod
    def as_traced(cls, outputs: Mapping[str, Value], updates: Mapping[str, Array] | None = None) -> "Program":
        """With a node for each operation that was run. So its structure does not depend on its numbers."""
        return cls(*({k: as_node(v) for k, v in values.items()} for values in (outputs, updates or {})))

    def shared(self) -> "Program":
        """With equal nodes computed once."""
        return self.with_roots(rewrite(self.roots))

    @property
    def roots(self) -> list[Node]:
        return [*self.outputs.values(), *self.updates.values()]

    def with_roots(self, roots: list[Node]) -> "Program":
        count = len(self.outputs)
        return Program(
            dict(zip(self.outputs, roots[:count], strict=True)), dict(zip(self.updates, roots[count:], strict=True))
        )

    def derive(self, function: Callable[["Program"], T]) -> T:
        """`function(self)`, worked out once. The members of a bag open many sessions of one program."""
        if function not in self._derived:
            self._derived[function] = function(self)
        return self._derived[function]

    def nodes(self) -> list[Node]:
        return self.derive(_nodes_in_order)


def _nodes_in_order(program: Program) -> list[Node]:
    return in_order(program.roots)
