"""Losses for numbers. With several outputs, a row's loss is the mean over them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella import ops
from lamella.checks import check_float
from lamella.losses.base import ElementwiseLoss, require_all
from lamella.ops import Array


class MSE(ElementwiseLoss):
    """L = (y − t)². The best y is the mean of t."""

    def forward(self, output: Array, target: Array) -> Array:
        return self.row_mean((output - target) ** 2)

    def backward(self, output: Array, target: Array) -> Array:
        return self.row_mean_backward(2 * (output - target))

    def best_constant(self, target: NDArray[Any], weight: NDArray[Any] | None) -> NDArray[Any]:
        return np.average(target, axis=0, weights=weight)


class MAE(ElementwiseLoss):
    """L = |y − t|. The best y is the median of t."""

    def forward(self, output: Array, target: Array) -> Array:
        return self.row_mean(ops.abs(output - target))

    def backward(self, output: Array, target: Array) -> Array:
        return self.row_mean_backward(ops.sign(output - target))

    def best_constant(self, target: NDArray[Any], weight: NDArray[Any] | None) -> NDArray[Any]:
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

    def best_constant(self, target: NDArray[Any], weight: NDArray[Any] | None) -> NDArray[Any]:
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

    def best_constant(self, target: NDArray[Any], weight: NDArray[Any] | None) -> NDArray[Any]:
        return np.quantile(target, self.quantile, axis=0, weights=weight, method="inverted_cdf")


class Poisson(ElementwiseLoss):
    """L = eʸ − t y, for counts t. The output y is the logarithm of the expected count.

    Past y = 30, a count of 10¹³, eʸ goes on as its tangent, so that the loss and its square stay finite.
    """

    _BEND = 30.0

    def forward(self, output: Array, target: Array) -> Array:
        bent = ops.minimum(output, self._BEND)
        return self.row_mean(ops.exp(bent) * (1 + (output - bent)) - target * output)

    def backward(self, output: Array, target: Array) -> Array:
        return self.row_mean_backward(ops.exp(ops.minimum(output, self._BEND)) - target)

    def best_constant(self, target: NDArray[Any], weight: NDArray[Any] | None) -> NDArray[Any]:
        return np.log(np.average(target, axis=0, weights=weight) + 1e-30)

    def check_targets(self, y: NDArray[Any], output_shape: tuple[int, ...]) -> NDArray[Any]:
        require_all("y", y, y >= 0, "A count cannot be negative.")
        return super().check_targets(y, output_shape)
