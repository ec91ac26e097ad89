"""Dropout zeroes hidden units at random in training, and scales up the rest to keep their mean.

It makes the training loss higher, and the gap to the test loss smaller. In ten epochs this network
has barely begun to overfit, so dropout does not pay yet: it costs a little test accuracy. Each figure
is the median run of three seeds.
"""

from typing import Any

import lamella
from lamella import losses, nn, optim, plots
from lamella.datasets import Dataset

DATA = "fashion-mnist"


def train(images: Dataset, first: float, second: float, seed: int) -> lamella.History:
    net = nn.Sequential(
        *(nn.Flatten(), nn.Rescale(1 / 255)),
        *(nn.Linear(images.X[0].size, 256), nn.ReLU(), nn.Dropout(first)),
        *(nn.Linear(256, 256), nn.ReLU(), nn.Dropout(second)),
        nn.Linear(256, 10),
    ).initialize("normal:0.01", seed)
    test = (images.X_test, images.y_test)
    loss = losses.CrossEntropy()
    return lamella.fit(net, images.X, images.y, loss=loss, optimizer=optim.SGD(lr=0.5), validation=test, seed=seed)


def run(figure: Any, images: Dataset) -> dict[str, Any]:
    results = {}
    cases = {"with_dropout": (0.2, 0.5), "without": (0.0, 0.0)}
    for (name, rates), ax in zip(cases.items(), figure.subplots(1, 2, sharey=True), strict=True):
        histories = [train(images, *rates, seed) for seed in range(3)]
        median = sorted(histories, key=lambda history: history[-1]["validation_accuracy"])[1]
        plots.learning_curves(ax, median).legend(["training", "test"])
        ax.set(title=name.replace("_", " ").capitalize())
        results[name] = {
            "training_loss": median[-1]["loss"],
            "test_loss": median[-1]["validation_loss"],
            "test_accuracy": median[-1]["validation_accuracy"],
        }
    return results
