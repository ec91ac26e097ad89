"""Further training: the networks gain an input for each new value of a category."""

import numpy as np
from numpy.typing import NDArray

from lamella import nn
from lamella.model.member import Member


def grow(members: list[Member], before: NDArray[np.intp], after: NDArray[np.intp]) -> None:
    """From so many one-hot inputs for each column to so many. The networks change in place."""
    if (after > before).any():
        # A column's new inputs go after its old ones. Their places are counted from the end.
        places = np.repeat(np.cumsum(before), after - before) - before.sum()
        for member in members:
            _insert_inputs(member, places)
            if isinstance(first := member.net[0], nn.TableInput):
                first.levels = after[after > 0].tolist()
                first.out_features += len(places)


def _insert_inputs(member: Member, places: NDArray[np.intp]) -> None:
    """They start at random, like the others: from zero, a unit that only they feed would never learn."""
    number, layer = next((i, layer) for i, layer in enumerate(member.net) if isinstance(layer, nn.Linear))
    positions = layer.in_features + places
    rng = np.random.default_rng([member.seed, layer.in_features])
    new = rng.normal(0, min(layer.weight.std(), 0.1) or 0.1, (layer.out_features, len(positions)))
    layer.weight = nn.Parameter(np.insert(layer.weight, positions, new, axis=1), matrix=True)
    layer.in_features += len(positions)
    if isinstance(member.net, nn.WideAndDeep):
        member.net.wide = nn.Parameter(np.insert(member.net.wide, positions, 0, axis=1))
    state = member.optimizer.progress(member.net).state if member.optimizer else {}
    for name in state:
        if name.split("/")[0] in (f"{number}.weight", "wide"):
            state[name] = np.insert(state[name], positions, 0, axis=1)
