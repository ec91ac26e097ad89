"""One step of gradient descent, with every number shown.

The forward pass gives y = 0.5 for a target of t = 0.8, and the loss is (y − t)². A unit's error, δ, is the slope of the
loss with respect to that unit's sum. A weight's gradient is that error times the input that the weight multiplies.
A step of 0.1 against the gradient lowers the loss from 0.09 to 0.0138. If your own working gives 0.47 for the
first layer's second weight, you have stepped the wrong way: 0.53 is right.

The last table shows the same rule for a whole sigmoid layer: ∂L/∂W = δᵀ x, with δ = ∂L/∂y · y (1 − y).
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

import lamella
from lamella import losses, nn, optim


def run(figure: Figure, *, lr: float = 0.1, target: float = 0.8) -> Mapping[str, object]:
    first = nn.Linear(2, 2, bias=False)
    second = nn.Linear(2, 2, bias=False)
    last = nn.Linear(2, 1, bias=False)
    net = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last).astype(np.float64)
    first.weight = np.array([[1, 0.5], [0.5, 0.7]])
    second.weight = np.array([[-1, 2], [-0.5, 2]])
    last.weight = np.array([[-1, 1]])
    x = [[0.5, 1.0]]
    y = [target]
    loss = losses.MSE()
    before = lamella.trace(net, x, y, loss=loss)
    before.draw(figure.subplots())

    output, tape = net.record(x)
    optim.SGD(lr=lr).step(net, tape.backward(loss.gradient(output, y)))

    layer = nn.Sequential(nn.Linear(3, 5), nn.Sigmoid()).initialize("xavier", seed=0)
    return {
        "before_the_step": before,
        "after_the_step": lamella.trace(net, x, y, loss=loss),
        "a_sigmoid_layer": lamella.trace(layer, [[1, 0.5, -1]], [[0, 1, 0, 0, 1]], loss=loss),
    }
