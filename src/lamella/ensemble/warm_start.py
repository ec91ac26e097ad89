"""A warm start: a whole fit that begins from an earlier model."""

from dataclasses import replace

import numpy as np

from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.clock import affordable
from lamella.ensemble.combine import combine
from lamella.ensemble.encoded import Subset
from lamella.ensemble.evaluation import bare_evaluation, evaluation_of
from lamella.ensemble.fitting import fit
from lamella.ensemble.further import (
    GUESSES,
    continued,
    further_plan,
    further_provenance,
    further_rows,
    train_further,
    unscored,
    with_new_targets,
)
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.inputs.validation_weights import weighted_like
from lamella.ensemble.parallel import Hooks, assignments_of
from lamella.ensemble.planning import summary_of, usual_bag
from lamella.ensemble.prepare import encoded
from lamella.ensemble.record import split_checksum, training_record
from lamella.ensemble.rows import Rows, rows_of, training_rows
from lamella.ensemble.sketch import can_be_scored, holds_all_of
from lamella.ensemble.validation.held_out import HeldOut
from lamella.model.evaluation import Evaluation
from lamella.model.model import Model
from lamella.model.predictor import Predictor
from lamella.model.proportion import with_new_line
from lamella.recipes.options import Options, kept_options
from lamella.recipes.resolve import resolve

_CLEAR_GAIN = 1.01
_MOVED_ON = 0.03  # of the rows, outside the training ranges


def _as_it_was(previous: Predictor, bag: TrainedBag, is_same_split: bool) -> TrainedBag:
    """The bag with its old members, and with their predictions for the rows that it has now held out.

    Unless those are the rows that they held out before, they get the features that the old model would give them.
    """
    data = bag.data
    inputs = data.scored_inputs if is_same_split else encoded(previous, data.scored, None)
    members = [member for member in previous.members if member.setting == "random"]
    records = []
    for assignment in assignments_of(members, [data])[: len(bag.members)]:
        if watched := data.watched_by(assignment.fold):
            places = watched.subset.numbers
            records.append(data.held_out(previous, places, Subset(inputs, places).outputs(assignment.member.net)))
    return replace(bag, members=members, held_out=HeldOut.joined(records))


def _with_new_trend(previous: Model, rows: Rows, has_moved_on: bool) -> Model:
    predictor = previous.predictor
    if predictor.trend is None:
        return previous
    outputs = predictor.head.encode(rows.y).astype(np.float64)
    trend = with_new_line(predictor.trend, predictor.encoder, rows.X, outputs, rows.weight)
    if has_moved_on:
        trend = trend.carried_on(predictor.encoder, rows.X, outputs, rows.weight)
    return replace(previous, predictor=replace(predictor, trend=trend))


def warm_start(
    previous: Model,
    options: Options,
    examples: Examples,
    validation: Examples | None,
    hooks: Hooks,
    deadline: float | None = None,
) -> Model:
    """A copy of `previous`, trained further. Where held-out rows show no gain, it keeps its networks."""
    options = kept_options(options)
    head = previous.head
    rows = training_rows(examples, head, options.class_weight)
    has_moved_on = previous.recipe.name == "table" and previous.encoder.share_outside(rows.X) > _MOVED_ON
    if has_moved_on and holds_all_of(previous.encoder, previous.provenance.sketch, rows.X):
        # The old scales, ranks and trends no longer suit the rows, and the old networks know nothing that these lack.
        afresh = fit(options, head.classifies, examples, validation, hooks, deadline=deadline)
        return replace(afresh, source=previous.source)
    apart = rows_of(weighted_like(examples, validation, head), head, rows.class_weights) if validation else None

    def rehearse(some: Rows) -> float:
        encoded(previous.predictor, some, None)
        return 1 / 5  # The rows are also encoded for the lookups, and for the old networks.

    rows = affordable(rows, deadline, rehearse)
    rows = further_rows(previous, options, rows)
    recipe = resolve(options, summary_of(rows, head, previous.encoder.columns), previous.recipe.name)
    plan = further_plan(previous, options, recipe, rows, apart)
    # Rows are truly held out only if every earlier call held out the same ones.
    has_same_folds = previous.training.split == split_checksum(plan, previous.predictor, rows)
    # A student has other folds than the bag that taught it, and has learned from members that saw every row.
    first_plan = replace(plan, bags=(usual_bag(recipe, rows, plan.columns, apart),))
    is_same_split = has_same_folds or previous.training.split == split_checksum(first_plan, previous.predictor, rows)
    has_seen_all = previous.training.refitted or not (has_same_folds or apart)
    if not is_same_split:
        previous = _with_new_trend(previous, rows, has_moved_on)
    kept = with_new_targets(previous, plan, rows)
    start = continued(kept, plan, rows, grows=not is_same_split)
    bags = train_further(plan, start, rows, apart, rows.mean_weight, hooks, deadline)
    bag = bags[0]
    predictor = combine(plan, start, bags, rows, is_first_fit=False)
    if recipe.name == "table" and recipe.stopping.early and bag.held_out is not None:
        old = _as_it_was(previous.predictor, bag, is_same_split)
        # Other rows say nothing of what the new networks may have forgotten, so a gain on them must be clear.
        margin = 1 if is_same_split else _CLEAR_GAIN
        if old.held_out is not None and old.held_out.loss(head) <= margin * bag.held_out.loss(head):
            predictor = replace(previous.predictor if is_same_split else kept, head=start.head)
            bag = old
    evaluation = unscored(previous, rows)
    provenance = further_provenance(previous, rows)
    is_users = not (rows.stream and rows.stream.holds_out)
    if not is_same_split and len(rows) >= previous.training.rows / 2:  # These rows now say what is usual.
        guesses = [GUESSES[setting](at, plan.columns[at]) for setting, at in previous.provenance.guesses.items()]
        evaluation = bare_evaluation(predictor, rows, guesses)
    if is_same_split and has_seen_all:  # No row is unseen now, so the earlier figures stand.
        evaluation = previous.evaluation
    elif is_same_split or (apart and is_users and can_be_scored(predictor.encoder, provenance, apart)):
        evaluation = evaluation_of(plan, predictor, rows, bag, evaluation)
    if is_same_split:  # The backtests were of the plan, which has not changed.
        evaluation = _with_backtests_of(previous.evaluation, evaluation)
    split = previous.training.split if is_same_split else None
    record = training_record(plan, rows, bag, split, previous.training)
    return Model(predictor, evaluation, record, provenance, previous.source)


def _with_backtests_of(earlier: Evaluation, evaluation: Evaluation) -> Evaluation:
    if earlier.validations.keys() <= evaluation.validations.keys():
        return evaluation
    return replace(earlier, validations=earlier.validations | evaluation.validations, out_of_bag=evaluation.out_of_bag)
