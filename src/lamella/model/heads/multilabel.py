"""Several yes-or-no labels a row, with a raw output for each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lamella import losses, ops
from lamella.hints import Floats, Labels
from lamella.model.heads.classes import Classes, log_sigmoid, loss_and_accuracy
from lamella.model.heads.head import Request, Scores, Targets, Weights
from lamella.ops import Array
from lamella.recipes.recipe import Recipe


@dataclass
class Multilabel(Classes):
    kind = task = "multilabel"
    output_activation = "logistic"

    @classmethod
    def of(cls, request: Request) -> Self | None:
        return cls(np.arange(request.y.shape[1])) if request.y.ndim == 2 else None

    @property
    def width(self) -> int:
        return len(self.labels)

    def encode(self, y: Targets) -> NDArray[np.float32]:
        self._require_shape(y, (self.width,))
        if not ((y == 0) | (y == 1)).all():
            raise ValueError("With several columns, y must hold only 0 and 1: one column for each label.")
        return y.astype(np.float32)

    def loss(self, recipe: Recipe) -> losses.Loss:
        return losses.BinaryCrossEntropy()

    def decode(self, output: Array) -> Array:
        return ops.sigmoid(output)

    def log_decode(self, output: Array) -> Array:
        return log_sigmoid(output)

    def finish(self, blended: Array) -> Array:
        return ops.minimum(blended, 1)  # Rounding can take a mean of ones past 1.

    def choose(self, predicted: Array) -> Array:
        return predicted > 0.5

    def decide(self, predicted: Floats) -> Labels:
        return self.choose(predicted).astype(int)

    def constant_prediction(self, y: Targets, weight: Weights) -> Floats:
        return np.average(self.encode(y), axis=0, weights=weight).astype(np.float64)

    def scores(self, y: Targets, predicted: Floats, weight: Weights = None) -> Scores:
        truth = self.encode(y)
        right = (self.choose(predicted) == truth).all(axis=1)
        return loss_and_accuracy(np.where(truth, predicted, 1 - predicted), right, weight)

    def badness(self, y: Targets, predicted: Floats) -> Floats:
        return np.abs(predicted - self.encode(y)).sum(axis=1)
