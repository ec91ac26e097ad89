"""Comparing two shares of rows, on a scale where chance moves a share alike whether it is small or large."""

import numpy as np

from lamella.hints import Floats

NOTICEABLE = 0.2  # It is 10 points round a half, or all of a share of 1% (Cohen, 1988).
BEYOND_CHANCE = 5.0  # standard errors. Many shares are compared, and none is to differ by luck.


def angle(share: Floats | float, rows: Floats | float) -> Floats:
    """Its standard error is 1 / √rows, even for a few rows (Anscombe, 1948)."""
    return 2 * np.arcsin(np.sqrt((np.clip(share, 0, 1) * rows + 3 / 8) / (rows + 3 / 4)))


def worth(weight: Floats) -> float:
    """How many rows of equal weight would tell as much as these."""
    return float(weight.sum() ** 2 / (weight @ weight))
