"""Training one member, as its recipe says."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lamella.engines import Placement
from lamella.ensemble.rows import Part, Subset
from lamella.model.heads import Head
from lamella.model.member import HeldOutPredictions, Member
from lamella.nn.predictor import BATCH
from lamella.recipes.optimizers import PerRow, loss_for, optimizer_for, schedule_for
from lamella.training import EarlyStopping, History, Run, lbfgs
from lamella.training.checkpoint import MemberCheckpoint
from lamella.training.traces import Traces
from lamella.training.validator import Metric

Record = dict[str, Any]  # one epoch's line of a history

_FEWEST_PROBED = 8  # rows
_LONGEST_AVERAGE = 200  # steps
_SMALLEST_RATE = 1e-6  # "adaptive" gives up here.
_NEVER = 2**62


@dataclass(frozen=True)
class MemberTask:
    """All that one member needs to train, in a form that can travel to another process."""

    member: Member
    head: Head
    training: Part
    held_out: Subset | None
    weighted: bool
    mean_weight: float  # `alpha` is relative to the sum of the weights.
    placement: Placement
    statistics: bool  # One member's speak for all.
    on_epoch: Callable[[Record], None]
    checkpoint: Path | None
    traces: Traces


def train_member(task: MemberTask) -> tuple[Member, History]:
    """The member is trained in place, and returned with its predictions for the rows that it held out."""
    member = task.member
    history = _minimize(task) if member.recipe.solver.name == "lbfgs" else _descend(task)
    member.held_out = None
    if task.held_out is not None:
        outputs = np.concatenate([member.net(x) for x in task.held_out.inputs()]).astype(np.float64)
        member.held_out = HeldOutPredictions(
            task.held_out.numbers, task.head.finish(task.head.decode(outputs)), member.weight
        )
    return member, history


def _early_stopping(task: MemberTask) -> tuple[EarlyStopping, str, dict[str, Metric]]:
    """The rule, the column of the history that it watches, and the metrics that give that column."""
    recipe = task.member.recipe
    stopping = recipe.stopping
    watches = stopping.early and task.held_out is not None
    column = f"validation_{stopping.metric}" if watches else "loss"
    metrics: dict[str, Metric] = {}
    if column == "validation_calibrated_loss" and task.held_out is not None:
        if calibration := task.head.calibration(task.held_out.weights()):
            metrics = {"calibrated_loss": calibration, "scaling": lambda y, output: calibration.factor}
        else:
            column = "validation_loss"
    too_few_rows = stopping.early and not watches
    is_endless = recipe.solver.schedule == "adaptive" or too_few_rows or stopping.patience == math.inf
    patience = _NEVER if is_endless else int(stopping.patience) + 1
    return EarlyStopping(column, patience, stopping.tolerance, restore=watches), column, metrics


def _descend(task: MemberTask) -> History:
    member = task.member
    rows = task.training.count
    recipe = member.recipe
    solver = member.recipe.solver
    optimizer = optimizer_for(solver, member.net, l2=solver.alpha / (min(solver.batch_size, rows) * task.mean_weight))
    if member.optimizer is not None and type(optimizer) is type(member.optimizer):
        optimizer.carry_on_from(member.optimizer)
    member.optimizer = optimizer
    loss = loss_for(recipe, task.head.loss(recipe), task.head.width)
    early_stopping, column, metrics = _early_stopping(task)
    averaged_steps = min(math.ceil(rows / solver.batch_size) * solver.average_epochs, _LONGEST_AVERAGE)

    def give_up_at_a_tiny_rate(run: Run) -> None:
        if run.history[-1]["lr"] < min(_SMALLEST_RATE, optimizer.lr):
            run.stop()

    history = Run(
        member.net,
        PerRow(loss) if task.weighted else loss,
        optimizer,
        task.training.source(solver.batch_size),
        task.held_out.source_for_scoring() if task.held_out else None,
        epochs=solver.epochs,
        seed=member.seed,
        placement=replace(task.placement, precision=solver.precision),
        shuffle=solver.shuffle,
        schedule=schedule_for(recipe, rows, optimizer.progress(member.net).epochs, column),
        average=1 - 1 / averaged_steps if averaged_steps else None,
        early_stopping=early_stopping,
        metrics=metrics,
        callbacks=[give_up_at_a_tiny_rate] if solver.schedule == "adaptive" else [],
        listeners=[task.on_epoch],
        statistics=task.statistics and rows >= _FEWEST_PROBED,
        checkpoint=MemberCheckpoint(task.checkpoint) if task.checkpoint else None,
        siblings=recipe.members,
        traces=task.traces,
        history=History(interface="estimator"),
    ).train()
    if metrics:  # The factor that suited the best epoch goes into the last layer.
        (best,) = (record for record in history if record["epoch"] == history.best_epoch)
        for array in member.net[-1].parameters():
            array *= best["validation_scaling"]
    return history


def _minimize(task: MemberTask) -> History:
    recipe = task.member.recipe
    return lbfgs.minimize(
        task.member.net,
        loss_for(recipe, task.head.loss(recipe), task.head.width),
        task.training.source(BATCH),
        l2=recipe.solver.alpha / (task.training.count * task.mean_weight),
        iterations=recipe.solver.epochs,
        evaluations=recipe.solver.max_fun,
        tolerance=recipe.stopping.tolerance,
        placement=task.placement,
        on_iteration=task.on_epoch,
    )
