"""An ordinary PyTorch module as a chain of known layers. Importing this file imports PyTorch."""

import operator

import torch
from torch.nn import functional

from lamella.formats.pytorch_modules import Residual, Traced

_MODULES = {
    "relu": "ReLU", "sigmoid": "Sigmoid", "tanh": "Tanh", "gelu": "GELU", "silu": "SiLU", "elu": "ELU",
    "leaky_relu": "LeakyReLU", "softplus": "Softplus", "softmax": "Softmax",
}  # fmt: skip
_SUMS = (operator.add, operator.iadd, torch.add)


class _Tracer(torch.fx.Tracer):  # type: ignore[misc]
    def is_leaf_module(self, module: torch.nn.Module, name: str) -> bool:
        return isinstance(module, Traced) or super().is_leaf_module(module, name)


def _is_about_shape(node: torch.fx.Node) -> bool:
    is_size = node.target == "size" or (node.target is getattr and node.args[1] == "shape")
    return is_size or (node.target is operator.getitem and _is_about_shape(node.args[0]))


def _module_for(node: torch.fx.Node, root: torch.nn.Module) -> torch.nn.Module | None:
    """The module that does what this step of a `forward` does."""
    if node.op == "call_module":
        return root.get_submodule(node.target)
    name = getattr(node.target, "__name__", node.target)
    settings = {key: value for key, value in node.kwargs.items() if key not in ("_stacklevel", "dtype")}
    if name in _MODULES and (name != "softmax" or node.args[1:] or settings.get("dim") is not None):
        return getattr(torch.nn, _MODULES[name])(*node.args[1:], **settings)
    if node.target is functional.dropout:
        return torch.nn.Dropout(settings["p"])
    if name == "flatten":
        return torch.nn.Flatten(*node.args[1:], **settings if node.args[1:] else {"start_dim": 0} | settings)
    sizes = node.args[1] if node.args[1:] and isinstance(node.args[1], tuple) else node.args[1:]
    if name in ("view", "reshape") and len(sizes) == 2 and -1 in sizes:
        return torch.nn.Flatten()
    raise TypeError(f"Lamella has no layer for {name}, which {type(root).__name__}.forward uses.")


def _changes_its_input(layers: list[torch.nn.Module]) -> bool:
    """Whether the first layer that does not just pass its input on works in place."""
    passing = (torch.nn.Identity, torch.nn.Flatten, torch.nn.Dropout)
    first = next((layer for layer in layers if not isinstance(layer, passing)), None)
    return getattr(first, "inplace", False)


def as_sequential(module: torch.nn.Module) -> torch.nn.Module:
    """Its `forward` must take one input through layers in turn. It may add an earlier value, as a residual link."""
    name = type(module).__name__
    try:
        graph = _Tracer().trace(module)
    except (torch.fx.proxy.TraceError, RuntimeError, TypeError) as error:
        raise TypeError(f"{name}.forward cannot be followed without its data: {error}") from error
    layers: list[torch.nn.Module] = []
    values: list[torch.fx.Node] = []  # the input, and then the output of each layer
    for node in (node for node in graph.nodes if not _is_about_shape(node)):
        if node.op == "placeholder" and not values:
            values.append(node)
        elif node.target in _SUMS and not node.kwargs and set(node.args) <= set(values) and values[-1] in node.args:
            start = min(map(values.index, node.args))
            if _changes_its_input(layers[start:]):
                raise TypeError(f"{name}.forward adds a value that an activation has changed. Set inplace=False.")
            layers[start:] = [Residual(*layers[start:])]
            values[start + 1 :] = [node]
        elif not node.args or node.args[0] is not values[-1]:
            raise TypeError(f"{name}.forward is no chain of layers, at {node.name!r}. Write it as an nn.Layer.")
        elif node.op != "output":
            layers.append(_module_for(node, module))
            values.append(node)
    return torch.nn.Sequential(*layers)
