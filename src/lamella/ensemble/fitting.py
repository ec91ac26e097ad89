"""From options and rows to a fitted model, in three steps: prepare the rows, train each member, and blend."""

import copy
import math
import time
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lamella.checks import check_float
from lamella.ensemble.adapting import following
from lamella.ensemble.bag import Hooks, Trained, train_all
from lamella.ensemble.blend import Views, blend, out_of_bag
from lamella.ensemble.examples import Examples, class_weights, weighted
from lamella.ensemble.folds import Masks, Split, split_for
from lamella.ensemble.prepare import Prepared, prepare
from lamella.ensemble.search import train_until
from lamella.ensemble.start import columns_for, new_model, seed_from
from lamella.ensemble.structure import Structure, structure_of
from lamella.features.column import Column
from lamella.features.robust import RobustEncoder
from lamella.features.target_statistics import TargetStatistics
from lamella.model.background import background_of
from lamella.model.decisions import Decisions
from lamella.model.heads import Head, Request, head_for
from lamella.model.model import Model, Validation
from lamella.model.spread import Spread
from lamella.recipes.defaults import DataSummary
from lamella.recipes.options import Options, kept_options, same
from lamella.recipes.recipe import Recipe
from lamella.recipes.resolve import recipe_name, resolve
from lamella.resources import serial_blas
from lamella.table.cells import Floats

_FIXED_OPTIONS = (
    *("recipe", "n_members", "loss", "categorical_features", "text_features", "ignored_features", "monotonic_cst"),
    *("hidden_layer_sizes", "activation", "normalization", "residual", "dropout"),
)
_LATER_SHARE = 0.2  # of the rows, on which the score for later rows is taken
_FINISHING_SHARE = 0.03  # of a time limit, for what follows training


def fit(
    options: Options,
    classifies: bool,
    examples: Examples,
    validation: Examples | None = None,
    hooks: Hooks | None = None,
    changes: dict[str, Any] | None = None,
) -> Model:
    """A new model. `changes` replace some of its recipe's defaults."""
    deadline = _deadline(options)
    options = kept_options(options)
    head = head_for(Request(examples.y, classifies, options.loss, quantile=options.quantile))
    given = examples
    examples, validation = with_class_weights(options, head, examples, validation)
    columns = columns_for(options, recipe_name(options, summary_of(examples, head)), examples.X)
    recipe = resolve(options, summary_of(examples, head, columns), changes=changes)
    model, split = _untrained(options, recipe, head, examples, columns, seed_from(options.random_state), validation)
    hooks = hooks or Hooks()
    hooks.on_start(model)
    later = _score_on_later_rows(model, examples, split, deadline)
    model = trained(model, examples, validation, split, hooks, deadline)
    if model.out_of_bag is not None and validation is None:
        model.predicted_out_of_bag = _for_every_row(model, given)
    if later is not None:
        model.validations["later"], growth = later
        model.spread = _widened_for_later_rows(model, split.structure, growth)
    return model


def _for_every_row(model: Model, given: Examples) -> Floats:
    """The held-out predictions in the places of the rows as they were given, of which some may have weighed nothing."""
    assert model.out_of_bag is not None
    numbered = replace(given, groups=np.arange(len(given.y)))
    places = with_class_weights(model.options, model.head, numbered, None)[0].groups
    predicted = np.full((len(given.y), len(model.constant_prediction)), np.nan)
    predicted[np.asarray(places)[model.out_of_bag.rows]] = model.out_of_bag.predicted
    return predicted


def _deadline(options: Options) -> float | None:
    if options.time_limit is None:
        return None
    return time.monotonic() + (1 - _FINISHING_SHARE) * check_float("time_limit", options.time_limit, "(0, inf)")


def _split(
    recipe: Recipe, head: Head, examples: Examples, columns: list[Column], seed: int, validation: Examples | None
) -> Split:
    """Validation rows of the user's own say what the model is for, so the rows are then taken as they are."""
    looks_closer = recipe.name == "table" and recipe.stopping.held_out and not examples.stream and not validation
    structure = structure_of(examples, columns) if looks_closer else Structure()
    return split_for(recipe, head, examples, seed, structure, holds_out=not validation)


@serial_blas()
def _untrained(
    options: Options,
    recipe: Recipe,
    head: Head,
    examples: Examples,
    columns: list[Column],
    seed: int,
    validation: Examples | None = None,
) -> tuple[Model, Split]:
    split = _split(recipe, head, examples, columns, seed, validation)
    model = new_model(options, recipe, head, examples, columns, split, seed)
    model.mean_weight = examples.mean_weight
    model.split = _split_checksum(model, examples, split.folds)
    return model, split


def _score_on_later_rows(
    model: Model, examples: Examples, split: Split, deadline: float | None
) -> tuple[Validation, float] | None:
    """A small bag is fitted on the earlier rows alone, and scored on the rest.

    Also gives how many times wider than its intervals its errors there were.
    """
    seconds = split.structure.seconds
    if seconds is None or not split.folds:
        return None
    is_later = seconds >= np.quantile(seconds, 1 - _LATER_SHARE, method="higher")
    if not 0.05 < is_later.mean() < 0.5:
        return None
    earlier = examples.take(~is_later)
    later = examples.take(is_later)
    count = max(len(model.members) // 3, 1)
    epochs = model.recipe.solver.epochs
    solver = replace(model.recipe.solver, epochs=min(epochs, math.ceil(epochs * len(model.members) / (3 * count))))
    recipe = replace(model.recipe, members=count, solver=solver)  # It takes a third of the model's own work at most.
    columns = [column.unlearned() for column in model.encoder.columns]
    trial, trial_split = _untrained(model.options, recipe, model.head, earlier, columns, model.seed)
    data = prepare(trial, earlier, None, trial_split)
    allowed = None if deadline is None else 0.2 * (deadline - time.monotonic())
    members = train_all(trial, dict(enumerate(trial.members)), data, Hooks(), allowed)
    trial = _blended(trial, members, data, None)
    predicted, sizes = trial.predicted_with_error_sizes(later.X)
    validation = Validation(len(later.y), *trial.scores(later.y, predicted, later.weight))
    return validation, trial.spread.growth(later.y, predicted, sizes) if trial.spread else 1.0


def _widened_for_later_rows(model: Model, structure: Structure, growth: float) -> Spread | None:
    encoder = model.encoder
    if model.spread is None or structure.seconds is None or not isinstance(encoder, RobustEncoder):
        return model.spread
    number = encoder.number_owners.tolist().index(structure.time)
    last_hour = 3600 * (structure.seconds.max() // 3600 + 1) - 1
    return model.spread.after(growth, number, float(encoder.in_scaled_units(number, last_hour)))


@serial_blas()
def _blended(model: Model, members: Trained, data: Prepared, views: Views | None) -> Model:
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
    if held_out is views.get("new_groups") and (count := _count_of_subject(model, data)):
        known = views["random"].predicted[rows]
        growth = spread.growth(y, known, spread.usual_sizes(known, features))
        spread = spread.for_known_subjects(growth, *count)
    return replace(model, spread=spread)


def _count_of_subject(model: Model, data: Prepared) -> tuple[int, float] | None:
    """Which lookup feature counts a subject's rows, and the value that it has for a new subject."""
    subject = data.split.structure.subject
    start = 0
    for lookup in model.encoder.lookups if isinstance(model.encoder, RobustEncoder) else ():
        if isinstance(lookup, TargetStatistics) and subject is not None and (found := lookup.count_feature(subject)):
            return start + found[0], found[1]
        start += len(lookup.owners)
    return None


def trained(
    model: Model,
    examples: Examples,
    validation: Examples | None,
    split: Split,
    hooks: Hooks,
    deadline: float | None = None,
) -> Model:
    data = prepare(model, examples, validation, split)
    if deadline is not None:
        members, views = train_until(deadline, model, data, hooks)
    else:
        members, views = train_all(model, dict(enumerate(model.members)), data, hooks), None
    model = _blended(model, members, data, views)
    held_out = model.out_of_bag
    model.decisions = None
    if held_out is not None and model.head.task == "binary":
        model.decisions = Decisions.of(model.head.outcomes(data.scored.y[held_out.rows])[:, 0], held_out.predicted)
    if not model.background:
        model.background = background_of(model.encoder, examples.X)
    return model


def warm_start(
    previous: Model, options: Options, examples: Examples, validation: Examples | None, hooks: Hooks
) -> Model:
    """A copy of `previous`, trained further."""
    deadline = _deadline(options)
    examples, validation = with_class_weights(options, previous.head, examples, validation)
    recipe = resolve(options, summary_of(examples, previous.head, previous.encoder.columns), previous.recipe.name)
    model = continued(previous, options, recipe, examples)
    model.mean_weight = examples.mean_weight
    in_order = replace(examples, X=model.encoder.in_own_order(examples.X))
    split = _split(model.recipe, model.head, in_order, model.encoder.columns, model.seed, validation)
    if model.split != _split_checksum(model, examples, split.folds):
        model.split = None
    model = trained(model, examples, validation, split, hooks, deadline)
    # Rows are truly held out only if every earlier call held out the same ones.
    if not validation and model.split is None:
        return replace(model, validations={}, spread=None, out_of_bag=None, decisions=None)
    if "later" in previous.validations and model.split is not None:
        model.validations["later"] = previous.validations["later"]
        model.spread = previous.spread
    return model


def continued(previous: Model, options: Options, recipe: Recipe, examples: Examples) -> Model:
    """A copy, so that a failure leaves the model as it was. Its networks keep their shapes."""
    for name in _FIXED_OPTIONS:
        if not same(getattr(options, name), getattr(previous.options, name)):
            raise ValueError(f"{name} cannot change while training continues. Fit afresh, with warm_start=False.")
    recipe = replace(recipe, members=len(previous.members))
    members = [
        replace(member, recipe=replace(recipe, architecture=member.recipe.architecture)) for member in previous.members
    ]
    model = replace(previous, options=kept_options(options), members=copy.deepcopy(members))
    return following(model, examples) if model.adapts else model


def summary_of(examples: Examples, head: Head, columns: Sequence[Column] = ()) -> DataSummary:
    rows = examples.stream.rows if examples.stream else len(examples.y)
    learns_quickly = any(column.is_looked_up for column in columns)
    return DataSummary(rows, examples.X.shape[1:], head.classifies, learns_quickly)


def with_class_weights(
    options: Options, head: Head, examples: Examples, validation: Examples | None
) -> tuple[Examples, Examples | None]:
    by_class = class_weights(options.class_weight, head, examples)
    examples = weighted(examples, head, by_class)
    if not len(examples.y):
        raise ValueError("Every row's class has a weight of zero, so there is nothing to learn from.")
    return examples, validation and weighted(validation, head, by_class)


def _split_checksum(model: Model, examples: Examples, folds: Masks) -> int:
    return zlib.crc32(b"".join(part.tobytes() for part in (model.head.encode(examples.y), *folds)))
