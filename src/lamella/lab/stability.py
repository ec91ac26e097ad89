"""A gradient is multiplied once by each layer on its way back, so in a deep stack it vanishes or explodes.

Sigmoids and small weights shrink it, and large weights blow it up. A constant start keeps a layer's
units identical. Xavier's and He's variances keep the factor near 1. Normalisation resets the scale at
each layer, and residual links give the gradient a way round. Clipping and a lower rate leave the sizes
as they are, but keep a step from throwing the weights away.
"""

from typing import Any

import numpy as np

import lamella
from lamella import losses, nn, optim, plots

DEPTH = 12
WIDTH = 32
CASES: dict[str, dict[str, dict[str, Any]]] = {
    "Vanishing": {
        "sigmoid": {"activation": "sigmoid", "init": "xavier"},
        "tanh, Xavier": {"activation": "tanh", "init": "xavier"},
        "ReLU, He": {"init": "he"},
        "GELU, He": {"activation": "gelu", "init": "he"},
        "small start": {"init": "normal:0.03"},
        "small, residual": {"init": "normal:0.03", "residual": True},
    },
    "Exploding": {
        "large start": {"init": "normal:0.5"},
        "BatchNorm": {"init": "normal:0.5", "norm": nn.BatchNorm1d},
        "LayerNorm": {"init": "normal:0.5", "norm": nn.LayerNorm},
        "clipping": {"init": "normal:0.5", "clip_norm": 1},
        "lower rate": {"init": "normal:0.5", "lr": 1e-5},
    },
    "Symmetric": {
        "constant start": {"activation": "tanh", "init": "constant:0.03"},
        "random start": {"activation": "tanh", "init": "xavier"},
    },
}


def train(
    init: str,
    activation: str = "relu",
    norm: Any = None,
    residual: bool = False,
    lr: float = 0.02,
    clip_norm: Any = None,
) -> lamella.History:
    X = np.random.default_rng(0).standard_normal((512, 4))
    y = X[:, :3].argmax(axis=1)
    layers: list[nn.Layer] = [nn.Linear(4, WIDTH), nn.activation(activation)]
    for _ in range(DEPTH - 2):
        block = [nn.Linear(WIDTH, WIDTH), *([norm(WIDTH)] if norm else []), nn.activation(activation)]
        layers += [nn.Residual(*block)] if residual else block
    net = nn.Sequential(*layers, nn.Linear(WIDTH, 3)).initialize(init, seed=0)
    optimizer = optim.SGD(lr, clip_norm=clip_norm)
    try:
        return lamella.fit(
            net, X, y, loss=losses.CrossEntropy(), optimizer=optimizer, epochs=15, batch_size=32, engine="numpy"
        )
    except lamella.DivergenceError as error:
        return error.history


def run(figure: Any) -> dict[str, Any]:
    results = {}
    for (title, cases), ax in zip(CASES.items(), figure.subplots(1, 3, sharey=True), strict=True):
        for (name, options), style in zip(cases.items(), ("-", "-", "-", "--", ":", "-."), strict=False):
            history = train(**options)
            sizes = [layer["gradient"] for layer in history.start.values()]
            ax.plot(range(1, DEPTH + 1), sizes, style, label=name)
            results[name] = {
                "first_layer": sizes[0],
                "last_layer": sizes[-1],
                "final_loss": "diverged" if history.diverged_in else history[-1]["loss"],
                "findings": [finding.kind for finding in history.diagnose()],
            }
        ax.set(title=title, xlabel="Layer", xticks=[1, 4, 8, 12])
        ax.legend(fontsize=8, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
    plots.log_scale(figure.axes[0])
    figure.axes[0].set(ylabel="Gradient size at the start")
    return results
