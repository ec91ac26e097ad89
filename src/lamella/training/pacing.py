"""How often Python steps in between epochs. It goes by a rough estimate of the work, and never by a clock."""

import math

from lamella.nn import Layer
from lamella.training.sources import Source

# These are seconds, roughly, on a desktop core.
_PER_STEP = 3e-6
_PER_WEIGHT_AND_ROW = 1.5e-11
_PROBE_PER_LAYER = 2e-4
_PROBE_PER_WEIGHT = 2e-8
_LONGEST_STRETCH = 0.1
_UNCOMPILED = 10  # Other engines take about so many times as long for the arithmetic.
_UNCOMPILED_PER_LAYER = 2e-4  # They also spend so long on calls, for each layer in each step.

_STATISTICS_SHARE = 0.01  # of the training time
_MOST_ROWS = 2**19  # in a stretch's order
_MOST_KEPT = 2**21  # weights and outputs, of all a stretch's epochs


class Pacing:
    """`kept` is the count of numbers that each epoch of a stretch leaves behind for Python to look at."""

    def __init__(self, net: Layer, training: Source, validation: Source | None, kept: int) -> None:
        weights = sum(math.prod(slot.shape) for slot in net.slots().values())
        per_row = max(weights, 1) * _PER_WEIGHT_AND_ROW
        rows = training.rows or math.inf  # A stream of unknown length is taken to be long.
        epoch = (training.steps or 1) * _PER_STEP + rows * per_row
        layers = len(list(net.named_layers()))
        probe = layers * _PROBE_PER_LAYER + weights * _PROBE_PER_WEIGHT
        self.statistics_interval = max(math.ceil(probe / (_STATISTICS_SHARE * epoch)), 1)
        scored = (validation.rows or math.inf) if validation else 0
        self._epoch = epoch + scored * per_row / 3  # A forward pass is a third of a step.
        self._uncompiled_epoch = _UNCOMPILED * self._epoch + (training.steps or 1) * layers * _UNCOMPILED_PER_LAYER
        self._most_epochs = min(_MOST_ROWS / (rows + scored), _MOST_KEPT / max(kept, 1))

    def longest_stretch(self, engine: str) -> int:
        """In epochs. A progress bar stands still for so long, and Ctrl-C loses as much."""
        seconds = self._epoch if engine == "native" else self._uncompiled_epoch
        return max(int(min(_LONGEST_STRETCH / seconds, self._most_epochs)), 1)
