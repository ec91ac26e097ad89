"""For each kind of target, the plots that set predictions beside what came true."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.model.heads import Head
from lamella.report import plots
from lamella.report.page import Plot
from lamella.table.cells import Floats

_TRUST = "On the dotted line, a probability of 80% comes true 80% of the time."


def _plot(title: str, caption: str, draw: Callable[..., object], *arguments: Any) -> Plot:
    return Plot(title, caption, lambda ax: draw(ax, *arguments))


def _confusion(head: Head, y: NDArray[Any], predicted: Floats) -> Plot:
    caption = "Counts of rows, shaded by their share of the actual class."
    return _plot(
        "Confusion matrix", caption, plots.confusion_matrix, head.labels[head.classes_of(y)], head.decide(predicted)
    )


def _binary_plots(head: Head, y: NDArray[Any], predicted: Floats) -> list[Plot]:
    return [
        _confusion(head, y, predicted),
        _plot("Calibration", _TRUST, plots.calibration, predicted[:, 1], head.classes_of(y)),
    ]


def _multiclass_plots(head: Head, y: NDArray[Any], predicted: Floats) -> list[Plot]:
    right = head.choose(predicted) == head.classes_of(y)
    caption = f"For the likeliest class. {_TRUST}"
    return [
        _confusion(head, y, predicted),
        _plot("Calibration", caption, plots.calibration, predicted.max(axis=1), right),
    ]


def _multilabel_plots(head: Head, y: NDArray[Any], predicted: Floats) -> list[Plot]:
    return [_plot("Calibration", _TRUST, plots.calibration, predicted, head.encode(y))]


def _regression_plots(head: Head, y: NDArray[Any], predicted: Floats) -> list[Plot]:
    actual = y.astype(np.float64).reshape(predicted.shape)
    titles = ["Residuals"] if head.width == 1 else [f"Residuals of output {i + 1}" for i in range(min(head.width, 4))]
    caption = "A level band is what noise looks like."
    return [_plot(title, caption, plots.residuals, actual[:, i], predicted[:, i]) for i, title in enumerate(titles)]


_PLOTS = {
    "binary": _binary_plots,
    "multiclass": _multiclass_plots,
    "multilabel": _multilabel_plots,
    "regression": _regression_plots,
}


def prediction_plots(head: Head, y: NDArray[Any], predicted: Floats) -> list[Plot]:
    return _PLOTS[head.task](head, y, predicted) if head.task in _PLOTS else []
