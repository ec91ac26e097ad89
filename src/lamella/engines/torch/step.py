"""One step on tensors whose addresses never change.

The step finds its rows, its rate and its random state by a counter on the device, and moves that
counter on itself. So once it is captured as a CUDA graph, an epoch is that graph, replayed.
"""

from typing import Any

import torch

from lamella.engines.torch.operations import OPERATIONS
from lamella.engines.torch.ranks import Ranks
from lamella.ops.graph import Node
from lamella.ops.shapes import row_axis
from lamella.ops.trace import ROWS, Program


def _spans_rows(node: Node) -> bool:
    """Whether it sums, or takes a maximum, over the batch."""
    return row_axis(node.shape) is None and any(row_axis(arg.shape) is not None for arg in node.args)


class Step:
    def __init__(self, program: Program, shapes: dict[str, Any], device: Any, dtype: Any, ranks: Ranks | None) -> None:
        self._program, self._dtype, self._ranks = program, dtype, ranks
        nodes = program.nodes()
        self._fixed = {
            node: torch.tensor(node.attrs["value"], dtype=torch.float64).to(device, dtype)
            for node in nodes
            if node.op in ("constant", "array")
        }
        self._nodes = [node for node in nodes if node not in self._fixed]
        self._last_use = {arg: node for node in nodes for arg in node.args if arg not in program.roots}
        self.state = {name: torch.zeros(shape, dtype=dtype, device=device) for name, shape in shapes.items()}
        self.cursor = torch.zeros(2, dtype=torch.int64, device=device)  # steps done, rows done
        self.buffers: dict[str, Any] = {}  # "order", "scalars", "in NAME" and "out NAME"

    def __call__(self, rows: int) -> None:
        """Train on the next `rows` rows of the order; or with several processes, on this one's share."""
        first, stop = self._ranks.share(rows) if self._ranks else (0, rows)
        places = self.cursor[1] + torch.arange(first, stop, device=self.cursor.device)
        values = self._evaluate(self.buffers["order"].index_select(0, places), first)
        for name, node in self._program.outputs.items():
            whole = row_axis(node.shape) is None
            self.buffers[f"out {name}"].index_copy_(
                0, self.cursor[:1] if whole else places, values[node][None] if whole else values[node]
            )
        # A new value may be a view of an old state, which is about to be overwritten.
        new = {
            name: values[node] if node.op in ("add", "subtract") else values[node].clone()
            for name, node in self._program.updates.items()
        }
        for name, value in new.items():
            self.state[name].copy_(value)
        self.cursor[0].add_(1)
        self.cursor[1].add_(rows)

    def _evaluate(self, order: Any, first_row: int) -> dict[Node, Any]:
        columns = self.buffers["scalars"].index_select(0, self.cursor[:1])[0]
        values: dict[Node, Any] = dict(self._fixed)
        partial: list[Node] = []  # sums over this process's rows alone; they are completed together
        for node in self._nodes:
            attrs = node.attrs
            if any(arg in partial for arg in node.args):
                self._complete(values, partial)
            if node.op == "batch":
                values[node] = self.buffers[f"in {attrs['name']}"].index_select(0, order).to(self._dtype)
            elif node.op == "state":
                values[node] = self.state[attrs["name"]]
            elif node.op == "column":
                values[node] = columns[attrs["index"]]
            else:
                if "shape" in attrs:
                    attrs = attrs | {"shape": tuple(len(order) if size is ROWS else size for size in node.shape)}
                if node.op == "uniform" and row_axis(node.shape) == 0:
                    attrs = attrs | {"first_row": first_row}
                values[node] = OPERATIONS[node.op](*(values[arg] for arg in node.args), **attrs)
            if self._ranks and _spans_rows(node):
                partial.append(node)
            for arg in {arg for arg in node.args if self._last_use.get(arg) is node}:
                del values[arg]
        self._complete(values, partial)
        return values

    def _complete(self, values: dict[Node, Any], partial: list[Node]) -> None:
        for is_max in (False, True):
            nodes = [node for node in partial if (node.op == "max") == is_max]
            if nodes and self._ranks:
                flat = torch.cat([values[node].flatten() for node in nodes])
                self._ranks.combine(flat, is_max)
                for node, part in zip(nodes, flat.split([values[node].numel() for node in nodes]), strict=True):
                    values[node] = part.reshape(node.shape)
        partial.clear()
