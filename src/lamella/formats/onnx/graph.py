"""One more interpreter of `ops`: a trace, written out as ONNX nodes."""

import itertools
import secrets
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lamella.formats.atomic import writing
from lamella.formats.kinds import ONNX
from lamella.formats.onnx.patterns import Standard, standard_operator
from lamella.ir.graph import Node, Shape, in_order, rewrite
from lamella.ir.trace import Symbol, as_node
from lamella.ops import Array
from lamella.ops.functions import sum_of_ramps
from lamella.ops.names import Op

try:
    import onnx
    from onnx import helper, numpy_helper
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("Export needs the onnx package: pip install onnx") from error

_SAME_MEANING = {
    Op.ADD: "Add", Op.SUBTRACT: "Sub", Op.MULTIPLY: "Mul", Op.DIVIDE: "Div", Op.POWER: "Pow", Op.MAXIMUM: "Max",
    Op.MINIMUM: "Min", Op.NEGATIVE: "Neg", Op.ABSOLUTE: "Abs", Op.FLOOR: "Floor", Op.SQRT: "Sqrt", Op.EXP: "Exp",
    Op.LOG: "Log", Op.TANH: "Tanh", Op.ERF: "Erf", Op.MATMUL: "MatMul", Op.SIN: "Sin", Op.COS: "Cos",
    Op.STOP_GRADIENT: "Identity",
}  # fmt: skip
_COMPARISONS = {Op.GREATER: "Greater", Op.GREATER_EQUAL: "GreaterOrEqual", Op.EQUAL: "Equal"}


def _element(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Values are known by name. Inputs and outputs get the names they are given."""

    def __init__(self, reserved: Sequence[str] = ()) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._types: dict[str, np.dtype] = {}
        self._used: set[str] = set()  # by inner graphs
        prefix = "_" + secrets.token_hex(4) if any(name.startswith("_") for name in reserved) else "_"
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def input(self, name: str, dtype: DTypeLike, row_shape: Sequence[int]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, _element(dtype), ["rows", *row_shape]))
        self._types[name] = np.dtype(dtype)
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, row_shape: Sequence[int]) -> None:
        self._nodes.append(helper.make_node("Identity", [self.cast(value, dtype)], [name], next(self._names)))
        self._outputs.append(helper.make_tensor_value_info(name, _element(dtype), ["rows", *row_shape]))

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        name = next(self._names)
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        self._types[name] = np.dtype(dtype)
        return name

    def node(self, operator: str, dtype: DTypeLike, *inputs: str, unused_results: int = 0, **attributes: object) -> str:
        """Its first result, whose type is `dtype`."""
        name = next(self._names)  # ONNX Runtime 1.20 needs the node to have a name, as well as its result.
        results = [name, *itertools.islice(self._names, unused_results)]
        self._nodes.append(helper.make_node(operator, inputs, results, name, **attributes))
        self._types[name] = np.dtype(dtype)
        return name

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return value if self._types[value] == dtype else self.node("Cast", dtype, value, to=_element(dtype))

    def any(self, flags: str) -> str:
        return self.cast(self.node("ReduceSum", np.int64, self.cast(flags, np.int64), keepdims=0), bool)

    def _body(self, build: Callable[[], list[str]], inputs: Sequence[str] = ()) -> onnx.GraphProto:
        """A graph within this one, of the nodes that `build` adds. It may use any earlier value."""
        start = len(self._nodes)
        outputs = [self.node("Identity", self._types[name], name) for name in build()]
        nodes = self._nodes[start:]
        del self._nodes[start:]
        self._used.update(name for node in nodes for name in node.input)
        given, results = (
            [helper.make_tensor_value_info(name, _element(self._types[name]), None) for name in names]
            for names in (inputs, outputs)
        )
        return helper.make_graph(nodes, next(self._names), given, results)

    def either(self, condition: str, then: Callable[[], str], otherwise: str) -> str:
        branches = {"then_branch": self._body(lambda: [then()]), "else_branch": self._body(lambda: [otherwise])}
        return self.node("If", self._types[otherwise], condition, **branches)

    def repeated(self, value: str, step: Callable[[str], str], goes_on: Callable[[str], str]) -> str:
        """What `step` makes of the value, again and again, for as long as `goes_on` holds of it."""
        turn, condition, current = inputs = list(itertools.islice(self._names, 3))
        self._types |= {turn: np.dtype(np.int64), condition: np.dtype(bool), current: self._types[value]}
        body = self._body(lambda: [goes_on(changed := step(current)), changed], inputs)
        for scalar in body.input[:2]:
            scalar.type.tensor_type.shape.SetInParent()
        return self.node("Loop", self._types[value], "", goes_on(value), value, body=body)

    def traced(self, results: Mapping[str, Array], leaves: Mapping[str, str], dtype: DTypeLike) -> dict[str, str]:
        """Add what computes some traced values in `dtype`. `leaves` gives the value for each batch and state."""
        roots = rewrite([as_node(result) for result in results.values()])
        standards: dict[Node, Standard] = {}
        needed = set(roots)
        for node in reversed(in_order(roots)):  # A standard operator makes the nodes within it needless.
            if node in needed:
                if standard := standard_operator(node):
                    standards[node] = standard
                needed.update(standard.args if standard else node.args)
        names: dict[Node, str] = {}
        for node in (node for node in in_order(roots) if node in needed):
            if node.op in (Op.BATCH, Op.STATE):
                names[node] = leaves[node.attrs["name"]]
            elif node.op == Op.INTERPOLATE:
                names[node] = self._interpolation(node, [names[arg] for arg in node.args])
            elif standard := standards.get(node):
                args = [self.cast(names[arg], dtype) for arg in standard.args]
                names[node] = self.node(standard.operator, dtype, *args, **standard.attributes)
            else:
                names[node] = self._operation(node, [self.cast(names[arg], dtype) for arg in node.args], dtype)
        return {name: names[root] for name, root in zip(results, roots, strict=True)}

    def _interpolation(self, node: Node, args: list[str]) -> str:
        """It is in the type of the values that it is given, so float64 knots stay apart."""
        symbols = [Symbol(Node(Op.STATE, (), arg.shape, name=name)) for arg, name in zip(node.args, args, strict=True)]
        return self.traced({"y": sum_of_ramps(*symbols)}, {name: name for name in args}, self._types[args[0]])["y"]

    def _shape(self, shape: Shape) -> str:
        rows = self.node("Shape", np.int64, self._inputs[0].name, end=1)
        return self.node(
            "Concat", np.int64, *(self.constant([s]) if isinstance(s, int) else rows for s in shape), axis=0
        )

    def _operation(self, node: Node, args: list[str], dtype: DTypeLike) -> str:
        attrs = node.attrs
        match node.op:
            case Op.ERF if np.dtype(dtype) == np.float64:
                raise ValueError("ONNX Runtime has no erf in float64. Export net.astype(np.float32) instead.")
            case op if op in _SAME_MEANING:
                return self.node(_SAME_MEANING[op], dtype, *args)
            case op if op in _COMPARISONS:
                return self.node(_COMPARISONS[op], bool, *args)
            case Op.CONSTANT | Op.ARRAY:
                return self.constant(attrs["value"], dtype)
            case Op.WHERE:
                return self.node("Where", dtype, self.cast(args[0], bool), *args[1:])
            case Op.EINSUM:
                return self.node("Einsum", dtype, *args, equation=attrs["spec"])
            case Op.SUM | Op.MAX:
                axes = self.constant([attrs["axis"]])
                return self.node(f"Reduce{node.op.title()}", dtype, args[0], axes, keepdims=int(attrs["keepdims"]))
            case Op.TRANSPOSE:
                return self.node("Transpose", dtype, *args, perm=list(attrs["axes"]))
            case Op.RESHAPE:
                sizes = [size if isinstance(size, int) else -1 for size in node.shape]
                return self.node("Reshape", dtype, *args, self.constant(sizes))
            case Op.BROADCAST:
                return self.node("Expand", dtype, *args, self._shape(node.shape))
            case Op.SLICE:
                return self.node(
                    "Slice", dtype, *args, *(self.constant([attrs[key]]) for key in ("start", "stop", "axis"))
                )
            case Op.CONCATENATE:
                return self.node("Concat", dtype, *args, axis=attrs["axis"])
            case Op.TAKE:
                return self.node("Gather", dtype, args[0], self.cast(args[1], np.int64))
        raise ValueError(f"A network that uses {node.op.value!r} in evaluation cannot be exported.")

    def save(self, path: str | Path, metadata: Mapping[str, str]) -> None:
        used = {name for node in self._nodes for name in node.input} | self._used
        constants = [constant for constant in self._constants if constant.name in used]
        graph = helper.make_graph(self._nodes, "lamella", self._inputs, self._outputs, constants)
        matches_text = bool(self._used)  # Only texts need inner graphs, and their operators came with opset 20.
        opsets = [helper.make_opsetid("", 20 if matches_text else 18), helper.make_opsetid("ai.onnx.ml", 2)]
        if any(node.domain == "com.microsoft" for node in self._nodes):
            opsets.append(helper.make_opsetid("com.microsoft", 1))
        model = helper.make_model(
            graph, ir_version=9 if matches_text else 8, opset_imports=opsets, producer_name="lamella"
        )
        helper.set_model_props(model, dict(metadata))
        onnx.checker.check_model(model)
        with writing(path, ONNX) as file:
            file.write(model.SerializeToString())
