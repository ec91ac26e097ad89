"""Schedules: a factor on the rate, as a function of how far training has come."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from lamella.checks import check_float, check_int
from lamella.hints import Floats
from lamella.optim.best_metric import BestMetric


class Schedule:
    """The constant schedule, and the base of the others."""

    def factor(self, epoch: Floats, step_length: float, epochs: int) -> ArrayLike:
        """For steps that start `epoch` epochs into a run of `epochs`, and last `step_length` of one."""
        return 1.0

    def observe(self, record: Mapping[str, float]) -> None:
        """Called with each epoch's line of the history."""


class Constant(Schedule):
    """η · scale"""

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = check_float("scale", scale)

    def factor(self, epoch: Floats, step_length: float, epochs: int) -> ArrayLike:
        return self.scale


class Step(Schedule):
    """η γ^⌊epoch / step_size⌋"""

    def __init__(self, step_size: int, gamma: float = 0.1) -> None:
        self.step_size = check_int("step_size", step_size)
        self.gamma = check_float("gamma", gamma, "(0, inf)")

    def factor(self, epoch: Floats, step_length: float, epochs: int) -> ArrayLike:
        return self.gamma ** (epoch // self.step_size)


class Exponential(Step):
    """η γ^⌊epoch⌋"""

    def __init__(self, gamma: float) -> None:
        super().__init__(1, gamma)


class WarmupCosine(Schedule):
    """A straight rise over the first `warmup` share of the run, then half a cosine down to `final` · η.

    It begins after `start` epochs, and ends where this call to `fit` does, or after `epochs` in all.
    """

    def __init__(self, warmup: float = 0.05, final: float = 0.0, epochs: int | None = None, start: int = 0) -> None:
        self.warmup = check_float("warmup", warmup, "[0, 1)")
        self.final = check_float("final", final, "[0, 1]")
        self.start = check_int("start", start, 0)
        self.epochs = epochs if epochs is None else check_int("epochs", epochs, start + 1)

    def factor(self, epoch: Floats, step_length: float, epochs: int) -> ArrayLike:
        epoch = np.maximum(epoch - self.start, 0)
        total = max((self.epochs or epochs) - self.start, 1)
        rise = self.warmup * total
        fall = 0.5 + 0.5 * np.cos(math.pi * np.clip((epoch - rise) / (total - rise), 0, 1))
        rising = np.minimum((epoch + step_length) / rise, 1) if rise else 1.0
        return rising * (self.final + (1 - self.final) * fall)


class ReduceOnPlateau(Schedule):
    """Multiply the rate by `gamma` whenever more than `patience` epochs bring no better `metric`."""

    def __init__(
        self,
        metric: str | None = None,
        gamma: float = 0.1,
        patience: int = 10,
        min_delta: float = 0.0,
        mode: str | None = None,
    ) -> None:
        self.gamma = check_float("gamma", gamma, "(0, 1)")
        self.patience = check_int("patience", patience, 0)
        self._best_metric = BestMetric(metric, min_delta, mode)
        self._factor = 1.0

    def factor(self, epoch: Floats, step_length: float, epochs: int) -> ArrayLike:
        if epoch[0] == 0:
            self._best_metric.reset()
            self._factor = 1.0
        return self._factor

    def observe(self, record: Mapping[str, float]) -> None:
        self._best_metric.observe(record)
        if self._best_metric.waited > self.patience:
            self._factor *= self.gamma
            self._best_metric.waited = 0
