"""Training one member, as its recipe says."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lamella.engines import Placement
from lamella.ensemble.encoded import HeldOut, Part
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.selection import Selection
from lamella.model.heads import Head
from lamella.model.member import HeldOutPredictions, Member
from lamella.nn.predictor import BATCH
from lamella.optim import schedules
from lamella.recipes.optimizers import PerRow, loss_for, optimizer_for, schedule_for
from lamella.recipes.recipe import Recipe
from lamella.table.cells import Floats
from lamella.training import EarlyStopping, History, Run, lbfgs
from lamella.training.checkpoint import MemberCheckpoint
from lamella.training.run import Callback
from lamella.training.traces import Traces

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
    data: Prepared
    fold: int
    mean_weight: float  # `alpha` is relative to the sum of the weights.
    placement: Placement
    statistics: bool  # One member's speak for all.
    on_epoch: Callable[[Record], None]
    checkpoint: Path | None
    traces: Traces
    callbacks: Sequence[Callback] = ()
    seconds: float | None = None  # It must be done within so many.


def train_member(task: MemberTask) -> tuple[Member, History]:
    """The member is trained in place, and returned with its predictions for the rows that it held out."""
    member = task.member
    began = time.monotonic()
    training, held_out = task.data.for_member(task.fold)
    if member.recipe.solver.name == "lbfgs":
        history, outputs = _minimize(task, training), None
    else:
        history, outputs = _descend(task, training, held_out, began)
    member.held_out = {}
    if held_out is not None:
        if outputs is None:
            outputs = np.concatenate([member.net(x) for x in held_out.subset.inputs()]).astype(np.float64)
        if task.data.trend is not None:
            outputs = outputs + np.tile(task.data.trend[held_out.numbers], (len(held_out.views), 1))
        views = np.split(task.head.finish(task.head.decode(outputs)), len(held_out.views))
        for names, predicted in zip(held_out.views, views, strict=True):
            member.held_out |= dict.fromkeys(names, HeldOutPredictions(held_out.numbers, predicted))
    if task.placement.cores:
        task.placement.cores.finish_job()
    return member, history


def _early_stopping(recipe: Recipe, watches: bool, calibrates: bool) -> EarlyStopping:
    stopping = recipe.stopping
    metric = "loss" if stopping.metric == "calibrated_loss" and not calibrates else stopping.metric
    too_few_rows = stopping.early and not watches
    is_endless = recipe.solver.schedule == "adaptive" or too_few_rows or stopping.patience == math.inf
    patience = _NEVER if is_endless else int(stopping.patience) + 1
    return EarlyStopping(f"validation_{metric}" if watches else "loss", patience, stopping.tolerance, restore=watches)


def _keeping_to(deadline: float) -> Callback:
    """A callback that shortens the schedule to the epochs that there is time for, and stops there."""

    def shorten(run: Run) -> None:
        # The first epoch may have had to compile, so the quickest of the last few says how long one takes.
        seconds = min(record["seconds"] for record in run.history[-3:])
        affordable = int((deadline - time.monotonic()) / (1.1 * seconds))
        if len(run.history) == 1 and time.monotonic() + seconds / 4 < deadline:
            return
        if affordable < 1:
            run.stop()
        elif isinstance(run.schedule, schedules.WarmupCosine):
            last = run.schedule.start + run.epochs
            run.schedule.epochs = min(run.history[-1]["epoch"] + affordable, last)

    return shorten


def _descend(task: MemberTask, training: Part, held_out: HeldOut | None, began: float) -> tuple[History, Floats | None]:
    """The history, and if choosing the epoch could flatter them, honest outputs for the held-out rows."""
    member = task.member
    rows = training.count
    recipe = member.recipe
    solver = recipe.solver
    optimizer = optimizer_for(solver, member.net, l2=solver.alpha / (min(solver.batch_size, rows) * task.mean_weight))
    if member.optimizer is not None and type(optimizer) is type(member.optimizer):
        optimizer.carry_on_from(member.optimizer)
    member.optimizer = optimizer
    loss = loss_for(recipe, task.head.loss(recipe), task.head.width)
    watched = held_out if recipe.stopping.early else None
    calibration = None
    if watched and recipe.stopping.metric == "calibrated_loss":
        calibration = task.head.calibration(watched.subset.weights())
    parts = watched.parts if watched and recipe.name != "plain" else None  # That recipe scores as scikit-learn does.
    selection = None
    if watched and (calibration or parts is not None):
        selection = Selection(watched.subset, parts, task.head.width, loss, calibration)
    early_stopping = _early_stopping(recipe, watched is not None, calibration is not None)
    averaged_steps = min(math.ceil(rows / solver.batch_size) * solver.average_epochs, _LONGEST_AVERAGE)

    def give_up_at_a_tiny_rate(run: Run) -> None:
        if run.history[-1]["lr"] < min(_SMALLEST_RATE, optimizer.lr):
            run.stop()

    callbacks = list(task.callbacks)
    if solver.schedule == "adaptive":
        callbacks.append(give_up_at_a_tiny_rate)
    if task.seconds is not None:
        callbacks.append(_keeping_to(began + task.seconds))
    history = Run(
        member.net,
        PerRow(loss) if task.data.weighted else loss,
        optimizer,
        training.source(solver.batch_size),
        held_out.subset.source_for_scoring() if held_out else None,
        epochs=solver.epochs,
        seed=member.seed,
        placement=replace(task.placement, precision=solver.precision),
        shuffle=solver.shuffle,
        schedule=schedule_for(recipe, rows, optimizer.progress(member.net).epochs, early_stopping.best_metric.metric),
        average=1 - 1 / averaged_steps if averaged_steps else None,
        early_stopping=early_stopping,
        observer=selection,
        callbacks=callbacks,
        listeners=[task.on_epoch],
        statistics=task.statistics and rows >= _FEWEST_PROBED,
        checkpoint=MemberCheckpoint(task.checkpoint) if task.checkpoint else None,
        siblings=recipe.members,
        traces=task.traces,
        history=History(interface="estimator"),
    ).train()
    if calibration:  # The factor that suited the best epoch goes into the last layer.
        (best,) = (record for record in history if record["epoch"] == history.best_epoch)
        for array in member.net[-1].parameters():
            array *= best["validation_scaling"]
    return history, selection.outputs() if selection else None


def _minimize(task: MemberTask, training: Part) -> History:
    recipe = task.member.recipe
    return lbfgs.minimize(
        task.member.net,
        loss_for(recipe, task.head.loss(recipe), task.head.width),
        training.source(BATCH),
        l2=recipe.solver.alpha / (training.count * task.mean_weight),
        iterations=recipe.solver.epochs,
        evaluations=recipe.solver.max_fun,
        tolerance=recipe.stopping.tolerance,
        placement=task.placement,
        on_iteration=task.on_epoch,
    )
