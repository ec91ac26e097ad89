"""Training a model further, by a warm start or by partial_fit. Both take the steps of `fit` from other weights."""

import copy
from collections import Counter
from dataclasses import replace
from typing import Any

from lamella.ensemble.bag import Hooks, seats_of
from lamella.ensemble.clock import affordable
from lamella.ensemble.columns import columns_for
from lamella.ensemble.combine import combine
from lamella.ensemble.encoded import Subset
from lamella.ensemble.evaluation import evaluation_of
from lamella.ensemble.fitting import rows_and_columns, seed_from
from lamella.ensemble.growing import grown
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.plan import Plan, Team, outcomes_of
from lamella.ensemble.planning import summary_of, usual_team
from lamella.ensemble.prepare import encoded, prepare
from lamella.ensemble.record import split_checksum, training_record
from lamella.ensemble.rows import Rows, rows_of, training_rows
from lamella.ensemble.start import untrained, without_trend
from lamella.ensemble.teams import TrainedTeam
from lamella.ensemble.train import train_members
from lamella.ensemble.validation.held_out import HeldOut
from lamella.ensemble.validation.subjects import Subject
from lamella.ensemble.validation.times import Time
from lamella.features.checks.drift import Drift
from lamella.model.evaluation import Evaluation
from lamella.model.heads import Request, head_for
from lamella.model.model import Model
from lamella.model.predictor import Predictor
from lamella.recipes.options import Options, kept_options, same
from lamella.recipes.recipe import Recipe
from lamella.recipes.resolve import FOR_PARTIAL_FIT, for_one_epoch, recipe_name, resolve

# partial_fit may be called without end, so a model keeps only so much of its past.
KEPT_RECORDS = 20
KEPT_LOSSES = 1000
_WEIGHT_MEMORY = 10_000  # rows
_FIXED_OPTIONS = (
    *("recipe", "n_members", "loss", "categorical_features", "text_features", "ignored_features", "monotonic_cst"),
    *("time_feature", "hidden_layer_sizes", "activation", "normalization", "residual", "dropout"),
)


def _rows_for(previous: Model, options: Options, rows: Rows) -> Rows:
    rows = replace(rows, X=previous.encoder.in_own_order(rows.X))
    if previous.training.adapts:  # It has no lookups, and takes each batch as it comes.
        return rows
    # The options may name a column by its place, which `in_own_order` has restored.
    return rows_and_columns(options, previous.head, rows, previous.recipe.name, previous.encoder.columns)[0]


def _plan_for(previous: Model, options: Options, recipe: Recipe, rows: Rows, validation: Rows | None) -> Plan:
    """The teams stay as they are."""
    for name in _FIXED_OPTIONS:
        if not same(getattr(options, name), getattr(previous.training.options, name)):
            raise ValueError(f"{name} cannot change while training continues. Fit afresh, with warm_start=False.")
    columns = previous.encoder.columns
    sizes = Counter(member.setting for member in previous.predictor.members)
    recipe = replace(recipe, members=sizes["random"])
    teams = [usual_team(recipe, rows, columns, validation)]
    for setting, specialty in previous.predictor.specialties.items():
        guess = (Time if setting == "later" else Subject)(specialty.column, columns[specialty.column])
        teams.append(
            Team(
                sizes[setting],
                teams[0].held_out and 1 / max(sizes[setting], 4),
                guess,
                specialty.by_group,
                specialty.share,
            )
        )
    record = previous.training
    return Plan(options, recipe, previous.head, columns, record.seed, tuple(teams), adapts=record.adapts)


def _with_targets(previous: Model, plan: Plan, rows: Rows) -> Predictor:
    """The old networks, with lookups that have learned from these rows too."""
    predictor = previous.predictor
    if not predictor.encoder.has_seen_targets:
        return predictor
    outcomes = outcomes_of(predictor.head, without_trend(predictor, rows), plan.folds(plan.teams[0], rows))
    return replace(predictor, encoder=predictor.encoder.with_targets(rows.X, outcomes, max(previous.training.rows, 1)))


def _continued(predictor: Predictor, plan: Plan, rows: Rows, grows: bool = True) -> Predictor:
    """It has copies of the networks, so that a failure leaves the model as it was."""
    members = [
        replace(each, recipe=replace(plan.recipe, architecture=each.recipe.architecture)) for each in predictor.members
    ]
    predictor = replace(predictor, members=copy.deepcopy(members), head=predictor.head.allowing(rows.y))
    if plan.adapts:
        predictor = replace(predictor, encoder=predictor.encoder.rescaled(rows.X), head=predictor.head.updated(rows.y))
    return grown(predictor, rows.X) if grows else predictor


def _trained(
    plan: Plan, start: Predictor, rows: Rows, apart: Rows | None, weight: float, hooks: Hooks, deadline: float | None
) -> list[TrainedTeam]:
    drift = Drift()
    data = prepare(plan, start, rows, apart, weight, drift)
    drift.warn()
    return train_members(plan, start, data, replace(hooks, is_fresh=False), deadline)


def _as_it_was(previous: Predictor, team: TrainedTeam, is_same_split: bool) -> TrainedTeam:
    """The team with its old members, and with their predictions for the rows that it has now held out.

    Unless those are the rows that they held out before, they get the features that the old model would give them.
    """
    data = team.data
    inputs = data.scored_inputs if is_same_split else encoded(previous, data.scored, None)
    members = [member for member in previous.members if member.setting == "random"]
    records = []
    for seat in seats_of(members, [data])[: len(team.members)]:
        if watched := data.watched_by(seat.fold):
            places = watched.subset.numbers
            records.append(data.held_out(previous, places, Subset(inputs, places).outputs(seat.member.net)))
    return replace(team, members=members, held_out=HeldOut.joined(records))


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
    apart = rows_of(validation, head, rows.class_weights) if validation else None
    # The rows are encoded for the lookups, for the new networks and for the old ones.
    rows = affordable(rows, deadline, lambda some: [encoded(previous.predictor, some, None) for _ in range(5)])
    rows = _rows_for(previous, options, rows)
    recipe = resolve(options, summary_of(rows, head, previous.encoder.columns), previous.recipe.name)
    plan = _plan_for(previous, options, recipe, rows, apart)
    # Rows are truly held out only if every earlier call held out the same ones.
    is_same_split = previous.training.split == split_checksum(plan, head, rows)
    kept = _with_targets(previous, plan, rows)
    start = _continued(kept, plan, rows, grows=not is_same_split)
    teams = _trained(plan, start, rows, apart, rows.mean_weight, hooks, deadline)
    team = teams[0]
    predictor = combine(plan, start, teams, rows)
    if recipe.name == "table" and recipe.stopping.early and team.held_out is not None:
        old = _as_it_was(previous.predictor, team, is_same_split)
        if old.held_out is not None and old.held_out.loss(head) <= team.held_out.loss(head):
            predictor = replace(previous.predictor if is_same_split else kept, head=start.head)
            team = old
    evaluation = Evaluation(previous.evaluation.constant_prediction)
    if is_same_split or (apart and not (rows.stream and rows.stream.holds_out)):  # A user's own rows are unseen.
        evaluation = evaluation_of(plan, predictor, rows, team)
    if is_same_split:  # The backtests were of the plan, which has not changed.
        evaluation = _with_backtests_of(previous.evaluation, evaluation)
    split = previous.training.split if is_same_split else None
    return Model(predictor, evaluation, training_record(plan, rows, team, split, previous.training), previous.source)


def _with_backtests_of(earlier: Evaluation, evaluation: Evaluation) -> Evaluation:
    if earlier.validations.keys() <= evaluation.validations.keys():
        return evaluation
    return replace(earlier, validations=earlier.validations | evaluation.validations, out_of_bag=evaluation.out_of_bag)


def partial_fit(previous: Model | None, options: Options, classifies: bool, examples: Examples, classes: Any) -> Model:
    """One epoch on some rows, for a model that learns a batch at a time."""
    options = kept_options(options)
    if same(options.class_weight, "balanced"):
        raise ValueError("For partial_fit, class_weight must be a dictionary: one batch does not show the balance.")
    request = Request(examples.y, classifies, options.loss, classes, options.quantile)
    head = previous.head if previous else head_for(request)
    rows = training_rows(examples, head, options.class_weight)
    rows = _rows_for(previous, options, rows) if previous else rows
    name = previous.recipe.name if previous else "plain" if options.recipe == "auto" else recipe_name(options)
    changes = FOR_PARTIAL_FIT if previous is None or previous.training.adapts else None
    recipe = for_one_epoch(resolve(options, summary_of(rows, head), name, changes))
    if recipe.solver.name == "lbfgs" or (recipe.stopping.early and previous is None):
        raise ValueError("partial_fit cannot begin with solver='lbfgs' or early_stopping=True: it sees one batch.")
    if previous is None:
        if options.time_feature is not None:
            raise ValueError("time_feature has no effect on a model that partial_fit begins: it holds no rows out.")
        columns = columns_for(options, name, rows.X, partial=True)
        teams = (Team(recipe.members, 0.0),)
        plan = Plan(options, recipe, head, columns, seed_from(options.random_state), teams, adapts=True)
        start = untrained(plan, rows)
        trained = train_members(plan, start, prepare(plan, start, rows, None, rows.mean_weight), Hooks())
        evaluation = Evaluation(head.constant_prediction(rows.y, rows.loss_weight))
    else:
        plan = _plan_for(previous, options, recipe, rows, None)
        start = _continued(_with_targets(previous, plan, rows), plan, rows)
        trained = _trained(plan, start, rows, None, _mean_weight(previous, rows), Hooks(), None)
        evaluation = Evaluation(previous.evaluation.constant_prediction)
    record = training_record(plan, rows, trained[0], None, previous.training if previous else None)
    history = replace(record.history, records=record.history.records[-KEPT_RECORDS:])
    record = replace(record, history=history, loss_curve=record.loss_curve[-KEPT_LOSSES:])
    return Model(combine(plan, start, trained, rows), evaluation, record, previous.source if previous else None)


def _mean_weight(model: Model, rows: Rows) -> float:
    """It is over all the rows so far. A small batch's own mean would undo the weight of a rare class."""
    before = model.training.mean_weight
    share = len(rows) / (min(model.training.rows_seen, _WEIGHT_MEMORY) + len(rows)) if before else 1
    return before + share * (rows.mean_weight - before)
