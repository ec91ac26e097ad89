"""Two classes, with one raw output: the log-odds of the second."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lamella import losses, ops
from lamella.hints import Floats, Integers, Mask
from lamella.model.heads.classes import log_sigmoid
from lamella.model.heads.head import Request, Scores, Targets, Weights
from lamella.model.heads.multiclass import Multiclass, labels_for
from lamella.ops import Array
from lamella.recipes.recipe import Recipe

RARE = 0.25  # A class with a smaller share of the rows gets its average precision.


@dataclass
class Binary(Multiclass):
    kind = task = "binary"
    output_activation = "logistic"

    @classmethod
    def of(cls, request: Request) -> Self | None:
        labels = labels_for(request)
        return cls(labels) if len(labels) == 2 else None

    @property
    def width(self) -> int:
        return 1

    def encode(self, y: Targets) -> NDArray[np.float32]:
        return super().encode(y)[:, None]

    def outcomes(self, y: Targets) -> Floats:
        return self.encode(y).astype(np.float64)

    def loss(self, recipe: Recipe) -> losses.Loss:
        return losses.BinaryCrossEntropy()

    def decode(self, output: Array) -> Array:
        return ops.sigmoid(ops.concatenate([-output, output], axis=1))

    def log_decode(self, output: Array) -> Array:
        return log_sigmoid(ops.concatenate([-output, output], axis=1))

    def mean_loss(self, y: Targets, predicted: Floats, weight: Weights = None) -> float:
        return super().scores(y, predicted, weight)["loss"]  # The other scores would sort the rows.

    def scores(self, y: Targets, predicted: Floats, weight: Weights = None) -> Scores:
        scores = super().scores(y, predicted, weight)
        classes = self.classes_of(y)
        share = np.average(classes, weights=weight)
        if 0 < share < 1:
            scores["auc"] = _auc(classes, predicted[:, 1], 1 if weight is None else weight)
            if min(share, 1 - share) < RARE:
                rare = int(share < 0.5)
                precision, recall, _ = precision_and_recall(classes == rare, predicted[:, rare], weight)
                scores["average_precision"] = float(precision @ np.diff(recall, prepend=0))
        return scores


def _auc(positive: Integers, score: Floats, weight: Floats | float) -> float:
    """The chance that a positive row scores above a negative one. A tie counts half."""
    ranks = np.unique(score, return_inverse=True)[1]
    yes, no = (np.bincount(ranks, weight * side) for side in (positive, 1 - positive))
    return float(((np.cumsum(no) - no / 2) * yes).sum() / (yes.sum() * no.sum()))


def precision_and_recall(positive: Mask, score: Floats, weight: Weights) -> tuple[Floats, Floats, Floats]:
    """Both for each threshold, and the thresholds: the distinct scores, from the highest down."""
    negated, ranks = np.unique(-score, return_inverse=True)
    weight = np.ones(len(score)) if weight is None else weight
    found = np.cumsum(np.bincount(ranks, weight * positive))
    return found / np.maximum(np.cumsum(np.bincount(ranks, weight)), 1e-300), found / found[-1], -negated
