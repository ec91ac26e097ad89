"""What the heads of classifiers share."""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lamella import ops, schema
from lamella.hints import Floats, Labels, Mask, Reals
from lamella.model.heads.calibration import Calibration
from lamella.model.heads.head import Head, Scores, Targets, Weights
from lamella.ops import Array

if TYPE_CHECKING:
    from scipy import sparse

_TINY = 1e-15  # A probability stops here in a score.


@dataclass
class Classes(Head):
    classifies = True
    losses = ("log_loss",)
    STORED: ClassVar = {"labels": schema.ARRAY}

    labels: Labels

    @property
    def shown_scores(self) -> dict[str, str]:
        return {"accuracy": "accuracy", "auc": "AUC", "average_precision": "average precision", "loss": "log loss"}

    def outcomes(self, y: Targets) -> "Floats | sparse.csr_matrix":
        return self.encode(y).astype(np.float64)

    def calibration(self, weight: Reals | None) -> Calibration:
        return Calibration(weight)

    @abstractmethod
    def log_decode(self, output: Array) -> Array: ...

    def log_blend(self, outputs: Iterable[Array], weights: Iterable[float]) -> Array:
        terms = [self.log_decode(output) + math.log(weight) for output, weight in zip(outputs, weights, strict=True)]
        largest = functools.reduce(ops.maximum, terms)
        return largest + ops.log(sum(ops.exp(term - largest) for term in terms))

    def _require_shape(self, y: Targets, row_shape: tuple[int, ...]) -> None:
        if y.shape[1:] != row_shape:
            raise ValueError(f"The model is {self.task} with {len(self.labels)} labels, but y has shape {y.shape}.")


def log_sigmoid(x: Array) -> Array:
    return ops.minimum(x, 0) - ops.log(1 + ops.exp(-ops.abs(x)))


def loss_and_accuracy(given: Floats, right: Mask, weight: Weights) -> Scores:
    """`given` has the probabilities that were given to what came true, with a row for each example."""
    loss = -np.log(np.maximum(given, _TINY)).mean(axis=1)
    return {"loss": float(np.average(loss, weights=weight)), "accuracy": float(np.average(right, weights=weight))}
