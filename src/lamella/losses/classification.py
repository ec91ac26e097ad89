"""Losses for classes. They take raw outputs (logits), and stay finite however large those are."""

import numpy as np
from numpy.typing import ArrayLike

from lamella import ops
from lamella.checks import check_float
from lamella.hints import Reals
from lamella.losses.base import ElementwiseLoss, Loss, Rule
from lamella.ops import Array
from lamella.ops.functions import indicators


class CrossEntropy(Loss):
    """L = −Σₖ tₖ log softmax(z)ₖ

    A target is a class number, or a row of probabilities. With `label_smoothing` ε, t is
    (1 − ε) · target + ε / classes. `weight` gives each class a weight; as in PyTorch, the mean
    then divides by the weights of the rows' classes.
    """

    applies = "softmax"

    def __init__(self, weight: ArrayLike | None = None, label_smoothing: float = 0.0) -> None:
        self.weight = None if weight is None else np.array([check_float("A class weight", w) for w in np.ravel(weight)])
        self.label_smoothing = check_float("label_smoothing", label_smoothing, "[0, 1]")

    def forward(self, output: Array, target: Array) -> Array:
        return -ops.sum(self._wanted(output, target) * ops.log_softmax(output), axis=1)

    def backward(self, output: Array, target: Array) -> Array:
        wanted = self._wanted(output, target)
        if self.weight is None:
            return ops.softmax(output) - wanted
        return ops.softmax(output) * ops.sum(wanted, axis=1, keepdims=True) - wanted

    def _wanted(self, output: Array, target: Array) -> Array:
        classes = output.shape[1]
        smoothing = self.label_smoothing
        t = indicators(target, classes) if target.ndim == 1 else target
        t = (1 - smoothing) * t + smoothing / classes if smoothing else t
        return t if self.weight is None else t * self.weight.astype(getattr(t, "dtype", np.float64))

    def best_constant(self, target: Reals, weight: Reals | None) -> Reals:
        return np.log(np.average(target, axis=0, weights=weight) + 1e-30)

    def baseline(self, target: Array, weight: Array | None) -> float | None:
        if target.ndim > 1:
            return super().baseline(target, weight)
        counts = np.bincount(target.astype(np.intp), weight, 0 if self.weight is None else len(self.weight))
        counts = counts if self.weight is None else counts * self.weight
        shares = counts[counts > 0] / counts.sum()
        return -float(shares @ np.log(shares))  # the classes' entropy

    def row_counts(self, target: Array) -> Array | None:
        if self.weight is None or target.ndim > 1:
            return None
        return ops.take(self.weight.astype(getattr(target, "dtype", np.float64)), target)

    def metrics(self, output: Array, target: Array) -> dict[str, Array]:
        return {"accuracy": ops.equal(ops.argmax(output), target if target.ndim == 1 else ops.argmax(target))}

    def shape_for(self, given: tuple[int, ...], output_shape: tuple[int, ...]) -> tuple[int, ...]:
        if len(output_shape) != 1 or output_shape[0] < 2:
            raise ValueError(
                f"CrossEntropy needs an output for each class, and the network gives {output_shape} a row. "
                "For a single output, use BinaryCrossEntropy."
            )
        (classes,) = output_shape
        if self.weight is not None and len(self.weight) != classes:
            raise ValueError(f"There are {len(self.weight)} class weights for {classes} outputs.")
        if given not in (output_shape, (), (1,)):
            raise ValueError(f"y must hold a class number, or {classes} probabilities, a row; got shape {given} a row.")
        return given if given == output_shape else ()

    def rules(self, y: Array, output_shape: tuple[int, ...]) -> list[Rule]:
        (classes,) = output_shape
        if y.ndim == 1:
            is_label = (y >= 0) & (y < classes) & (y == ops.floor(y))
            return [("y", y, is_label, f"With {classes} outputs, a label is a whole number from 0 to {classes - 1}.")]
        sums = ops.sum(y, axis=1)
        return [
            ("y", y, y >= 0, "A probability cannot be negative."),
            ("The sum of y", sums, abs(sums - 1) < 1e-3, "A row of probabilities sums to 1."),
        ]


class BinaryCrossEntropy(ElementwiseLoss):
    """L = −t log σ(z) − (1 − t) log(1 − σ(z)) = max(z, 0) − t z + log(1 + exp(−|z|))

    With several outputs, each is a yes-or-no label of its own (multilabel).
    """

    applies = "sigmoid"

    def forward(self, output: Array, target: Array) -> Array:
        softplus = ops.maximum(output, 0) + ops.log(1 + ops.exp(-ops.abs(output)))
        return self.row_mean(softplus - target * output)

    def backward(self, output: Array, target: Array) -> Array:
        return self.row_mean_backward(ops.sigmoid(output) - target)

    def best_constant(self, target: Reals, weight: Reals | None) -> Reals:
        share = np.clip(np.average(target, axis=0, weights=weight), 1e-6, 1 - 1e-6)
        return np.log(share / (1 - share))

    def metrics(self, output: Array, target: Array) -> dict[str, Array]:
        return {"accuracy": self.row_mean(ops.equal(output > 0, target > 0.5))}

    def rules(self, y: Array, output_shape: tuple[int, ...]) -> list[Rule]:
        return [("y", y, (y >= 0) & (y <= 1), "A yes-or-no target lies between 0 and 1.")]


class PerceptronRule(ElementwiseLoss):
    """L = ½ Σ (y − t)², half the number of mistakes of an `nn.Perceptron`

    Its gradient, y − t, makes a step of SGD the perceptron rule.
    """

    def forward(self, output: Array, target: Array) -> Array:
        return 0.5 * ops.sum((output - target) ** 2, axis=1)

    def backward(self, output: Array, target: Array) -> Array:
        return output - target

    def metrics(self, output: Array, target: Array) -> dict[str, Array]:
        return {"accuracy": ops.mean(ops.equal(output, target), axis=1)}

    def rules(self, y: Array, output_shape: tuple[int, ...]) -> list[Rule]:
        return [("y", y, (y == 0) | (y == 1), "A perceptron's target is 0 or 1.")]
