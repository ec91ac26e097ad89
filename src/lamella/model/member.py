"""A member: one of the networks whose answers a model blends."""

from dataclasses import dataclass, field

from lamella import nn, optim
from lamella.model.specialists import Setting
from lamella.recipes.recipe import Recipe


@dataclass(frozen=True)
class Member:
    net: nn.Sequential
    recipe: Recipe
    seed: int
    weight: float  # its share in the blend of its setting's members
    setting: Setting = "random"  # These members answer for every row that no specialists take.
    optimizer: optim.Optimizer | None = field(default=None, repr=False)  # A model file does not keep it.
