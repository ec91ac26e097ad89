"""PyTorch modules for the layers that PyTorch lacks. Importing this file imports PyTorch."""

import copy
from collections.abc import Callable

import torch
from torch.autograd.function import FunctionCtx

from lamella import nn
from lamella.engines.evaluator import Evaluator
from lamella.engines.torch.operations import OPERATIONS
from lamella.ir import trace
from lamella.ir.graph import Node
from lamella.ir.trace import Symbol
from lamella.nn.predictor import traced_state
from lamella.ops.names import Op
from lamella.ops.random import KEY_BITS


class Residual(torch.nn.Sequential):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


class Traced(torch.nn.Module):  # type: ignore[misc]
    """Any layer, as its own `forward` and `backward` run on tensors."""

    def __init__(self, layer: nn.Layer, tensor_for: Callable[[nn.Parameter], torch.Tensor]) -> None:
        super().__init__()
        self.definition = copy.deepcopy(layer)
        for name, slot in layer.slots().items():
            *path, last = name.split(".")
            owner = self
            for part in path:
                if part not in owner._modules:
                    owner.add_module(part, torch.nn.Module())
                owner = owner._modules[part]
            register = owner.register_buffer if isinstance(slot, nn.Buffer) else owner.register_parameter
            register(last, tensor_for(slot))

    def extra_repr(self) -> str:
        return repr(self.definition)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tensors = self.state_dict(keep_vars=True)
        layer = self.definition
        for name, slot in layer.slots().items():
            slot.trainable = tensors[name].requires_grad
        x = x.to(next((tensor.dtype for tensor in tensors.values()), torch.result_type(x, 1.0)))
        key = trace.scalar("(key)"), trace.scalar("(step)")
        tape = nn.Tape(layer, traced_state(layer), self.training, key, differentiable=True)
        output = tape.forward(trace.batch("(x)", x.shape[1:]))
        gradients = tape.backward(trace.batch("(dy)", output.shape[1:])) | {"(x)": tape.input_gradient}
        inputs = {"(x)": x} | tensors | {name: tensors[name].clone() for name in tape.updates}
        if tape.draws.count:
            inputs |= {name: torch.randint(2**KEY_BITS, ()).to(x.device, x.dtype) for name in ("(key)", "(step)")}
        y, *updates = _Pass.apply({"(y)": output} | tape.updates, gradients, list(inputs), *inputs.values())
        for name, value in zip(tape.updates, updates, strict=True):
            tensors[name].copy_(value.detach())
        return y


class _Pass(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: FunctionCtx,
        outputs: dict[str, Symbol],
        gradients: dict[str, Symbol],
        names: list[str],
        *inputs: torch.Tensor,
    ) -> torch.Tensor:
        ctx.gradients = gradients
        ctx.names = names
        ctx.save_for_backward(*inputs)
        return tuple(value.clone() for value in _run(outputs, dict(zip(names, inputs, strict=True))).values())

    @staticmethod
    def backward(ctx: FunctionCtx, dy: torch.Tensor, *unused: object) -> tuple[torch.Tensor | None, ...]:
        results = _run(ctx.gradients, dict(zip(ctx.names, ctx.saved_tensors, strict=True)) | {"(dy)": dy})
        return None, None, None, *map(results.get, ctx.names)


def _run(outputs: dict[str, Symbol], leaves: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    x = leaves["(x)"]
    program = trace.Program.of(outputs)

    def leaf(node: Node) -> torch.Tensor:
        return x.new_tensor(len(x)) if node.op == Op.ROWS else leaves[node.attrs["name"]]

    evaluate = Evaluator(program, x.new_tensor)
    with torch.autocast(x.device.type, enabled=False):
        values = evaluate(len(x), leaf, lambda node, args, attrs: OPERATIONS[node.op](*args, **attrs))
    return {name: values[node] for name, node in program.outputs.items()}
