"""Dropout zeroes hidden units at random in training, and scales up the rest to keep their mean.

It makes the training loss higher. That pays only where the network would overfit. On all the rows, ten epochs are too
few for that, and dropout gains nothing: each figure there is the median run of three seeds. On a few rows and for many
epochs, the plain network learns them by heart, and its test loss climbs. With dropout, it ends lower.
"""

from collections.abc import Mapping

from matplotlib.figure import Figure

import lamella
from lamella import losses, nn, optim, plots
from lamella.datasets import Dataset

DATA = "fashion-mnist"


def train(
    images: Dataset, rates: tuple[float, float], rows: int | None, lr: float, epochs: int, seed: int
) -> lamella.History:
    net = nn.Sequential(
        *(nn.Flatten(), nn.Rescale(1 / 255)),
        *(nn.Linear(images.X[0].size, 256), nn.ReLU(), nn.Dropout(rates[0])),
        *(nn.Linear(256, 256), nn.ReLU(), nn.Dropout(rates[1])),
        nn.Linear(256, 10),
    ).initialize("normal:0.01" if rows is None else None, seed)
    return lamella.fit(
        net,
        images.X[:rows],
        images.y[:rows],
        loss=losses.CrossEntropy(),
        optimizer=optim.SGD(lr) if rows is None else optim.Adam(lr),
        epochs=epochs,
        validation=(images.X_test, images.y_test),
        seed=seed,
    )


def on_all_rows(images: Dataset, rates: tuple[float, float]) -> lamella.History:
    histories = [train(images, rates, None, 0.5, 10, seed) for seed in range(3)]
    return sorted(histories, key=lambda history: history[-1]["validation_accuracy"])[1]


def run(
    figure: Figure, images: Dataset, *, rows: int = 1000, epochs: int = 150, p: float = 0.5, seed: int = 0
) -> Mapping[str, object]:
    figure.set_size_inches(9, 7)
    few_rows = {"few_rows_with_dropout": (p, p), "few_rows_without": (0.0, 0.0)}
    few = {name: train(images, rates, rows, 0.001, epochs, seed) for name, rates in few_rows.items()}
    histories = {"with_dropout": on_all_rows(images, (0.2, 0.5)), "without": on_all_rows(images, (0.0, 0.0))} | few
    titles = [f"{size} rows, {kind} dropout" for size in ("All", f"{rows:,}") for kind in ("with", "without")]
    for history, title, ax in zip(histories.values(), titles, figure.subplots(2, 2, sharey="row").flat, strict=True):
        plots.learning_curves(ax, history).legend(["training", "test"])
        ax.set(title=title, yscale="linear")
    return {
        name: {
            "training_loss": history[-1]["loss"],
            "test_loss": history[-1]["validation_loss"],
            "test_accuracy": history[-1]["validation_accuracy"],
        }
        for name, history in histories.items()
    }
