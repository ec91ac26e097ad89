"""Training against a clock: as many members as there is time for, a wave of them at once."""

import itertools
import time
from collections.abc import Iterable
from dataclasses import replace

from lamella.ensemble.members import Trained
from lamella.ensemble.parallel import Assignment, Hooks, assignments_of, cores_for, train_all
from lamella.ensemble.plan import Plan
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.start import new_members
from lamella.model.predictor import Predictor

_MOST_ROUNDS = 4  # of the folds. More members would gain little, and slow every prediction.
_HURRIED = 0.6  # A wave may have to do with this share of the usual time.
_FINISHING = 0.2  # of the spare time. It is kept back for the new members' refit, and for their answers to a student.
_DISTILLING = 0.5  # of the first round's time, for the same and for the student itself


def in_waves(
    assignments: Iterable[Assignment], plan: Plan, predictor: Predictor, hooks: Hooks, deadline: float
) -> list[Trained]:
    """A few well-trained members beat many hurried ones. So each wave has all the time left."""
    assignments = iter(assignments)
    trained: list[Trained] = []
    usual = 0.0
    while not trained or deadline - time.monotonic() > _HURRIED * usual:
        began = time.monotonic()
        if not (wave := list(itertools.islice(assignments, cores_for(plan.options, plan.recipe)))):
            break
        trained += train_all(wave, predictor.head, plan.options, hooks, deadline - began)
        usual = time.monotonic() - began
    return trained


def further_members(
    data: Prepared, took: float, plan: Plan, predictor: Predictor, hooks: Hooks, deadline: float
) -> list[Trained]:
    """Spare time goes into new members for the same folds. The first round of them `took` so many seconds."""
    bag = plan.bags[0]
    spare = (deadline - time.monotonic()) * (1 - _FINISHING) - _DISTILLING * took
    if spare < took * cores_for(plan.options, plan.recipe) / bag.size:
        return []
    rounds = (
        new_members(plan.recipe, bag, predictor.encoder, predictor.head, [plan.seed, number])
        for number in range(1, _MOST_ROUNDS)
    )
    assignments = (assignment for members in rounds for assignment in assignments_of(members, [data]))
    return in_waves(
        assignments, plan, predictor, Hooks(progress=hooks.progress, diagnoses=False), time.monotonic() + spare
    )


def evenly_weighted(trained: list[Trained]) -> list[Trained]:
    return [replace(each, member=replace(each.member, weight=1 / len(trained))) for each in trained]
