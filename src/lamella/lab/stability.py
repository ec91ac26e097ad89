"""A signal is multiplied once by each layer, forward and back, so in a deep stack it vanishes or explodes.

Sigmoids and small weights shrink it, and large weights blow it up. Xavier's variance keeps the factor near 1 for tanh,
and He's for ReLU. Normalisation resets the scale at each layer, and residual links give the gradient a way round.
Clipping and a lower rate leave the sizes as they are, but keep a step from throwing the weights away.
A constant start gives all of a layer's units the same gradient, so they stay identical for ever.
"""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.figure import Figure

import lamella
from lamella import losses, nn, optim, plots
from lamella.checks import check_int
from lamella.hints import Keywords

WIDTH = 32
SMALL = "normal:0.03"
LARGE = "normal:0.45"
X = np.random.default_rng(0).standard_normal((512, 4))
Y = X[:, :3].argmax(axis=1)

CASES: dict[str, Keywords] = {
    "sigmoid": {"activation": "sigmoid", "init": "xavier"},
    "tanh, Xavier": {"activation": "tanh", "init": "xavier"},
    "ReLU, Xavier": {"init": "xavier"},
    "ReLU, He": {"init": "he"},
    "GELU, He": {"activation": "gelu", "init": "he"},
    "small start": {"init": SMALL},
    "small, residual": {"init": SMALL, "residual": True},
    "large start": {"init": LARGE},
    "BatchNorm": {"init": LARGE, "norm": nn.BatchNorm1d},
    "LayerNorm": {"init": LARGE, "norm": nn.LayerNorm},
    "clipping": {"init": LARGE, "clip_norm": 1},
    "lower rate": {"init": LARGE, "lr": 0.0003},
    "constant start": {"activation": "tanh", "init": "constant:0.03"},
}


def train(
    depth: int,
    epochs: int,
    seed: int,
    init: str,
    activation: str = "relu",
    norm: Callable[[int], nn.Layer] | None = None,
    residual: bool = False,
    lr: float = 0.02,
    clip_norm: float | None = None,
) -> tuple[nn.Sequential, lamella.History]:
    layers: list[nn.Layer] = [nn.Linear(4, WIDTH), nn.activation(activation)]
    for _ in range(depth - 2):
        block = [nn.Linear(WIDTH, WIDTH), *([norm(WIDTH)] if norm else []), nn.activation(activation)]
        layers += [nn.Residual(*block)] if residual else block
    net = nn.Sequential(*layers, nn.Linear(WIDTH, 3)).initialize(init, seed)
    optimizer = optim.SGD(lr, clip_norm=clip_norm)
    try:
        loss = losses.CrossEntropy()
        options: Keywords = {"epochs": epochs, "batch_size": 32, "seed": seed, "engine": "numpy"}
        return net, lamella.fit(net, X, Y, loss=loss, optimizer=optimizer, **options)
    except lamella.DivergenceError as error:
        return net, error.history


def run(figure: Figure, *, depth: int = 12, epochs: int = 30, seed: int = 0) -> Mapping[str, object]:
    check_int("depth", depth, 2)
    figure.set_size_inches(11, 7)
    forward, vanishing, exploding, remedies, *units = figure.subplots(2, 3).flat
    trained = {name: train(depth, epochs, seed, **options) for name, options in CASES.items()}
    starts = {name: list(history.start.values()) for name, (_, history) in trained.items()}

    for name in ("large start", "ReLU, He", "tanh, Xavier", "ReLU, Xavier", "small start"):
        forward.plot(range(1, depth), [layer["spread"] ** 2 for layer in starts[name][:-1]], label=name)
    forward.set(title="Forward variance", xlabel="Layer", ylabel="Variance of the activations")

    for ax, title, names in (
        (vanishing, "Vanishing", ("tanh, Xavier", "small, residual", "sigmoid", "small start")),
        (exploding, "Exploding", ("large start", "BatchNorm", "LayerNorm")),
    ):
        for name in names:
            ax.plot(range(1, depth + 1), [layer["gradient"] for layer in starts[name]], label=name)
        ax.set(
            title=f"{title} gradients",
            xlabel="Layer",
            ylabel="Gradient size at the start",
            xticks=[1, *range(4, depth + 1, 4)],
        )

    for name in ("lower rate", "clipping", "LayerNorm", "BatchNorm"):
        history = trained[name][1]
        remedies.plot(range(1, len(history) + 1), [record["loss"] for record in history], label=name)
    remedies.axhline(np.log(3), color="grey", linestyle=":", label="a constant guess")
    remedies.set(title="The large start, with a remedy", xlabel="Epoch", ylabel="Training loss")

    for ax in (forward, vanishing, exploding, remedies):
        plots.log_scale(ax)
        ax.legend(fontsize=8)

    for ax, name, title in zip(units, ("constant start", "tanh, Xavier"), ("Constant", "Random"), strict=True):
        ax.imshow(trained[name][0][0].weight.T, cmap="coolwarm", aspect="auto")
        ax.set(title=f"{title} start: trained weights", xlabel="Unit of the first layer", ylabel="Input")
        ax.set(yticks=range(4))
        ax.grid(False)

    return {
        name: {
            "first_layer": starts[name][0]["gradient"],
            "last_layer": starts[name][-1]["gradient"],
            "last_variance": starts[name][-2]["spread"] ** 2,
            "different_units": len(np.unique(net[0].weight.round(4), axis=0)),
            "final_loss": "diverged" if history.diverged_in else history[-1]["loss"],
            "findings": [finding.kind for finding in history.diagnose()],
        }
        for name, (net, history) in trained.items()
    }
