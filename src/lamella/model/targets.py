"""Targets: from the user's labels or numbers to what a loss takes, and from raw outputs back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella import losses, ops
from lamella.checks import check_choice
from lamella.features.scale import LARGEST, Moments
from lamella.ops import Array
from lamella.recipes.defaults import Settings
from lamella.table.cells import is_gap
from lamella.table.frames import unmasked

MOST_CLASSES = 10_000
REGRESSION_LOSSES = {
    "squared_error": losses.MSE,
    "absolute_error": losses.MAE,
    "huber": losses.Huber,
    "poisson": losses.Poisson,
    "quantile": losses.Quantile,
}
SCORE_NAMES = {"accuracy": "accuracy", "loss": "log loss", "auc": "AUC", "rmse": "RMSE", "r2": "R²"}
_TINY = 1e-15  # probabilities stop here in a score


def as_targets(y: Any, rows: int) -> NDArray[Any]:
    """(rows,), or (rows, outputs) for several. One column counts as a vector."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    values = unmasked(y.toarray() if hasattr(y, "toarray") else y)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if values.ndim not in (1, 2) or len(values) != rows or 0 in values.shape[1:]:
        raise ValueError(f"y must have one entry, or one row, for each of X's {rows:,} rows; got shape {values.shape}.")
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.dtype.kind in "fO":
        gaps = np.vectorize(is_gap, [bool])(values) if values.dtype.kind == "O" else ~np.isfinite(values)
        if gaps.any():
            raise ValueError(
                f"y is missing (NaN or masked) or infinite in row {np.argwhere(gaps)[0, 0]}. Leave such rows out."
            )
    return values


def _distinct(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    if labels.dtype.kind != "O":
        return np.unique(labels, return_inverse=True)
    try:  # far quicker than sorting every object
        codes = {value: code for code, value in enumerate(sorted(set(labels.tolist())))}
    except TypeError as error:
        raise ValueError("Unknown label type: y mixes strings with other values.") from error
    return np.array(list(codes), object), np.array([codes[value] for value in labels.tolist()], np.intp)


@dataclass
class Classes:
    labels: NDArray[Any]
    multilabel: bool = False

    @classmethod
    def of(cls, y: NDArray[Any], declared: Any = None) -> "Classes":
        if y.ndim == 2:
            return cls(np.arange(y.shape[1]), multilabel=True)
        labels = _distinct(y if declared is None else np.asarray(declared))[0]
        if fractions := [v for v in labels.tolist() if isinstance(v, float) and not v.is_integer()]:
            raise ValueError(f"Unknown label type: y is continuous (it holds {fractions[0]}). Use regression.")
        if len(labels) < 2:
            raise ValueError(
                f"y has only one class, {labels.tolist()[0]!r}. There must be at least two to tell apart. "
                "If an empty target means no, fill it in."
            )
        if len(labels) > MOST_CLASSES:
            raise ValueError(f"y has {len(labels):,} classes; the limit is {MOST_CLASSES:,}. Is it an identifier?")
        return cls(labels)

    @property
    def task(self) -> str:
        return "multilabel" if self.multilabel else "binary" if len(self.labels) == 2 else "multiclass"

    @property
    def outputs(self) -> int:
        return 1 if self.task == "binary" else len(self.labels)

    def loss(self, settings: Settings) -> losses.Loss:
        check_choice("A classifier's loss", settings.loss or "log_loss", {"log_loss": None})
        return losses.CrossEntropy() if self.task == "multiclass" else losses.BinaryCrossEntropy()

    def codes(self, y: NDArray[Any]) -> NDArray[Any]:
        """Class numbers, or the 0/1 matrix."""
        if y.shape[1:] != ((self.outputs,) if self.multilabel else ()):
            raise ValueError(f"The model is {self.task} with {len(self.labels)} labels, but y has shape {y.shape}.")
        if self.multilabel:
            if not ((y == 0) | (y == 1)).all():
                raise ValueError("With several columns, y must hold only 0 and 1: one column for each label.")
            return y.astype(np.float32)
        seen, positions = _distinct(y)
        known = {value: code for code, value in enumerate(self.labels.tolist())}
        if unknown := [value for value in seen.tolist() if value not in known]:
            raise ValueError(f"y holds the label {unknown[0]!r}, which is not among the classes {list(known)[:20]}.")
        return np.array([known[value] for value in seen.tolist()], np.intp)[positions]

    def encode(self, y: NDArray[Any]) -> NDArray[np.float32]:
        codes = self.codes(y).astype(np.float32)
        return codes[:, None] if self.task == "binary" else codes

    def decode(self, output: Array) -> Array:
        """Probabilities, with a column for each label."""
        if self.task == "binary":
            return ops.sigmoid(ops.concatenate([-output, output], axis=1))
        return ops.sigmoid(output) if self.multilabel else ops.softmax(output)

    def log_decode(self, output: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.task == "multiclass":
            return ops.log_softmax(output)
        return -np.logaddexp(0, -output if self.multilabel else np.hstack([output, -output]))

    def decide(self, probabilities: NDArray[Any]) -> NDArray[Any]:
        return (probabilities > 0.5).astype(int) if self.multilabel else self.labels[probabilities.argmax(axis=1)]

    def naive(self, y: NDArray[Any], weight: NDArray[Any] | None) -> NDArray[np.float64]:
        """The prediction that looks at no column: how common each label is."""
        if self.multilabel:
            return np.average(self.codes(y), axis=0, weights=weight).astype(np.float64)
        counts = np.bincount(self.codes(y), weight, len(self.labels))
        return counts / counts.sum()

    def scores(self, y: NDArray[Any], predicted: NDArray[Any], weight: NDArray[Any] | None = None) -> dict[str, float]:
        codes = self.codes(y)
        if self.multilabel:
            given, right = np.where(codes, predicted, 1 - predicted), ((predicted > 0.5) == codes).all(axis=1)
        else:
            given, right = np.take_along_axis(predicted, codes[:, None], 1), predicted.argmax(axis=1) == codes
        loss = -np.log(np.maximum(given, _TINY)).mean(axis=1)
        scores = {"loss": float(np.average(loss, weights=weight)), "accuracy": float(np.average(right, weights=weight))}
        if self.task == "binary" and 0 < codes.sum() < len(codes):
            scores["auc"] = _auc(codes, predicted[:, 1], 1 if weight is None else weight)
        return scores


def _auc(positive: NDArray[Any], score: NDArray[Any], weight: Any) -> float:
    """The chance that a positive row scores above a negative one. A tie counts half."""
    ranks = np.unique(score, return_inverse=True)[1]
    yes, no = (np.bincount(ranks, weight * side) for side in (positive, 1 - positive))
    return float(((np.cumsum(no) - no / 2) * yes).sum() / (yes.sum() * no.sum()))


@dataclass
class Quantities:
    """The network learns standardised targets; or for counts, the logarithm of their ratio to the mean."""

    moments: Moments
    counts: bool
    robust: bool = False  # The loss pays little heed to a wild target, so the scale must pay none.
    task = "regression"

    @classmethod
    def of(cls, y: NDArray[Any], loss: str | None) -> "Quantities":
        empty = cls(Moments.joined([]), loss == "poisson", loss in ("absolute_error", "huber", "quantile"))
        return replace(empty, moments=empty.moments_of(y))

    def moments_of(self, y: NDArray[Any]) -> Moments:
        return Moments.without_outliers(_matrix(y)) if self.robust else Moments.of(_matrix(y))

    @property
    def outputs(self) -> int:
        return len(self.moments.centre)

    def loss(self, settings: Settings) -> losses.Loss:
        kind: Any = check_choice("A regressor's loss", settings.loss or "squared_error", REGRESSION_LOSSES)
        return kind(settings.quantile) if kind is losses.Quantile else kind()

    def matrix(self, y: NDArray[Any]) -> NDArray[np.float64]:
        values = _matrix(y)
        if values.shape[1] != self.outputs:
            raise ValueError(f"The model has {self.outputs} outputs, but y has shape {y.shape}.")
        return values

    def encode(self, y: NDArray[Any]) -> NDArray[np.float32]:
        values, centre = self.matrix(y), self.moments.centre
        if not self.counts:
            # Past this, a robust loss has the same slope; but a wild target would drown out the others' loss.
            farthest = 100 if self.robust else 1e12
            return np.clip((values - centre) * self.moments.factor, -farthest, farthest).astype(np.float32)
        if values.min() < 0:
            raise ValueError(f"loss='poisson' is for counts, which cannot be negative; y holds {values.min():g}.")
        return (values / np.where(centre > 0, centre, 1)).astype(np.float32)

    def decode(self, output: Array) -> Array:
        if self.counts:
            return ops.exp(ops.minimum(output, 80.0)) * self.moments.centre
        return output * self.moments.spread + self.moments.centre

    def decide(self, predicted: NDArray[Any]) -> NDArray[Any]:
        return predicted[:, 0] if self.outputs == 1 else predicted

    def naive(self, y: NDArray[Any], weight: NDArray[Any] | None) -> NDArray[np.float64]:
        return np.average(self.matrix(y), axis=0, weights=weight)

    def scores(self, y: NDArray[Any], predicted: NDArray[Any], weight: NDArray[Any] | None = None) -> dict[str, float]:
        """In the target's own units; `loss` is the mean squared error."""
        values = self.matrix(y)
        error, variance = (
            np.average((values - p) ** 2, axis=0, weights=weight) for p in (predicted, self.naive(y, weight))
        )
        unexplained = np.divide(error, variance, out=(error > 0) * 1.0, where=variance > 0)
        return {"loss": float(error.mean()), "rmse": float(np.sqrt(error.mean())), "r2": float(1 - unexplained.mean())}


def _matrix(y: NDArray[Any]) -> NDArray[np.float64]:
    try:
        values = y.astype(np.float64).reshape(len(y), -1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Regression needs numbers as targets: {error}. For labels, use classification.") from error
    if not (np.abs(values) <= LARGEST).all():
        raise ValueError("y holds a value that is NaN, infinite or too large to scale.")
    return values


Target = Classes | Quantities
