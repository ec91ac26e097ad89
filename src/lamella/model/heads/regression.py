"""One amount a row, or several. The networks learn them standardised."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lamella import losses as loss_functions
from lamella import schema
from lamella.features.scale import LARGEST, SCALE, Scale
from lamella.losses import Loss
from lamella.model.heads.head import Head, Request, Scores, Targets, Weights
from lamella.ops import Array
from lamella.recipes.recipe import Recipe
from lamella.table.cells import Floats

_LOSSES = {"squared_error": loss_functions.MSE, "absolute_error": loss_functions.MAE, "huber": loss_functions.Huber}


def _matrix(y: NDArray[Any]) -> NDArray[np.float64]:
    try:
        values = y.astype(np.float64).reshape(len(y), -1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Regression needs numbers as targets: {error}. For labels, use classification.") from error
    if not (np.abs(values) <= LARGEST).all():
        raise ValueError("y holds a value that is NaN, infinite or too large to scale.")
    return values


@dataclass
class Regression(Head):
    kind = task = "regression"
    classifies = False
    losses: ClassVar[Sequence[str]] = (*_LOSSES, "quantile")
    output_activation = "identity"
    shown_scores: ClassVar = {"rmse": "RMSE", "r2": "R²"}
    STORED: ClassVar = {"scale": SCALE, "robust": schema.FLAG}

    scale: Scale
    robust: bool = False  # The loss pays little heed to a wild target, so the scale must pay none.

    @classmethod
    def of(cls, request: Request) -> Self | None:
        return cls(Scale.joined([]), request.loss in ("absolute_error", "huber", "quantile")).scaled_to(request.y)

    def _scale_of(self, values: Floats) -> Scale:
        return Scale.without_outliers(values) if self.robust else Scale.of(values)

    def scaled_to(self, y: Targets) -> Self:
        return replace(self, scale=self._scale_of(_matrix(y)))

    def updated(self, y: Targets) -> Self:
        return replace(self, scale=self.scale.merged(self._scale_of(self.amounts(y))))

    @property
    def width(self) -> int:
        return len(self.scale.centre)

    def amounts(self, y: Targets) -> Floats:
        """(rows, outputs)"""
        values = _matrix(y)
        if values.shape[1] != self.width:
            raise ValueError(f"The model has {self.width} outputs, but y has shape {y.shape}.")
        return values

    def encode(self, y: Targets) -> NDArray[np.float32]:
        # Far out, a robust loss has the same slope anyway, and a wild target would drown out the others' loss.
        farthest = 100 if self.robust else 1e12
        return np.clip((self.amounts(y) - self.scale.centre) * self.scale.factor, -farthest, farthest).astype(
            np.float32
        )

    def loss(self, recipe: Recipe) -> Loss:
        if recipe.loss == "quantile":
            return loss_functions.Quantile(recipe.quantile)
        return _LOSSES[recipe.loss or "squared_error"]()

    def decode(self, output: Array) -> Array:
        return output

    def finish(self, blended: Array) -> Array:
        return blended * self.scale.spread + self.scale.centre

    def choose(self, predicted: Array) -> Array:
        return predicted[:, 0] if self.width == 1 else predicted

    def interval(self, predicted: Floats, half_width: Floats) -> Floats:
        return np.stack([predicted - half_width, predicted + half_width], axis=-1)

    def unscale(self, weight: Floats, bias: Floats) -> None:
        weight *= self.scale.spread
        bias[:] = self.finish(bias)

    def constant_prediction(self, y: Targets, weight: Weights) -> Floats:
        return np.average(self.amounts(y), axis=0, weights=weight)

    def scores(self, y: Targets, predicted: Floats, weight: Weights = None) -> Scores:
        """They are in the target's own units, and "loss" is the mean squared error."""
        values = self.amounts(y)
        error = np.average((values - predicted) ** 2, axis=0, weights=weight)
        variance = np.average((values - self.constant_prediction(y, weight)) ** 2, axis=0, weights=weight)
        unexplained = np.divide(error, variance, out=(error > 0) * 1.0, where=variance > 0)
        return {"loss": float(error.mean()), "rmse": float(np.sqrt(error.mean())), "r2": float(1 - unexplained.mean())}

    def error_sizes(self, y: Targets, predicted: Floats) -> Floats:
        return np.abs(self.amounts(y) - predicted)

    def badness(self, y: Targets, predicted: Floats) -> Floats:
        return (self.error_sizes(y, predicted) * self.scale.factor).sum(axis=1)
