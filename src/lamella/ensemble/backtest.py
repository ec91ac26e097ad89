"""Small bags that are fitted only to be scored, on rows that the model's own held-out rows cannot stand for."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from lamella.ensemble.bag import Hooks, train_all
from lamella.ensemble.blend import count_of_subject, finished
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.prepare import prepare
from lamella.ensemble.start import untrained
from lamella.ensemble.validation.structure import Structure
from lamella.features.encoders.robust import RobustEncoder
from lamella.model.conformal import Spread
from lamella.model.model import Model, Validation
from lamella.recipes.recipe import Recipe

_LATER_SHARE = 0.2  # of the rows, on which the score for later rows is taken
_TIME_SHARE = 0.2  # of what is left of a time limit


@dataclass(frozen=True)
class Trial:
    validation: Validation
    growth: float  # The errors were so many times as large as those on random rows.


def _small_bag(model: Model, recipe: Recipe, examples: Examples, deadline: float | None) -> Model:
    """It takes a third of the recipe's work at most."""
    count = max(recipe.members // 3, 1)
    epochs = recipe.solver.epochs
    solver = replace(recipe.solver, epochs=min(epochs, math.ceil(epochs * recipe.members / (3 * count))))
    recipe = replace(recipe, members=count, solver=solver)
    columns = [column.unlearned() for column in model.encoder.columns]
    bag, split = untrained(model.options, recipe, model.head, examples, columns, model.seed)
    data = prepare(bag, examples, None, split)
    allowed = None if deadline is None else _TIME_SHARE * (deadline - time.monotonic())
    return finished(bag, train_all(bag, dict(enumerate(bag.members)), data, Hooks(), allowed), data, None)


def on_later_rows(
    model: Model, recipe: Recipe, examples: Examples, structure: Structure, deadline: float | None
) -> Trial | None:
    """The bag is fitted on the earlier rows alone, and scored on the rest."""
    seconds = structure.seconds
    if seconds is None:
        return None
    is_later = seconds >= np.quantile(seconds, 1 - _LATER_SHARE, method="higher")
    if not 0.05 < is_later.mean() < 0.5:
        return None
    bag = _small_bag(model, recipe, examples.take(~is_later), deadline)
    later = examples.take(is_later)
    predicted, sizes = bag.predicted_with_error_sizes(later.X)
    validation = Validation(len(later.y), *bag.scores(later.y, predicted, later.weight))
    return Trial(validation, bag.spread.growth(later.y, predicted, sizes) if bag.spread else 1.0)


def on_new_groups(
    model: Model, recipe: Recipe, sample: Examples, structure: Structure, deadline: float | None
) -> Trial | None:
    """A stream's validation rows share their subjects with its training rows, so a sample is split by subject."""
    if structure.subjects is None:
        return None
    validations = _small_bag(model, recipe, sample, deadline).validations
    if "new_groups" not in validations:
        return None
    new = validations["new_groups"]
    known = validations["random"]
    return Trial(new, new.scores["rmse"] / known.scores["rmse"] if known.scores.get("rmse") else 1.0)


def widened_for_later_rows(model: Model, structure: Structure, growth: float) -> Spread | None:
    encoder = model.encoder
    if model.spread is None or structure.seconds is None or not isinstance(encoder, RobustEncoder):
        return model.spread
    number = encoder.number_owners.tolist().index(structure.time)
    last_hour = 3600 * (structure.seconds.max() // 3600 + 1) - 1
    return model.spread.after(growth, number, float(encoder.in_scaled_units(number, last_hour)))


def widened_for_new_groups(model: Model, structure: Structure, growth: float) -> Spread | None:
    """Known subjects keep the intervals that they had, where a lookup can tell them from new ones."""
    if model.spread is None or growth <= 1:
        return model.spread
    spread = replace(model.spread, errors=growth * model.spread.errors)
    count = count_of_subject(model, structure.subject)
    return spread.for_known_subjects(1 / growth, *count) if count else spread
