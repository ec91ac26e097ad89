"""One sigmoid neuron under the log loss is logistic regression.

A line separates these classes perfectly, so the weights would grow for ever. Weight decay holds
them back, the validation loss levels off, and early stopping ends the run at its best epoch.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

import lamella
from lamella import losses, nn, optim, plots


def run(
    figure: Figure, *, lr: float = 0.5, decay: float = 0.001, patience: int = 100, seed: int = 0
) -> Mapping[str, object]:
    X = np.random.default_rng(seed).random((700, 2))
    y = X[:, 1] > X[:, 0]
    # the loss applies the sigmoid
    net = nn.Linear(2, 1)
    loss = losses.BinaryCrossEntropy()
    history = lamella.fit(
        net,
        X[:500],
        y[:500],
        loss=loss,
        optimizer=optim.SGD(lr=lr, weight_decay=decay),
        epochs=20_000,
        batch_size=256,
        validation=(X[500:600], y[500:600]),
        early_stopping=lamella.EarlyStopping(patience=patience),
        seed=seed,
    )
    curves, plane = figure.subplots(1, 2)
    plots.learning_curves(curves, history)
    plots.decision_boundary(plane, net, X[600:], y[600:]).set(title="Test points, and where p = 0.5", aspect="equal")
    logits = net(X[600:])
    return {
        "stopped_at_epoch": len(history),
        "weights": net.weight[0],
        "test_loss": loss(logits, y[600:]),
        "test_accuracy": ((logits[:, 0] > 0) == y[600:]).mean(),
    }
