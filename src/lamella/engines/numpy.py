"""The reference engine: each node of the program, one NumPy call at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lamella.engines.evaluator import Evaluator
from lamella.engines.session import Session, Steps
from lamella.hints import Integers, Keywords
from lamella.ir.graph import Node
from lamella.ir.shapes import row_axis
from lamella.ir.trace import Program
from lamella.ops import Array
from lamella.ops.names import Op
from lamella.ops.reference import PRIMITIVES


class NumpySession(Session):
    def __init__(self, program: Program, batch_size: int, dtype: np.dtype) -> None:
        super().__init__(program, batch_size, dtype)
        self._state = {name: np.zeros(shape, dtype) for name, shape in self.state_shapes.items()}
        with np.errstate(over="ignore"):
            self._evaluate = Evaluator(self.program, lambda value: np.asarray(value, dtype))

    def _write(self, name: str, value: np.ndarray) -> None:
        self._state[name] = value.astype(self.dtype)

    def snapshot(self) -> Callable[[str], np.ndarray]:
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

    def _step(self, data: Mapping[str, np.ndarray], rows: Integers, columns: Any) -> Mapping[Node, Array]:
        def leaf(node: Node) -> Array:
            if node.op == Op.STATE:
                return self._state[node.attrs["name"]]
            value = data[node.attrs["name"]][rows] if node.op == Op.BATCH else columns[node.attrs["index"]]
            return np.asarray(value, self.dtype)

        def compute(node: Node, args: list[Array], attrs: Keywords) -> Array:
            return np.asarray(PRIMITIVES[node.op](*args, **attrs), self.dtype)

        return self._evaluate(len(rows), leaf, compute)
