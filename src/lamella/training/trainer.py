"""The training step on an engine, with the weights and the optimiser's state that it holds."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from lamella.engines import Arrays, EpochStates, Placement
from lamella.hints import Integers
from lamella.ir.trace import key_scalars
from lamella.losses import Loss
from lamella.nn import Buffer, Layer
from lamella.optim import Optimizer
from lamella.training.objective import Objective
from lamella.training.runner import JobSize, Runner
from lamella.training.sources import Block
from lamella.training.steps import AVERAGE, TrainingStep
from lamella.training.traces import Traces


@dataclass(frozen=True)
class Snapshot:
    """A run at the end of an epoch."""

    weights: Arrays  # as the network shows them: averaged, if the run averages
    state: Callable[[], Arrays]
    steps: int
    epochs: int
    by_epoch: Arrays = field(default_factory=dict)  # If kept: each changing weight, after every epoch of the stretch.

    def weights_after(self, epoch: int) -> Arrays:
        """`epoch` is counted from 1, and lies in the stretch that ends here."""
        from_the_end = self.epochs - epoch + 1
        return self.weights | {name: stack[-from_the_end, ...] for name, stack in self.by_epoch.items()}


class Trainer:
    """Starts from the network's weights, and from where the optimiser left off with them."""

    def __init__(
        self,
        net: Layer,
        loss: Loss | Objective,
        optimizer: Optimizer,
        average: float | None,
        placement: Placement,
        size: JobSize,
        traces: Traces,
        keeps_each_epoch: bool,
    ) -> None:
        self._loss = loss
        self._traces = traces
        self._keeps_each_epoch = keeps_each_epoch
        self._by_epoch: Arrays = {}  # of the latest block
        self._progress = progress = optimizer.progress(net)
        self._step = TrainingStep(net, loss, optimizer, average)
        self._settings = self._step.settings()
        self._dtype = net.dtype
        self._suffix = "" if average is None else AVERAGE
        if placement.engine == "auto" and progress.engine in ("numpy", "native"):
            placement = replace(placement, engine=progress.engine)
        self.runner = Runner(traces.shared("training", self._step.program), placement, self._dtype, size)
        weights = net.state_dict()
        state = dict(progress.state)
        averages = {name: state.pop(name + AVERAGE) for name in weights if name + AVERAGE in state}
        # If the network still shows the average, training goes on from the weights behind it.
        unchanged = all(np.array_equal(weights[name], shown) for name, shown in averages.items())
        if average is not None and averages and unchanged:
            frozen = {
                k: weights[k] for k, slot in net.slots().items() if not (slot.trainable or isinstance(slot, Buffer))
            }
            thawed = {name + AVERAGE: array for name, array in weights.items()}  # These have no average yet.
            self.runner.write(weights | thawed | progress.state | frozen)
        else:
            self.runner.write(state | weights)
            progress.averaged_from = progress.steps
        self.start = Snapshot(weights, functools.partial(dict, progress.state), progress.steps, progress.epochs)

    def train(self, block: Block, done: Integers, factor: ArrayLike, seed: int) -> Arrays:
        """A step for each batch. `done` counts the steps before each, and `factor` multiplies its rate."""
        numbers = {"factor": factor, "t": done + 1, "averaged": done + (1 - self._progress.averaged_from)}
        numbers |= key_scalars(seed, done)
        if isinstance(self._loss, Objective):
            self.runner.write(self._loss.other_arrays)
        self._by_epoch = {}
        if block.epochs == 1 or not self._keeps_each_epoch:
            return self.runner.run(block, self._settings | numbers)
        changing = self.runner.session_for(block).program.updates
        for name, array in self.start.weights.items():
            if name in changing:
                self._by_epoch[name] = np.empty((block.epochs, *array.shape), self._dtype)
        shown = {name + self._suffix: stack for name, stack in self._by_epoch.items()}
        return self.runner.run(block, self._settings | numbers, EpochStates(after=shown))

    def snapshot_after(self, before: Snapshot, steps: int, epochs: int) -> Snapshot:
        session = self.runner.session
        assert session is not None
        self._progress.engine = self.runner.placement.engine
        read = session.snapshot()
        changing = session.program.updates
        weights = before.weights | {name: read(name + self._suffix) for name in before.weights if name in changing}
        kept = [name for name in changing if self._suffix or name not in weights]
        return Snapshot(
            weights, lambda: {name: read(name) for name in kept}, steps, before.epochs + epochs, self._by_epoch
        )

    def is_current(self, block: Block) -> bool:
        """Whether tracing the step again gives the same program."""
        return self._traces.is_current("training", self._step.program, block.data)

    def follow(self, edited: Arrays) -> None:
        """Take up changes made between epochs: to these weights, and to the optimiser's rates."""
        self._settings = self._step.settings()
        self.runner.write(edited | {name + AVERAGE: array for name, array in edited.items()})
