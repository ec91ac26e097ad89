"""What the diagnosis needs to know of a run's data and settings."""

import numpy as np

from lamella import nn
from lamella.engines import Arrays
from lamella.hints import Keywords
from lamella.ir.trace import Program
from lamella.losses import Loss
from lamella.nn.inputs import inputs_in, symbols_for
from lamella.nn.outside import is_built_in
from lamella.nn.predictor import traced_state
from lamella.optim import Optimizer
from lamella.training.sources import Block
from lamella.training.traces import Traces


def bounds_of(loss: Loss, block: Block, prefix: str = "") -> dict[str, float | None]:
    """The loss of the best constant output, and that of perfect outputs."""
    y = block.data["y"][block.order]
    weight = block.data["weight"][block.order] if "weight" in block.data else None
    with np.errstate(all="ignore"):
        return {f"{prefix}baseline": loss.baseline(y, weight), f"{prefix}floor": loss.floor(y, weight)}


def zero_output_loss(net: nn.Layer, loss: Loss, block: Block, traces: Traces) -> float:
    """About where a network with small weights starts. For a rare class, that is far above the baseline."""

    def forward(data: Arrays) -> Program:
        return Program.as_traced({"output": nn.Tape(net, traced_state(net)).forward(inputs_in(symbols_for(data)))})

    output = traces.shared("output", forward)(block.data).outputs["output"]
    y = block.data["y"][block.order[:1000]]
    with np.errstate(all="ignore"):
        return float(np.mean(loss.forward(np.zeros((len(y), *output.shape[1:]), y.dtype), y)))


def suspect_layer(net: nn.Layer, loss: Loss, block: Block) -> str:
    """What to do about a layer that would explain a poor run, or "" if there is none."""
    layers = [layer for _, layer in net.named_layers()]
    last = layers[-1]
    if isinstance(net, nn.Sequential) and last is net[-1] and isinstance(last, nn.Activation):
        name = type(last).__name__
        low, high = last.bounds or (0 if isinstance(last, nn.ReLU | nn.Softplus) else -np.inf, np.inf)
        y = block.data["y"][block.order]
        if loss.applies and not isinstance(last, nn.Identity):
            return f"remove the last layer, {name}: {type(loss).__name__} takes raw outputs"
        if y.min() < low or y.max() > high:
            return f"remove the last layer, {name}: it cannot reach targets from {y.min():.3g} to {y.max():.3g}"
    if any(isinstance(layer, nn.Step) for layer in layers[:-1]):
        return "replace the hidden Step with Tanh or ReLU: it has no slope to follow"
    for layer in layers:
        if layer.has_backward and not is_built_in(layer):
            return f"try {type(layer).__name__}.backward with lamella.check_gradients"
    return ""


def describe(net: nn.Layer, optimizer: Optimizer) -> Keywords:
    """What advice needs to know about a run."""
    layers = [layer for _, layer in net.named_layers()]
    return {
        "widths": [layer.out_features for layer in layers if isinstance(layer, nn.Linear)][:-1],
        "activation": next((type(a).__name__.lower() for a in layers if isinstance(a, nn.Activation)), "identity"),
        "dropout": max((layer.p for layer in layers if isinstance(layer, nn.Dropout)), default=0.0),
        "solver": type(optimizer).__name__.lower(),
        "lr": optimizer.lr,
        "weight_decay": optimizer.weight_decay,
        "l2": optimizer.l2,
    }
