"""Held-out predictions that the choice of the best epoch has not flattered.

A member keeps the epoch that suits its held-out rows best, so its outputs for those rows look better than they are.
The rows are therefore cut into parts, and each part gets the outputs of the epoch that suited the *other* parts best.
"""

from collections.abc import Sequence

import numpy as np

from lamella.engines import Arrays
from lamella.ensemble.encoded import Subset
from lamella.features.supervised.outcomes import Parts
from lamella.hints import Floats, Reals
from lamella.losses import Loss
from lamella.model.heads.calibration import Calibration

_PARTS = 5
_COPIES = 8  # The calibration and the loss make about so many arrays of the outputs' size.
_MOST_VALUES = 2**19  # With more outputs than this, the choice of an epoch cannot flatter them.


class Selection:
    """An observer of a run. Without `parts`, it only adds the calibration's columns to the history."""

    def __init__(
        self, held_out: Subset, parts: Parts | None, width: int, loss: Loss, calibration: Calibration | None
    ) -> None:
        self.columns: Sequence[str] = ("calibrated_loss", "scaling") if calibration else ()
        outputs = held_out.count * width
        self.size = _COPIES * outputs
        self.kept: Arrays = {}  # A checkpoint holds these.
        self._parts = None if parts is None or outputs > _MOST_VALUES else parts % _PARTS
        self._weight = held_out.weights()
        self._loss = loss
        self._calibration = calibration

    def __call__(self, y: Reals, outputs: Reals) -> Arrays:
        """`outputs` is (epochs, rows, width)."""
        if self._calibration is None:
            self._keep_best(y, outputs, np.ones(len(outputs)))
            return {}
        factors, losses = self._calibration(y, outputs)
        self._keep_best(y, outputs, factors)
        return dict(zip(self.columns, (losses, factors), strict=True))

    def _keep_best(self, y: Reals, outputs: Reals, factors: Floats) -> None:
        if self._parts is None:
            return
        epochs, rows, width = outputs.shape
        scaled = factors.astype(np.float32)[:, None, None] * outputs
        losses = self._loss.forward(scaled.reshape(-1, width), np.concatenate([y] * epochs)).reshape(epochs, rows)
        weighted = losses if self._weight is None else self._weight * losses
        by_part = np.array([np.bincount(self._parts, of_epoch, _PARTS) for of_epoch in weighted])
        elsewhere = by_part.sum(axis=1, keepdims=True) - by_part
        best = self.kept.setdefault("losses", np.full(_PARTS, np.inf))
        least = np.fmin(best, np.fmin.reduce(elsewhere))  # for each part
        for epoch, part in np.argwhere(elsewhere == least):  # Of two epochs that tie, the later one stays.
            best[part] = elsewhere[epoch, part]
            self.kept[f"outputs {part}"] = outputs[epoch].copy()
        self.kept["y"] = y

    def outputs(self) -> Floats | None:
        if self._parts is None or not self.kept:
            return None
        chosen = np.empty(self.kept["outputs 0"].shape)
        for part in np.unique(self._parts):
            outputs = self.kept[f"outputs {part}"]
            others = self._parts != part
            factor = 1.0
            if self._calibration and others.any():
                calibration = Calibration(None if self._weight is None else self._weight[others])
                factors, _ = calibration(self.kept["y"][others], outputs[None, others])
                factor = factors.item()
            chosen[~others] = factor * outputs[~others]
        return chosen
