"""For each kind of target, the plots that set predictions beside what came true."""

from collections.abc import Callable

import numpy as np

from lamella.model.model import Model
from lamella.model.reliability import claims
from lamella.report import plots
from lamella.report.page import Plot
from lamella.report.rows import Scored
from lamella.report.style import shortened
from lamella.table.cells import label

_TRUST = "On the dotted line, a probability comes true as often as it says."


def _plot(title: str, caption: str, draw: Callable[..., object], *arguments: object) -> Plot:
    return Plot(title, caption, lambda ax: draw(ax, *arguments))


def _confusion(model: Model, scored: Scored) -> Plot:
    head = model.head
    counted = "Weighted counts" if np.ptp(scored.weight) else "Counts"
    caption = f"{counted} of rows, shaded by their share of the actual class."
    pairs = head.labels[head.classes_of(scored.examples.y)], head.decide(scored.predicted)
    return _plot("Confusion matrix", caption, plots.confusion_matrix, *pairs, scored.weight / scored.weight.mean())


def _calibration(model: Model, scored: Scored) -> Plot:
    head = model.head
    focus = model.evaluation.focus
    what = {"multiclass": "the likeliest class", "multilabel": "every label"}.get(head.task)
    caption = f"For {what or repr(shortened(label(head.labels[focus])))}. {_TRUST}"
    probability, happened = claims(head, scored.examples.y, scored.predicted, focus)
    weight = scored.weight.repeat(probability.shape[1])
    return _plot("Calibration", caption, plots.calibration, probability, happened, weight)


def _residuals(model: Model, scored: Scored) -> list[Plot]:
    actual = scored.examples.y.astype(np.float64).reshape(scored.predicted.shape)
    width = model.head.width
    titles = ["Residuals"] if width == 1 else [f"Residuals of output {i + 1}" for i in range(min(width, 4))]
    caption = "A level band is what noise looks like." + scored.dot_sizes
    return [
        _plot(title, caption, plots.residuals, actual[:, i], scored.predicted[:, i], scored.weight)
        for i, title in enumerate(titles)
    ]


def prediction_plots(model: Model, scored: Scored) -> list[Plot]:
    if model.head.task in ("binary", "multiclass"):
        return [_confusion(model, scored), _calibration(model, scored)]
    if model.head.task == "multilabel":
        return [_calibration(model, scored)]
    return _residuals(model, scored) if model.head.task == "regression" else []
