"""From trained members to a finished model, with its history and its scores on the held-out rows."""

from dataclasses import replace

import numpy as np

from lamella.ensemble.bag import Trained
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.validation.folds import NEW_DAYS
from lamella.features.encoders.robust import RobustEncoder
from lamella.features.supervised.target_statistics import TargetStatistics
from lamella.model.conformal import Spread
from lamella.model.member import HeldOutPredictions, Member
from lamella.model.model import Model, Validation
from lamella.resources import serial_blas
from lamella.training import History

Views = dict[str, HeldOutPredictions]

_FEWEST_SCORED = 20  # rows


def blend(model: Model, trained: Trained, data: Prepared, views: Views | None = None) -> Model:
    """`views` are the held-out predictions of the whole model, where they are not simply its members' mean."""
    members = [member for member, _ in trained]
    history = History.mean([history for member, history in trained if member.recipe == members[0].recipe])
    model = replace(
        model,
        members=members,
        history=_appended(model.history, history),
        loss_curve=np.concatenate([model.loss_curve, history["loss"]]).astype(np.float32),
        rows_seen=model.rows_seen + data.count * len(trained[0][1]),
    )
    views = {name: view for name, view in (views or out_of_bag(members)).items() if name != NEW_DAYS}
    validations = {name: _validation(model, _without_copies(view, data), data) for name, view in views.items()}
    worst = max(views, key=lambda name: validations[name].scores["loss"], default=None)
    for member in members:
        member.held_out = {}
    held_out = None if worst is None else views[worst]
    return replace(model, validations=validations, out_of_bag=held_out, predicted_out_of_bag=None)


def _appended(before: History, history: History) -> History:
    """A model that was loaded from a file has a new optimiser, which counts its epochs from 1 again."""
    shift = before[-1]["epoch"] + 1 - history[0]["epoch"] if before.records else 0
    records = before.records + [record | {"epoch": record["epoch"] + shift} for record in history]
    best_epoch = history.best_epoch and history.best_epoch + shift
    return replace(history, records=records, best_epoch=best_epoch, interface="estimator")


def out_of_bag(members: list[Member]) -> Views:
    """In each view, the rows that some member held out, with the weighted mean prediction of those members."""
    scored = [member for member in members if member.held_out]
    views = {}
    for name in scored[0].held_out if scored else ():
        rows = np.unique(np.concatenate([member.held_out[name].rows for member in scored]))
        total = np.zeros((len(rows), scored[0].held_out[name].predicted.shape[1]))
        votes = np.zeros((len(rows), 1))
        for member in scored:
            places = np.searchsorted(rows, member.held_out[name].rows)
            total[places] += member.weight * member.held_out[name].predicted
            votes[places] += member.weight
        views[name] = HeldOutPredictions(rows, total / votes)
    return views


def _without_copies(view: HeldOutPredictions, data: Prepared) -> HeldOutPredictions:
    """Only the rows of which their member has not trained on an exact copy."""
    copies = data.split.structure.copies
    if copies is None or not data.split.folds:
        return view
    has_leaked = np.zeros(len(copies), bool)
    for held in data.split.folds:
        has_leaked |= held & (np.bincount(copies[~held], minlength=len(copies))[copies] > 0)
    kept = ~has_leaked[view.rows]
    return HeldOutPredictions(view.rows[kept], view.predicted[kept]) if kept.sum() >= _FEWEST_SCORED else view


def _validation(model: Model, view: HeldOutPredictions, data: Prepared) -> Validation:
    examples = data.scored
    weight = None if examples.weight is None else examples.weight[view.rows]
    return Validation(len(view.rows), *model.scores(examples.y[view.rows], view.predicted, weight))


@serial_blas()
def finished(model: Model, members: Trained, data: Prepared, views: Views | None) -> Model:
    """The finished model, with its intervals."""
    views = views or out_of_bag([member for member, _ in members])
    model = blend(model, members, data, views)
    held_out = model.out_of_bag
    if held_out is None or model.head.classifies or len(held_out.rows) < 2:
        return replace(model, spread=None)
    rows = np.random.default_rng(0).permutation(len(held_out.rows))[: Spread.MOST_ROWS]
    y = data.scored.y[held_out.rows[rows]]
    features = model.encoder.plain_features(data.held_out_inputs(held_out.rows[rows]))
    spread = Spread.fit(y, held_out.predicted[rows], features, data.scored.y)
    if held_out is views.get("new_groups") and (count := count_of_subject(model, data.split.structure.subject)):
        known = views["random"].predicted[rows]
        growth = spread.growth(y, known, spread.usual_sizes(known, features))
        spread = spread.for_known_subjects(growth, *count)
    return replace(model, spread=spread)


def count_of_subject(model: Model, subject: int | None) -> tuple[int, float] | None:
    """Which lookup feature counts a subject's rows, and the value that it has for a new subject."""
    start = 0
    for lookup in model.encoder.lookups if isinstance(model.encoder, RobustEncoder) else ():
        if isinstance(lookup, TargetStatistics) and subject is not None and (found := lookup.count_feature(subject)):
            return start + found[0], found[1]
        start += len(lookup.owners)
    return None
