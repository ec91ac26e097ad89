"""From trained members to a finished model, with its history and its score on the held-out rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.examples import Examples
from lamella.ensemble.prepare import Prepared
from lamella.model.member import HeldOutPredictions, Member
from lamella.model.model import ERROR_LEVELS, Model, Validation
from lamella.table.cells import Floats
from lamella.training import History


def blend(model: Model, trained: list[tuple[Member, History]], data: Prepared) -> Model:
    history = History.mean([history for _, history in trained])
    model = replace(
        model,
        members=[member for member, _ in trained],
        history=_appended(model.history, history),
        loss_curve=np.concatenate([model.loss_curve, history["loss"]]).astype(np.float32),
        rows_seen=model.rows_seen + data.training[0].count * len(trained[0][1]),
    )
    return replace(model, validation=_validation(model, data.scored))


def _appended(before: History, history: History) -> History:
    """A model that was loaded from a file has a new optimiser, which counts its epochs from 1 again."""
    shift = before[-1]["epoch"] + 1 - history[0]["epoch"] if before.records else 0
    records = before.records + [record | {"epoch": record["epoch"] + shift} for record in history]
    best_epoch = history.best_epoch and history.best_epoch + shift
    return replace(history, records=records, best_epoch=best_epoch, interface="estimator")


def out_of_bag(parts: Iterable[HeldOutPredictions], rows: int, width: int) -> tuple[NDArray[np.intp], Floats]:
    """The rows that some member held out, and for each, the weighted mean prediction of those members."""
    total = np.zeros((rows, width))
    votes = np.zeros(rows)
    for part in parts:
        total[part.rows] += part.weight * part.predicted
        votes[part.rows] += part.weight
    scored = np.flatnonzero(votes)
    return scored, total[scored] / votes[scored, None]


def _validation(model: Model, examples: Examples) -> Validation | None:
    parts = [member.held_out for member in model.members if member.held_out is not None]
    if not parts:
        return None
    rows, predicted = out_of_bag(parts, len(examples.y), len(model.constant_prediction))
    y = examples.y[rows]
    scores, baseline = model.scores(y, predicted, None if examples.weight is None else examples.weight[rows])
    sizes = model.head.error_sizes(y, predicted)
    return Validation(len(rows), scores, baseline, None if sizes is None else np.quantile(sizes, ERROR_LEVELS, axis=0))
