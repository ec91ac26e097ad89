"""What a warm start and partial_fit share. Both take the steps of `fit` from other weights."""

import copy
from collections import Counter
from dataclasses import replace

from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.fitting import rows_and_columns
from lamella.ensemble.growing import grow
from lamella.ensemble.parallel import Hooks
from lamella.ensemble.plan import SPECIALISTS, Bag, Plan, outcomes_of
from lamella.ensemble.planning import usual_bag
from lamella.ensemble.prepare import prepare
from lamella.ensemble.rows import Rows
from lamella.ensemble.sketch import sketch_of
from lamella.ensemble.start import without_trend
from lamella.ensemble.train import train_members
from lamella.ensemble.validation.guess import Guess
from lamella.ensemble.validation.subjects import Subject
from lamella.ensemble.validation.times import Time
from lamella.features.checks.drift import Drift
from lamella.model.evaluation import Evaluation
from lamella.model.model import Model
from lamella.model.predictor import Predictor
from lamella.model.provenance import Provenance
from lamella.model.specialists import Setting
from lamella.recipes.options import Options, same
from lamella.recipes.recipe import Recipe

GUESSES: dict[Setting, type[Guess]] = {"later": Time, "new_groups": Subject}
_FIXED_OPTIONS = (
    *("recipe", "n_members", "loss", "categorical_features", "text_features", "ignored_features", "monotonic_cst"),
    *("time_feature", "hidden_layer_sizes", "activation", "normalization", "residual", "dropout"),
)


def further_rows(previous: Model, options: Options, rows: Rows) -> Rows:
    rows = replace(rows, X=previous.encoder.in_own_order(rows.X))
    if previous.training.adapts:  # It has no lookups, and takes each batch as it comes.
        return rows
    # The options may name a column by its place, which `in_own_order` has restored.
    return rows_and_columns(options, previous.head, rows, previous.recipe.name, previous.encoder.columns)[0]


def further_plan(previous: Model, options: Options, recipe: Recipe, rows: Rows, validation: Rows | None) -> Plan:
    """The bags stay as they are."""
    for name in _FIXED_OPTIONS:
        if not same(getattr(options, name), getattr(previous.training.options, name)):
            raise ValueError(f"{name} cannot change while training continues. Fit afresh, with warm_start=False.")
    columns = previous.encoder.columns
    sizes = Counter(member.setting for member in previous.predictor.members)
    recipe = replace(recipe, members=sizes["random"])
    bags = [usual_bag(recipe, rows, columns, validation)]
    for setting, specialty in previous.predictor.specialties.items():
        guess = GUESSES[setting](specialty.column, columns[specialty.column])
        held_out = bags[0].held_out and 1 / SPECIALISTS
        bags.append(
            Bag(sizes[setting], held_out, guess, specialty.by_group, specialty.share, specialty.inverse_temperature)
        )
    record = previous.training
    plan = Plan(options, recipe, previous.head, columns, record.seed, tuple(bags), adapts=record.adapts)
    return replace(plan, earlier_rows=max(record.rows, 1))


def with_new_targets(previous: Model, plan: Plan, rows: Rows) -> Predictor:
    """The old networks, with lookups that have learned from these rows too."""
    predictor = previous.predictor
    if not predictor.encoder.has_seen_targets:
        return predictor
    outcomes = outcomes_of(predictor.head, without_trend(predictor, rows), plan.folds(plan.bags[0], rows))
    earlier = predictor.encoder
    encoder = earlier.with_targets(rows.X, outcomes, plan.earlier_rows)
    sample = predictor.importance_sample
    if sample is not None:
        sample = replace(sample, rows=encoder.renumbered(sample.rows, earlier))
    return replace(
        predictor,
        encoder=encoder,
        background=encoder.renumbered(predictor.background, earlier),
        importance_sample=sample,
    )


def further_provenance(previous: Model, rows: Rows) -> Provenance:
    """It still tells of the first call, and knows these rows too."""
    sketch = previous.provenance.sketch
    return replace(previous.provenance, sketch=sketch and sketch_of(previous.encoder, rows, sketch))


def unscored(previous: Model, rows: Rows) -> Evaluation:
    earlier = previous.evaluation
    return Evaluation(earlier.constant_prediction, rows.class_weights, profiles=earlier.profiles)


def adapted(predictor: Predictor, rows: Rows) -> Predictor:
    """For a model that partial_fit began: its scales and its categories follow these rows too."""
    return replace(predictor, encoder=predictor.encoder.adapted(rows.X), head=predictor.head.updated(rows.y))


def continued(predictor: Predictor, plan: Plan, rows: Rows, grows: bool = True) -> Predictor:
    """It has copies of the networks, so that a failure leaves the model as it was."""
    members = [
        replace(each, recipe=replace(plan.recipe, architecture=each.recipe.architecture)) for each in predictor.members
    ]
    predictor = replace(predictor, members=copy.deepcopy(members), head=predictor.head.allowing(rows.y))
    before = predictor.encoder
    if plan.adapts:
        predictor = adapted(predictor, rows)
    elif grows:
        predictor = replace(predictor, encoder=before.with_new_values(rows.X))
    grow(predictor.members, before.levels, predictor.encoder.levels)
    return predictor


def train_further(
    plan: Plan, start: Predictor, rows: Rows, apart: Rows | None, weight: float, hooks: Hooks, deadline: float | None
) -> list[TrainedBag]:
    drift = Drift()
    data = prepare(plan, start, rows, apart, weight, drift)
    drift.warn()
    return train_members(plan, start, data, replace(hooks, is_fresh=False), deadline)
