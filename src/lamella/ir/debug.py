"""A printer and a verifier for programs. With LAMELLA_DEBUG=1, the compiler runs both after each pass."""

import os
import sys
from collections import Counter

from lamella.ir.graph import Node, in_order
from lamella.ir.shapes import result_shape, row_axis
from lamella.ops.names import LEAVES, Op
from lamella.ops.reference import PRIMITIVES

_LAYOUT_ATTRIBUTES = ("lane", "precision")  # They say how a value is stored or computed, and leave its shape alone.
_ONE_ARGUMENT = (Op.PACK, Op.PAIR, Op.COPY, Op.COMMIT, Op.EXPORT)


class InvalidProgramError(AssertionError):
    """A pass has made a program that cannot be right."""


def is_on() -> bool:
    return os.environ.get("LAMELLA_DEBUG", "0") not in ("", "0")


def listing(roots: list[Node]) -> str:
    """One line for each node, such as "%3 = add[rows, 4] %1 %2"."""
    numbers = {node: f"%{number}" for number, node in enumerate(in_order(roots))}
    lines = []
    for node, name in numbers.items():
        shown = {key: value for key, value in node.attrs.items() if key != "shape" and node.op != Op.ARRAY}
        words = [numbers[arg] for arg in node.args] + [f"{key}={value}" for key, value in shown.items()]
        lines.append(" ".join([name, "=", repr(node), *words]))
    return "\n".join(lines)


def _problem(node: Node) -> str | None:
    if (node.op in LEAVES) != (not node.args):
        return "only a leaf has no arguments"
    if any(arg.op in (Op.COMMIT, Op.EXPORT) for arg in node.args):
        return "nothing may read a commit or an export"
    if node.op in _ONE_ARGUMENT and [Counter(arg.shape) for arg in node.args] != [Counter(node.shape)]:
        return "it must have the sizes of its one argument"
    if node.op == Op.COMMIT and row_axis(node.shape) is not None:
        return "a state has no batch axis"
    if node.op == Op.PRODUCT:
        vectors, scalars = (arg.shape for arg in node.args)
        if scalars[node.attrs["inner"]] not in vectors or not set(scalars) & set(node.shape):
            return "its operands do not fit"
    if (
        node.op in PRIMITIVES
        and "blocks" not in node.attrs
        and not (node.op == Op.SCATTER_ADD and "lane" in node.attrs)
    ):
        attrs = {key: value for key, value in node.attrs.items() if key not in _LAYOUT_ATTRIBUTES}
        try:
            expected = result_shape(node.op, [arg.shape for arg in node.args], attrs)
        except ValueError as error:
            return str(error)
        if expected != node.shape:
            return f"its arguments give the shape {expected}"
    return None


def verify(roots: list[Node], stage: str = "the program") -> None:
    for number, node in enumerate(in_order(roots)):
        if problem := _problem(node):
            raise InvalidProgramError(f"In {stage}, %{number} = {node} is wrong: {problem}.")


def show(title: str, subject: object) -> None:
    if is_on():
        print(f"--- {title}\n{subject}", file=sys.stderr)


def check(stage: str, roots: list[Node]) -> None:
    if is_on():
        show(stage, listing(roots))
        verify(roots, stage)
