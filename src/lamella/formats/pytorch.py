"""Networks to and from PyTorch modules. Weights are copied, never shared."""

import copy
import functools
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from lamella import nn
from lamella.hints import Keywords

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

# Layers that PyTorch has under the same name: the settings that both take...
_SETTINGS: dict[str, tuple[str, ...]] = {
    "Linear": ("in_features", "out_features"),
    "Embedding": ("num_embeddings", "embedding_dim"),
    "BatchNorm1d": ("num_features", "eps", "momentum"),
    "LayerNorm": ("normalized_shape", "eps"),
    "Dropout": ("p",),
    "LeakyReLU": ("negative_slope",),
    "ELU": ("alpha",),
    **dict.fromkeys(("Flatten", "Identity", "ReLU", "Sigmoid", "Tanh", "GELU", "SiLU", "Softplus", "Softmax"), ()),
}
# ...and the values of PyTorch's other settings at which the two agree.
_REQUIRED: dict[str, dict[str, tuple[object, ...]]] = {
    "Flatten": {"start_dim": (1,), "end_dim": (-1,)},
    "GELU": {"approximate": ("none",)},
    "Softplus": {"beta": (1,)},
    "Softmax": {"dim": (-1, 1)},
    "Embedding": {"padding_idx": (None,), "max_norm": (None,), "scale_grad_by_freq": (False,)},
    "BatchNorm1d": {"affine": (True,), "track_running_stats": (True,)},
    "LayerNorm": {"elementwise_affine": (True,)},
}


def _modules() -> ModuleType:
    try:
        from lamella.formats import pytorch_modules
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("This needs PyTorch: pip install torch") from error
    return pytorch_modules


def to_torch(net: nn.Layer) -> "Module":
    """A `torch.nn.Module` in evaluation mode that computes what `net` does."""
    modules = _modules()
    torch = modules.torch
    made = {}

    @functools.cache  # tied weights stay tied
    def tensor_for(slot: nn.Parameter) -> "Tensor":
        values = torch.from_numpy(slot.array.copy())
        return values if isinstance(slot, nn.Buffer) else torch.nn.Parameter(values, slot.trainable)

    def convert(layer: nn.Layer) -> "Module":
        if layer not in made:  # a layer used twice stays one layer
            made[layer] = build(layer)
        return made[layer]

    def build(layer: Any) -> "Module":
        name = type(layer).__name__
        if type(layer) in (nn.Sequential, nn.Perceptron, nn.Residual):
            return (modules.Residual if name == "Residual" else torch.nn.Sequential)(*map(convert, layer))
        if type(layer) is not getattr(nn, name, None) or name not in _SETTINGS:
            return modules.Traced(layer, tensor_for)
        module = getattr(torch.nn, name)(**layer.settings() | ({"dim": -1} if name == "Softmax" else {}))
        for key, slot in layer.own_parameters.items():
            setattr(module, key, tensor_for(slot))
        return module

    return convert(net).eval()


def from_torch(module: "Module") -> nn.Layer:
    """The same network in Lamella, from a Sequential or from a subclass that chains known layers."""
    modules = _modules()
    torch = modules.torch
    made: dict[int, nn.Layer] = {}
    slots: dict[int, nn.Parameter] = {}
    chains = []  # They are kept, so that no later module gets the id of one.

    def convert(part: "Module") -> nn.Layer:
        if id(part) not in made:
            made[id(part)] = build(part)
        return made[id(part)]

    def build(part: "Module") -> nn.Layer:
        name = type(part).__name__
        if type(part) in (torch.nn.Sequential, modules.Residual):
            return getattr(nn, name)(*map(convert, part))
        if type(part) is modules.Traced:
            layer = copy.deepcopy(part.definition)
        elif name in _SETTINGS and type(part) is getattr(torch.nn, name):
            layer = getattr(nn, name)(**_settings_of(part, name))
        elif not type(part).__module__.startswith("torch."):
            from lamella.formats.pytorch_graphs import as_sequential

            chains.append(as_sequential(part))
            return convert(chains[-1])
        else:
            raise TypeError(f"Lamella has no layer for PyTorch's {name}. It converts {', '.join(_SETTINGS)}.")
        if any(tensor.dtype == torch.float64 for tensor in part.parameters()):
            layer.astype(np.float64)
        tensors = part.state_dict(keep_vars=True)
        own = {}
        for key, slot in layer.slots().items():
            if key not in tensors:
                raise TypeError(f"Lamella's {name} always has a {key}.")
            slot.set(key, tensors[key].detach().cpu().double().numpy())
            slot.trainable = tensors[key].requires_grad
            own[slot] = slots.setdefault(id(tensors[key]), slot)  # tied weights stay tied
        for _, inner in layer.named_layers():
            for key, slot in list(inner.own_parameters.items()):
                setattr(inner, key, own.get(slot, slot))
        return layer

    for name, part in module.named_modules() if isinstance(module, torch.nn.Module) else ():
        if part._forward_hooks or part._forward_pre_hooks:
            raise TypeError(f"{name or 'The module'} has a hook, such as spectral_norm's, which Lamella cannot follow.")
    return convert(module)


def _settings_of(part: "Module", name: str) -> Keywords:
    for key, allowed in _REQUIRED.get(name, {}).items():
        if getattr(part, key) not in allowed:
            raise TypeError(f"Lamella's {name} has {key}={allowed[0]!r}; this one has {getattr(part, key)!r}.")
    settings = {key: getattr(part, key) for key in _SETTINGS[name]}
    if name == "Linear":
        settings["bias"] = part.bias is not None
    if name == "LayerNorm" and len(part.normalized_shape) == 1:
        (settings["normalized_shape"],) = part.normalized_shape
    return settings
