"""The model is y = GELU(w·x), with the target 2 at both x = 1 and x = −1. It starts at w = 0.

There the two rows pull in opposite directions, so the full gradient is exactly zero, and full-batch
descent stays on top of the hill. A mini-batch feels only one of the pulls, and leaves.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

import lamella
from lamella import losses, nn, optim

X = np.array([[1.0], [-1.0]])
Y = np.array([2.0, 2.0])


def model(w: float) -> nn.Sequential:
    return nn.Sequential(nn.Linear(1, 1, bias=False, init=f"constant:{w}"), nn.GELU())


def descend(batch_size: int, lr: float, epochs: int, seed: int) -> list[float]:
    net = model(0)
    path = [0.0]
    lamella.fit(
        net,
        X,
        Y,
        loss=losses.MSE(),
        optimizer=optim.SGD(lr=lr),
        epochs=epochs,
        seed=seed,
        batch_size=batch_size,
        callbacks=[lambda run: path.append(net[0].weight.item())],
    )
    return path


def run(figure: Figure, *, lr: float = 0.05, epochs: int = 80, seed: int = 0) -> Mapping[str, object]:
    landscape, curves = figure.subplots(1, 2)
    weights = np.linspace(-3, 3, 121)
    loss = losses.MSE()
    results = {}
    landscape.plot(weights, [loss(model(w)(X), Y) for w in weights], color="grey")
    for name, batch_size, size in (("full_batch", 2, 14), ("mini_batch", 1, 4)):
        path = descend(batch_size, lr, epochs, seed)
        heights = [loss(model(w)(X), Y) for w in path]
        landscape.plot(path, heights, "o", markersize=size)
        curves.plot(heights, label=name.replace("_", " "))
        results[name] = {"w": path[-1], "loss": heights[-1]}
    landscape.set(xlabel="w", ylabel="Loss on all the rows")
    curves.set(xlabel="Epoch")
    curves.legend()
    return results
