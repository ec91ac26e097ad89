"""One epoch on some rows, for a model that learns a batch at a time."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from numpy.typing import ArrayLike

from lamella.ensemble.columns import columns_for
from lamella.ensemble.combine import combine
from lamella.ensemble.evaluation import bare_evaluation
from lamella.ensemble.fitting import seed_from
from lamella.ensemble.further import (
    adapted,
    continued,
    further_plan,
    further_provenance,
    further_rows,
    train_further,
    unscored,
    with_new_targets,
)
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.kept_step import KeptStep
from lamella.ensemble.parallel import Hooks
from lamella.ensemble.plan import Bag, Plan
from lamella.ensemble.planning import summary_of
from lamella.ensemble.prepare import encoded, prepare, weight_unit
from lamella.ensemble.record import provenance_of, training_record, with_more_epochs
from lamella.ensemble.rows import Rows, training_rows
from lamella.ensemble.start import untrained
from lamella.ensemble.tracking import with_tracked_trend
from lamella.ensemble.train import train_members
from lamella.features.checks.drift import Drift
from lamella.model.heads import Head, Request, head_for
from lamella.model.model import Model, TrainingRecord
from lamella.recipes.options import Options, kept_options, same
from lamella.recipes.resolve import FOR_PARTIAL_FIT, for_one_epoch, recipe_name, resolve

# partial_fit may be called without end, so a model keeps only so much of its past.
_KEPT_RECORDS = 20
_KEPT_LOSSES = 1000
_WEIGHT_MEMORY = 10_000  # rows

_KEPT_STEPS: "WeakKeyDictionary[Options, KeptStep | None]" = WeakKeyDictionary()  # for each estimator


def partial_fit(
    previous: Model | None, options: Options, classifies: bool, examples: Examples, classes: ArrayLike | None
) -> Model:
    class_weight = options.class_weight
    if same(class_weight, "balanced"):
        if previous is None or (balance := previous.evaluation.class_weights) is None:
            raise ValueError("For partial_fit, class_weight must be a dictionary: one batch does not show the balance.")
        class_weight = dict(zip(previous.head.labels.tolist(), balance.tolist(), strict=True))
    head = (
        previous.head
        if previous
        else head_for(Request(examples.y, classifies, options.loss, classes, options.quantile))
    )
    rows = training_rows(examples, head, class_weight)
    if previous and not rows.cost.any():  # One batch may well hold only a class that does not count.
        return previous
    rows = further_rows(previous, options, rows) if previous else rows
    kept = _KEPT_STEPS.get(options)
    if previous and kept and kept.suits(previous, options, rows) and (model := _after_a_step(previous, rows, kept)):
        return model
    model = _after_a_run(previous, kept_options(options), head, examples, rows)
    _KEPT_STEPS[options] = KeptStep.of(model, options)
    return model


def _after_a_step(previous: Model, rows: Rows, kept: KeptStep) -> Model | None:
    """None if a category has gained a value. The network must then grow, and needs a new step."""
    predictor = adapted(previous.predictor, rows)
    if predictor.encoder.levels.sum() > previous.encoder.levels.sum():
        return None
    mean_weight = _mean_weight(previous, rows)
    data = encoded(predictor, rows, weight_unit(rows, mean_weight), drift := Drift())
    drift.warn()
    history = kept.train(data, mean_weight, previous.training.history)
    record = with_more_epochs(previous.training, history, len(rows), len(rows), mean_weight)
    return Model(predictor, previous.evaluation, _trimmed(record), previous.provenance, previous.source)


def _after_a_run(previous: Model | None, options: Options, head: Head, examples: Examples, rows: Rows) -> Model:
    name = previous.recipe.name if previous else "plain" if options.recipe == "auto" else recipe_name(options)
    changes = FOR_PARTIAL_FIT if previous is None or previous.training.adapts else None
    summary = replace(summary_of(rows, head), allows_high_rate=False)
    recipe = for_one_epoch(resolve(options, summary, name, changes), len(rows))
    if recipe.solver.name == "lbfgs" or (recipe.stopping.early and previous is None):
        raise ValueError("partial_fit cannot begin with solver='lbfgs' or early_stopping=True: it sees one batch.")
    if previous is None:
        if options.time_feature is not None:
            raise ValueError("time_feature has no effect on a model that partial_fit begins: it holds no rows out.")
        columns = columns_for(options, name, rows.X, partial=True)
        bags = (Bag(recipe.members, 0.0),)
        plan = Plan(options, recipe, head, columns, seed_from(options.random_state), bags, adapts=True)
        start = untrained(plan, rows)
        trained = train_members(plan, start, prepare(plan, start, rows, None, rows.mean_weight), Hooks())
        evaluation = bare_evaluation(start, rows)
        provenance = replace(provenance_of(examples, rows, start.encoder), sketch=None)
    else:
        previous = with_tracked_trend(previous, rows)
        plan = further_plan(previous, options, recipe, rows, None)
        start = continued(with_new_targets(previous, plan, rows), plan, rows)
        trained = train_further(plan, start, rows, None, _mean_weight(previous, rows), Hooks(), None)
        evaluation = unscored(previous, rows)
        provenance = further_provenance(previous, rows)
    record = training_record(plan, rows, trained[0], None, previous.training if previous else None)
    return Model(
        combine(plan, start, trained, rows, is_first_fit=previous is None),
        evaluation,
        _trimmed(record),
        provenance,
        previous.source if previous else None,
    )


def _trimmed(record: TrainingRecord) -> TrainingRecord:
    history = replace(record.history, records=record.history.records[-_KEPT_RECORDS:])
    return replace(record, history=history, loss_curve=record.loss_curve[-_KEPT_LOSSES:])


def _mean_weight(model: Model, rows: Rows) -> float:
    """It is over all the rows so far. A small batch's own mean would undo the weight of a rare class."""
    before = model.training.mean_weight
    share = len(rows) / (min(model.training.rows_seen, _WEIGHT_MEMORY) + len(rows)) if before else 1
    return before + share * (rows.mean_weight - before)
