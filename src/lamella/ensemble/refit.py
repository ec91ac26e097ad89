"""The last training of a fit. Once held-out rows have been scored, each member learns a little from them too."""

import copy
import math
import time
from dataclasses import replace

import numpy as np

from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.parallel import Assignment, Hooks, train_all
from lamella.ensemble.plan import Plan
from lamella.model.member import Member
from lamella.model.predictor import Predictor

_EPOCHS = 3
_SHARE = 0.1  # It takes no more than this share of the recipe's epochs.
_WORTHWHILE = 0.05  # of the rows. A member that held out fewer has little left to learn.
_RATE = 0.05  # of the recipe's
_MARGIN = 1.5  # An epoch on all the rows takes longer, and setting it up takes time too.


def refits(plan: Plan, bag: TrainedBag) -> bool:
    """Only the default does so. A user who sets the length or the split of a run gets just that run."""
    options = plan.options
    is_steered = options.warm_start or options.callbacks
    is_chosen = any(
        each is not None for each in (options.max_iter, options.early_stopping, options.validation_fraction)
    )
    holds_out = bool(bag.data.folds.masks[0].mean() >= _WORTHWHILE)
    return plan.recipe.name == "table" and holds_out and not (is_steered or is_chosen)


def has_time_to_refit(bag: TrainedBag, took: float, deadline: float | None) -> bool:
    """Training `took` so many seconds."""
    return deadline is None or deadline - time.monotonic() > _MARGIN * took * _EPOCHS / bag.epochs


def _briefly(member: Member) -> Member:
    recipe = member.recipe
    epochs = min(_EPOCHS, math.ceil(_SHARE * recipe.solver.epochs))
    solver = replace(recipe.solver, epochs=epochs, rate=_RATE * recipe.solver.rate, schedule="constant")
    return replace(member, net=copy.deepcopy(member.net), recipe=replace(recipe, solver=solver), optimizer=None)


def refitted(plan: Plan, predictor: Predictor, bags: list[TrainedBag]) -> Predictor:
    """A copy whose members have seen all the rows. Their held-out figures are then a little modest."""
    assignments = []
    for bag in bags:
        folds = replace(bag.data.folds, masks=[np.zeros(bag.data.rows.count, bool)])
        assignments += [Assignment(_briefly(member), replace(bag.data, folds=folds), 0) for member in bag.members]
    options = replace(plan.options, engine=bags[0].history.engine)  # Its code is compiled already, if it has any.
    trained = train_all(assignments, predictor.head, options, Hooks(diagnoses=False))
    members = [replace(old, net=new.member.net) for old, new in zip(predictor.members, trained, strict=True)]
    return replace(predictor, members=members)
