"""Counts. The networks learn the logarithm of their ratio to the mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lamella import ops
from lamella.losses import Loss, Poisson
from lamella.model.heads.head import Request, Targets
from lamella.model.heads.regression import Regression
from lamella.ops import Array
from lamella.recipes.recipe import Recipe
from lamella.table.cells import Floats


@dataclass
class Counts(Regression):
    kind = "counts"
    losses = ("poisson",)
    output_activation = "exp"

    @classmethod
    def of(cls, request: Request) -> Self | None:
        return super().of(request) if request.loss else None

    def encode(self, y: Targets) -> NDArray[np.float32]:
        values = self.amounts(y)
        if values.min() < 0:
            raise ValueError(f"loss='poisson' is for counts, which cannot be negative; y holds {values.min():g}.")
        return (values / np.where(self.scale.centre > 0, self.scale.centre, 1)).astype(np.float32)

    def loss(self, recipe: Recipe) -> Loss:
        return Poisson()

    def decode(self, output: Array) -> Array:
        return ops.exp(ops.minimum(output, 80.0))

    def finish(self, blended: Array) -> Array:
        return blended * self.scale.centre

    def interval(self, predicted: Floats, half_width: Floats) -> Floats:
        return np.maximum(super().interval(predicted, half_width), 0)

    def unscale(self, weight: Floats, bias: Floats) -> None:
        bias += np.log(np.maximum(self.scale.centre, 1e-300))
