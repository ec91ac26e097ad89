"""Score weights on the validation rows."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lamella.engines import Arrays, Placement
from lamella.losses import Loss
from lamella.nn import Layer
from lamella.training.facts import bounds_of
from lamella.training.objective import Objective
from lamella.training.runner import JobSize, Runner
from lamella.training.sources import Source
from lamella.training.steps import add_totals, evaluation_program, means
from lamella.training.traces import Traces

Metric = Callable[[NDArray[Any], NDArray[Any]], float]


class Observer(Protocol):
    """It gets the targets and the outputs of the validation rows after each epoch."""

    kept: Arrays  # What it remembers, which a checkpoint holds for it.

    def __call__(self, y: NDArray[Any], outputs: NDArray[Any]) -> None: ...


class Validator:
    def __init__(
        self,
        net: Layer,
        loss: Loss | Objective,
        metrics: Mapping[str, Metric],
        observer: Observer | None,
        placement: Placement,
        size: JobSize,
        traces: Traces,
    ) -> None:
        self._loss = loss
        self._metrics = metrics
        self._observer = observer
        self._needs_outputs = bool(metrics or observer)
        program = functools.partial(evaluation_program, net, loss, self._needs_outputs)
        self.runner = Runner(traces.shared(f"validation {self._needs_outputs}", program), placement, net.dtype, size)

    def scores(self, source: Source, weights: Arrays, setup: dict[str, Any]) -> dict[str, float]:
        """Columns for the history. The first call also puts the baseline in its `setup`."""
        self.runner.write(weights | (self._loss.other_arrays if isinstance(self._loss, Objective) else {}))
        totals: dict[str, Any] = defaultdict(float)
        outputs = []
        targets = []
        for block in source.blocks(None):
            results = self.runner.run(block)
            if self._needs_outputs:
                outputs.append(results.pop("(output)"))
                targets.append(block.data["y"][block.order])
            if "validation_baseline" not in setup and isinstance(self._loss, Loss):
                setup |= bounds_of(self._loss, block, "validation_")
            add_totals(totals, results)
        (scores,) = means(totals)
        if math.isfinite(scores["loss"]):
            for name, metric in self._metrics.items():
                scores[name] = float(metric(np.concatenate(targets), np.concatenate(outputs)))
            if self._observer:
                self._observer(np.concatenate(targets), np.concatenate(outputs))
        return {f"validation_{name}": score for name, score in scores.items()}
