"""From options and rows to a fitted model."""

import copy
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella import losses
from lamella.checks import check_int
from lamella.ensemble.bag import EpochListeners, learn_all
from lamella.ensemble.examples import Examples, class_weights, weighted
from lamella.ensemble.folds import FEWEST_ROWS, held_out
from lamella.ensemble.members import Lesson, Member, Scaled
from lamella.ensemble.partial_fit import follow_new_rows
from lamella.ensemble.rows import Input, Part, Rows, Subset
from lamella.ensemble.shards import Shards
from lamella.features.encoder import Encoder, TableEncoder
from lamella.features.images import ImageEncoder
from lamella.model.model import Model
from lamella.model.targets import Classes, Quantities, Target
from lamella.recipes.defaults import DataSummary, Settings
from lamella.recipes.networks import build_network
from lamella.recipes.options import Options, same
from lamella.recipes.resolve import recipe_for, settle
from lamella.resources import thread_limit
from lamella.table.table import Table
from lamella.training import History
from lamella.training.progress import progress_bar

_KEPT_RECORDS, _KEPT_LOSSES = 20, 1000  # by partial_fit, which may be called without end
_WEIGHT_MEMORY = 10_000  # rows


def fit_model(
    options: Options,
    classifies: bool,
    examples: Examples,
    validation: Examples | None = None,
    *,
    previous: Model | None = None,
    incremental: bool = False,
    classes: Any = None,
    defaults: dict[str, Any] | None = None,
    on_start: Callable[[Model], None] | None = None,
    on_epoch: Callable[[dict[str, Any]], None] | None = None,
    checkpoints: Path | None = None,
) -> Model:
    """A new model, or a copy of `previous` trained further. With `incremental`, for one epoch on all rows."""
    options = Options(**options._values())
    target = previous.target if previous else _new_target(options, classifies, examples.y, classes)
    by_class = class_weights(options.class_weight, target, examples, incremental)
    examples, validation = (weighted(examples, target, by_class), validation and weighted(validation, target, by_class))
    if not len(examples.y):
        raise ValueError("Every row's class has a weight of zero, so there is nothing to learn from.")
    job = DataSummary(examples.stream.rows if examples.stream else len(examples.y), examples.X.shape[1:], classifies)
    recipe = previous.settings.recipe if previous else recipe_for(options, len(job.row_shape) > 1, incremental)
    settings = settle(options, recipe, job, previous.adapts and incremental if previous else incremental, defaults)
    if incremental and (settings.solver == "lbfgs" or (settings.early_stopping and previous is None)):
        raise ValueError("partial_fit cannot begin with solver='lbfgs' or early_stopping=True: it sees one batch.")
    seed = previous.seed if previous else _seed(options.random_state)
    count = len(previous.members) if previous else settings.n_members
    masks = (
        [] if incremental or validation or examples.stream else held_out_masks(settings, target, examples, count, seed)
    )
    if previous is None:
        seen = ~masks[0] if len(masks) == 1 else slice(None)  # each row of a bag trains some member
        model = _new_model(options, settings, target, examples, seen, seed, incremental)
    else:
        model = _continued(previous, options, settings, examples)
    if on_start:
        on_start(model)
    model.mean_weight = _mean_weight(model, examples, incremental)
    training, held_out = _parts(model, examples, validation, masks, by_class)
    _train(model, training, held_out, examples.weight is not None, incremental, on_epoch, checkpoints)
    # Rows are truly held out only if every earlier call held out the same ones.
    split = zlib.crc32(b"".join(part.tobytes() for part in (target.encode(examples.y), *masks)))
    model.split = split if previous is None or previous.split == split else None
    unseen = validation is not None or (model.split is not None and not incremental)
    model.score_held_out(validation or examples, held_out if unseen else [None] * count)
    return model


def _seed(random_state: Any) -> int:
    if random_state is None:
        return int(np.random.randint(2**31))  # as in scikit-learn, np.random.seed then fixes it
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return check_int("random_state", random_state, 0)


def _new_target(options: Options, classifies: bool, y: NDArray[Any], classes: Any) -> Target:
    return Classes.of(y, classes) if classifies else Quantities.of(y, options.loss)


def held_out_masks(s: Settings, target: Target, examples: Examples, members: int, seed: int) -> list[NDArray[np.bool_]]:
    if not (s.early_stopping or s.holds_out) or not s.validation_fraction or len(examples.y) < FEWEST_ROWS:
        return []
    classes = target.codes(examples.y) if isinstance(target, Classes) and not target.multilabel else None
    return held_out(len(examples.y), members, s.validation_fraction, seed, classes, examples.groups)


def _positions(option: str, wanted: Any, table: Table) -> set[int]:
    items = [] if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    if len(items) == table.shape[1] and all(isinstance(item, bool | np.bool_) for item in items):
        return set(np.flatnonzero(items).tolist())
    positions = set()
    for item in items:
        is_position = not isinstance(item, str) and (item in range(table.shape[1]) or not table.names)
        position = item if is_position else table.find(str(item))
        if position not in range(table.shape[1]) or isinstance(position, bool):
            raise ValueError(f"{option} names {item!r}, which is not a column of X.")
        positions.add(int(position or 0))
    return positions


def _new_encoder(s: Settings, X: Input, seen: Any, incremental: bool) -> Encoder:
    if isinstance(X, Table) and s.recipe != "image":
        categorical, ignored = (_positions(o, getattr(s, o), X) for o in ("categorical_features", "ignored_features"))
        return TableEncoder.fit(X, s.recipe == "table" and not incremental, categorical, ignored, seen, incremental)
    if s.recipe == "table" or s.categorical_features is not None or s.ignored_features is not None:
        raise ValueError("The table recipe, and options that name columns, are for tables. Flatten the images first.")
    return ImageEncoder.fit(X)


def _new_model(
    options: Options, s: Settings, target: Target, examples: Examples, seen: Any, seed: int, incremental: bool
) -> Model:
    encoder = _new_encoder(s, examples.X, seen, incremental)
    if isinstance(target, Quantities):
        target = replace(target, moments=target.moments_of(examples.y[seen]))
    seeds = np.random.SeedSequence(seed).generate_state(s.n_members).tolist()
    members = [
        Member(build_network(s, encoder, target.outputs).initialize(seed=member_seed), member_seed)
        for member_seed in seeds
    ]
    return Model(options, s, encoder, target, members, seed, target.naive(examples.y, examples.weight), incremental)


def _continued(previous: Model, options: Options, s: Settings, examples: Examples) -> Model:
    """A copy, so that a failure leaves the model as it was."""
    fixed = ("hidden_layer_sizes", "activation", "normalization", "residual", "dropout", "n_members", "loss")
    for name in (*fixed, "recipe", "categorical_features", "ignored_features"):
        if not same(getattr(options, name), getattr(previous.options, name)):
            raise ValueError(f"{name} cannot change while training continues. Fit afresh, with warm_start=False.")
    model = replace(previous, options=options, settings=s, members=copy.deepcopy(previous.members))
    s.n_members, s.shift = len(model.members), previous.settings.shift
    if model.adapts:
        follow_new_rows(model, examples.X, examples.y)
    return model


def _loss(model: Model) -> losses.Loss:
    loss = model.target.loss(model.settings)
    if model.settings.recipe != "plain" or isinstance(loss, losses.CrossEntropy):
        return loss
    # scikit-learn's rates and penalties are for a sum over the outputs, and for half the squared error.
    return Scaled(loss, model.target.outputs * (0.5 if isinstance(loss, losses.MSE) else 1))


def _mean_weight(model: Model, examples: Examples, incremental: bool) -> float:
    """For partial_fit, over all the rows so far. A small batch's own mean would undo the weight of a rare class."""
    mean = 1.0 if examples.weight is None else float(examples.weight.mean())
    if not (incremental and model.mean_weight):
        return mean
    share = len(examples.y) / (min(model.rows_seen, _WEIGHT_MEMORY) + len(examples.y))
    return model.mean_weight + share * (mean - model.mean_weight)


def _encoded(model: Model, examples: Examples, quiet: bool) -> Rows:
    weight = None if examples.weight is None else examples.weight / model.mean_weight
    return Rows(model.encoder, examples.X, model.target.encode(examples.y), weight, quiet)


def _parts(
    model: Model,
    examples: Examples,
    validation: Examples | None,
    masks: list[NDArray[np.bool_]],
    by_class: NDArray[np.float64] | None,
) -> tuple[Sequence[Part], Sequence[Subset | None]]:
    """For each member, the rows to train on and the rows to hold out."""
    count, held_out = len(model.members), None
    if validation is not None:
        held_out = Subset(_encoded(model, validation, quiet=False), np.arange(len(validation.y)))
    if examples.stream is not None:
        chunks = (weighted(chunk, model.target, by_class) for chunk in examples.stream.chunks())
        encoded = (_encoded(model, chunk, True).data for chunk in chunks if len(chunk.y))
        return [Shards(encoded, examples.stream.rows, examples.stream.folder, model.seed)] * count, [held_out] * count
    rows = _encoded(model, examples, quiet=not model.rows_seen)  # a new model has said what it could not read
    if not masks:
        return [Subset(rows, np.arange(rows.count))] * count, [held_out] * count
    training = [Subset(rows, np.flatnonzero(~mask)) for mask in masks]
    return training, [Subset(rows, np.flatnonzero(mask)) if mask.any() else None for mask in masks]


def _train(
    model: Model,
    training: Sequence[Part],
    held_out: Sequence[Subset | None],
    weighted: bool,
    incremental: bool,
    on_epoch: Callable[[dict[str, Any]], None] | None,
    checkpoints: Path | None,
) -> None:
    s, count, target = model.settings, len(model.members), model.target
    cores = thread_limit(s.n_jobs) if s.device == "cpu" else 1  # on a GPU, members take turns
    with progress_bar(count * s.max_iter, bool(s.verbose) and not incremental) as advance:
        monitor = EpochListeners([listener for listener in (advance, on_epoch) if listener])
        lessons = [
            Lesson(
                member,
                s,
                _loss(model),
                training[i],
                held_out[i],
                model.mean_weight,
                weighted,
                by_accuracy=s.recipe == "plain" and isinstance(target, Classes),
                incremental=incremental,
                statistics=i == 0,
                threads=max(1, cores // count),  # a thread each needs no barrier
                on_epoch=monitor,
                checkpoint=checkpoints and checkpoints / f"member-{i + 1}",
            )
            for i, member in enumerate(model.members)
        ]
        results = learn_all(lessons, cores, monitor)
    model.members = [member for member, _ in results]
    _record(model, History.mean([history for _, history in results]), incremental)
    model.rows_seen += training[0].count * len(results[0][1])


def _record(model: Model, history: History, incremental: bool) -> None:
    """Add this call's epochs to those before, which a model loaded from a file numbers on from."""
    shift = model.history[-1]["epoch"] + 1 - history[0]["epoch"] if model.history.records else 0
    records = model.history.records + [record | {"epoch": record["epoch"] + shift} for record in history]
    curve = np.concatenate([model.loss_curve, history["loss"]]).astype(np.float32)
    model.history = replace(history, records=records[-_KEPT_RECORDS:] if incremental else records)
    model.history.interface = "estimator"
    model.history.best_epoch = history.best_epoch and history.best_epoch + shift
    model.loss_curve = curve[-_KEPT_LOSSES:] if incremental else curve
