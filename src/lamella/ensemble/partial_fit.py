"""A model begun by partial_fit: its scaling follows the rows, and it grows an input for each new category."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella import nn
from lamella.ensemble.members import Member
from lamella.ensemble.rows import Input
from lamella.features.encoder import TableEncoder
from lamella.model.model import Model
from lamella.model.targets import Quantities
from lamella.table.table import Table


def follow_new_rows(model: Model, X: Input, y: NDArray[Any]) -> None:
    if isinstance(model.target, Quantities):
        model.target = replace(
            model.target, moments=model.target.moments.merged(model.target.moments_of(model.target.matrix(y)))
        )
    before = model.encoder
    if not (isinstance(before, TableEncoder) and isinstance(X, Table)):
        return
    model.encoder = after = copy.deepcopy(before)
    after.update(X)
    ends = before.numeric_width + np.cumsum([column.level_count for column in before.columns])
    added = [new.level_count - old.level_count for old, new in zip(before.columns, after.columns, strict=True)]
    if any(added):
        for member in model.members:
            _insert_inputs(member, np.repeat(ends, added))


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
