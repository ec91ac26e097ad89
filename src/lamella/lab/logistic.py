"""One sigmoid neuron under the log loss is logistic regression.

A line separates these classes perfectly, so the weights would grow for ever. Weight decay holds
them back, the validation loss levels off, and early stopping ends the run at its best epoch.
"""

from typing import Any

import numpy as np

import lamella
from lamella import losses, nn, optim, plots


def run(figure: Any) -> dict[str, Any]:
    X = np.random.default_rng(0).random((700, 2))
    y = X[:, 1] > X[:, 0]
    # the loss applies the sigmoid
    net = nn.Linear(2, 1)
    loss = losses.BinaryCrossEntropy()
    history = lamella.fit(
        net,
        X[:500],
        y[:500],
        loss=loss,
        optimizer=optim.SGD(lr=0.5, weight_decay=0.001),
        epochs=20_000,
        batch_size=256,
        validation=(X[500:600], y[500:600]),
        early_stopping=lamella.EarlyStopping(patience=100),
        statistics=False,
    )
    curves, plane = figure.subplots(1, 2)
    plots.learning_curves(curves, history)
    (w1, w2) = net.weight[0]
    b = net.bias[0]
    ends = np.array([0, 1])
    plane.scatter(*X[600:].T, c=y[600:], cmap="coolwarm", s=18)
    plane.plot(ends, -(w1 * ends + b) / w2, color="black")
    plane.set(title="Test points, and where p = 0.5", xlabel="x₁", ylabel="x₂", aspect="equal")
    logits = net(X[600:])
    return {
        "stopped_at_epoch": len(history),
        "weights": net.weight[0],
        "test_loss": loss(logits, y[600:]),
        "test_accuracy": ((logits[:, 0] > 0) == y[600:]).mean(),
    }
