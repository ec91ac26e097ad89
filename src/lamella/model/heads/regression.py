"""One amount a row, or several. The networks learn them standardised."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lamella import losses as loss_functions
from lamella import schema
from lamella.checks import check_float
from lamella.features.scale import LARGEST, SCALE, Scale
from lamella.hints import Floats, Labels
from lamella.losses import Loss
from lamella.model.heads.head import Head, Request, Scores, Targets, Weights
from lamella.ops import Array
from lamella.ops.functions import bounded
from lamella.recipes.recipe import Recipe

_LOSSES = {"squared_error": loss_functions.MSE, "absolute_error": loss_functions.MAE, "huber": loss_functions.Huber}

_OWN_SCORES = {
    "absolute_error": {"mae": "mean absolute error"},
    "huber": {"huber": "Huber loss"},
    "quantile": {"pinball": "pinball loss"},
}


_FEWEST_BOUNDED = 50  # rows
_GRADES = 11  # Whole numbers with no more values, all above 0, may be ratings.


def bounds_of(y: Floats) -> Floats:
    """(2, outputs): the values that a target cannot pass.

    Those are 0, 1 for a share, and any end that many rows reach. For ratings, a few rows are enough.
    """
    low, high = y.min(axis=0), y.max(axis=0)
    are_ratings = (y == np.floor(y)).all(axis=0) & (high - low < _GRADES) & (low > 0)
    many = np.where(are_ratings, 2, max(5, len(y) / 100))
    floor = np.where((y == low).sum(axis=0) >= many, low, np.where(low >= 0, 0, -np.inf))
    ceiling = np.where((low >= 0) & (high <= 1) & (high > 0.9), 1, np.where(high <= 0, 0, np.inf))
    return np.array([floor, np.where((y == high).sum(axis=0) >= many, high, ceiling)])


def _matrix(y: Labels) -> Floats:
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
    STORED: ClassVar = {
        "scale": SCALE,
        "loss": schema.TEXT.held_in("loss_name"),
        "quantile": schema.NUMBER,
        "bounds": schema.optional(schema.ARRAY),
    }

    scale: Scale
    loss_name: str
    quantile: float
    bounds: Floats | None = None  # (2, outputs): the least and the greatest prediction

    @classmethod
    def of(cls, request: Request) -> Self | None:
        quantile = check_float("quantile", request.quantile, "(0, 1)")
        return cls(Scale.joined([]), request.loss or "squared_error", quantile).scaled_to(request.y)

    @property
    def robust(self) -> bool:
        """Whether the loss pays little heed to a wild target. The scale must then pay none."""
        return self.loss_name in ("absolute_error", "huber", "quantile")

    def _scale_of(self, values: Floats) -> Scale:
        return Scale.without_outliers(values) if self.robust else Scale.of(values)

    def scaled_to(self, y: Targets) -> Self:
        return replace(self, scale=self._scale_of(_matrix(y)))

    def bounded_by(self, y: Targets) -> Self:
        return self if len(y) < _FEWEST_BOUNDED else replace(self, bounds=bounds_of(self.amounts(y)))

    def allowing(self, y: Targets) -> Self:
        if self.bounds is None:
            return self
        values = self.amounts(y)
        is_passed = [values.min(axis=0) < self.bounds[0], values.max(axis=0) > self.bounds[1]]
        return replace(self, bounds=np.where(is_passed, [[-np.inf], [np.inf]], self.bounds))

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

    def outcomes(self, y: Targets) -> Floats:
        return np.clip((self.amounts(y) - self.scale.centre) * self.scale.factor, -10, 10)

    def loss(self, recipe: Recipe) -> Loss:
        return loss_functions.Quantile(self.quantile) if self.loss_name == "quantile" else _LOSSES[self.loss_name]()

    def decode(self, output: Array) -> Array:
        return output

    def finish(self, blended: Array) -> Array:
        return self._bounded(blended * self.scale.spread + self.scale.centre)

    @functools.cached_property
    def _finite_bounds(self) -> Floats | None:
        """An export has no infinity."""
        return None if self.bounds is None or np.isinf(self.bounds).all() else np.clip(self.bounds, -1e300, 1e300)

    def _bounded(self, predicted: Array) -> Array:
        return predicted if self._finite_bounds is None else bounded(predicted, *self._finite_bounds)

    @property
    def unit(self) -> Floats:
        return self.scale.spread

    @property
    def origin(self) -> Floats:
        return self.scale.centre

    def choose(self, predicted: Array) -> Array:
        return predicted[:, 0] if self.width == 1 else predicted

    def unscale(self, weight: Floats, bias: Floats) -> None:
        weight *= self.scale.spread
        bias[:] = bias * self.scale.spread + self.scale.centre

    def constant_prediction(self, y: Targets, weight: Weights) -> Floats:
        if not self.robust:
            return np.average(self.amounts(y), axis=0, weights=weight)
        level = self.quantile if self.loss_name == "quantile" else 0.5
        values = self.amounts(y)
        # The mean of two neighbouring quantiles is no single row's target.
        near = np.clip([level - 1 / len(values), level + 1 / len(values)], 0, 1)
        return np.quantile(values, near, axis=0, weights=weight, method="inverted_cdf").mean(axis=0)

    def own_losses(self, values: Floats, predicted: Floats) -> Floats:
        """Each row's loss of the kind that was trained on, in the target's own units."""
        if self.loss_name == "quantile":
            return loss_functions.Quantile(self.quantile).forward(predicted, values)
        if self.loss_name == "huber":
            return loss_functions.Huber(float(self.scale.spread.mean()) or 1.0).forward(predicted, values)
        return _LOSSES[self.loss_name]().forward(predicted, values)

    @property
    def own_score(self) -> dict[str, str]:
        """The key and the name of that loss, unless it is the squared error."""
        return _OWN_SCORES.get(self.loss_name, {})

    @property
    def shown_scores(self) -> dict[str, str]:
        return self.own_score if self.loss_name == "quantile" else self.own_score | {"rmse": "RMSE", "r2": "R²"}

    def scores(self, y: Targets, predicted: Floats, weight: Weights = None) -> Scores:
        values = self.amounts(y)
        error = np.average((values - predicted) ** 2, axis=0, weights=weight)
        variance = np.average((values - np.average(values, axis=0, weights=weight)) ** 2, axis=0, weights=weight)
        unexplained = np.divide(error, variance, out=(error > 0) * 1.0, where=variance > 0)
        loss = float(np.average(self.own_losses(values, predicted), weights=weight))
        usual = {"rmse": float(np.sqrt(error.mean())), "r2": float(1 - unexplained.mean())}
        return dict.fromkeys(("loss", *self.own_score), loss) | usual

    def badness(self, y: Targets, predicted: Floats) -> Floats:
        return (np.abs(self.amounts(y) - predicted) * self.scale.factor).sum(axis=1)
