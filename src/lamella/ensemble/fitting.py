"""From options and rows to a fitted model, in three steps: prepare the rows, train each member, and blend."""

import copy
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.checks import check_float
from lamella.ensemble import backtest as trials
from lamella.ensemble.adapting import following
from lamella.ensemble.bag import Hooks, train_all
from lamella.ensemble.blend import finished
from lamella.ensemble.inputs.examples import Examples, class_weights, weighted, without_sums
from lamella.ensemble.prepare import prepare
from lamella.ensemble.search import train_until
from lamella.ensemble.start import columns_for, seed_from, split_checksum, split_of, untrained
from lamella.ensemble.validation.folds import Split
from lamella.ensemble.validation.structure import Structure, structure_of
from lamella.features.columns.column import Column
from lamella.model.background import background_of
from lamella.model.heads import Head, Request, head_for
from lamella.model.model import Model
from lamella.model.thresholds import Decisions
from lamella.recipes.defaults import DataSummary
from lamella.recipes.options import Options, kept_options, same
from lamella.recipes.recipe import Recipe
from lamella.recipes.resolve import recipe_name, resolve
from lamella.table.cells import Floats

_FIXED_OPTIONS = (
    *("recipe", "n_members", "loss", "categorical_features", "text_features", "ignored_features", "monotonic_cst"),
    *("hidden_layer_sizes", "activation", "normalization", "residual", "dropout"),
)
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
    examples, is_sum = without_sums(examples)
    head = head_for(Request(examples.y, classifies, options.loss, quantile=options.quantile))
    given = examples
    examples, validation = with_class_weights(options, head, examples, validation)
    columns = columns_for(options, recipe_name(options, summary_of(examples, head)), examples.X)
    recipe = resolve(options, summary_of(examples, head, columns), changes=changes)
    model, split = untrained(options, recipe, head, examples, columns, seed_from(options.random_state), validation)
    hooks = hooks or Hooks()
    hooks.on_start(model)
    sample = replace(examples, stream=None)
    structure = split.structure if split.folds else Structure()
    trial_recipe = recipe
    new_groups = None
    if examples.stream and examples.stream.holds_out and recipe.name == "table":
        trial_recipe = resolve(options, summary_of(sample, head, columns), recipe.name, changes=changes)
        structure = structure_of(sample, columns)
        new_groups = trials.on_new_groups(model, trial_recipe, sample, structure, deadline)
    later = trials.on_later_rows(model, trial_recipe, sample, structure, deadline)
    model = trained(model, examples, validation, split, hooks, deadline)
    if model.out_of_bag is not None and validation is None:
        model.predicted_out_of_bag = _for_every_row(model, given, is_sum)
    if new_groups is not None:
        model.validations["new_groups"] = new_groups.validation
        model.spread = trials.widened_for_new_groups(model, structure, new_groups.growth)
    if later is not None:
        model.validations["later"] = later.validation
        model.spread = trials.widened_for_later_rows(model, structure, later.growth)
    return model


def _for_every_row(model: Model, given: Examples, is_sum: NDArray[np.bool_]) -> Floats:
    """The held-out predictions in the places of the rows as they were given, of which some may have been left out."""
    assert model.out_of_bag is not None
    numbered = replace(given, groups=np.flatnonzero(~is_sum))
    places = with_class_weights(model.options, model.head, numbered, None)[0].groups
    predicted = np.full((len(is_sum), len(model.constant_prediction)), np.nan)
    predicted[np.asarray(places)[model.out_of_bag.rows]] = model.out_of_bag.predicted
    return predicted


def _deadline(options: Options) -> float | None:
    if options.time_limit is None:
        return None
    return time.monotonic() + (1 - _FINISHING_SHARE) * check_float("time_limit", options.time_limit, "(0, inf)")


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
    model = finished(model, members, data, views)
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
    examples, _ = without_sums(examples)
    examples, validation = with_class_weights(options, previous.head, examples, validation)
    recipe = resolve(options, summary_of(examples, previous.head, previous.encoder.columns), previous.recipe.name)
    model = continued(previous, options, recipe, examples)
    model.mean_weight = examples.mean_weight
    in_order = replace(examples, X=model.encoder.in_own_order(examples.X))
    split = split_of(model.recipe, model.head, in_order, model.encoder.columns, model.seed, validation)
    if model.split != split_checksum(model, examples, split.folds):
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
