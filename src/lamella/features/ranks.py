"""A quantile transform: a broken line from a column's values to their ranks in [0, 1]."""

import numpy as np

from lamella.features.privacy import shared_points
from lamella.hints import Floats

_MOST_KNOTS = 128
_FEW_KNOTS = 32  # A prediction's time grows with the knots, so past this many, those that add next to nothing go.
_SMOOTH = 1500  # Fewer values give too rough a line to simplify, and trying takes time.
_TOLERANCE = 0.002  # in rank, which is an eighth of the narrowest bin of an embedding


def _simplified(knots: Floats) -> Floats:
    """Knots are taken up one by one, each where the line is farthest off (Douglas and Peucker, 1973)."""
    is_kept = np.zeros(knots.shape[1], bool)
    is_kept[[0, -1]] = True
    for _ in range(_FEW_KNOTS - 1):
        errors = np.abs(np.interp(knots[0], *knots[:, is_kept]) - knots[1])
        if errors.max() < _TOLERANCE:
            return knots[:, is_kept]
        is_kept[errors.argmax()] = True
    return knots


def knots_of(values: Floats) -> Floats:
    """(2, knots): values and their ranks. A value is as wide as the square root of its count."""
    distinct, counts = np.unique(values, return_counts=True)
    middles = np.cumsum(np.sqrt(counts)) - np.sqrt(counts) / 2
    ranks = (middles - middles[0]) / (middles[-1] - middles[0])
    points = shared_points(distinct, counts)
    ranks = np.interp(points, distinct, ranks)
    wanted = np.minimum(np.searchsorted(ranks, np.linspace(0, 1, _MOST_KNOTS)), len(ranks) - 1)
    kept = np.unique(wanted) if len(ranks) > _MOST_KNOTS else slice(None)
    knots = np.stack([points[kept], ranks[kept]])
    return _simplified(knots) if knots.shape[1] > _FEW_KNOTS and len(values) >= _SMOOTH else knots
