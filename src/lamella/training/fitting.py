"""`lamella.fit`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import UnionType
from typing import Any

from numpy.typing import ArrayLike

from lamella.checks import check_float, check_int
from lamella.engines import Placement
from lamella.engines.torch.ranks import launched
from lamella.hints import Given
from lamella.losses import Loss
from lamella.nn import Layer
from lamella.nn.inputs import Inputs
from lamella.nn.predictor import BATCH, dense_batch
from lamella.ops import Array
from lamella.optim import Optimizer
from lamella.optim.schedules import Schedule
from lamella.seeds import fresh_seed
from lamella.training.changes import Rereading, Sources
from lamella.training.checkpoint import Checkpoint
from lamella.training.history import History
from lamella.training.objective import Objective
from lamella.training.progress import progress_bar
from lamella.training.run import Callback, Run
from lamella.training.sources import Checker, InMemory, Source, source
from lamella.training.stopping import EarlyStopping
from lamella.training.validator import Metric


def fit(
    net: Layer,
    X: Given,
    y: Given = None,
    *,
    optimizer: Optimizer,
    loss: Loss | None = None,
    objective: Callable[[Inputs, Inputs], Array] | None = None,
    epochs: int = 10,
    batch_size: int | None = 256,
    validation: Given = None,
    sample_weight: ArrayLike | None = None,
    schedule: Schedule | None = None,
    early_stopping: EarlyStopping | None = None,
    average: float | None = None,
    metrics: Mapping[str, Metric] | None = None,
    callbacks: Sequence[Callback] = (),
    checkpoint: str | Path | None = None,
    statistics: bool = True,
    shuffle: bool = True,
    seed: int | None = None,
    engine: str = "auto",
    precision: str = "float32",
    device: str = "cpu",
    threads: int | None = None,
    distributed: bool | None = None,
    progress: bool | None = None,
) -> History:
    """Train `net` in place. Called again with the same network and optimiser, it carries on.

    Args:
        X, y: Arrays with a row for each example. With no `y`, `X` is a data set whose items are
            (x, y) or (x, y, weight), or a source of such batches that can be iterated again.
        objective: In place of `loss`, a function of (net, batch) that gives one number with `lamella.ops`,
            or a dictionary of that "loss" and of other numbers for the history.
            `X` is then a dictionary of arrays, as is `validation`, and `batch` holds some of their rows.
        batch_size: None for all the rows at once. The last, shorter batch is trained on too.
        validation: (X, y), (X, y, weight), a data set or a source of batches; scored after each epoch.
        average: Keep a running average of the weights, with this decay for each step (such as 0.99).
            Validation scores the average, and the network ends with it.
        metrics: Functions of (targets, outputs), computed on the validation rows.
        callbacks: Functions of the `Run`, called after each epoch. What they change takes effect from the next.
            One that has a `finish` method gets the run there too, at the end.
        checkpoint: A file to save the run in every few seconds. If it holds an unfinished run of this
            very job, the run goes on from it.
        statistics: Whether to record each layer's statistics, which `history.diagnose()` needs.
        seed: Decides the shuffles, the dropout masks, and any weights not yet read or set. By default, a fresh one
            is drawn, which `history.seed` gives.
        engine: "native", "numpy" or "torch". "auto" takes torch for a GPU or several processes, and
            NumPy where the job is too small to repay compiling, and its code is not in the cache.
        precision: "bfloat16" rounds the operands of training's matrix products to 8 significant bits, where
            the engine can. "auto" does so on a CPU where that is faster.
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where there is one.
        distributed: Whether to share each batch among processes; by default, under `torchrun`.
        threads: The most that the native engine may use. The result does not depend on it.
        progress: Whether to draw a bar; by default, on a terminal.

    Raises:
        DivergenceError: The loss stopped being finite. The network keeps its last good weights.
    """
    _require("net", net, Layer, "nn.Sequential(...)")
    goal = goal_of(loss, objective)
    _require("optimizer", optimizer, Optimizer, "optim.Adam()")
    _require("schedule", schedule, Schedule | None, "optim.schedules.WarmupCosine()")
    _require("early_stopping", early_stopping, EarlyStopping | None, "lamella.EarlyStopping(patience=10)")
    if metrics and validation is None:
        raise ValueError("Metrics are computed on validation rows; give some as validation=(X, y).")
    batch_size = batch_size if batch_size is None else check_int("batch_size", batch_size)
    if isinstance(goal, Objective) and (y is not None or sample_weight is not None or metrics):
        raise TypeError("An objective takes no y, sample_weight or metrics. Put what it needs in the dictionary X.")

    def read(goal: Loss | Objective) -> Sources:
        if isinstance(goal, Objective):
            rows = InMemory(goal.checked(net, X), batch_size)
            return rows, None if validation is None else InMemory(goal.checked(net, validation), BATCH)
        check = Checker(net, goal)
        return source(X, y, sample_weight, batch_size, check), None if validation is None else _validation(
            validation, check
        )

    sources = training, held_out = read(goal)
    rereading = [Rereading((X, y, sample_weight, validation), read, goal, sources)] if callbacks else []
    placement = Placement.of(engine, threads, device, launched() if distributed is None else distributed, precision)
    run = Run(
        net,
        goal,
        optimizer,
        epochs=check_int("epochs", epochs),
        seed=fresh_seed() if seed is None else check_int("seed", seed, 0),
        is_seeded=seed is not None,
        placement=replace(placement, seconds=math.inf),
        average=average if average is None else check_float("average", average, "[0, 1)"),
        training=training,
        validation=held_out,
        shuffle=shuffle,
        statistics=statistics,
        checkpoint=None if checkpoint is None else Checkpoint(Path(checkpoint)),
        schedule=schedule or Schedule(),
        early_stopping=early_stopping,
        metrics=metrics or {},
        callbacks=[*callbacks, *rereading],
    )
    with progress_bar(epochs, run.is_first and progress) as advance:
        run.listeners = [advance] if advance else []
        run.train()
    for callback in callbacks:
        if hasattr(callback, "finish"):
            callback.finish(run)
    return run.history


def goal_of(loss: Any, objective: Any) -> Loss | Objective:
    if objective is None:
        _require("loss", loss, Loss, "losses.MSE()")
        return loss
    if loss is not None:
        raise TypeError("Give a loss or an objective, not both.")
    return Objective(objective)


def _require(name: str, value: object, kind: type | UnionType, example: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be an object such as {example}; got {value!r}.")


def _validation(rows: Any, check: Checker) -> Source:
    arrays = isinstance(rows, tuple) or (isinstance(rows, list) and rows and hasattr(rows[0], "shape"))
    X, y, weight = (*rows, None, None)[:3] if arrays else (rows, None, None)
    batch_size = dense_batch(X.shape[-1]) if X is not None and hasattr(X, "tocsr") else BATCH
    try:
        return source(X, y, weight, batch_size, check)
    except ValueError as error:
        raise ValueError(f"In the validation rows: {error}") from error
