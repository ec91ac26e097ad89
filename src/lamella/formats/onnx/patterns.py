"""Compositions of primitives that ONNX has one standard operator for. Runtimes have fast kernels for those."""

from collections.abc import Callable
from dataclasses import dataclass, field

from lamella import nn, ops
from lamella.hints import Keywords
from lamella.ir.graph import Node, identity
from lamella.ir.trace import Symbol, as_node
from lamella.ops import Array
from lamella.ops.names import Op

# Each is found by tracing the very function that a layer or a head calls, so the two cannot drift apart.
_FUNCTIONS: dict[str, Callable[[Array], Array]] = {"Relu": nn.ReLU(), "Sigmoid": ops.sigmoid, "Softmax": ops.softmax}
_LAST_OPERATIONS = {"Relu": Op.WHERE, "Sigmoid": Op.DIVIDE, "Softmax": Op.MULTIPLY}


@dataclass(frozen=True)
class Standard:
    operator: str
    args: tuple[Node, ...]
    attributes: Keywords = field(default_factory=dict)


def _matches(pattern: Node, node: Node, blank: Node, filled: dict[Node, Node]) -> bool:
    if pattern is blank:
        return node.shape == blank.shape and filled.setdefault(blank, node) is node
    if identity(pattern) != identity(node):
        return False
    return all(_matches(*pair, blank, filled) for pair in zip(pattern.args, node.args, strict=True))


def _function_of_one(node: Node) -> Standard | None:
    for operator, function in _FUNCTIONS.items():
        if node.op == _LAST_OPERATIONS[operator] and node.shape:
            blank = Node(Op.BATCH, (), node.shape, name="(blank)")
            filled: dict[Node, Node] = {}
            if _matches(as_node(function(Symbol(blank))), node, blank, filled):
                return Standard(operator, (filled[blank],))
    return None


def _gemm(node: Node) -> Standard | None:
    """x Wᵀ + b"""
    product, bias = (node.args[0], node.args[1:]) if node.op == Op.ADD else (node, ())
    if product.op != Op.MATMUL or product.shape != node.shape or any(len(arg.shape) != 1 for arg in bias):
        return None
    x, weight = product.args
    if weight.op != Op.TRANSPOSE or weight.attrs["axes"] != (1, 0):
        return None
    return Standard("Gemm", (x, weight.args[0], *bias), {"transB": 1})


def standard_operator(node: Node) -> Standard | None:
    return _gemm(node) or _function_of_one(node)
