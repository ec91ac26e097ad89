"""Counts, and other amounts that cannot be negative. The networks learn the logarithm of their ratio to the mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lamella import ops
from lamella.hints import Floats
from lamella.losses import Gamma, Loss, Poisson, Tweedie
from lamella.model.heads.head import Request, Targets
from lamella.model.heads.regression import Regression
from lamella.ops import Array
from lamella.recipes.recipe import Recipe

_LOSSES: dict[str, type[Poisson | Gamma | Tweedie]] = {"poisson": Poisson, "gamma": Gamma, "tweedie": Tweedie}


@dataclass
class Counts(Regression):
    kind = "counts"
    losses = tuple(_LOSSES)
    output_activation = "exp"

    @classmethod
    def of(cls, request: Request) -> Self | None:
        return super().of(request) if request.loss else None

    def encode(self, y: Targets) -> NDArray[np.float32]:
        values = self.amounts(y)
        if values.min() <= 0 and self.loss_name == "gamma":
            raise ValueError(
                f"loss='gamma' is for amounts above 0; y holds {values.min():g}. With zeros, use 'tweedie'."
            )
        if values.min() < 0:
            raise ValueError(f"With loss={self.loss_name!r}, targets cannot be negative; y holds {values.min():g}.")
        return (values / np.where(self.scale.centre > 0, self.scale.centre, 1)).astype(np.float32)

    def loss(self, recipe: Recipe) -> Loss:
        return _LOSSES[self.loss_name]()

    def decode(self, output: Array) -> Array:
        return ops.exp(ops.minimum(output, 80.0))

    def finish(self, blended: Array) -> Array:
        return self._bounded(blended * self.scale.centre)

    @property
    def own_score(self) -> dict[str, str]:
        return {"deviance": "deviance"}

    def own_losses(self, values: Floats, predicted: Floats) -> Floats:
        """The deviance is twice the loss, less that of a perfect prediction."""
        unit = np.where(self.scale.centre > 0, self.scale.centre, 1)
        loss = _LOSSES[self.loss_name]()
        actual, perfect = (
            loss.forward(np.log(np.maximum(side / unit, 1e-30)), values / unit) for side in (predicted, values)
        )
        return 2 * (actual - perfect) * unit.mean() ** (2 - loss.power)

    def unscale(self, weight: Floats, bias: Floats) -> None:
        bias += np.log(np.maximum(self.scale.centre, 1e-300))
