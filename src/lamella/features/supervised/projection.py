"""A few features for the rows of a wide sparse matrix: a ridge regression's scores, and the main components."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lamella.features.supervised.lookup import Features
from lamella.features.supervised.outcomes import Outcomes, is_convincing
from lamella.hints import Integers, Mask

if TYPE_CHECKING:
    from scipy import sparse

Matrix = NDArray[np.float32]
Lines = Integers  # For each row of the table, its line in the matrix. Rows with one text share a line.

MOST_SCORES = 64
_PENALTY = 2.0  # for rows of length 1
_FOLDS = 5
_FEW_ROWS = 2000  # With fewer, it takes every fold to show that a regression is of use.
_MANY_ROWS = 3000
_STANDARD_ERRORS = 1.0  # The networks' held-out rows are asked too, later on.
_MOST_STEPS = 40
_SAMPLE = 20_000  # rows, for the components
_MOST_VALUES = 2**24  # in one of the solver's arrays


def _ridge(X: "sparse.csr_matrix", sums: Matrix, weights: Matrix) -> Matrix:
    """Solve (Xᵀ W X + λ I) β = Xᵀ W y by conjugate gradients. Each column of `sums` is a W y, with its own W."""
    solution = np.zeros((X.shape[1], sums.shape[1]), np.float32)
    residual = X.T @ sums
    direction = residual.copy()
    size = first_size = np.einsum("ij,ij->j", residual, residual)
    for _ in range(_MOST_STEPS):
        if (size <= 3e-4 * first_size).all():
            break
        image = X.T @ (weights * (X @ direction)) + np.float32(_PENALTY) * direction
        step = size / (np.einsum("ij,ij->j", direction, image) + np.float32(1e-30))
        solution += step * direction
        residual -= step * image
        before = size
        size = np.einsum("ij,ij->j", residual, residual)
        direction = residual + size / (before + np.float32(1e-30)) * direction
    return solution


def _standardised(outcomes: Outcomes) -> Matrix:
    centred = outcomes.values - outcomes.mean
    return (centred / (np.sqrt(np.average(centred**2, axis=0, weights=outcomes.weight)) + 1e-12)).astype(np.float32)


def _solved(X: "sparse.csr_matrix", lines: Lines, outcomes: Outcomes, masks: Mask) -> Matrix:
    """(columns, masks × outputs): a regression on the rows of each mask. Rows that share a line are added up first."""
    from scipy.sparse import csr_array

    targets = _standardised(outcomes)
    rows = np.arange(len(lines))
    adding = csr_array((outcomes.weight.astype(np.float32), (lines % X.shape[0], rows)), (X.shape[0], len(lines)))
    weights = np.repeat(masks.astype(np.float32), targets.shape[1], axis=1)
    targets = np.tile(targets, masks.shape[1])
    # Each mask's targets get their own centre. Its offset would otherwise go against the rows that it leaves out.
    targets -= outcomes.weight @ (weights * targets) / np.maximum(outcomes.weight @ weights, 1e-300)
    # The penalty shrinks the scores of few rows, until a network would hardly notice them.
    gain = np.float32(np.sqrt(max(_MANY_ROWS / len(lines), 1)))
    return gain * _ridge(X, adding @ (weights * targets), adding @ weights)


def ridge_weights(X: "sparse.csr_matrix", lines: Lines, outcomes: Outcomes) -> Matrix:
    """(columns, outputs). They are 0 unless they predict held-out rows: else they would only spell out the targets."""
    folds = np.arange(_FOLDS if len(lines) < _FEW_ROWS else 1)
    masks = outcomes.parts[:, None] % _FOLDS != np.append(-1, folds)  # The first has every row.
    weights, *trials = np.split(_solved(X, lines, outcomes, masks), masks.shape[1], axis=1)
    targets = outcomes.weight[:, None] * _standardised(outcomes)
    gains = []
    for trial, is_used in zip(trials, masks.T[1:], strict=True):
        scores = (X @ trial)[lines]
        gains.append(((scores - scores.mean(axis=0)) * targets).sum(axis=1)[~is_used])
    return weights * is_convincing(np.concatenate(gains), _STANDARD_ERRORS)


def updated_weights(old: Matrix, X: "sparse.csr_matrix", lines: Lines, outcomes: Outcomes, earlier_rows: int) -> Matrix:
    """Rows that are many enough to speak for all give new weights to the columns that they fill.

    A regression on fewer would be noise beside the old one.
    """
    if len(lines) < earlier_rows / 2:
        return old
    is_filled = np.bincount(X.indices, minlength=X.shape[1]) > 1
    return np.where(is_filled[:, None], ridge_weights(X, lines, outcomes), old if earlier_rows else 0)


def cross_fitted_scores(X: "sparse.csr_matrix", lines: Lines, outcomes: Outcomes) -> Features:
    """(rows, outputs): each row's scores, from a regression that has not seen its fold."""
    folds = outcomes.parts % _FOLDS
    scores: Features = np.zeros(outcomes.values.shape, np.float32)
    at_once = max(1, _MOST_VALUES // (max(*X.shape, len(lines)) * scores.shape[1]))  # One pass serves several folds.
    for first in range(0, _FOLDS, at_once):
        numbers = np.arange(first, min(first + at_once, _FOLDS))
        found = X @ _solved(X, lines, outcomes, folds[:, None] != numbers)
        for fold, part in zip(numbers, np.split(found, len(numbers), axis=1), strict=True):
            scores[folds == fold] = part[lines[folds == fold]]
    return scores


def components(X: "sparse.csr_matrix", count: int) -> Matrix:
    """(columns, count): the directions in which the rows differ most, by a randomised SVD (Halko and others, 2011)."""
    sample = X[:: max(1, X.shape[0] // _SAMPLE)]
    rows = np.random.default_rng(0).standard_normal((sample.shape[0], count + 8), np.float32)
    for _ in range(3):
        rows = sample @ (sample.T @ rows)
        rows = np.linalg.qr(rows - rows.mean(axis=0))[0]
    directions = sample.T @ rows
    turned = directions @ np.linalg.eigh(directions.T @ directions)[1][:, : -count - 1 : -1]
    spread = (sample @ turned).std(axis=0)
    scaled = turned * np.divide(0.5, spread, out=np.zeros_like(spread), where=spread > 1e-3 * spread.max() + 1e-12)
    return np.pad(scaled, [(0, 0), (0, count - scaled.shape[1])]).astype(np.float32)
