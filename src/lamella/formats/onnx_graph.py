"""One more interpreter of `ops`: a trace, written out as ONNX nodes."""

import itertools
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lamella.formats.atomic import writing
from lamella.formats.kinds import ONNX
from lamella.ir.graph import Node, Shape, in_order, rewrite
from lamella.ir.trace import as_node
from lamella.ops import Array

try:
    import onnx
    from onnx import helper, numpy_helper
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("Export needs the onnx package: pip install onnx") from error

_SAME_MEANING = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "maximum": "Max",
    "minimum": "Min", "negative": "Neg", "absolute": "Abs", "floor": "Floor", "sqrt": "Sqrt", "exp": "Exp",
    "log": "Log", "tanh": "Tanh", "erf": "Erf", "matmul": "MatMul",
}  # fmt: skip
_COMPARISONS = {"greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal"}
_OPSETS = {"": 18, "ai.onnx.ml": 2}


def _element(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Values are known by name. Inputs and outputs get the names they are given."""

    def __init__(self, reserved: Sequence[str] = ()) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        prefix = "_" + secrets.token_hex(4) if any(name.startswith("_") for name in reserved) else "_"
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def input(self, name: str, dtype: DTypeLike, row_shape: Sequence[int]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, _element(dtype), ["rows", *row_shape]))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, row_shape: Sequence[int]) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name], next(self._names)))
        self._outputs.append(helper.make_tensor_value_info(name, _element(dtype), ["rows", *row_shape]))

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), next(self._names)))
        return self._constants[-1].name

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = next(self._names)  # ONNX Runtime 1.20 needs the node to have a name, as well as its result.
        self._nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.node("Cast", value, to=_element(dtype))

    def traced(self, result: Array, leaves: Mapping[str, str], dtype: DTypeLike) -> str:
        """Add what computes a traced value. `leaves` gives the value for each batch and state."""
        (root,) = rewrite([as_node(result)])
        names: dict[Node, str] = {}
        for node in in_order([root]):
            leaf = node.op in ("batch", "state")
            names[node] = (
                leaves[node.attrs["name"]] if leaf else self._operation(node, [names[a] for a in node.args], dtype)
            )
        return names[root]

    def _shape(self, shape: Shape) -> str:
        rows = self.node("Shape", self._inputs[0].name, end=1)
        return self.node("Concat", *(self.constant([s]) if isinstance(s, int) else rows for s in shape), axis=0)

    def _operation(self, node: Node, args: list[str], dtype: DTypeLike) -> str:
        attrs = node.attrs
        match node.op:
            case "erf" if np.dtype(dtype) == np.float64:
                raise ValueError("ONNX Runtime has no erf in float64. Export net.astype(np.float32) instead.")
            case op if op in _SAME_MEANING:
                return self.node(_SAME_MEANING[op], *args)
            case op if op in _COMPARISONS:
                return self.cast(self.node(_COMPARISONS[op], *args), dtype)
            case "constant" | "array":
                return self.constant(attrs["value"], dtype)
            case "where":
                return self.node("Where", self.cast(args[0], bool), *args[1:])
            case "einsum":
                return self.node("Einsum", *args, equation=attrs["spec"])
            case "sum" | "max":
                axes = self.constant([attrs["axis"]])
                return self.node(f"Reduce{node.op.title()}", args[0], axes, keepdims=int(attrs["keepdims"]))
            case "transpose":
                return self.node("Transpose", *args, perm=list(attrs["axes"]))
            case "reshape":
                return self.node("Reshape", *args, self.constant([s if isinstance(s, int) else -1 for s in node.shape]))
            case "broadcast":
                return self.node("Expand", *args, self._shape(node.shape))
            case "slice":
                return self.node("Slice", *args, *(self.constant([attrs[key]]) for key in ("start", "stop", "axis")))
            case "concatenate":
                return self.node("Concat", *args, axis=attrs["axis"])
            case "take":
                return self.node("Gather", args[0], self.cast(args[1], np.int64))
        raise ValueError(f"A network that uses {node.op!r} in evaluation cannot be exported.")

    def save(self, path: str | Path, metadata: Mapping[str, str]) -> None:
        graph = helper.make_graph(self._nodes, "lamella", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(graph, ir_version=8, opset_imports=opsets, producer_name="lamella")
        helper.set_model_props(model, dict(metadata))
        onnx.checker.check_model(model)
        with writing(path, ONNX) as file:
            file.write(model.SerializeToString())
