"""Score weights on the validation rows."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from lamella.engines import Arrays, EpochStates, Placement
from lamella.hints import Keywords, Reals
from lamella.ir.trace import key_scalars
from lamella.losses import Loss
from lamella.nn import Layer
from lamella.training.facts import bounds_of
from lamella.training.objective import Objective
from lamella.training.runner import JobSize, Runner
from lamella.training.shuffles import shuffled_blocks
from lamella.training.sources import Source
from lamella.training.steps import add_totals, evaluation_program, means
from lamella.training.traces import Traces
from lamella.training.trainer import Snapshot

Metric = Callable[[Reals, Reals], float]


class Observer(Protocol):
    """It gets the validation rows' targets, and their outputs after several epochs at once: (epochs, rows, ...)."""

    columns: Sequence[str]  # It returns these, each with a number for every epoch.
    size: int  # the numbers that it holds at once, for each epoch
    kept: Arrays  # What it remembers, which a checkpoint holds for it.

    def __call__(self, y: Reals, outputs: Reals) -> Arrays: ...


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

    def scores(
        self, source: Source, epochs: range, after: Snapshot, seed: int, setup: Keywords
    ) -> list[dict[str, float]]:
        """Each epoch's columns for the history. The first call also puts the baseline in its `setup`."""
        unchanging = {name: array for name, array in after.weights.items() if name not in after.by_epoch}
        self.runner.write(unchanging | (self._loss.other_arrays if isinstance(self._loss, Objective) else {}))
        states = EpochStates(before=after.by_epoch) if after.by_epoch else None
        totals: dict[str, Any] = defaultdict(float)
        outputs = []
        targets = []
        steps = 0
        for block in shuffled_blocks(source, epochs, seed=None, session=None):
            # A layer that draws random numbers gets the same ones in every epoch, so that the scores can be compared.
            key = key_scalars(seed + 1, np.tile(steps + np.arange(block.steps), block.epochs))
            steps += block.steps
            results = self.runner.run(block, key, states)
            if self._needs_outputs:
                output = results.pop("(output)")
                outputs.append(output.reshape(block.epochs, block.rows, *output.shape[1:]))
                targets.append(block.data["y"][block.first_epoch().order])
            if "validation_baseline" not in setup and isinstance(self._loss, Loss):
                setup |= bounds_of(self._loss, block.first_epoch(), "validation_")
            add_totals(totals, results, block.epochs)
        scores = means(totals)
        if self._needs_outputs and np.isfinite(totals["loss"]).all():
            for name, column in self._measured(np.concatenate(targets), np.concatenate(outputs, axis=1)).items():
                for figures, figure in zip(scores, column, strict=True):
                    figures[name] = float(figure)
        return [{f"validation_{name}": figure for name, figure in figures.items()} for figures in scores]

    def _measured(self, y: Reals, outputs: Reals) -> dict[str, Iterable[float]]:
        """Each metric gets copies, which it may change."""
        columns = {
            name: [metric(y.copy(), output.copy()) for output in outputs] for name, metric in self._metrics.items()
        }
        return {**columns, **(self._observer(y, outputs) if self._observer else {})}
