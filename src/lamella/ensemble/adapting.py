"""A model that partial_fit began: its scaling follows the rows, and it gains an input for each new category."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lamella import nn
from lamella.ensemble.inputs.examples import Examples
from lamella.model.member import Member
from lamella.model.model import Model


def following(model: Model, examples: Examples) -> Model:
    """The model after it has seen these rows. Its networks change in place."""
    encoder, new_inputs = model.encoder.updated(examples.X)
    if len(new_inputs):
        for member in model.members:
            _insert_inputs(member, new_inputs)
    return replace(model, encoder=encoder, head=model.head.updated(examples.y))


def _insert_inputs(member: Member, positions: NDArray[np.intp]) -> None:
    """They start at random, like the others: from zero, a unit that only they feed would never learn."""
    number, layer = next((i, layer) for i, layer in enumerate(member.net) if isinstance(layer, nn.Linear))
    rng = np.random.default_rng([member.seed, layer.in_features])
    new = rng.normal(0, min(layer.weight.std(), 0.1) or 0.1, (layer.out_features, len(positions)))
    layer.weight = nn.Parameter(np.insert(layer.weight, positions, new, axis=1), matrix=True)
    layer.in_features += len(positions)
    state = member.optimizer.progress(member.net).state if member.optimizer else {}
    for name in state:
        if name.split("/")[0] == f"{number}.weight":
            state[name] = np.insert(state[name], positions, 0, axis=1)
