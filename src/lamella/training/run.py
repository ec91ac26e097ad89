"""The training loop."""

import copy
import functools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from lamella import ops
from lamella.engines import Arrays
from lamella.losses import Loss
from lamella.nn import Layer
from lamella.optim import Optimizer
from lamella.optim.schedules import Schedule
from lamella.training.history import History
from lamella.training.runner import Runner
from lamella.training.sources import Block, Source
from lamella.training.steps import AVERAGE, TrainingStep, evaluation_program, means
from lamella.training.stopping import DivergenceError, EarlyStopping

Metric = Callable[[NDArray[Any], NDArray[Any]], float]
Callback = Callable[["Run"], object]

_WEIGHTS, _SHUFFLES = 0, 1  # the seed's separate streams


@dataclass(frozen=True)
class _Moment:
    """A run at the end of an epoch."""

    weights: Arrays  # as the network shows them: averaged, if the run averages
    state: Callable[[], Arrays]
    steps: int
    epochs: int


@dataclass
class Run:
    """A run in progress. After each epoch a callback gets it, with the current weights in `net`."""

    net: Layer
    loss: Loss
    optimizer: Optimizer
    training: Source
    validation: Source | None
    epochs: int
    seed: int
    engine: str = "auto"
    threads: int | None = None
    shuffle: bool = True
    schedule: Schedule = field(default_factory=Schedule)
    average: float | None = None
    early_stopping: EarlyStopping | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    callbacks: Sequence[Callback] = ()
    siblings: int = 1  # runs of this shape, which share the cost of compiling
    history: History = field(default_factory=History)

    def stop(self) -> None:
        """End the run after this epoch."""
        self._stopped = True

    def train(self) -> History:
        self._begin()
        self._moments, best = [self._start], None
        watch = self.early_stopping and copy.copy(self.early_stopping.watch)
        try:
            while not self._stopped and self._moments[-1].epochs < self._last_epoch:
                record = self._epoch()
                if watch and self.early_stopping:
                    if watch.observe(record) and self.early_stopping.restore:
                        best, self.history.best_epoch = self._moments[-1], record["epoch"]
                    self._stopped = watch.waited >= self.early_stopping.patience
                self.schedule.observe(record)
                self._call_back()
        finally:  # after Ctrl-C too, the network and the optimiser stand at the end of an epoch
            last = self._moments[-1]
            self._show((best or last).weights)
            self._progress.state, self._progress.steps, self._progress.epochs = (
                last.state(),
                last.steps,
                last.epochs,
            )
        return self.history

    def _begin(self) -> None:
        self._stopped, self._slots = False, self.net.slots()
        rng = np.random.default_rng([self.seed, _WEIGHTS])
        for slot in self._slots.values():
            if not slot.drawn:
                slot.draw(rng)
        self._progress = progress = self.optimizer.progress(self.net)
        self._last_epoch = progress.epochs + self.epochs
        self._step = TrainingStep(self.net, self.loss, self.optimizer, self.average)
        self._settings = self._step.settings()
        engine = progress.engine if self.engine == "auto" and progress.engine else self.engine
        self._trainer = Runner(self._step.program, engine, self.net.dtype, self.threads, self._job_size)
        self._evaluator: Runner | None = None

        weights, state = self.net.state_dict(), dict(progress.state)
        averages = {name: state.pop(name + AVERAGE) for name in weights if name + AVERAGE in state}
        # If the network still shows the average, training goes on from the weights behind it.
        unchanged = all(np.array_equal(weights[name], average) for name, average in averages.items())
        resumed = self.average is not None and bool(averages) and unchanged
        self._averaged_from = 0 if resumed else progress.steps
        self._trainer.write(weights | progress.state if resumed else state | weights)
        self._start = _Moment(
            weights, functools.partial(dict, progress.state), progress.steps, progress.epochs
        )

    def _job_size(self, block: Block) -> tuple[int, int]:
        steps = self.training.steps or 1000  # a stream of unknown length is taken to be long
        epochs = self.epochs * self.siblings
        return epochs * (self.training.rows or steps * block.batch_size), epochs * steps

    def _epoch(self) -> dict[str, Any]:
        began, before = time.perf_counter(), self._moments[-1]
        rng = np.random.default_rng([self.seed, _SHUFFLES, before.epochs]) if self.shuffle else None
        totals: dict[str, float] = defaultdict(float)
        steps, step_length = before.steps, 1 / (self.training.steps or math.inf)
        for block in self.training.blocks(rng):
            done = steps + np.arange(-(-len(block.order) // block.batch_size))  # steps before each
            position = before.epochs + (done - before.steps) * step_length
            factor = self.schedule.factor(position, step_length or 1.0, self._last_epoch)
            numbers = {"factor": factor, "t": done + 1, "averaged": done + 1 - self._averaged_from}
            numbers["seed"], numbers["position"] = ops.random_key(self.seed, done)
            results = self._trainer.run(block, self._settings | numbers)
            if not np.isfinite(results["loss"]).all():
                self._diverged(spoiled_before=steps == before.steps and not np.isfinite(results["loss"][0]))
            _add(totals, results)
            steps += len(done)
        moment = self._moment(steps, before.epochs + 1)
        record = {"epoch": moment.epochs, **means(totals)}
        if not all(np.isfinite(array).all() for array in moment.weights.values()):
            self._diverged()
        if self.validation is not None:
            record |= self._validate(self.validation, moment.weights)
        record |= {
            "lr": self.optimizer.lr * float(np.ravel(factor)[-1]),
            "seconds": time.perf_counter() - began,
        }
        self._moments = [before, moment]
        self.history.records.append(record)
        return record

    def _moment(self, steps: int, epochs: int) -> _Moment:
        session = self._trainer.session
        assert session is not None
        self.history.engine = self._progress.engine = self._trainer.engine
        self.history.threads = session.threads
        read, changing = session.snapshot(), session.program.updates
        suffix = "" if self.average is None else AVERAGE
        weights = self._moments[-1].weights | {
            name: read(name + suffix) for name in self._slots if name in changing
        }
        kept = [name for name in changing if suffix or name not in self._slots]
        return _Moment(weights, lambda: {name: read(name) for name in kept}, steps, epochs)

    def _validate(self, source: Source, weights: Arrays) -> dict[str, float]:
        if self._evaluator is None:
            program = functools.partial(evaluation_program, self.net, self.loss, bool(self.metrics))
            self._evaluator = Runner(
                program, self._trainer.engine, self.net.dtype, self.threads, self._job_size
            )
        self._evaluator.write(weights)
        totals: dict[str, float] = defaultdict(float)
        outputs, targets = [], []
        for block in source.blocks(None):
            results = self._evaluator.run(block)
            if self.metrics:
                outputs.append(results.pop("(output)"))
                targets.append(block.data["y"][block.order])
            _add(totals, results)
        scores = means(totals)
        if not math.isfinite(scores["loss"]):
            self._diverged()
        for name, metric in self.metrics.items():
            scores[name] = float(metric(np.concatenate(targets), np.concatenate(outputs)))
        return {f"validation_{name}": score for name, score in scores.items()}

    def _call_back(self) -> None:
        if not self.callbacks:
            return
        shown = self._moments[-1].weights
        self._show(shown)
        for callback in self.callbacks:
            callback(self)
        self._settings = self._step.settings()  # a callback may change the rate, or the weights
        edited = {k: s.array.copy() for k, s in self._slots.items() if not np.array_equal(s.array, shown[k])}
        shown.update(edited)
        self._trainer.write(edited | {name + AVERAGE: array for name, array in edited.items()})

    def _show(self, weights: Arrays) -> None:
        for name, slot in self._slots.items():
            slot.array[...] = weights[name]

    def _diverged(self, spoiled_before: bool = False) -> NoReturn:
        epoch = self._moments[-1].epochs + 1
        if spoiled_before:  # the last epoch's weights were finite, but too large to use
            self._moments = self._moments[:1]
        good = self.history.best_epoch or self._moments[-1].epochs
        raise DivergenceError(
            f"Training diverged in epoch {epoch}: the loss is no longer finite. Lower the learning rate from "
            f"{self.optimizer.lr:g}, or clip the gradients (clip_norm=1). The network keeps its weights from "
            + (f"epoch {good}." if good else "before training."),
            epoch,
            self.history,
        )


def _add(totals: dict[str, float], results: Arrays) -> None:
    for name, values in results.items():
        totals[name] += float(values.sum(dtype=np.float64))
