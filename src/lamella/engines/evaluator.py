"""Walk a step's nodes in order, for the engines that call a library for each."""

from collections.abc import Callable, Mapping

from numpy.typing import ArrayLike

from lamella.hints import Keywords
from lamella.ir.graph import Node
from lamella.ir.trace import ROWS, Program
from lamella.ops import Array
from lamella.ops.names import Op

Compute = Callable[[Node, list[Array], Keywords], Array]  # from a node, its arguments' values and its attributes


class Evaluator:
    """`convert` turns a constant or a fixed array into the library's own kind of value."""

    def __init__(self, program: Program, convert: Callable[[ArrayLike], Array]) -> None:
        nodes = program.nodes()
        kept = set(program.roots)
        self._fixed = {node: convert(node.attrs["value"]) for node in nodes if node.op in (Op.CONSTANT, Op.ARRAY)}
        # Each value is dropped after its last use, so that a step holds few at once.
        last_use = {arg: node for node in nodes for arg in node.args if arg not in kept}
        self._plan = [
            (node, {arg for arg in node.args if last_use.get(arg) is node}) for node in nodes if node not in self._fixed
        ]

    def __call__(self, rows: int, leaf: Callable[[Node], Array], compute: Compute) -> Mapping[Node, Array]:
        """The values of the program's roots, for a batch of `rows` rows."""
        values = dict(self._fixed)
        for node, finished in self._plan:
            attrs = node.attrs
            if "shape" in attrs:
                attrs = attrs | {"shape": tuple(rows if size is ROWS else size for size in node.shape)}
            values[node] = compute(node, [values[arg] for arg in node.args], attrs) if node.args else leaf(node)
            for arg in finished:
                del values[arg]
        return values
