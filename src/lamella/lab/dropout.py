"""Dropout zeroes hidden units at random in training, and scales up the rest to keep their mean.

It makes the training loss higher, and the gap to the test loss smaller. In ten epochs this network
has barely begun to overfit, so the test accuracy is much the same either way.
"""

from typing import Any

import lamella
from lamella import losses, nn, optim, plots
from lamella.data import Dataset

DATA = "fashion-mnist"


def run(figure: Any, images: Dataset) -> dict[str, Any]:
    results = {}
    cases = {"with_dropout": (0.2, 0.5), "without": (0.0, 0.0)}
    for (name, (first, second)), ax in zip(cases.items(), figure.subplots(1, 2, sharey=True), strict=True):
        net = nn.Sequential(
            *(nn.Flatten(), nn.Rescale(1 / 255)),
            *(nn.Linear(images.X[0].size, 256), nn.ReLU(), nn.Dropout(first)),
            *(nn.Linear(256, 256), nn.ReLU(), nn.Dropout(second)),
            nn.Linear(256, 10),
        )
        test, loss = (images.X_test, images.y_test), losses.CrossEntropy()
        history = lamella.fit(net, images.X, images.y, loss=loss, optimizer=optim.SGD(lr=0.5), validation=test)
        plots.learning_curves(ax, history).legend(["training", "test"])
        ax.set(title=name.replace("_", " ").capitalize())
        last = history[-1]
        results[name] = {
            "training_loss": last["loss"],
            "test_loss": last["validation_loss"],
            "test_accuracy": last["validation_accuracy"],
        }
    return results
