"""How far off each prediction may be, as learned from the errors on held-out rows.

A small regression gives the usual size of a row's error. The held-out errors, each divided by its usual size, then
give the quantiles. That is conformal prediction with normalised scores (Papadopoulos and others, 2008).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lamella import schema
from lamella.features.encoders.encoder import Encoder
from lamella.hints import Floats
from lamella.model.heads.regression import bounds_of
from lamella.model.specialists import GATE, Gate

COVERAGES = np.concatenate([np.linspace(0, 0.95, 96), np.linspace(0.952, 1, 25)])
LEVELS = np.concatenate([(1 - COVERAGES[:0:-1]) / 2, (1 + COVERAGES) / 2])

_KNOTS = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)  # quantiles of the predictions
_PENALTIES = (3e4, 1000.0, 100.0)  # on the columns' weights; the first leaves only the prediction a say
_FOLDS = 4
_FEWEST_ROWS = 60  # With fewer, every row gets the same width.
_MOST_OUTPUTS = 20
_WIDENING = 3.0  # An interval is 1 + 3 times as wide at a whole range's distance from the training rows.
_TREND_DOUBT = 0.12  # This share of what a trend adds counts as an error's usual size.


def _basis(predicted: Floats, knots: Floats, features: Floats) -> Floats:
    """A constant, a ramp for each stretch of the predictions, and the row's own features."""
    ramps = np.clip((predicted[:, None] - knots[:-1]) / np.maximum(np.diff(knots), 1e-300), 0, 1)
    return np.hstack([np.ones((len(predicted), 1)), ramps, features])


def _regress(basis: Floats, gram: Floats, sizes: Floats, penalty: float, weight: Floats) -> Floats:
    """Coefficients for log(size), by a weighted gamma regression. `gram` is the weighted basis times itself."""
    penalties = np.full(len(gram), penalty)
    penalties[: len(_KNOTS)] = [0.0] + [5.0] * (len(_KNOTS) - 1)
    inverse = np.linalg.inv(gram + np.diag(penalties))
    weights = np.zeros(len(gram))
    weights[0] = np.log(np.average(sizes, weights=weight))
    for _ in range(8):
        surprise = np.minimum(sizes / np.exp(basis @ weights), 6) - 1  # One wild error has only so much say.
        weights += inverse @ (basis.T @ (surprise * weight) - penalties * weights)
    return weights


def _size_model(basis: Floats, sizes: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The weights, and each row's log(size) from a regression that has not seen it."""
    folds = [np.arange(len(sizes)) % _FOLDS == fold for fold in range(_FOLDS)]
    grams = [(basis[fold].T * weight[fold]) @ basis[fold] for fold in folds]
    whole = np.sum(grams, axis=0)
    trials = {}
    for penalty in _PENALTIES:
        trials[penalty] = np.empty(len(sizes))
        for fold, gram in zip(folds, grams, strict=True):
            trials[penalty][fold] = (basis @ _regress(basis, whole - gram, sizes, penalty, weight * ~fold))[fold]
    best = min(trials, key=lambda penalty: weight @ (trials[penalty] + sizes / np.exp(trials[penalty])))
    return _regress(basis, whole, sizes, best, weight), trials[best]


def _quantiles(values: Floats, levels: ArrayLike, weight: Floats) -> Floats:
    """(levels, outputs), from (rows, outputs). With equal weights, they are NumPy's."""
    found = []
    for column in values.T:
        order = np.argsort(column)
        middles = np.cumsum(weight[order]) - weight[order] / 2
        found.append(np.interp(middles[0] + np.multiply(levels, middles[-1] - middles[0]), middles, column[order]))
    return np.array(found).T


def widening(encoder: Encoder, scaled: dict[str, Floats]) -> Floats:
    """(rows, 1): how many times wider an interval is for lying outside the training range."""
    return 1 + _WIDENING * np.minimum(encoder.distance_outside(scaled), 1)


@dataclass(frozen=True)
class Growth:
    """Errors are so many times as large for the rows that pass a gate, such as later ones."""

    gate: Gate
    factor: float


@dataclass(frozen=True)
class Spread:
    MOST_ROWS: ClassVar = 10_000

    rows: int
    errors: Floats  # (LEVELS, outputs): quantiles of the held-out errors, each divided by its usual size
    bounds: Floats
    knots: Floats | None = None  # (outputs, knots)
    weights: Floats | None = None  # (outputs, basis). With none, every size is 1.
    limits: Floats | None = None  # (2, outputs): the least and the greatest log(size) among the held-out rows
    growths: tuple[Growth, ...] = ()

    @classmethod
    def fit(cls, y: np.ndarray, predicted: Floats, features: Floats, weight: Floats, all_targets: np.ndarray) -> Self:
        weight = weight / np.average(weight, weights=weight)  # They now add up to the rows that they are worth.
        errors = y.astype(np.float64).reshape(predicted.shape) - predicted
        outputs = errors.shape[1]
        bounds = bounds_of(all_targets.astype(np.float64).reshape(-1, outputs))
        if len(errors) < _FEWEST_ROWS or outputs > _MOST_OUTPUTS:
            features = features[:, :0]
        knots = np.quantile(predicted, _KNOTS, axis=0).T
        sizes = np.abs(errors) + 1e-3 * np.abs(errors).mean(axis=0) + 1e-300
        models = [
            _size_model(_basis(predicted[:, at], knots[at], features), sizes[:, at], weight) for at in range(outputs)
        ]
        weights, logarithms = (np.array(part) for part in zip(*models, strict=True))
        limits = np.quantile(logarithms, [0.002, 0.998], axis=1)
        scores = errors / np.exp(np.clip(logarithms.T, *limits))
        return cls(len(errors), _quantiles(scores, LEVELS, weight), bounds, knots, weights, limits)

    def growth(self, y: np.ndarray, predicted: Floats, sizes: Floats, weight: Floats) -> float:
        """How many times wider the 90% intervals would have had to be for these rows."""
        scores = (y.astype(np.float64).reshape(predicted.shape) - predicted) / sizes
        low, high = self._errors_at([0.05, 0.95])
        middle = (low + high) / 2
        ratios = np.abs(scores - middle) / np.maximum(high - middle, 1e-300)
        return float(_quantiles(ratios.reshape(-1, 1), [0.9], weight.repeat(ratios.shape[1])).item())

    def grown(self, factor: float, gate: Gate | None) -> Self:
        """With larger errors for the rows that pass this gate. With none to tell them by, every row gets those."""
        if gate is None:
            return replace(self, errors=max(factor, 1.0) * self.errors)
        return replace(self, growths=(*self.growths, Growth(gate, max(factor, 1.0))))

    def usual_sizes(self, predicted: Floats, features: Floats) -> Floats:
        """(rows, outputs): the size of an error among rows like the held-out ones."""
        if self.weights is None or self.knots is None or self.limits is None:
            return np.ones_like(predicted)
        features = features[:, : self.weights.shape[1] - len(_KNOTS)]
        parts = zip(predicted.T, self.knots, self.weights, strict=True)
        logarithms = np.array([(_basis(each, knots, features) * weights).sum(axis=1) for each, knots, weights in parts])
        return np.asarray(np.exp(np.clip(logarithms.T, *self.limits)))

    def sizes(self, encoder: Encoder, scaled: dict[str, Floats], predicted: Floats, trend: Floats | float) -> Floats:
        """(rows, outputs): the usual size of each row's error. `trend` is what a trend has added to the prediction."""
        if self.weights is None:
            return np.ones_like(predicted)
        features = np.zeros((len(predicted), 0))
        if self.weights.shape[1] > len(_KNOTS):
            features = encoder.plain_features(encoder.inputs(scaled, encoder.constants))
        sizes = self.usual_sizes(predicted, features) * widening(encoder, scaled)
        for growth in self.growths:
            sizes *= np.where(growth.gate(scaled), growth.factor, 1)
        return np.hypot(sizes, _TREND_DOUBT * trend)

    def _errors_at(self, levels: Sequence[float] | Floats) -> Floats:
        return np.array([np.interp(levels, LEVELS, errors) for errors in self.errors.T]).T

    def quantiles(self, predicted: Floats, sizes: Floats, levels: Floats) -> Floats:
        """(rows, outputs, levels)"""
        values = predicted[:, :, None] + sizes[:, :, None] * self._errors_at(levels).T
        return np.clip(values, self.bounds[0][:, None], self.bounds[1][:, None])

    def levels_around(self, coverage: float) -> Floats:
        """The two levels whose quantiles hold this share of new targets, with the correction for a finite sample."""
        share = math.ceil((self.rows + 1) * coverage) / self.rows
        if share > 1:
            raise ValueError(
                f"{self.rows} held-out rows support a coverage of at most {self.rows / (self.rows + 1):.3f}."
            )
        return np.array([(1 - share) / 2, (1 + share) / 2])


SPREAD = schema.record(
    Spread,
    {
        "rows": schema.WHOLE,
        "errors": schema.ARRAY,
        "bounds": schema.ARRAY,
        **dict.fromkeys(("knots", "weights", "limits"), schema.optional(schema.ARRAY)),
        "growths": schema.sequence(schema.record(Growth, {"gate": GATE, "factor": schema.NUMBER}), tuple),
    },
)
