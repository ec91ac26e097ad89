"""An activation bends the signal, and its derivative scales the gradient on the way back.

The sigmoid's derivative is at most 0.25 and goes to 0 at both ends, so deep stacks of it learn
slowly. The step's is 0 everywhere. ReLU's is 1 wherever the unit is on. With no activation at all,
any stack of layers collapses to one linear map.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from lamella import nn
from lamella.checks import check_float


def run(figure: Figure, *, reach: float = 6.0, leak: float = 0.1) -> Mapping[str, object]:
    check_float("reach", reach, "(0, inf)")
    x = np.linspace(-reach, reach, 600)[:, None]
    layers = [nn.Step(), nn.Sigmoid(), nn.Tanh(), nn.ReLU(), nn.LeakyReLU(leak), nn.GELU()]
    slopes = {}
    for layer, ax in zip(layers, figure.subplots(2, 3, sharex=True).flat, strict=True):
        y, tape = layer.record(x)
        tape.backward(np.ones_like(y))
        slope = tape.input_gradient if layer.exact_gradient else 0 * y  # the step's backward is a stand-in
        ax.plot(x, y, label="f(x)")
        ax.plot(x, slope, linestyle="--", label="f′(x)")
        ax.set(title=type(layer).__name__, ylim=(-1.3, 2.2))
        slopes[type(layer).__name__] = {"left": slope[0, 0], "greatest": slope.max(), "right": slope[-1, 0]}
    figure.axes[0].legend()

    stack = nn.Sequential(nn.Linear(3, 8), nn.Linear(8, 2)).initialize(seed=0)
    single = nn.Linear(3, 2)
    single.weight = stack[1].weight @ stack[0].weight
    single.bias = stack[1].weight @ stack[0].bias + stack[1].bias
    points = np.random.default_rng(0).standard_normal((100, 3))
    return {"derivatives": slopes, "two_layers_minus_one": np.abs(stack(points) - single(points)).max()}
