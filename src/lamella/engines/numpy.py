"""The reference engine: each node of the program, one NumPy call at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.evaluator import Evaluator
from lamella.engines.session import Session, Steps
from lamella.ir.graph import Node
from lamella.ir.shapes import row_axis
from lamella.ir.trace import Program
from lamella.ops.names import Op
from lamella.ops.reference import PRIMITIVES


class NumpySession(Session):
    def __init__(self, program: Program, batch_size: int, dtype: np.dtype[Any]) -> None:
        super().__init__(program, batch_size, dtype)
        self._state = {name: np.zeros(shape, dtype) for name, shape in self.state_shapes.items()}
        with np.errstate(over="ignore"):
            self._evaluate = Evaluator(self.program, lambda value: np.asarray(value, dtype))

    def _write(self, name: str, value: NDArray[Any]) -> None:
        self._state[name] = value.astype(self.dtype)

    def snapshot(self) -> Callable[[str], NDArray[Any]]:
        state = dict(self._state)  # a step replaces arrays, and never writes into them
        return lambda name: np.array(state[name], order="C")

    def _run(self, steps: Steps) -> None:
        with np.errstate(all="ignore"):  # as on any engine, overflow shows in the results
            for step, columns in enumerate(steps.scalars):
                span = slice(steps.starts[step], steps.starts[step + 1])
                values = self._step(steps.data, steps.order[span], columns)
                for name, node in self.program.outputs.items():
                    steps.outputs[name][step if row_axis(node.shape) is None else span] = values[node]
                self._state.update({name: values[node] for name, node in self.program.updates.items()})

    def _step(self, data: Mapping[str, NDArray[Any]], rows: NDArray[Any], columns: Any) -> Mapping[Node, Any]:
        def leaf(node: Node) -> Any:
            if node.op == Op.STATE:
                return self._state[node.attrs["name"]]
            value = data[node.attrs["name"]][rows] if node.op == Op.BATCH else columns[node.attrs["index"]]
            return np.asarray(value, self.dtype)

        def compute(node: Node, args: list[Any], attrs: dict[str, Any]) -> Any:
            return np.asarray(PRIMITIVES[node.op](*args, **attrs), self.dtype)

        return self._evaluate(len(rows), leaf, compute)
