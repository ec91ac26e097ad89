"""Every number of one step on one row. It works on copies, so the run is not changed."""

import copy
from typing import Any

import numpy as np

import lamella
from lamella import losses
from lamella.playground.experiment import Experiment
from lamella.playground.pictures import plain

MOST_WEIGHTS = 120
_FORMULAS = {
    losses.MSE: "(y − target)², for the output y",
    losses.BinaryCrossEntropy: "−log p of the true class, where class 1 has p = σ(y) for the output y",
    losses.CrossEntropy: "−log p of the true class, where p is the softmax of the outputs",
}


def one_step(experiment: Experiment, row: int) -> dict[str, object]:
    count = sum(array.size for array in experiment.net.parameters())
    if count > MOST_WEIGHTS:
        raise ValueError(
            f"This network has {count:,} weights. Up to {MOST_WEIGHTS} can be shown: try layers of 3 and 2."
        )
    if experiment.settings.normalization == "batch":
        raise ValueError(
            "BatchNorm compares the rows of a batch, so one row cannot show it. Choose another normalisation."
        )
    if not 0 <= row < len(experiment.data.training[1]):
        raise ValueError(f"Choose a row from 1 to {len(experiment.data.training[1])}.")
    x, y = (part[row : row + 1] for part in experiment.data.training)
    net, optimizer = copy.deepcopy((experiment.net, experiment.optimizer))
    with np.errstate(all="ignore"):
        trace = lamella.trace(net, x, y, loss=experiment.loss)
        weights = {name: trace[name] for name, _ in net.named_parameters()}
        before = experiment.loss(net(x), y)
        optimizer.step(net, {name: np.asarray(entry.gradient) for name, entry in weights.items()})
        after = experiment.loss(net(x), y)

    def matrix(values: Any) -> object:
        return None if values is None else plain(np.atleast_2d(values), 12)

    return {
        "passes": [[e.name, matrix(e.value), matrix(e.gradient)] for e in trace.entries if e.name not in weights],
        "updates": [
            [name, *map(matrix, (weights[name].value, weights[name].gradient, array))]
            for name, array in net.named_parameters()
        ],
        "loss": _FORMULAS[type(experiment.loss)],
        "drops": bool(experiment.settings.dropout),
        "losses": plain([before, after], 12),
    }
