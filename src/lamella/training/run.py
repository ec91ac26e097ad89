"""The training loop."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from lamella.engines import Arrays, Placement
from lamella.engines.torch.ranks import Ranks
from lamella.losses import Loss
from lamella.nn import Layer
from lamella.optim import Optimizer
from lamella.optim.schedules import Schedule
from lamella.training.checkpoint import Checkpoint, Identity
from lamella.training.facts import baseline, describe, zero_output_loss
from lamella.training.history import History
from lamella.training.probe import Probe, Statistics
from lamella.training.sources import Block, Source
from lamella.training.steps import add_totals, means
from lamella.training.stopping import DivergenceError, EarlyStopping
from lamella.training.trainer import Trainer
from lamella.training.validator import Metric, Validator

Callback = Callable[["Run"], object]

# the seed's separate streams
_WEIGHTS = 0
_SHUFFLES = 1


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
    placement: Placement = field(default_factory=Placement)
    shuffle: bool = True
    schedule: Schedule = field(default_factory=Schedule)
    average: float | None = None
    early_stopping: EarlyStopping | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    callbacks: Sequence[Callback] = ()
    statistics: bool = True
    checkpoint: Checkpoint | None = None
    siblings: int = 1  # runs of this shape, which share the cost of compiling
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
        self._begin()
        ranks = self.placement.ranks
        store = self.checkpoint if self.is_first else None
        identity = self._identity() if store or ranks else {}
        saved = store and store.load(identity | {"starting weights": store.start_of(self.net, self._progress.steps)})
        if ranks is not None:
            saved = self._join(ranks, saved, identity)
        if saved:
            self._restore(saved)
        self._trainer = Trainer(self.net, self.loss, self.optimizer, self.average, self.placement, self._job_size)
        self._snapshots = [self._trainer.start]
        finished = False
        try:
            while not self._stopped and self._snapshots[-1].epochs < self._last_epoch:
                self._epoch()
                if self._observe(self.history[-1]):
                    self._best = self._snapshots[-1].weights
                    self.history.best_epoch = self.history[-1]["epoch"]
                self._call_back()
                if store and store.due:
                    store.save(self._saved(), finished=False)
            self._conclude()
            if store:
                store.save(self._saved(), finished=True)
            finished = True
        finally:  # after Ctrl-C too, the network and the optimiser stand at the end of an epoch
            last = self._snapshots[-1]
            progress = self._progress
            self._show(self._best or last.weights)
            progress.state = last.state()
            progress.steps = last.steps
            progress.epochs = last.epochs
            if store and not finished:
                store.note_interruption(self.net)
            self._close()
        return self.history

    # Starting, and starting again

    def _begin(self) -> None:
        self._stopped = False
        self._slots = self.net.slots()
        rng = np.random.default_rng([self.seed, _WEIGHTS])
        for slot in self._slots.values():
            if not slot.drawn:
                slot.draw(rng)
        self._progress = self.optimizer.progress(self.net)
        self._last_epoch = self._progress.epochs + self.epochs
        self._best_metric = self.early_stopping and copy.copy(self.early_stopping.best_metric)
        self._best = None
        self._block: Block | None = None  # the latest
        self._helper = ThreadPoolExecutor(1, "lamella")  # It starts its thread only when it gets work.
        self._shuffled: Future[list[Block]] | None = None  # for the coming epoch
        self._measuring: Future[None] | None = None
        self._validator: Validator | None = None
        self._probe = Probe(self.net, self.loss) if self.statistics else None
        self.history.setup = describe(self.net, self.optimizer) | {"epochs": self.epochs}

    def _join(self, ranks: Ranks, saved: Any, identity: Identity) -> Any:
        """Start from the first process's weights, seed and checkpoint."""
        self.seed, weights, saved = ranks.from_first((self.seed, self.net.state_dict(), saved))
        self.net.load_state_dict(weights)
        if not ranks.agree(identity | {"options": self._options()}):
            raise ValueError(
                "Every process must be given the same data and options. Each then takes its own rows of every batch."
            )
        return saved

    def _job_size(self, block: Block) -> tuple[int, int]:
        steps = self.training.steps or 1000  # a stream of unknown length is taken to be long
        epochs = self.epochs * self.siblings
        return epochs * (self.training.rows or steps * block.batch_size), epochs * steps

    def _options(self) -> str:
        """As text that holds only public names. Checkpoints store it, so its form must not change."""
        options = (self.epochs, self.seed, self.shuffle, self.average, type(self.schedule).__name__)
        settings = vars(self.schedule).items()
        rules = [{name: value for name, value in settings if isinstance(value, str | float | int) and name[0] != "_"}]
        if self.early_stopping:
            rules += self.early_stopping.stored_settings()
        return repr((self.net, self.loss, self.optimizer, options, rules, list(self.metrics)))

    def _identity(self) -> Identity:
        checksums = [source.checksums() for source in (self.training, self.validation) if source]
        return {
            "data": str([first for first, _ in checksums]),
            "data in its later rows": str([whole for _, whole in checksums]),
            "options": self._options(),
            "options for its precision": f"{self.net.dtype} {self.placement.precision}",
            "frozen layers": str([name for name, slot in self._slots.items() if not slot.trainable]),
        }

    def _saved(self) -> dict[str, Any]:
        self._finish_statistics()
        now = self._snapshots[-1]
        progress = replace(self._progress, state=now.state(), steps=now.steps, epochs=now.epochs)
        run = {"last_epoch": self._last_epoch, "stopped": self._stopped, "lr": self.optimizer.lr}
        return run | {"weights": now.weights, "best": self._best, "progress": progress, "history": self.history}

    def _restore(self, saved: dict[str, Any]) -> None:
        self.net.load_state_dict(saved["weights"])
        vars(self._progress).update(vars(saved["progress"]))
        self.history = saved["history"]
        self._best = saved["best"]
        self.optimizer.lr = saved["lr"]
        for record in self.history:  # which brings the schedule and the patience to where they were
            self._observe(record)
        self._last_epoch = saved["last_epoch"]
        self._stopped = saved["stopped"]

    # An epoch

    def _epoch(self) -> None:
        began = time.perf_counter()
        before = self._snapshots[-1]
        totals: dict[str, float] = defaultdict(float)
        steps = before.steps
        step_length = 1 / (self.training.steps or math.inf)
        for block in self._shuffled.result() if self._shuffled else self._blocks(before.epochs):
            if self._probe and self._block is None and not self.history.start:
                self.history.start = self._statistics(self._probe, block, before.weights, None)
            self._block = block
            if "baseline" not in self.history.setup:
                self.history.setup["baseline"] = baseline(self.loss, block)
                self.history.setup["zero_output_loss"] = zero_output_loss(self.net, self.loss, block)
            done = steps + np.arange(-(-len(block.order) // block.batch_size))  # steps before each
            position = before.epochs + (done - before.steps) * step_length
            factor = self.schedule.factor(position, step_length or 1.0, self._last_epoch)
            self._shuffle_ahead(block, before.epochs + 1)
            results = self._trainer.train(block, done, factor, self.seed)
            if not np.isfinite(results["loss"]).all():
                self._diverged(spoiled_before=steps == before.steps and not np.isfinite(results["loss"][0]))
            add_totals(totals, results)
            steps += len(done)
        snapshot = self._trainer.snapshot_after(before, steps)
        runner = self._trainer.runner
        self.history.engine = runner.placement.engine
        self.history.threads = runner.threads
        self.history.precision = runner.precision
        if not all(np.isfinite(array).all() for array in snapshot.weights.values()):
            self._diverged()
        self._show(snapshot.weights)  # A source of batches, a metric or a callback may call the network.
        record: dict[str, Any] = {"epoch": snapshot.epochs, **means(totals), **self._validate(snapshot.weights)}
        record["lr"] = self.optimizer.lr * float(np.ravel(factor)[-1])
        if self._probe:
            record["layers"] = self._statistics(self._probe, block, snapshot.weights, before.weights)
        self._snapshots = [before, snapshot]
        self.history.records.append(record | {"seconds": time.perf_counter() - began})

    def _blocks(self, epoch: int) -> Iterator[Block]:
        return self.training.blocks(np.random.default_rng([self.seed, _SHUFFLES, epoch]) if self.shuffle else None)

    def _overlaps(self, block: Block) -> bool:
        """Whether a helper thread may work on these rows while the engine trains. A callback might change them."""
        return block.lasting and not self.callbacks and self.placement.threads != 1

    def _shuffle_ahead(self, block: Block, epoch: int) -> None:
        is_coming = self._overlaps(block) and epoch < self._last_epoch
        self._shuffled = self._helper.submit(list, self._blocks(epoch)) if is_coming else None

    def _statistics(self, probe: Probe, block: Block, weights: Arrays, before: Arrays | None) -> Statistics:
        """A place for the layers' statistics, which is filled at the latest by `_finish_statistics`."""
        self._finish_statistics()
        if not self._overlaps(block):
            return probe.layers(block, weights, before)
        found: Statistics = {}
        self._measuring = self._helper.submit(lambda: found.update(probe.layers(block, weights, before)))
        return found

    def _validate(self, weights: Arrays) -> dict[str, float]:
        if self.validation is None:
            return {}
        placement = replace(self._trainer.runner.placement, precision="float32")  # It scores as prediction will.
        self._validator = self._validator or Validator(self.net, self.loss, self.metrics, placement, self._job_size)
        scores = self._validator.scores(self.validation, weights, self.history.setup)
        if not math.isfinite(scores["validation_loss"]):
            self._diverged()
        return scores

    # After it

    def _observe(self, record: dict[str, Any]) -> bool:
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
        self._finish_statistics()
        shown = self._snapshots[-1].weights
        for callback in self.callbacks:
            callback(self)
        edited = {k: s.array.copy() for k, s in self._slots.items() if not np.array_equal(s.array, shown[k])}
        shown.update(edited)
        self._trainer.follow(edited)

    def _finish_statistics(self) -> None:
        if self._measuring is not None:
            self._measuring.result()

    def _close(self) -> None:
        """The engines' sessions go now. They refer back to this run, so they would otherwise wait for a collection."""
        for part in (self._trainer, self._validator):
            if part is not None:
                part.runner.close()
        del self._trainer
        self._validator = self._shuffled = None
        self._helper.shutdown()
        self._finish_statistics()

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

    def _diverged(self, spoiled_before: bool = False) -> NoReturn:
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
