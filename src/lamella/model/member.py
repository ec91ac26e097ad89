"""A member: one of the networks whose answers a model blends."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lamella import nn, optim
from lamella.recipes.recipe import Recipe
from lamella.table.cells import Floats


@dataclass(frozen=True)
class HeldOutPredictions:
    rows: NDArray[np.int64]  # the numbers of the rows that the member did not train on
    predicted: Floats


@dataclass
class Member:
    net: nn.Sequential
    recipe: Recipe
    seed: int
    weight: float  # its share in the blend
    optimizer: optim.Optimizer | None = field(default=None, repr=False)  # A model file does not keep it.
    held_out: dict[str, HeldOutPredictions] = field(default_factory=dict, repr=False)  # By view. Nothing stores them.
