"""Generated code cannot raise in mid-step. So it clamps every index, and counts those that needed it."""

import numpy as np

from lamella import ops
from lamella.ir.graph import Node
from lamella.ir.trace import Program, Symbol, as_node
from lamella.ops.functions import bounded
from lamella.ops.names import Op
from lamella.ops.reference import row_numbers


class IndexChecks:
    """`program` has an extra output for each table that is indexed."""

    def __init__(self, program: Program) -> None:
        self.table_sizes: dict[str, int] = {}
        counts: dict[str, Node] = {}
        uses = [node for node in program.nodes() if node.op in (Op.TAKE, Op.SCATTER_ADD)]
        for node, size in dict.fromkeys((n.args[1], (n.args[0] if n.op == Op.TAKE else n).shape[0]) for n in uses):
            if node.op == Op.ARRAY:  # known now
                row_numbers(node.attrs["value"], size)
                continue
            name = f"(bad indices {len(counts)})"
            index = Symbol(node)
            counts[name] = as_node(ops.sum(1 - ops.equal(bounded(ops.floor(index), 0, size - 1), index)))
            self.table_sizes[name] = size
        self.program = Program(program.outputs | counts, program.updates)

    def verify(self, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The other outputs."""
        if not self.table_sizes:
            return outputs
        for name, size in self.table_sizes.items():
            if outputs[name].any():
                raise ValueError(f"An index must be a whole number from 0 to {size - 1}.")
        return {name: array for name, array in outputs.items() if name not in self.table_sizes}
