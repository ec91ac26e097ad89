"""Matrix products that round their operands to bfloat16. Sums, weights and all else stay float32."""

from lamella.ir.graph import Node, rewrite
from lamella.ir.trace import Program
from lamella.ops.names import Op

PRECISIONS = ("float32", "bfloat16", "auto")


def with_bfloat16(program: Program) -> Program:
    """The program with every matrix product in bfloat16."""

    def rule(node: Node) -> Node:
        return Node(Op.MATMUL, node.args, node.shape, precision="bfloat16") if node.op == Op.MATMUL else node

    return program.with_roots(rewrite(program.roots, rule))


def is_bfloat16(node: Node) -> bool:
    return node.attrs.get("precision") == "bfloat16"
