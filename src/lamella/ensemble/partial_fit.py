"""One epoch on some rows, for a model that learns a batch at a time."""

from dataclasses import replace
from typing import Any

from lamella.ensemble.bag import Hooks
from lamella.ensemble.fitting import continued, summary_of, trained, with_class_weights
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.start import columns_for, new_model, seed_from
from lamella.ensemble.validation.folds import split_for
from lamella.ensemble.validation.structure import Structure
from lamella.model.heads import Request, head_for
from lamella.model.model import Model
from lamella.recipes.options import Options, kept_options, same
from lamella.recipes.resolve import FOR_PARTIAL_FIT, for_one_epoch, recipe_name, resolve

# partial_fit may be called without end, so a model keeps only so much of its past.
KEPT_RECORDS = 20
KEPT_LOSSES = 1000
_WEIGHT_MEMORY = 10_000  # rows


def partial_fit(previous: Model | None, options: Options, classifies: bool, examples: Examples, classes: Any) -> Model:
    options = kept_options(options)
    if same(options.class_weight, "balanced"):
        raise ValueError("For partial_fit, class_weight must be a dictionary: one batch does not show the balance.")
    head = (
        previous.head
        if previous
        else head_for(Request(examples.y, classifies, options.loss, classes, options.quantile))
    )
    examples, _ = with_class_weights(options, head, examples, None)
    name = previous.recipe.name if previous else "plain" if options.recipe == "auto" else recipe_name(options)
    changes = FOR_PARTIAL_FIT if previous is None or previous.adapts else None
    recipe = for_one_epoch(resolve(options, summary_of(examples, head), name, changes))
    if recipe.solver.name == "lbfgs" or (recipe.stopping.early and previous is None):
        raise ValueError("partial_fit cannot begin with solver='lbfgs' or early_stopping=True: it sees one batch.")
    split = split_for(recipe, head, examples, 0, Structure())
    if previous is None:
        columns = columns_for(options, name, examples.X, partial=True)
        model = new_model(
            options, recipe, head, examples, columns, split, seed_from(options.random_state), partial=True
        )
    else:
        model = continued(previous, options, recipe, examples)
    model = trained(
        replace(model, mean_weight=_mean_weight(model, examples), split=None), examples, None, split, Hooks()
    )
    history = replace(model.history, records=model.history.records[-KEPT_RECORDS:])
    return replace(model, history=history, loss_curve=model.loss_curve[-KEPT_LOSSES:])


def _mean_weight(model: Model, examples: Examples) -> float:
    """It is over all the rows so far. A small batch's own mean would undo the weight of a rare class."""
    if not model.mean_weight:
        return examples.mean_weight
    share = len(examples.y) / (min(model.rows_seen, _WEIGHT_MEMORY) + len(examples.y))
    return model.mean_weight + share * (examples.mean_weight - model.mean_weight)
