"""One step on tensors whose addresses never change.

The step finds its rows, its rate and its random state by a counter on the device, and moves that
counter on itself. So once it is captured as a CUDA graph, an epoch is that graph, replayed.
"""

from collections.abc import Mapping

import torch

from lamella.engines.evaluator import Evaluator
from lamella.engines.torch.operations import OPERATIONS
from lamella.engines.torch.ranks import Ranks
from lamella.hints import Keywords
from lamella.ir.graph import Node
from lamella.ir.shapes import row_axis
from lamella.ir.trace import Program
from lamella.ops.names import Op


def _spans_rows(node: Node) -> bool:
    """Whether it sums, or takes a maximum, over the batch."""
    return row_axis(node.shape) is None and any(row_axis(arg.shape) is not None for arg in node.args)


class Step:
    def __init__(
        self,
        program: Program,
        shapes: dict[str, tuple[int, ...]],
        device: torch.device,
        dtype: torch.dtype,
        ranks: Ranks | None,
    ) -> None:
        self._program = program
        self._dtype = dtype
        self._ranks = ranks
        self._evaluator = Evaluator(program, lambda value: torch.tensor(value, dtype=torch.float64).to(device, dtype))
        self.state = {name: torch.zeros(shape, dtype=dtype, device=device) for name, shape in shapes.items()}
        self.cursor = torch.zeros(2, dtype=torch.int64, device=device)  # steps done, rows done
        self.buffers: dict[str, torch.Tensor] = {}  # "order", "scalars", "in NAME" and "out NAME"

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
            name: values[node] if node.op in (Op.ADD, Op.SUBTRACT) else values[node].clone()
            for name, node in self._program.updates.items()
        }
        for name, value in new.items():
            self.state[name].copy_(value)
        self.cursor[0].add_(1)
        self.cursor[1].add_(rows)

    def _evaluate(self, order: torch.Tensor, first_row: int) -> Mapping[Node, torch.Tensor]:
        columns = self.buffers["scalars"].index_select(0, self.cursor[:1])[0]
        partial: dict[Node, torch.Tensor] = {}  # sums over this process's rows alone; they are completed together

        def leaf(node: Node) -> torch.Tensor:
            if node.op == Op.BATCH:
                return self.buffers[f"in {node.attrs['name']}"].index_select(0, order).to(self._dtype)
            return self.state[node.attrs["name"]] if node.op == Op.STATE else columns[node.attrs["index"]]

        def compute(node: Node, args: list[torch.Tensor], attrs: Keywords) -> torch.Tensor:
            if any(arg in partial for arg in node.args):
                self._complete(partial)
            if node.op == Op.UNIFORM and row_axis(node.shape) == 0:
                attrs = attrs | {"first_row": first_row}
            value = OPERATIONS[node.op](*args, **attrs)
            if self._ranks and _spans_rows(node):
                partial[node] = value
            return value

        values = self._evaluator(len(order), leaf, compute)
        self._complete(partial)
        return values

    def _complete(self, partial: dict[Node, torch.Tensor]) -> None:
        for is_max in (False, True):
            tensors = [tensor for node, tensor in partial.items() if (node.op == Op.MAX) == is_max]
            if tensors and self._ranks:
                flat = torch.cat([tensor.flatten() for tensor in tensors])
                self._ranks.combine(flat, is_max)
                for tensor, whole in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                    tensor.copy_(whole.reshape(tensor.shape))
        partial.clear()
