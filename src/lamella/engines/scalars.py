"""Arithmetic on per-step numbers, lifted out of the step.

Adam's 1 − βᵗ or a mean's 1 / rows depend on no array. They are computed here, for all steps at once
and in float64, and the step reads the results from a table. So they lose no precision, and the
constants in them are no part of the compiled code.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lamella.hints import Floats, Reals
from lamella.ir.graph import Node, in_order, rewrite
from lamella.ir.trace import Program
from lamella.ops.names import Op
from lamella.ops.reference import ELEMENTWISE

_OPERATORS = {Op.ADD: "+", Op.SUBTRACT: "-", Op.MULTIPLY: "*", Op.DIVIDE: "/"}
_ON_FLOATS: dict[Op, Callable[..., float]] = {
    Op.POWER: math.pow,
    Op.GREATER: operator.gt,
    Op.GREATER_EQUAL: operator.ge,
}


def _power(base: Any, exponent: Any) -> Floats:
    """Adam's βᵗ underflows in a long run, and NumPy then takes twenty times as long to give the zero."""
    if np.ndim(base) == 0 and 0 < base < 1 and np.ndim(exponent):
        underflows = exponent * math.log(base) < -700
        return np.power(base, exponent, out=np.zeros(len(exponent)), where=~underflows)
    return np.power(base, exponent)


class StepScalars:
    """Splits a program into `program`, whose `column` leaves read a table, and that table's formulas."""

    def __init__(self, program: Program) -> None:
        self._lifted: set[Node] = set()
        self._columns: dict[Node, Node] = {}
        self._inverses: dict[Node, Node] = {}
        roots = rewrite(program.roots, self._lift)
        self.program = program.with_roots([self._column(root) for root in roots])
        self._formulas = in_order(self._columns)
        self.count = len(self._columns)

    def _lift(self, node: Node) -> Node:
        from_numbers = all(arg in self._lifted or arg.op == Op.CONSTANT for arg in node.args)
        if node.op in (Op.SCALAR, Op.ROWS) or (node.op in ELEMENTWISE and from_numbers):
            self._lifted.add(node)
        elif node.op == Op.DIVIDE and node.args[1] in self._lifted:  # multiplying is far quicker
            one = Node(Op.CONSTANT, (), (), value=1.0)
            inverse = self._inverses.setdefault(node.args[1], Node(Op.DIVIDE, (one, node.args[1]), ()))
            self._lifted.add(inverse)
            return Node(Op.MULTIPLY, (node.args[0], self._column(inverse)), node.shape)
        elif not self._lifted.isdisjoint(node.args):
            return node.with_args(tuple(map(self._column, node.args)))
        return node

    def _column(self, node: Node) -> Node:
        if node not in self._lifted:
            return node
        return self._columns.setdefault(node, Node(Op.COLUMN, (), (), index=len(self._columns)))

    @functools.cached_property
    def row(self) -> Callable[[int, Mapping[str, float]], tuple[float, ...]]:
        """One row of the table, from the row count and the scalars. Python floats are far quicker than NumPy's.

        The source holds only numbered names. Unlike NumPy's, Python's arithmetic may raise an error.
        """
        names = {node: f"v{number}" for number, node in enumerate(self._formulas)}
        known: dict[str, Any] = {}
        lines = ["def row(rows, scalars):"]
        for node, name in names.items():
            args = [names[arg] for arg in node.args]
            if node.op in _OPERATORS:
                lines.append(f" {name} = {args[0]} {_OPERATORS[node.op]} {args[1]}")
            elif node.op == Op.ROWS:
                lines.append(f" {name} = rows")
            elif node.op == Op.CONSTANT:
                known[name] = node.attrs["value"]
            elif node.op == Op.SCALAR:
                known[f"key_{name}"] = node.attrs["name"]
                lines.append(f" {name} = scalars[key_{name}]")
            else:
                known[f"function_{name}"] = _ON_FLOATS.get(node.op) or ELEMENTWISE[node.op]
                lines.append(f" {name} = function_{name}({', '.join(args)})")
        lines.append(f" return ({''.join(f'{names[node]}, ' for node in self._columns)})")
        exec("\n".join(lines), known)
        return known["row"]

    def table(self, rows: Reals, scalars: Mapping[str, ArrayLike], dtype: np.dtype) -> Reals:
        """The (steps, columns) table, given each step's row count."""
        values: dict[Node, ArrayLike] = {}
        with np.errstate(all="ignore"):
            for node in self._formulas:
                if node.op == Op.ROWS:
                    values[node] = rows.astype(np.float64)
                elif node.op == Op.SCALAR:
                    name = node.attrs["name"]
                    values[node] = np.asarray(scalars[name] if name in scalars else node.attrs["value"], np.float64)
                elif node.op == Op.CONSTANT:
                    values[node] = node.attrs["value"]
                else:
                    function = _power if node.op == Op.POWER else ELEMENTWISE[node.op]
                    values[node] = function(*(values[arg] for arg in node.args))
            # Most columns hold one number. They are filled row by row, which is far quicker than going down each.
            columns = [values[node] for node in self._columns]
            table = np.tile(np.array([0 if np.ndim(column) else column for column in columns], dtype), (len(rows), 1))
            for number, column in enumerate(columns):
                if np.ndim(column):
                    table[:, number] = column
        return table
