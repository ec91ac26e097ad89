"""The textbook network on Fashion-MNIST: 784 pixels, 64 ReLU units, 10 classes, and plain SGD.

Ten epochs bring it to about 84% on the test images. The test curve jumps about because the rate
stays high to the end, so this shows the median of three seeds.
"""

from collections.abc import Mapping

from matplotlib.figure import Figure

import lamella
from lamella import losses, nn, optim, plots
from lamella.datasets import Dataset

DATA = "fashion-mnist"


def train(images: Dataset, width: int, lr: float, epochs: int, seed: int) -> tuple[nn.Sequential, lamella.History]:
    pixels = images.X[0].size
    net = nn.Sequential(nn.Flatten(), nn.Rescale(1 / 255), nn.Linear(pixels, width), nn.ReLU(), nn.Linear(width, 10))
    history = lamella.fit(
        net.initialize("normal:0.01", seed),
        images.X,
        images.y,
        loss=losses.CrossEntropy(),
        optimizer=optim.SGD(lr=lr),
        epochs=epochs,
        batch_size=256,
        seed=seed,
        validation=(images.X_test, images.y_test),  # only watched: nothing is chosen by it
    )
    return net, history


def run(figure: Figure, images: Dataset, *, width: int = 64, lr: float = 0.1, epochs: int = 10) -> Mapping[str, object]:
    histories = [train(images, width, lr, epochs, seed)[1] for seed in range(3)]
    histories.sort(key=lambda history: history[-1]["validation_accuracy"])
    median = histories[1]
    for metric, ax in zip(("loss", "accuracy"), figure.subplots(1, 2), strict=True):
        plots.learning_curves(ax, median, metric).legend(["training", "test"])
    return {
        "training_loss": median[-1]["loss"],
        "test_accuracy": median[-1]["validation_accuracy"],
        "test_accuracy_of_each": [history[-1]["validation_accuracy"] for history in histories],
    }
