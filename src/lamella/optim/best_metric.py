"""Follow one number of a training history, and count the epochs since it improved."""

import math
from collections.abc import Mapping

from lamella.checks import check_choice, check_float


class BestMetric:
    """`metric` defaults to the validation loss, or with no validation rows, the training loss.

    `mode` is "min" or "max". A loss and an accuracy need none.
    """

    def __init__(self, metric: str | None, min_delta: float, mode: str | None) -> None:
        self.metric = metric
        self.min_delta = check_float("min_delta", min_delta)
        known = {"loss": "min", "accuracy": "max"}.get((metric or "loss").rpartition("_")[2])
        self._sign = check_choice(f"For {metric!r}, mode", mode or known, {"min": 1, "max": -1})
        self.reset()

    def reset(self) -> None:
        self._best = math.inf
        self.waited = 0

    def observe(self, record: Mapping[str, float]) -> bool:
        """Whether this epoch is the best so far. Only a gain of more than `min_delta` ends the wait."""
        name = self.metric or ("validation_loss" if "validation_loss" in record else "loss")
        value = self._sign * check_choice("The metric to watch", name, record)
        if math.isnan(value):
            raise ValueError(f"{name} is NaN, so it cannot tell a better epoch from a worse one.")
        self.waited = 0 if value < self._best - self.min_delta else self.waited + 1
        improved = value < self._best
        self._best = min(value, self._best)
        return improved
