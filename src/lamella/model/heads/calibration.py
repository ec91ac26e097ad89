"""Temperature scaling, at every epoch.

A network grows too sure of itself long before its ranking of the rows stops improving. Scaling its
outputs mends that, so the best epoch is chosen by the loss that remains after the best scaling.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_RANGE = (0.1, 1.5)  # a few rows, all predicted right, would ask for an infinite factor
_NEWTON_STEPS = 8
_PRIOR_ROWS = 3.0  # the pull of the factor towards 1, in rows


class Calibration:
    """A metric for `Run`. `factor` is the scaling that its last call found."""

    def __init__(self, weight: NDArray[Any] | None) -> None:
        self._weight = weight
        self.factor = 1.0

    def __call__(self, y: NDArray[Any], output: NDArray[Any]) -> float:
        share = np.full(len(y), 1 / len(y)) if self._weight is None else self._weight / self._weight.sum()
        if y.ndim > 1:  # each yes-or-no output is a choice between two classes
            share = np.repeat(share / y.shape[1], y.shape[1])
            y = y.ravel()
            output = np.stack([0 * output.ravel(), output.ravel()], axis=1)
        z = np.ascontiguousarray(output.T)  # (classes, rows)
        z = z - z.max(axis=0)
        right = z[y.astype(np.intp), np.arange(len(y))]
        pull = _PRIOR_ROWS / len(y)
        factor = 1.0
        for _ in range(_NEWTON_STEPS):
            p = np.exp(np.float32(factor) * z)
            total = p.sum(axis=0)
            self.factor = factor
            loss = float((share * (np.log(total) - factor * right)).sum())
            mean = (p * z).sum(axis=0) / total
            slope = (share * (mean - right)).sum() + pull * (factor - 1)
            curvature = (share * ((p * z * z).sum(axis=0) / total - mean * mean)).sum() + pull
            factor = float(np.clip(max(factor - slope / curvature, factor / 2), *_RANGE))
            if abs(factor - self.factor) < 0.01 * factor:
                break
        return loss
