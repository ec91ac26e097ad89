"""Training one member, as its recipe says."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lamella import nn
from lamella.engines import Placement
from lamella.ensemble.encoded import Part, Watched
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.selection import Selection
from lamella.hints import Floats, Record
from lamella.model.heads import Head
from lamella.model.member import Member
from lamella.nn.predictor import BATCH
from lamella.optim import schedules
from lamella.recipes.optimizers import PerRow, loss_for, optimizer_for, schedule_for
from lamella.recipes.recipe import Recipe
from lamella.training import EarlyStopping, History, Run, lbfgs
from lamella.training.checkpoint import MemberCheckpoint
from lamella.training.run import Callback
from lamella.training.sources import Until
from lamella.training.traces import Traces

_FEWEST_PROBED = 8  # rows
_LONGEST_AVERAGE = 200  # steps
_SMALLEST_RATE = 1e-6  # "adaptive" gives up here.
_LONG_EPOCH = 50_000  # rows. A time limit may end such an epoch early.
_NEVER = 2**62


@dataclass(frozen=True)
class MemberTask:
    """All that one member needs to train, in a form that can travel to another process."""

    member: Member
    head: Head
    data: Prepared
    fold: int
    placement: Placement
    statistics: bool  # One member's speak for all.
    on_epoch: Callable[[Record], None]
    checkpoint: Path | None
    traces: Traces
    callbacks: Sequence[Callback] = ()
    seconds: float | None = None  # It must be done within so many.


@dataclass(frozen=True)
class Trained:
    member: Member
    history: History
    outputs: Floats | None  # its raw outputs for the rows that it held out


def train_member(task: MemberTask) -> Trained:
    """The member's network is trained in place."""
    began = time.monotonic()
    training = task.data.trained_on_by(task.fold)
    held_out = task.data.watched_by(task.fold)
    if task.member.recipe.solver.name == "lbfgs":
        trained = Trained(task.member, _minimize(task, training), None)
    else:
        trained = _descend(task, training, held_out, began)
    if held_out is not None and trained.outputs is None:
        trained = replace(trained, outputs=held_out.subset.outputs(trained.member.net))
    if task.placement.cores:
        task.placement.cores.finish_job()
    return trained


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


def _descend(task: MemberTask, training: Part, held_out: Watched | None, began: float) -> Trained:
    """It has outputs only where choosing the epoch could flatter the network's own."""
    member = task.member
    rows = training.count
    recipe = member.recipe
    solver = recipe.solver
    l2 = solver.alpha / (
        min(solver.batch_size, rows) * task.data.mean_weight
    )  # It is relative to the sum of the weights.
    optimizer = optimizer_for(solver, member.net, l2)
    if member.optimizer is not None and type(optimizer) is type(member.optimizer):
        optimizer.carry_on_from(member.optimizer)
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
    source = training.source(solver.batch_size)
    history = Run(
        member.net,
        PerRow(loss) if task.data.is_weighted else loss,
        optimizer,
        source if task.seconds is None or rows < _LONG_EPOCH else Until(source, began + task.seconds),
        held_out.subset.source_for_scoring() if held_out else None,
        epochs=solver.epochs,
        seed=member.seed,
        placement=replace(task.placement, precision=solver.precision, seconds=task.seconds),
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
    if calibration:  # The factor that suited the best epoch goes into the weights that give the outputs.
        (best,) = (record for record in history if record["epoch"] == history.best_epoch)
        wide = [member.net.wide] if isinstance(member.net, nn.WideAndDeep) else []
        for array in [*member.net[-1].parameters(), *wide]:
            array *= best["validation_scaling"]
    return Trained(replace(member, optimizer=optimizer), history, selection.outputs() if selection else None)


def _minimize(task: MemberTask, training: Part) -> History:
    recipe = task.member.recipe
    return lbfgs.minimize(
        task.member.net,
        loss_for(recipe, task.head.loss(recipe), task.head.width),
        training.source(BATCH),
        l2=recipe.solver.alpha / (training.count * task.data.mean_weight),
        iterations=recipe.solver.epochs,
        evaluations=recipe.solver.max_fun,
        tolerance=recipe.stopping.tolerance,
        placement=task.placement,
        on_iteration=task.on_epoch,
    )
