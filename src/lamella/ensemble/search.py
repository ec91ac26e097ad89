"""Training against a clock: as many members as there is time for, and then bags of other recipes to blend in."""

import itertools
import time
from dataclasses import replace

import numpy as np

from lamella.ensemble.bag import Hooks, Seat, cores_for, seats_of, train_all
from lamella.ensemble.inputs.fingerprints import Numbers
from lamella.ensemble.members import Trained
from lamella.ensemble.plan import Plan
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.start import new_members
from lamella.ensemble.teams import TrainedTeam
from lamella.ensemble.validation.held_out import HeldOut
from lamella.model.heads import Head
from lamella.model.predictor import Predictor
from lamella.recipes.variants import variants_of
from lamella.table.cells import Floats

_ROUNDS = 12  # of the greedy choice
_COMPILING = 2.0  # seconds that a new recipe may need before its first step
_MOST_BAGS = 5  # More would gain little, and slow every prediction.
_FEWEST_ROWS = 50  # that are held out


def in_waves(seats: list[Seat], plan: Plan, predictor: Predictor, hooks: Hooks, deadline: float) -> TrainedTeam:
    """A few well-trained members beat many hurried ones. So each wave has all the time left."""
    trained: list[Trained] = []
    usual = 0.0
    wave = cores_for(plan.options, plan.recipe)
    while len(trained) < len(seats) and (not trained or deadline - time.monotonic() > 0.6 * usual):
        began = time.monotonic()
        trained += train_all(seats[len(trained) :][:wave], predictor.head, plan.options, hooks, deadline - began)
        usual = time.monotonic() - began
    trained = [replace(each, member=replace(each.member, weight=1 / len(trained))) for each in trained]
    return TrainedTeam.of(predictor, seats[0].data, trained)


def _greedy_weights(head: Head, bags: list[HeldOut], chosen: Numbers) -> Floats:
    """Add the bag that helps most, again and again (Caruana and others, 2004). It goes by the `chosen` rows alone."""
    bags = [bag.take(chosen) for bag in bags]
    counts = np.zeros(len(bags))
    counts[0] = 2  # It takes evidence to outvote the usual recipe.
    total = 2 * bags[0].predicted
    for _ in range(_ROUNDS):
        best = np.argmin(
            [replace(bag, predicted=(total + bag.predicted) / (counts.sum() + 1)).loss(head) for bag in bags]
        )
        counts[best] += 1
        total = total + bags[best].predicted
    return counts / counts.sum()


def _honest_blend(head: Head, data: Prepared, bags: list[HeldOut]) -> HeldOut:
    """Each half of the rows is blended with the weights that suit the other half."""
    places = bags[0].places
    half = (places if data.apart else data.folds.parts[places]) % 2 == 0
    others, own = (_greedy_weights(head, bags, np.flatnonzero(side)) for side in (~half, half))
    weights = np.where(half[:, None], others, own)
    return replace(bags[0], predicted=np.einsum("rb,bro->ro", weights, [bag.predicted for bag in bags]))


def with_other_recipes(
    first: TrainedTeam, usual: float, plan: Plan, predictor: Predictor, hooks: Hooks, deadline: float
) -> TrainedTeam:
    """`first` is a whole team of the plan's own recipe, which took `usual` seconds."""
    if first.held_out is None or len(first.held_out.places) < _FEWEST_ROWS:
        return first
    head = predictor.head
    bags = [first]
    records = [first.held_out]
    waves = -(-len(first.members) // cores_for(plan.options, plan.recipe))
    everything = np.arange(len(first.held_out.places))
    weights = np.ones(1)
    for number, recipe in enumerate(itertools.cycle(variants_of(plan.recipe, plan.options)), 1):
        left = deadline - time.monotonic()
        if left < max(0.5 * usual, _COMPILING):
            break
        members = new_members(recipe, plan.teams[0], predictor.encoder, head, [plan.seed, number])
        quiet = Hooks(progress=hooks.progress, diagnoses=False)
        trained = train_all(seats_of(members, [first.data]), head, plan.options, quiet, left / waves)
        bags.append(bag := TrainedTeam.of(predictor, first.data, trained))
        assert bag.held_out is not None
        records.append(bag.held_out)
        weights = _greedy_weights(head, records, everything)
        if len(bags) > _MOST_BAGS:
            weakest = 1 + int(np.argmin(weights[1:]))
            del bags[weakest], records[weakest]
            weights = _greedy_weights(head, records, everything)
    kept = [(bag, share) for bag, share in zip(bags, weights.tolist(), strict=True) if share]
    members = [replace(member, weight=member.weight * share) for bag, share in kept for member in bag.members]
    folds = [fold for bag, _ in kept for fold in bag.folds]
    return replace(first, members=members, folds=folds, held_out=_honest_blend(head, first.data, records))
