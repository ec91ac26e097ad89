"""The training loop."""

import copy
import functools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.checks import check_int
from lamella.engines import Arrays, Placement
from lamella.engines.torch.ranks import Ranks
from lamella.hints import Record, Stored
from lamella.losses import Loss
from lamella.nn import Layer
from lamella.optim import Optimizer
from lamella.optim.schedules import Schedule
from lamella.training.changes import Changes, change_again, changeable_settings
from lamella.training.checkpoint import Checkpoint, Identity
from lamella.training.facts import bounds_of, describe, suspect_layer, zero_output_loss
from lamella.training.history import History
from lamella.training.identity import identity_of, options_of
from lamella.training.objective import Objective
from lamella.training.pacing import Pacing
from lamella.training.probe import Probe, Statistics
from lamella.training.shuffles import shuffled_blocks
from lamella.training.sources import Block, InMemory, Source
from lamella.training.steps import AVERAGE, add_totals, means
from lamella.training.stopping import DivergenceError, EarlyStopping
from lamella.training.traces import Traces
from lamella.training.trainer import Snapshot, Trainer
from lamella.training.validator import Metric, Observer, Validator

Callback = Callable[["Run"], object]

_CHANGEABLE = "changeable_settings"  # in a history's setup


@dataclass
class Run:
    """A run in progress. After each epoch a callback gets it, with the current weights in `net`."""

    net: Layer
    loss: Loss | Objective
    optimizer: Optimizer
    training: Source
    validation: Source | None
    epochs: int
    seed: int
    is_seeded: bool = True  # Otherwise the seed was drawn, and is no part of the job.
    placement: Placement = field(default_factory=Placement)
    shuffle: bool = True
    schedule: Schedule = field(default_factory=Schedule)
    average: float | None = None
    early_stopping: EarlyStopping | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    observer: Observer | None = None
    callbacks: Sequence[Callback] = ()
    listeners: Sequence[Callable[[Record], None]] = ()  # They get each record, and need no weights.
    statistics: bool = True
    checkpoint: Checkpoint | None = None
    siblings: int = 1  # runs of this shape, which share the cost of compiling
    traces: Traces = field(default_factory=Traces)
    history: History = field(default_factory=History)
    _best: Arrays | None = field(default=None, init=False, repr=False)

    @property
    def is_first(self) -> bool:
        """False in all but one of the processes that `torchrun` starts. Only that one should write."""
        return self.placement.ranks is None or self.placement.ranks.rank == 0

    def stop(self) -> None:
        """End the run after this epoch."""
        self._stopped = True

    def train(self) -> History:
        ranks = self.placement.ranks
        store = self.checkpoint if self.is_first else None
        if store and not self.is_seeded and (seed := store.seed_to_resume_with()) is not None:
            self.seed = seed
        self._begin()
        identity = identity_of(self) if store or ranks else {}
        saved = store and store.load(identity | {"starting weights": store.start_of(self.net, self._progress.steps)})
        if ranks is not None:
            saved = self._join(ranks, saved, identity)
        if saved:
            self._restore(saved)
        self._start_engine()
        finished = False
        try:
            while not self._stopped and self._snapshots[-1].epochs < self._last_epoch:
                for record in self._train_stretch(self._stretch_from(self._snapshots[-1].epochs)):
                    self._record(record)
                self._call_back()
                if store and store.due:
                    store.save(self._saved(), finished=False)
            self._conclude()
            if store:
                store.save(self._saved(), finished=True)
            finished = True
        finally:  # After Ctrl-C too, the network and the optimiser stand at the end of an epoch.
            self._hand_over(self._best)
            if store and not finished:
                store.note_interruption(self.net)
            self._close()
        return self.history

    # Starting, and starting again

    def _begin(self) -> None:
        self._stopped = False
        self._slots = self.net.slots()
        self.net.draw_missing(self.seed)
        self._progress = self.optimizer.progress(self.net)
        self._progress.note_frozen(self.net)
        self._last_epoch = self._progress.epochs + self.epochs
        self._best_metric = self.early_stopping and copy.copy(self.early_stopping.best_metric)
        self._best = None
        self._block: Block | None = None  # the latest
        restores = self.early_stopping is not None and self.early_stopping.restore
        self._keeps_each_epoch = self.validation is not None or restores
        kept = sum(slot.array.size for slot in self._slots.values()) if self._keeps_each_epoch else 0
        self._pacing = Pacing(
            self.net, self.training, self.validation, kept + (self.observer.size if self.observer else 0)
        )
        self._is_replaying = False
        self._validator: Validator | None = None
        self._changes: Changes | None = None
        self.history.setup = describe(self.net, self.optimizer) | {"epochs": self.epochs, "seed": self.seed}

    def _join(self, ranks: Ranks, saved: Any, identity: Identity) -> Any:
        """Start from the first process's weights, seed and checkpoint."""
        self.seed, weights, saved = ranks.from_first((self.seed, self.net.state_dict(), saved))
        self.history.setup["seed"] = self.seed
        self.net.load_state_dict(weights)
        if not ranks.agree(identity | {"options": options_of(self)}):
            raise ValueError(
                "Every process must be given the same data and options. Each then takes its own rows of every batch."
            )
        return saved

    def _start_engine(self) -> None:
        self._probe = Probe(self.net, self.loss) if self.statistics and isinstance(self.loss, Loss) else None
        self._trainer = Trainer(
            self.net,
            self.loss,
            self.optimizer,
            self.average,
            self.placement,
            self._job_size,
            self.traces,
            self._keeps_each_epoch,
        )
        self._has_a_new_step = True
        self._snapshots = [self._trainer.start]  # the last two
        self._layers: Statistics = self.history[-1].get("layers", {}) if self.history.records else {}

    def _job_size(self, block: Block) -> tuple[int, int]:
        steps = self.training.steps or 1000  # a stream of unknown length is taken to be long
        epochs = self.epochs * self.siblings
        return epochs * (self.training.rows or steps * block.batch_size), epochs * steps

    def _saved(self) -> Stored:
        now = self._snapshots[-1]
        if self.callbacks:
            self.history.setup[_CHANGEABLE] = changeable_settings(self)
        progress = replace(self._progress, state=now.state(), steps=now.steps, epochs=now.epochs)
        run: Stored = {"last_epoch": self._last_epoch, "stopped": self._stopped, "lr": self.optimizer.lr}
        run["observed"] = self.observer.kept if self.observer else {}
        return run | {"weights": now.weights, "best": self._best, "progress": progress, "history": self.history}

    def _restore(self, saved: Stored) -> None:
        self.net.load_state_dict(saved["weights"])
        self.history = saved["history"]
        if _CHANGEABLE in self.history.setup:
            change_again(self, self.history.setup[_CHANGEABLE])
            self.net.load_state_dict(saved["weights"])
            self._progress = self.optimizer.progress(self.net)
            self._progress.note_frozen(self.net)
        vars(self._progress).update(vars(saved["progress"]))
        self._best = saved["best"]
        if self.observer:
            self.observer.kept = saved["observed"]
        self.optimizer.lr = saved["lr"]
        for record in self.history:  # which brings the schedule and the patience to where they were
            self._observe(record)
        self._last_epoch = saved["last_epoch"]
        self._stopped = saved["stopped"]

    # A stretch of epochs, which the engine trains with no return to Python

    def _is_measured(self, epoch: int) -> bool:
        """Whether the layers' statistics are taken after the epoch with this number, counted from 0."""
        is_due = (epoch + 1) % self._pacing.statistics_interval == 0
        return self._probe is not None and (is_due or epoch in (self._last_epoch - self.epochs, self._last_epoch - 1))

    def _stretch_from(self, first: int) -> range:
        """It is one epoch wherever the user's code runs after each, or something could change the next."""
        adapts = type(self.schedule).observe is not Schedule.observe
        in_memory = isinstance(self.training, InMemory) and isinstance(self.validation, InMemory | None)
        longest = self._pacing.longest_stretch(self._trainer.runner.placement.engine)
        if self.metrics or self.callbacks or adapts or not in_memory or self._is_replaying:
            longest = 1
        if self.early_stopping and self._best_metric:  # Patience cannot run out any sooner than this.
            longest = min(longest, self.early_stopping.patience - self._best_metric.waited)
        stop = min(first + longest, self._last_epoch)
        # A measured epoch stands alone, because its statistics compare the weights before and after it.
        stop = next((epoch + (epoch == first) for epoch in range(first, stop) if self._is_measured(epoch)), stop)
        return range(first, stop)

    def _train_stretch(self, epochs: range) -> list[Record]:
        """The epochs' records."""
        began = time.perf_counter()
        before = self._snapshots[-1]
        totals: dict[str, Any] = defaultdict(float)  # Each has a sum for each epoch.
        steps = before.steps
        seed = self.seed if self.shuffle else None
        for block in shuffled_blocks(self.training, epochs, seed, self._trainer.runner.session):
            self._note_start(block, before)
            done = steps + np.arange(block.epochs * block.steps)  # the steps before each
            factor = np.broadcast_to(self._rate_factor(done - before.steps, before.epochs), done.shape)
            results = self._trainer.train(block, done, factor, self.seed)
            if not np.isfinite(results["loss"]).all():
                return self._diverged(
                    epochs, spoiled_before=steps == before.steps and not np.isfinite(results["loss"][0])
                )
            add_totals(totals, results, block.epochs)
            steps += len(done)
        after = self._trainer.snapshot_after(before, steps, len(epochs))
        if not all(np.isfinite(array).all() for array in after.weights.values()):
            return self._diverged(epochs)
        self._show(after.weights)  # A source of batches, a metric or a callback may call the network.
        scores = self._validate(epochs, after)
        if not all(math.isfinite(figures.get("validation_loss", 0)) for figures in scores):
            return self._diverged(epochs)
        if self._probe and self._is_measured(epochs[-1]):
            self._layers = self._probe.layers(block, after.weights, before.weights)
        self._snapshots = [before, after]
        rates = self.optimizer.lr * factor[block.steps - 1 :: block.steps]
        shared = {"layers": self._layers} if self._probe else {}
        seconds = (time.perf_counter() - began) / len(epochs)
        return [
            {"epoch": epoch + 1, **trained, **scored, "lr": rate, **shared, "seconds": seconds}
            for epoch, trained, scored, rate in zip(epochs, means(totals), scores, rates.tolist(), strict=True)
        ]

    def _rate_factor(self, steps_done: NDArray[np.int64], first_epoch: int) -> ArrayLike:
        """The schedule's factor for steps that come so many after the start of an epoch."""
        if not self.training.steps:  # The length of an epoch is not known yet.
            return self.schedule.factor(np.full(len(steps_done), float(first_epoch)), 1.0, self._last_epoch)
        epochs_done, within = np.divmod(steps_done, self.training.steps)
        step_length = 1 / self.training.steps
        return self.schedule.factor(first_epoch + epochs_done + within * step_length, step_length, self._last_epoch)

    def _note_start(self, block: Block, before: Snapshot) -> None:
        """What the diagnosis needs to know of the rows, and of the network before any step."""
        if self._probe and self._block is None and not self.history.start:
            self.history.start = self._probe.layers(block.first_epoch(), before.weights, None)
        self._block = block.first_epoch()
        if "baseline" not in self.history.setup and isinstance(self.loss, Loss):
            self.history.setup |= bounds_of(self.loss, self._block)
            self.history.setup["suspect"] = suspect_layer(self.net, self.loss, self._block)
            self.history.setup["zero_output_loss"] = zero_output_loss(self.net, self.loss, self._block, self.traces)

    def _validate(self, epochs: range, after: Snapshot) -> list[dict[str, float]]:
        if self.validation is None:
            return [{} for _ in epochs]
        placement = replace(self._trainer.runner.placement, precision="float32")  # It scores as prediction will.
        self._validator = self._validator or Validator(
            self.net, self.loss, self.metrics, self.observer, placement, self._job_size, self.traces
        )
        return self._validator.scores(self.validation, epochs, after, self.seed, self.history.setup)

    # After it

    def _record(self, record: Record) -> None:
        runner = self._trainer.runner
        self.history.engine = runner.placement.engine
        self.history.threads = runner.threads
        self.history.precision = runner.precision
        self.history.records.append(record)
        if self._observe(record):
            self._best = self._snapshots[-1].weights_after(record["epoch"])
            self.history.best_epoch = record["epoch"]
        for listener in self.listeners:
            listener(record)

    def _observe(self, record: Record) -> bool:
        """Whether these weights are the ones to end with, so far."""
        self.schedule.observe(record)
        if not (self._best_metric and self.early_stopping):
            return False
        improved = self._best_metric.observe(record)
        self._stopped = self._best_metric.waited >= self.early_stopping.patience
        return improved and self.early_stopping.restore

    def _call_back(self) -> None:
        if not self.callbacks:
            return
        shown = self._snapshots[-1].weights
        changes = self._changes = self._changes or Changes(self)
        if self._has_a_new_step:
            changes.note(self)
        self._has_a_new_step = False
        epochs = self.epochs
        for callback in self.callbacks:
            callback(self)
        changes.require_possible(self)
        self._last_epoch += check_int("epochs", self.epochs) - epochs
        edited = {k: s.array.copy() for k, s in self._slots.items() if not np.array_equal(s.array, shown[k])}
        shown.update(edited)
        self._trainer.follow(edited)
        is_last = self._stopped or self._snapshots[-1].epochs >= self._last_epoch
        block = self._block
        if block and changes.need_a_new_step(self, functools.partial(self._trainer.is_current, block), is_last):
            self._take_up_changes()

    def _take_up_changes(self) -> None:
        """Go on with a new step. Another optimiser starts afresh, at the same point of the schedule."""
        self._hand_over()
        earlier = self._progress
        self._progress = self.optimizer.progress(self.net)
        self._progress.note_frozen(self.net)
        self._progress.take_over_from(earlier, self.net)
        self.loss = self.loss.afresh() if isinstance(self.loss, Objective) else self.loss
        self.traces = Traces(self.traces)
        self._close()
        self._start_engine()

    def _hand_over(self, weights: Arrays | None = None) -> None:
        """Leave the latest snapshot in the network and the optimiser, from which another engine can go on."""
        last = self._snapshots[-1]
        self._show(weights or last.weights)
        frozen = tuple(f"{name}/" for name in self._progress.frozen)  # Their moments wait until they thaw.
        waiting = {k: v for k, v in self._progress.state.items() if k.startswith(frozen) and not k.endswith(AVERAGE)}
        self._progress.state = waiting | last.state()
        self._progress.steps = last.steps
        self._progress.epochs = last.epochs

    def _close(self) -> None:
        """The engines' sessions go now. They refer back to this run, so they would otherwise wait for a collection."""
        for part in (self._trainer, self._validator):
            if part is not None:
                part.runner.close()
        del self._trainer
        self._validator = None

    def _conclude(self) -> None:
        last = self._snapshots[-1]
        self.history.setup["steps"] = last.steps
        if self._probe and self._block:
            self.history.setup["twins"] = self._probe.twins(last.weights)
            self.history.setup["pattern"] = self._probe.pattern(
                self._block, last.weights, last.steps * self._block.batch_size
            )

    def _show(self, weights: Arrays) -> None:
        for name, slot in self._slots.items():
            slot.array[...] = weights[name]

    def _diverged(self, epochs: range, spoiled_before: bool = False) -> list[Record]:
        """After one epoch, it raises. A longer stretch is undone, to be trained again an epoch at a time."""
        if len(epochs) > 1:
            self._hand_over()
            self._close()
            earlier = self._snapshots[0]
            self._start_engine()
            self._snapshots.insert(0, earlier)
            self._is_replaying = True
            return []
        self.history.engine = self._trainer.runner.placement.engine
        epoch = self.history.diverged_in = self._snapshots[-1].epochs + 1
        if spoiled_before:  # the last epoch's weights were finite, but too large to use
            self._snapshots = self._snapshots[:1]
        good = self.history.best_epoch or self._snapshots[-1].epochs
        raise DivergenceError(
            f"Training diverged in epoch {epoch}: the loss is no longer finite. Lower the learning rate from "
            f"{self.optimizer.lr:g}, or clip the gradients (clip_norm=1). The network keeps its weights from "
            + (f"epoch {good}." if good else "before training."),
            epoch,
            self.history,
        )
