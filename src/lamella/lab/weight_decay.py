"""A linear model with 200 inputs and only 20 rows can fit them in countless ways.

With no penalty, it keeps the random weights that it started with in every direction that the rows
do not test, and fails on new rows. Weight decay, w ← (1 − ηλ) w − η ∇L, shrinks those away.
"""

from typing import Any

import numpy as np

import lamella
from lamella import losses, nn, optim, plots


def run(figure: Any) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 200))
    y = 0.05 + 0.01 * X.sum(axis=1) + rng.normal(0, 0.01, 120)
    results = {}
    for decay, ax in zip((0, 3), figure.subplots(1, 2, sharey=True), strict=True):
        net = nn.Linear(200, 1, init="normal:1")
        optimizer = optim.SGD(lr=0.003, weight_decay=decay)
        history = lamella.fit(
            net,
            X[:20],
            y[:20],
            loss=losses.MSE(),
            optimizer=optimizer,
            epochs=100,
            batch_size=5,
            validation=(X[20:], y[20:]),
        )
        plots.learning_curves(ax, history).set(title=f"λ = {decay}")
        results[f"decay_{decay}"] = {
            "weight_norm": np.linalg.norm(net.weight),
            "test_mse": history[-1]["validation_loss"],
        }
    return results
