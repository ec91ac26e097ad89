"""Training against a clock: as many members as there is time for, and then bags of other recipes to blend in."""

import itertools
import time
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.bag import Hooks, Trained, cores_for, train_all
from lamella.ensemble.blend import Views, out_of_bag
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.start import new_members
from lamella.model.member import HeldOutPredictions
from lamella.model.model import Model
from lamella.recipes.variants import variants_of
from lamella.table.cells import Floats

_ROUNDS = 12  # of the greedy choice
_COMPILING = 2.0  # seconds that a new recipe may need before its first step
_MOST_BAGS = 5  # More would gain little, and slow every prediction.


def _first_bag(model: Model, data: Prepared, hooks: Hooks, deadline: float) -> Trained:
    """A few well-trained members beat many hurried ones.

    So they train in waves, and each wave has all the time left.
    """
    trained: Trained = []
    usual = 0.0
    wave = cores_for(model.options)
    while len(trained) < len(model.members) and (not trained or deadline - time.monotonic() > 0.6 * usual):
        began = time.monotonic()
        members = dict(list(enumerate(model.members))[len(trained) : len(trained) + wave])
        trained += train_all(model, members, data, hooks, deadline - began)
        usual = time.monotonic() - began
    for member, _ in trained:
        member.weight = 1 / len(trained)
    return trained


def _greedy_weights(model: Model, data: Prepared, bags: list[Views], chosen: NDArray[np.bool_]) -> Floats:
    """Add the bag that helps most, again and again (Caruana and others, 2004). It goes by the `chosen` rows alone."""
    rows = next(iter(bags[0].values())).rows[chosen]
    y = np.concatenate([data.scored.y[rows]] * len(bags[0]))
    weight = None if data.scored.weight is None else np.tile(data.scored.weight[rows], len(bags[0]))
    predicted = [np.vstack([view.predicted[chosen] for view in bag.values()]) for bag in bags]
    counts = np.zeros(len(bags))
    counts[0] = 2  # It takes evidence to outvote the usual recipe.
    total = 2 * predicted[0]
    for _ in range(_ROUNDS):
        best = np.argmin([model.head.scores(y, (total + p) / (counts.sum() + 1), weight)["loss"] for p in predicted])
        counts[best] += 1
        total = total + predicted[best]
    return counts / counts.sum()


def _honest_views(model: Model, data: Prepared, bags: list[Views]) -> Views:
    """Each half of the rows is blended with the weights that suit the other half."""
    rows = next(iter(bags[0].values())).rows
    half = (rows if data.shared else data.split.unit_parts[rows]) % 2 == 0
    weights = np.where(
        half[:, None], _greedy_weights(model, data, bags, ~half), _greedy_weights(model, data, bags, half)
    )
    return {
        name: HeldOutPredictions(rows, np.einsum("rb,bro->ro", weights, [bag[name].predicted for bag in bags]))
        for name in bags[0]
    }


def train_until(deadline: float, model: Model, data: Prepared, hooks: Hooks) -> tuple[Trained, Views | None]:
    began = time.monotonic()
    bags = [_first_bag(model, data, hooks, deadline)]
    usual = time.monotonic() - began
    views = [out_of_bag([member for member, _ in bags[0]])]
    count = len(model.members)
    can_vary = model.recipe.name == "table" and not model.rows_seen and len(bags[0]) == count
    if not can_vary or not views[0] or len(next(iter(views[0].values())).rows) < 50:
        return bags[0], None
    waves = -(-count // cores_for(model.options))
    everything = np.ones(len(next(iter(views[0].values())).rows), bool)
    weights = np.ones(1)
    for number, recipe in enumerate(itertools.cycle(variants_of(model.recipe, model.options)), 1):
        left = deadline - time.monotonic()
        if left < max(0.5 * usual, _COMPILING):
            break
        members = new_members(recipe, model.encoder, model.head, [model.seed, number])
        bags.append(train_all(model, dict(enumerate(members)), data, Hooks(progress=hooks.progress), left / waves))
        views.append(out_of_bag([member for member, _ in bags[-1]]))
        weights = _greedy_weights(model, data, views, everything)
        if len(bags) > _MOST_BAGS:
            weakest = 1 + int(np.argmin(weights[1:]))
            del bags[weakest], views[weakest]
            weights = _greedy_weights(model, data, views, everything)
    blended = [
        (replace(member, weight=member.weight * share), history)
        for bag, share in zip(bags, weights.tolist(), strict=True)
        for member, history in bag
        if share
    ]
    return blended, _honest_views(model, data, views)
