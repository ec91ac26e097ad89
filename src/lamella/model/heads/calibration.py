"""Temperature scaling, at every epoch.

A network grows too sure of itself long before its ranking of the rows stops improving. Scaling its
outputs mends that, so the best epoch is chosen by the loss that remains after the best scaling.
"""

import numpy as np

from lamella.hints import Floats, Reals

_RANGE = (0.1, 1.5)  # a few rows, all predicted right, would ask for an infinite factor
_NEWTON_STEPS = 8
_PRIOR_ROWS = 3.0  # the pull of the factor towards 1, in rows


class Calibration:
    def __init__(self, weight: Reals | None) -> None:
        self._weight = weight

    def __call__(self, y: Reals, outputs: Reals) -> tuple[Floats, Floats]:
        """From outputs of shape (epochs, rows, classes): each epoch's best factor, and the loss that it leaves."""
        epochs = len(outputs)
        share = np.full(len(y), 1 / len(y)) if self._weight is None else self._weight / self._weight.sum()
        if y.ndim > 1:  # Each yes-or-no output is a choice between two classes.
            share = np.repeat(share / y.shape[1], y.shape[1])
            y = y.ravel()
            outputs = np.stack([np.zeros_like(outputs), outputs], axis=-1).reshape(epochs, -1, 2)
        z = outputs.swapaxes(1, 2).copy()  # (epochs, classes, rows)
        z -= z.max(axis=1, keepdims=True)
        right = np.ascontiguousarray(z[:, y.astype(np.intp), np.arange(len(y))])
        pull = _PRIOR_ROWS / len(y)
        factors = np.empty(epochs)
        losses = np.empty(epochs)
        unsettled = np.arange(epochs)
        factor = np.ones(epochs)  # of those epochs
        for _ in range(_NEWTON_STEPS):
            scale = factor.astype(np.float32)[:, None]
            p = np.exp(scale[:, None] * z)
            total = p.sum(axis=1)
            factors[unsettled] = factor
            losses[unsettled] = (share * (np.log(total) - scale * right)).sum(axis=1)
            mean = (weighted := p * z).sum(axis=1) / total
            slope = (share * (mean - right)).sum(axis=1) + pull * (factor - 1)
            curvature = (share * ((weighted * z).sum(axis=1) / total - mean * mean)).sum(axis=1) + pull
            better = np.clip(np.maximum(factor - slope / curvature, factor / 2), *_RANGE)
            moves = np.abs(better - factor) >= 0.01 * better
            if not moves.any():
                break
            unsettled, factor, z, right = (array[moves] for array in (unsettled, better, z, right))
        return factors, losses
