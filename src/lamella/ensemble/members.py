"""Training one member of a model, as its settings say."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella import nn, optim
from lamella.engines import Placement
from lamella.ensemble.rows import Part, Subset
from lamella.losses import Loss
from lamella.model.calibration import Calibration
from lamella.nn.predictor import BATCH
from lamella.ops import Array
from lamella.optim import schedules
from lamella.recipes.defaults import Settings
from lamella.training import EarlyStopping, History, Run, lbfgs
from lamella.training.checkpoint import MemberCheckpoint

_GATE_RATE, _RAMP_RATE = 3.0, 1.5  # times the rate
_RATE_AFTER_COSINE = 0.1  # for partial_fit, once the schedule has run its course
_FEWEST_PROBED = 8  # rows
_LONGEST_AVERAGE = 200  # steps
_SMALLEST_RATE = 1e-6  # where "adaptive" gives up


@dataclass
class Member:
    net: nn.Sequential
    seed: int
    optimizer: optim.Optimizer | None = field(default=None, repr=False)


class Scaled(Loss):
    """A loss times a constant."""

    def __init__(self, loss: Loss, factor: float) -> None:
        self.loss, self.factor = loss, factor

    def forward(self, output: Array, target: Array) -> Array:
        return self.factor * self.loss.forward(output, target)

    def backward(self, output: Array, target: Array) -> Array:
        return self.factor * self.loss.backward(output, target)

    def baseline(self, target: Array, weight: Array) -> float | None:
        plain = self.loss.baseline(target, weight)
        return plain and self.factor * plain

    def __repr__(self) -> str:
        return f"{self.factor} × {self.loss}"

    def metrics(self, output: Array, target: Array) -> dict[str, Array]:
        return self.loss.metrics(output, target)


class _PerRow(Scaled):
    """The weights have a mean of 1 over all rows, so a batch divides by its rows.

    Dividing by the batch's own weights would shrink a heavy row just when it turns up, the more so in a small batch.
    """

    def __init__(self, loss: Loss) -> None:
        super().__init__(loss, 1.0)

    def mean_gradient(self, output: Array, target: Array, weight: Array = None) -> Array:
        return self.loss.backward(output, target) * (weight * (1 / output.shape[0]))[:, None]


class _InverseScaling(schedules.Schedule):
    """η / (rows seen in earlier epochs + 1)^power"""

    def __init__(self, power: float, rows: int) -> None:
        self.power, self.rows = power, rows

    def factor(self, epoch: NDArray[np.float64], step_length: float, epochs: int) -> Any:
        return (np.floor(epoch) * self.rows + 1) ** -self.power


def _optimizer(s: Settings, net: nn.Sequential, l2: float) -> optim.Optimizer:
    lr = s.learning_rate_init
    shared: dict[str, Any] = {"lr": lr, "weight_decay": s.weight_decay, "l2": l2, "clip_norm": s.clip_norm}
    if isinstance(net[0], nn.TableInput):
        shared["groups"] = [optim.Group("0.gate", lr=_GATE_RATE * lr)]
        shared["groups"] += [optim.Group("0.embedding.ramps", lr=_RAMP_RATE * lr)] * bool(net[0].ranked)
    if s.solver == "sgd":
        return optim.SGD(momentum=s.momentum, nesterov=s.nesterovs_momentum, **shared)
    shared |= {"betas": (s.beta_1, s.beta_2), "eps": s.epsilon}
    if s.solver == "muon":
        return optim.Muon(momentum=s.momentum, nesterov=s.nesterovs_momentum, ns_steps=s.ns_steps, **shared)
    return optim.AdamW(**shared)  # with no weight decay, it is Adam


def _schedule(s: Settings, rows: int, start: int, metric: str, incremental: bool) -> schedules.Schedule:
    if s.learning_rate == "cosine":
        return schedules.Constant(_RATE_AFTER_COSINE) if incremental else schedules.WarmupCosine(start=start)
    if s.learning_rate == "adaptive" and s.n_iter_no_change < math.inf:
        return schedules.ReduceOnPlateau(metric, gamma=0.2, patience=s.n_iter_no_change, min_delta=s.tol)
    return _InverseScaling(s.power_t, rows) if s.learning_rate == "invscaling" else schedules.Constant()


@dataclass
class Lesson:
    """All that one member needs to train, in a form that can travel to another process."""

    member: Member
    settings: Settings
    loss: Loss
    training: Part
    validation: Subset | None
    mean_weight: float  # alpha is relative to the sum of the weights
    weighted: bool
    by_accuracy: bool  # whether accuracy, and not the loss, picks the best epoch
    incremental: bool
    statistics: bool  # one member's speak for all
    threads: int
    on_epoch: Callable[[dict[str, Any]], None]
    checkpoint: Path | None = None

    def learn(self) -> tuple[Member, History]:
        s, member, rows = self.settings, self.member, self.training.count
        if s.solver == "lbfgs":
            return member, self._minimize()
        optimizer = _optimizer(s, member.net, s.alpha / (min(s.batch_size, rows) * self.mean_weight))
        if type(optimizer) is type(member.optimizer) and member.optimizer is not None:
            optimizer.carry_on_from(member.optimizer)
        member.optimizer = optimizer
        stops_early = s.early_stopping and self.validation is not None
        metric = "loss" if not stops_early else "validation_accuracy" if self.by_accuracy else "validation_loss"
        metrics: dict[str, Any] = {}
        if stops_early and s.calibrates and self.validation is not None:
            calibration = Calibration(self.validation.weights())
            metrics = {"calibrated_loss": calibration, "scaling": lambda y, output: calibration.factor}
            metric = "validation_calibrated_loss"
        unwatched = s.early_stopping and not stops_early  # too few rows to hold any out
        patience = 2**62 if s.learning_rate == "adaptive" or unwatched else min(s.n_iter_no_change + 1, 2**62)
        steps = -(-rows // s.batch_size)
        run = Run(
            member.net,
            _PerRow(self.loss) if self.weighted else self.loss,
            optimizer,
            self.training.source(s.batch_size),
            self.validation.source(BATCH) if self.validation else None,
            epochs=1 if self.incremental else s.max_iter,
            seed=member.seed,
            placement=Placement.of(s.engine, self.threads, s.device),
            shuffle=s.shuffle,
            schedule=_schedule(s, rows, optimizer.progress(member.net).epochs, metric, self.incremental),
            average=1 - 1 / min(steps * s.average_epochs, _LONGEST_AVERAGE) if s.average_epochs else None,
            early_stopping=EarlyStopping(metric, patience, s.tol, restore=stops_early),
            metrics=metrics,
            callbacks=[self._after_epoch],
            statistics=self.statistics and rows >= _FEWEST_PROBED,
            checkpoint=MemberCheckpoint(self.checkpoint) if self.checkpoint else None,
            siblings=s.n_members,
            history=History(interface="estimator"),
        )
        history = run.train()
        if metrics:
            (best,) = (record for record in history if record["epoch"] == history.best_epoch)
            for array in member.net[-1].parameters():
                array *= best["validation_scaling"]
        return member, history

    def _after_epoch(self, run: Run) -> None:
        self.on_epoch(run.history[-1])
        if self.settings.learning_rate == "adaptive" and run.history[-1]["lr"] < min(_SMALLEST_RATE, run.optimizer.lr):
            run.stop()

    def _minimize(self) -> History:
        s, net, rows = self.settings, self.member.net, self.training.count
        return lbfgs.minimize(
            net,
            self.loss,
            self.training.source(BATCH),
            l2=s.alpha / (rows * self.mean_weight),
            iterations=s.max_iter,
            evaluations=s.max_fun,
            tolerance=s.tol,
            placement=Placement.of(s.engine, self.threads, s.device),
            on_iteration=self.on_epoch,
        )
