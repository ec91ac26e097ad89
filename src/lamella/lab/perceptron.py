"""A perceptron moves its weights only when it is wrong: w ← w + η (target − y) x.

One line separates the corners for AND and for OR, and the rule finds it in a few epochs. No line
does for XOR, so the rule never settles.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

import lamella
from lamella import losses, nn, optim

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
GATES = {"AND": [0, 0, 0, 1], "OR": [0, 1, 1, 1], "XOR": [0, 1, 1, 0]}


def run(figure: Figure, *, lr: float = 0.5, epochs: int = 50, seed: int = 0) -> Mapping[str, object]:
    results = {}
    grid = np.stack(np.meshgrid(*[np.linspace(-0.5, 1.5, 300)] * 2), axis=-1)
    for (name, y), ax in zip(GATES.items(), figure.subplots(1, 3), strict=True):
        net = nn.Perceptron(2)
        net[0].bias = [-0.25]  # so that no corner ends exactly on the line
        rule = losses.PerceptronRule()
        optimizer = optim.SGD(lr=lr)
        history = lamella.fit(net, CORNERS, y, loss=rule, optimizer=optimizer, epochs=epochs, batch_size=1, seed=seed)
        right = int((net(CORNERS)[:, 0] == y).sum())
        settled = next((record["epoch"] for record in history if record["loss"] == 0), None)
        results[name] = {"right": right, "first_epoch_with_no_mistake": settled}

        region = net(grid.reshape(-1, 2)).reshape(300, 300)
        ax.imshow(region, extent=(-0.5, 1.5, -0.5, 1.5), origin="lower", cmap="coolwarm", alpha=0.3, vmin=0, vmax=1)
        ax.scatter(*CORNERS.T, c=y, cmap="coolwarm", s=140, edgecolors="black")
        ax.set(title=f"{name}: {right} of 4 right", xticks=[0, 1], yticks=[0, 1])
    return results
