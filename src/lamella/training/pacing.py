"""How often Python steps in between epochs. It goes by a rough estimate of the work, and never by a clock."""

import math

from lamella.nn import Layer
from lamella.training.sources import Source

# These are seconds, roughly, on a desktop core.
_PER_STEP = 3e-6
_PER_WEIGHT_AND_ROW = 1.5e-11
_PROBE_PER_LAYER = 2e-4
_PROBE_PER_WEIGHT = 2e-8
_LONGEST_STRETCH = 0.03

_STATISTICS_SHARE = 0.01  # of the training time
_MOST_ROWS = 2**19  # in a stretch's order


class Pacing:
    def __init__(self, net: Layer, source: Source) -> None:
        weights = sum(math.prod(slot.shape) for slot in net.slots().values())
        rows = source.rows or math.inf  # A stream of unknown length is taken to be long.
        epoch = (source.steps or 1) * _PER_STEP + rows * max(weights, 1) * _PER_WEIGHT_AND_ROW
        probe = len(list(net.named_layers())) * _PROBE_PER_LAYER + weights * _PROBE_PER_WEIGHT
        self.statistics_interval = max(math.ceil(probe / (_STATISTICS_SHARE * epoch)), 1)
        self.longest_stretch = max(int(min(_LONGEST_STRETCH / epoch, _MOST_ROWS / rows)), 1)  # in epochs
