"""One class a row, with a raw output for each class."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from lamella import losses, ops
from lamella.hints import Floats, Labels
from lamella.model.heads.classes import Classes, loss_and_accuracy
from lamella.model.heads.head import Request, Scores, Targets, Weights
from lamella.ops import Array
from lamella.recipes.recipe import Recipe

if TYPE_CHECKING:
    from scipy import sparse

MOST_CLASSES = 10_000


def _distinct(labels: Labels) -> tuple[Labels, NDArray[np.intp]]:
    if labels.dtype.kind != "O":
        return np.unique(labels, return_inverse=True)
    try:  # far quicker than sorting every object
        codes = {value: code for code, value in enumerate(sorted(set(labels.tolist())))}
    except TypeError as error:
        raise ValueError("Unknown label type: y mixes strings with other values.") from error
    return np.array(list(codes), object), np.array([codes[value] for value in labels.tolist()], np.intp)


def labels_for(request: Request) -> Labels:
    labels = _distinct(request.y if request.classes is None else np.asarray(request.classes))[0]
    if fractions := [v for v in labels.tolist() if isinstance(v, float) and not v.is_integer()]:
        raise ValueError(f"Unknown label type: y is continuous (it holds {fractions[0]}). Use regression.")
    if len(labels) < 2:
        raise ValueError(
            f"y has only one class, {labels.tolist()[0]!r}. There must be at least two to tell apart. "
            "If an empty target means no, fill it in."
        )
    if len(labels) > MOST_CLASSES:
        raise ValueError(f"y has {len(labels):,} classes; the limit is {MOST_CLASSES:,}. Is it an identifier?")
    return labels


@dataclass
class Multiclass(Classes):
    kind = task = "multiclass"
    output_activation = "softmax"

    @classmethod
    def of(cls, request: Request) -> Self | None:
        return cls(labels_for(request))

    @property
    def width(self) -> int:
        return len(self.labels)

    def classes_of(self, y: Targets) -> NDArray[np.intp]:
        self._require_shape(y, ())
        seen, positions = _distinct(y)
        known = {value: code for code, value in enumerate(self.labels.tolist())}
        if unknown := [value for value in seen.tolist() if value not in known]:
            raise ValueError(f"y holds the label {unknown[0]!r}, which is not among the classes {list(known)[:20]}.")
        return np.array([known[value] for value in seen.tolist()], np.intp)[positions]

    def encode(self, y: Targets) -> NDArray[np.float32]:
        return self.classes_of(y).astype(np.float32)

    def outcomes(self, y: Targets) -> "Floats | sparse.csr_matrix":
        from scipy.sparse import csr_array

        return csr_array((np.ones(len(y)), self.classes_of(y), np.arange(len(y) + 1)), (len(y), self.width))

    def loss(self, recipe: Recipe) -> losses.Loss:
        return losses.CrossEntropy()

    def decode(self, output: Array) -> Array:
        return ops.softmax(output)

    def log_decode(self, output: Array) -> Array:
        return ops.log_softmax(output)

    def finish(self, blended: Array) -> Array:
        """A row adds up to 1 only as nearly as float32 can, and scikit-learn's metrics ask for more."""
        return blended / ops.sum(blended, axis=1, keepdims=True)

    def choose(self, predicted: Array) -> Array:
        return ops.argmax(predicted)

    def decide(self, predicted: Floats) -> Labels:
        return self.labels[self.choose(predicted).astype(np.intp)]

    def constant_prediction(self, y: Targets, weight: Weights) -> Floats:
        counts = np.bincount(self.classes_of(y), weight, len(self.labels))
        return counts / counts.sum()

    def scores(self, y: Targets, predicted: Floats, weight: Weights = None) -> Scores:
        classes = self.classes_of(y)
        given = np.take_along_axis(predicted, classes[:, None], axis=1)
        return loss_and_accuracy(given, self.choose(predicted) == classes, weight)

    def badness(self, y: Targets, predicted: Floats) -> Floats:
        classes = self.classes_of(y)
        return (self.choose(predicted) != classes) * (1 - predicted[np.arange(len(y)), classes])
