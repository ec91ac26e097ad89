"""The network of the `fashion` experiment, on handwritten digits.

The confusion matrix shows which digits it takes for which. The worst mistakes are the images whose
true digit got the lowest probability.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from lamella import ops, plots
from lamella.datasets import Dataset
from lamella.lab.fashion import train

DATA = "mnist"


def run(
    figure: Figure, images: Dataset, *, width: int = 64, lr: float = 0.1, epochs: int = 10, seed: int = 0
) -> Mapping[str, object]:
    net, history = train(images, width, lr, epochs, seed)
    X = np.asarray(images.X_test)
    y = np.asarray(images.y_test)
    log_p = ops.log_softmax(net(X))
    predicted = log_p.argmax(axis=1)
    worst = np.argsort(log_p[np.arange(len(y)), y])[:12]
    matrix, mistakes = figure.subplots(1, 2)
    plots.confusion_matrix(matrix, y, predicted)
    plots.images(mistakes, X[worst], [f"{y[i]} → {predicted[i]}" for i in worst], across=4)
    mistakes.set(title="Worst mistakes: actual → predicted")
    return {"training_loss": history[-1]["loss"], "test_accuracy": (predicted == y).mean(), "worst_mistakes": worst}
