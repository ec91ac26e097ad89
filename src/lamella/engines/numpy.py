"""The reference engine: each node of the program, one NumPy call at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.errand import Errands
from lamella.engines.session import Arrays, Session
from lamella.ops.graph import Node
from lamella.ops.reference import PRIMITIVES
from lamella.ops.shapes import row_axis
from lamella.ops.trace import ROWS, Program


class NumpySession(Session):
    def __init__(self, program: Program, batch_size: int, dtype: np.dtype[Any]) -> None:
        super().__init__(program, batch_size, dtype)
        self._state = {name: np.zeros(shape, dtype) for name, shape in self.state_shapes.items()}
        fixed = [node for node in self._nodes if node.op in ("constant", "array")]
        with np.errstate(over="ignore"):
            self._fixed = {node: np.asarray(node.attrs["value"], dtype) for node in fixed}
        # Each value is dropped after its last use, so that a step holds few at once.
        last_use = {arg: node for node in self._nodes for arg in node.args}
        kept = set(self.program.roots)
        self._plan = [
            (node, {arg for arg in node.args if last_use[arg] is node and arg not in kept})
            for node in self._nodes
            if node not in self._fixed
        ]

    def _write(self, name: str, value: NDArray[Any]) -> None:
        self._state[name] = value.astype(self.dtype)

    def snapshot(self) -> Callable[[str], NDArray[Any]]:
        state = dict(self._state)  # a step replaces arrays, and never writes into them
        return lambda name: np.array(state[name], order="C")

    def _run(
        self,
        data: Mapping[str, NDArray[Any]],
        order: NDArray[np.int64],
        batch_size: int,
        scalars: NDArray[Any],
        outputs: Arrays,
        errands: Errands,
    ) -> None:
        with np.errstate(all="ignore"):  # as on any engine, overflow shows in the results
            for step, columns in enumerate(scalars):
                span = slice(step * batch_size, (step + 1) * batch_size)
                values = self._step(data, order[span], columns)
                for name, node in self.program.outputs.items():
                    outputs[name][step if row_axis(node.shape) is None else span] = values[node]
                self._state.update({name: values[node] for name, node in self.program.updates.items()})

    def _step(self, data: Mapping[str, NDArray[Any]], rows: NDArray[Any], columns: Any) -> dict[Node, Any]:
        values: dict[Node, Any] = dict(self._fixed)
        for node, finished in self._plan:
            attrs = node.attrs
            if node.op == "batch":
                value = data[attrs["name"]][rows]
            elif node.op == "state":
                value = self._state[attrs["name"]]
            elif node.op == "column":
                value = columns[attrs["index"]]
            else:
                if "shape" in attrs:
                    attrs = attrs | {"shape": tuple(len(rows) if s is ROWS else s for s in node.shape)}
                value = PRIMITIVES[node.op](*[values[arg] for arg in node.args], **attrs)
            values[node] = np.asarray(value, self.dtype)
            for arg in finished:
                del values[arg]
        return values
