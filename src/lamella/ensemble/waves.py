"""Training against a clock: as many members as there is time for, a wave of them at once."""

import itertools
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from lamella.ensemble.bag import Hooks, Seat, cores_for, seats_of, train_all
from lamella.ensemble.members import Trained
from lamella.ensemble.plan import Plan
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.start import new_members
from lamella.model.predictor import Predictor

_MOST_ROUNDS = 4  # of the folds. More members would gain little, and slow every prediction.
_HURRIED = 0.6  # A wave may have to do with this share of the usual time.
_FINISHING = 0.45  # of the time that members have taken. So much is kept back for their refit and their student.


def in_waves(seats: Iterable[Seat], plan: Plan, predictor: Predictor, hooks: Hooks, deadline: float) -> list[Trained]:
    """A few well-trained members beat many hurried ones. So each wave has all the time left."""
    seats = iter(seats)
    trained: list[Trained] = []
    usual = 0.0
    while not trained or deadline - time.monotonic() > _HURRIED * usual:
        began = time.monotonic()
        if not (wave := list(itertools.islice(seats, cores_for(plan.options, plan.recipe)))):
            break
        trained += train_all(wave, predictor.head, plan.options, hooks, deadline - began)
        usual = time.monotonic() - began
    return trained


def further_rounds(
    data: Prepared, took: float, plan: Plan, predictor: Predictor, hooks: Hooks, deadline: float
) -> Iterator[Trained]:
    """Spare time goes into new members for the same folds. The first round `took` so many seconds."""
    for number in range(1, _MOST_ROUNDS):
        if deadline - time.monotonic() < took * (1 + _FINISHING * (number + 1)):
            return
        members = new_members(plan.recipe, plan.teams[0], predictor.encoder, predictor.head, [plan.seed, number])
        began = time.monotonic()
        quiet = Hooks(progress=hooks.progress, diagnoses=False)
        yield from in_waves(seats_of(members, [data]), plan, predictor, quiet, deadline)
        took = time.monotonic() - began


def evenly_weighted(trained: list[Trained]) -> list[Trained]:
    return [replace(each, member=replace(each.member, weight=1 / len(trained))) for each in trained]
