"""Losses for numbers. With several outputs, a row's loss is the mean over them."""

import numpy as np

from lamella import ops
from lamella.checks import check_float
from lamella.hints import Reals
from lamella.losses.base import ElementwiseLoss, Rule
from lamella.ops import Array

_FARTHEST = 40.0  # A logarithm stops here, so that its exponential stays finite.


class MSE(ElementwiseLoss):
    """L = (y − t)². The best y is the mean of t."""

    def forward(self, output: Array, target: Array) -> Array:
        return self.row_mean((output - target) ** 2)

    def backward(self, output: Array, target: Array) -> Array:
        return self.row_mean_backward(2 * (output - target))

    def best_constant(self, target: Reals, weight: Reals | None) -> Reals:
        return np.average(target, axis=0, weights=weight)


class MAE(ElementwiseLoss):
    """L = |y − t|. The best y is the median of t."""

    def forward(self, output: Array, target: Array) -> Array:
        return self.row_mean(ops.abs(output - target))

    def backward(self, output: Array, target: Array) -> Array:
        return self.row_mean_backward(ops.sign(output - target))

    def best_constant(self, target: Reals, weight: Reals | None) -> Reals:
        return np.quantile(target, 0.5, axis=0, weights=weight, method="inverted_cdf")


class Huber(ElementwiseLoss):
    """L = ½ e² where |e| ≤ δ, else δ (|e| − ½ δ), for the error e = y − t (Huber, 1964)"""

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = check_float("delta", delta, "(0, inf)")

    def forward(self, output: Array, target: Array) -> Array:
        error = output - target
        clipped = ops.clip(error, -self.delta, self.delta)
        return self.row_mean(clipped * (error - 0.5 * clipped))

    def backward(self, output: Array, target: Array) -> Array:
        return self.row_mean_backward(ops.clip(output - target, -self.delta, self.delta))

    def best_constant(self, target: Reals, weight: Reals | None) -> Reals:
        return np.quantile(target, 0.5, axis=0, weights=weight, method="inverted_cdf")  # near enough


class Quantile(ElementwiseLoss):
    """L = max(q e, (q − 1) e), for e = t − y. The best y is the q-quantile of t."""

    def __init__(self, quantile: float = 0.5) -> None:
        self.quantile = check_float("quantile", quantile, "(0, 1)")

    def forward(self, output: Array, target: Array) -> Array:
        error = target - output
        return self.row_mean(ops.maximum(self.quantile * error, (self.quantile - 1) * error))

    def backward(self, output: Array, target: Array) -> Array:
        return self.row_mean_backward(0.5 * ops.sign(output - target) + (0.5 - self.quantile))

    def best_constant(self, target: Reals, weight: Reals | None) -> Reals:
        return np.quantile(target, self.quantile, axis=0, weights=weight, method="inverted_cdf")


class _OfLogarithm(ElementwiseLoss):
    """A loss for an output that is the logarithm of the expected target."""

    def best_constant(self, target: Reals, weight: Reals | None) -> Reals:
        return np.log(np.average(target, axis=0, weights=weight) + 1e-30)

    def floor(self, target: Array, weight: Array | None) -> float:
        total, count = self.totals(np.log(target + 1e-30), target, weight)
        return float(total / (count or 1))


class Poisson(_OfLogarithm):
    """L = eʸ − t y, for counts t. The output y is the logarithm of the expected count.

    Past y = 30, a count of 10¹³, eʸ goes on as its tangent, so that the loss and its square stay finite.
    """

    power = 1.0  # It is the Tweedie loss of this power.
    _BEND = 30.0

    def forward(self, output: Array, target: Array) -> Array:
        bent = ops.minimum(output, self._BEND)
        return self.row_mean(ops.exp(bent) * (1 + (output - bent)) - target * output)

    def backward(self, output: Array, target: Array) -> Array:
        return self.row_mean_backward(ops.exp(ops.minimum(output, self._BEND)) - target)

    def rules(self, y: Array, output_shape: tuple[int, ...]) -> list[Rule]:
        return [("y", y, y >= 0, "A count cannot be negative.")]


class Tweedie(_OfLogarithm):
    """L = e^((2 − p) y) / (2 − p) − t e^((1 − p) y) / (1 − p), where y is the logarithm of the expected amount

    It suits amounts that are often exactly 0, such as insurance claims. The power p lies between 1 and 2.
    """

    def __init__(self, power: float = 1.5) -> None:
        self.power = check_float("power", power, "(1, 2)")

    def forward(self, output: Array, target: Array) -> Array:
        p = self.power
        y = ops.clip(output, -_FARTHEST, _FARTHEST)
        return self.row_mean(ops.exp((2 - p) * y) / (2 - p) - target * ops.exp((1 - p) * y) / (1 - p))

    def backward(self, output: Array, target: Array) -> Array:
        y = ops.clip(output, -_FARTHEST, _FARTHEST)
        return self.row_mean_backward(ops.exp((2 - self.power) * y) - target * ops.exp((1 - self.power) * y))

    def rules(self, y: Array, output_shape: tuple[int, ...]) -> list[Rule]:
        return [("y", y, y >= 0, "The Tweedie loss is for amounts that cannot be negative.")]


class Gamma(_OfLogarithm):
    """L = y + t e⁻ʸ, where y is the logarithm of the expected amount. It suits errors that grow with the amount."""

    power = 2.0  # It is the Tweedie loss of this power.

    def forward(self, output: Array, target: Array) -> Array:
        return self.row_mean(output + target * ops.exp(-ops.maximum(output, -_FARTHEST)))

    def backward(self, output: Array, target: Array) -> Array:
        return self.row_mean_backward(1 - target * ops.exp(-ops.maximum(output, -_FARTHEST)))

    def rules(self, y: Array, output_shape: tuple[int, ...]) -> list[Rule]:
        return [("y", y, y > 0, "The gamma loss is for amounts above 0.")]
