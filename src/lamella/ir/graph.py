"""The record of a trace: nodes, and passes over them."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from lamella.ops.dispatch import Size
from lamella.ops.names import Op

Shape = tuple[Size, ...]
"""Whole numbers, and at most one `ROWS`."""

_serials = itertools.count()


class Node:
    """One operation on earlier nodes, or a leaf. `ops/names.py` lists both."""

    __slots__ = ("args", "attrs", "op", "serial", "shape")

    def __init__(self, op: Op, args: tuple["Node", ...], shape: Shape, /, **attrs: Any) -> None:
        self.op = op
        self.args = args
        self.shape = shape
        self.attrs = attrs
        self.serial = next(_serials)

    def with_args(self, args: tuple["Node", ...]) -> "Node":
        return Node(self.op, args, self.shape, **self.attrs)

    def __repr__(self) -> str:
        return f"{self.op}{list(self.shape)}"


def in_order(roots: Iterable[Node]) -> list[Node]:
    """Every node that the roots need, in the order in which they were made."""
    seen = set()
    waiting = list(roots)
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            waiting.extend(node.args)
    return sorted(seen, key=operator.attrgetter("serial"))


def count_uses(roots: list[Node]) -> dict[Node, int]:
    uses = dict.fromkeys(in_order(roots), 0)
    for node in uses:
        for arg in node.args:
            uses[arg] += 1
    return uses


def identity(node: Node) -> tuple[object, ...]:
    """What a node computes, apart from its arguments, in a form that can be hashed."""
    if node.op == Op.ARRAY:
        value = node.attrs["value"]
        return node.op, node.shape, node.attrs.get("lane"), value.tobytes()
    if node.op == Op.CONSTANT:
        return node.op, repr(node.attrs["value"])  # tells 0.0 from -0.0, and NaN matches NaN
    return node.op, node.shape, *node.attrs.items()


def rewrite(roots: list[Node], rule: Callable[[Node], Node] = lambda node: node) -> list[Node]:
    """Copy a graph through `rule`, computing equal nodes once. Returns the new roots."""
    copies: dict[Node, Node] = {}
    known: dict[Hashable, Node] = {}
    for node in in_order(roots):
        args = tuple(map(copies.__getitem__, node.args))
        key = identity(node), args
        copy = known.get(key)
        if copy is None:
            copy = known[key] = rule(node.with_args(args))
        copies[node] = copy
    return [copies[root] for root in roots]
