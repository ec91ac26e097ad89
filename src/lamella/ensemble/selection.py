"""Held-out predictions that the choice of the best epoch has not flattered.

A member keeps the epoch that suits its held-out rows best, so its outputs for those rows look better than they are.
The rows are therefore cut into parts, and each part gets the outputs of the epoch that suited the *other* parts best.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines import Arrays
from lamella.ensemble.rows import HeldOut
from lamella.losses import Loss
from lamella.model.heads.calibration import Calibration

_PARTS = 5
_MOST_VALUES = 2**19  # With more outputs than this, the choice of an epoch cannot flatter them.


class Selection:
    def __init__(self, held_out: HeldOut, loss: Loss, calibration: Calibration | None) -> None:
        assert held_out.parts is not None
        self._parts = held_out.parts % _PARTS
        self._weight = held_out.subset.weights()
        self._loss = loss
        self._calibration = calibration
        self.kept: Arrays = {}  # A checkpoint holds these.

    def __call__(self, y: NDArray[Any], outputs: NDArray[Any]) -> None:
        """Take one epoch's outputs."""
        if outputs.size > _MOST_VALUES:
            return
        factor = np.float32(self._calibration.factor if self._calibration else 1)
        losses = self._loss.forward(factor * outputs, y)
        by_part = np.bincount(self._parts, losses if self._weight is None else self._weight * losses, _PARTS)
        elsewhere = by_part.sum() - by_part
        best = self.kept.setdefault("losses", np.full(_PARTS, np.inf))
        for part in np.flatnonzero(elsewhere <= best):
            best[part] = elsewhere[part]
            self.kept[f"outputs {part}"] = outputs
        self.kept["y"] = y

    def outputs(self) -> NDArray[np.float64] | None:
        if not self.kept:
            return None
        chosen = np.empty(self.kept["outputs 0"].shape)
        for part in np.unique(self._parts):
            outputs = self.kept[f"outputs {part}"]
            others = self._parts != part
            calibration = Calibration(None if self._weight is None else self._weight[others])
            if self._calibration and others.any():
                calibration(self.kept["y"][others], outputs[others])
            chosen[~others] = calibration.factor * outputs[~others]
        return chosen
