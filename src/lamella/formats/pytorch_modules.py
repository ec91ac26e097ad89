"""PyTorch modules for the layers that PyTorch lacks. Importing this file imports PyTorch."""

import copy
from typing import Any

import numpy as np
import torch

from lamella import nn
from lamella.engines.evaluator import Evaluator
from lamella.engines.torch.operations import OPERATIONS
from lamella.nn.predictor import traced_state
from lamella.ops import trace
from lamella.ops.graph import Node
from lamella.ops.random import KEY_BITS


class Residual(torch.nn.Sequential):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return x + super().forward(x)


class Traced(torch.nn.Module):  # type: ignore[misc]
    """Any layer, as its own `forward` and `backward` run on tensors."""

    def __init__(self, layer: nn.Layer) -> None:
        super().__init__()
        self._layer = copy.deepcopy(layer)
        for name, slot in layer.slots().items():
            *path, last = name.split(".")
            owner = self
            for part in path:
                if not hasattr(owner, part):
                    owner.add_module(part, torch.nn.Module())
                owner = getattr(owner, part)
            values = torch.from_numpy(slot.array.copy())
            if isinstance(slot, nn.Buffer):
                owner.register_buffer(last, values)
            else:
                owner.register_parameter(last, torch.nn.Parameter(values, slot.trainable))

    def extra_repr(self) -> str:
        return repr(self._layer)

    def to_layer(self) -> nn.Layer:
        layer, tensors = copy.deepcopy(self._layer), self.state_dict(keep_vars=True)
        if any(tensor.dtype == torch.float64 for tensor in tensors.values()):
            layer.astype(np.float64)
        for name, slot in layer.slots().items():
            slot.set(name, tensors[name].detach().cpu().double().numpy())
            slot.trainable = tensors[name].requires_grad
        return layer

    def forward(self, x: Any) -> Any:
        tensors = self.state_dict(keep_vars=True)
        x = x if x.is_floating_point() else x.float()
        key = trace.scalar("(seed)"), trace.scalar("(position)")
        tape = nn.Tape(self._layer, traced_state(self._layer), self.training, key, differentiable=True)
        output = tape.forward(trace.batch("(x)", x.shape[1:]))
        gradients = tape.backward(trace.batch("(dy)", output.shape[1:])) | {"(x)": tape.input_gradient}
        seed, position = torch.randint(2**KEY_BITS, (2,)).to(x.device, torch.float32)
        others = {"(seed)": seed, "(position)": position} | {name: tensors[name].clone() for name in tape.updates}
        inputs = {"(x)": x} | {name: tensor for name, tensor in tensors.items() if name not in others}

        class Pass(torch.autograd.Function):  # type: ignore[misc]
            @staticmethod
            def forward(ctx: Any, *given: Any) -> Any:
                ctx.save_for_backward(*given)
                results = _run({"(y)": output} | tape.updates, inputs | others)
                for name in tape.updates:
                    tensors[name].copy_(results[name])
                return results["(y)"].clone()

            @staticmethod
            def backward(ctx: Any, dy: Any) -> Any:
                results = _run(gradients, dict(zip(inputs, ctx.saved_tensors, strict=True)) | others | {"(dy)": dy})
                return tuple(map(results.get, inputs))

        return Pass.apply(*inputs.values())


def _run(outputs: dict[str, Any], leaves: dict[str, Any]) -> dict[str, Any]:
    x, program = leaves["(x)"], trace.Program.of(outputs)

    def leaf(node: Node) -> Any:
        return x.new_tensor(len(x)) if node.op == "rows" else leaves[node.attrs["name"]]

    evaluate = Evaluator(program, x.new_tensor)
    values = evaluate(len(x), leaf, lambda node, args, attrs: OPERATIONS[node.op](*args, **attrs))
    return {name: values[node] for name, node in program.outputs.items()}
