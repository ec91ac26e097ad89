"""From options and rows to a fitted model, in three steps: prepare the rows, train each member, and blend."""

import copy
import zlib
from dataclasses import replace
from typing import Any

from lamella.ensemble.adapting import following
from lamella.ensemble.bag import Hooks, train_all
from lamella.ensemble.blend import blend
from lamella.ensemble.examples import Examples, class_weights, weighted
from lamella.ensemble.folds import Masks, folds_for
from lamella.ensemble.prepare import prepare
from lamella.ensemble.start import fit_encoder, new_model, seed_from
from lamella.model.heads import Head, Request, head_for
from lamella.model.model import Model
from lamella.recipes.defaults import DataSummary
from lamella.recipes.options import Options, option_values, same
from lamella.recipes.recipe import Recipe
from lamella.recipes.resolve import resolve

_FIXED_OPTIONS = (
    *("recipe", "n_members", "loss", "categorical_features", "ignored_features"),
    *("hidden_layer_sizes", "activation", "normalization", "residual", "dropout"),
)


def fit(
    options: Options,
    classifies: bool,
    examples: Examples,
    validation: Examples | None = None,
    hooks: Hooks | None = None,
    changes: dict[str, Any] | None = None,
) -> Model:
    """A new model. `changes` replace some of its recipe's defaults."""
    options = Options(**option_values(options))  # An estimator is its own options, and the model must not keep it.
    head = head_for(Request(examples.y, classifies, options.loss))
    examples, validation = with_class_weights(options, head, examples, validation)
    recipe = resolve(options, summary_of(examples, head), changes=changes)
    seed = seed_from(options.random_state)
    folds = [] if validation else folds_for(recipe, head, examples, seed)
    seen = ~folds[0] if len(folds) == 1 else slice(None)  # In a bag, each row trains some member.
    encoder = fit_encoder(options, recipe, examples.X, seen)
    model = new_model(options, recipe, encoder, head.scaled_to(examples.y[seen]), examples, seed)
    model.mean_weight = examples.mean_weight
    model.split = _split_checksum(model, examples, folds)
    return trained(model, examples, validation, folds, hooks)


def trained(model: Model, examples: Examples, validation: Examples | None, folds: Masks, hooks: Hooks | None) -> Model:
    hooks = hooks or Hooks()
    hooks.on_start(model)
    data = prepare(model, examples, validation, folds)
    members = train_all(model, data, hooks)
    return blend(model, members, data)


def warm_start(
    previous: Model, options: Options, examples: Examples, validation: Examples | None, hooks: Hooks
) -> Model:
    """A copy of `previous`, trained further."""
    examples, validation = with_class_weights(options, previous.head, examples, validation)
    model = continued(
        previous, options, resolve(options, summary_of(examples, previous.head), previous.recipe.name), examples
    )
    model.mean_weight = examples.mean_weight
    folds = [] if validation else folds_for(model.recipe, model.head, examples, model.seed)
    if model.split != _split_checksum(model, examples, folds):
        model.split = None
    model = trained(model, examples, validation, folds, hooks)
    # Rows are truly held out only if every earlier call held out the same ones.
    return model if validation or model.split is not None else replace(model, validation=None)


def continued(previous: Model, options: Options, recipe: Recipe, examples: Examples) -> Model:
    """A copy, so that a failure leaves the model as it was. Its networks keep their shapes."""
    for name in _FIXED_OPTIONS:
        if not same(getattr(options, name), getattr(previous.options, name)):
            raise ValueError(f"{name} cannot change while training continues. Fit afresh, with warm_start=False.")
    recipe = replace(recipe, members=len(previous.members), architecture=previous.recipe.architecture)
    members = copy.deepcopy([replace(member, recipe=recipe, held_out=None) for member in previous.members])
    model = replace(previous, options=Options(**option_values(options)), members=members)
    return following(model, examples) if model.adapts else model


def summary_of(examples: Examples, head: Head) -> DataSummary:
    return DataSummary(
        examples.stream.rows if examples.stream else len(examples.y), examples.X.shape[1:], head.classifies
    )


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
