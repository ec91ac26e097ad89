"""A linear model with 200 inputs and only 20 rows can fit them in countless ways.

With no penalty, it keeps the random weights that it started with in every direction that the rows
do not test, and fails on new rows. Weight decay, w ← (1 − ηλ) w − η ∇L, shrinks those away.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

import lamella
from lamella import losses, nn, optim, plots


def run(
    figure: Figure, *, decay: float = 3.0, rows: int = 20, lr: float = 0.003, epochs: int = 100, seed: int = 0
) -> Mapping[str, object]:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows + 100, 200))
    y = 0.05 + 0.01 * X.sum(axis=1) + rng.normal(0, 0.01, rows + 100)
    results = {}
    for strength, ax in zip((0, decay), figure.subplots(1, 2, sharey=True), strict=True):
        net = nn.Linear(200, 1, init="normal:1")
        optimizer = optim.SGD(lr=lr, weight_decay=strength)
        history = lamella.fit(
            net,
            X[:rows],
            y[:rows],
            loss=losses.MSE(),
            optimizer=optimizer,
            epochs=epochs,
            seed=seed,
            batch_size=5,
            validation=(X[rows:], y[rows:]),
        )
        plots.learning_curves(ax, history).set(title=f"λ = {strength:g}")
        results[f"decay_{strength:g}"] = {
            "weight_norm": np.linalg.norm(net.weight),
            "test_mse": history[-1]["validation_loss"],
        }
    return results
