"""From options and rows to a fitted model."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella import losses, nn
from lamella.checks import number, whole
from lamella.data.encoding import Encoder, ImageEncoder, TableEncoder
from lamella.data.moments import Moments
from lamella.data.table import Table, as_input
from lamella.engines import thread_limit
from lamella.estimators.bag import Monitor, learn_all, threads_for
from lamella.estimators.folds import FEWEST_ROWS, held_out
from lamella.estimators.growing import follow_new_rows
from lamella.estimators.members import Lesson, Member, Scaled, Subset
from lamella.estimators.model import ERROR_LEVELS, Model
from lamella.estimators.networks import build_network
from lamella.estimators.options import Options
from lamella.estimators.recipes import Job, Settings
from lamella.estimators.rows import Input, Rows, take
from lamella.estimators.settling import recipe_for, settle
from lamella.estimators.targets import Classes, Quantities, Target, as_targets
from lamella.losses.base import sample_weights
from lamella.training import History
from lamella.training.progress import progress_bar

_KEPT_RECORDS, _KEPT_LOSSES = 20, 1000  # by partial_fit, which may be called without end


@dataclass(frozen=True)
class Examples:
    X: Input
    y: NDArray[Any]
    weight: NDArray[np.float64] | None = None
    groups: NDArray[Any] | None = None

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Examples":
        X = as_input(X)
        rows = X.shape[0]
        if not rows:
            raise ValueError(f"X has no rows (shape={X.shape}).")
        if isinstance(sample_weight, int | float):
            sample_weight = np.full(rows, sample_weight)
        weight = None if sample_weight is None else sample_weights(sample_weight, rows, np.dtype("d"))
        if groups is not None and np.shape(groups := np.asarray(groups)) != (rows,):
            raise ValueError(
                f"groups must have one entry for each of the {rows:,} rows; got shape {groups.shape}."
            )
        return cls(X, as_targets(y, rows), weight, groups)

    def take(self, rows: Any) -> "Examples":
        others = (None if part is None else part[rows] for part in (self.weight, self.groups))
        return Examples(take(self.X, rows), self.y[rows], *others)


def fit_model(
    options: Options,
    classifies: bool,
    examples: Examples,
    validation: Examples | None = None,
    *,
    previous: Model | None = None,
    incremental: bool = False,
    classes: Any = None,
    on_start: Callable[[Model], None] | None = None,
    on_epoch: Callable[[dict[str, Any]], None] | None = None,
    checkpoints: Path | None = None,
) -> Model:
    """A new model, or a copy of `previous` trained further. With `incremental`, for one epoch on all rows."""
    options = Options(**options._values())
    target = previous.target if previous else _new_target(options, classifies, examples.y, classes)
    examples = _weighted(examples, target, options.class_weight, incremental)
    job = Job(len(examples.y), examples.X.shape[1:], classifies)
    recipe = (
        previous.settings.recipe if previous else recipe_for(options, len(job.row_shape) > 1, incremental)
    )
    settings = settle(options, recipe, job, previous.adapts and incremental if previous else incremental)
    if incremental and (settings.solver == "lbfgs" or (settings.early_stopping and previous is None)):
        raise ValueError(
            "partial_fit cannot begin with solver='lbfgs' or early_stopping=True: it sees one batch."
        )
    seed = previous.seed if previous else _seed(options.random_state)
    count = len(previous.members) if previous else settings.n_members
    masks = [] if incremental or validation else _held_out(settings, target, examples, count, seed)
    if previous is None:
        seen = examples.take(~masks[0]) if len(masks) == 1 and isinstance(examples.X, Table) else examples
        model = _new_model(options, settings, target, seen, seed, incremental)
    else:
        model = _continued(previous, options, settings, examples)
    if on_start:
        on_start(model)
    _train(model, examples, validation, masks, incremental, on_epoch, checkpoints)
    return model


def _seed(random_state: Any) -> int:
    if random_state is None:
        return int(np.random.randint(2**31))  # as in scikit-learn, np.random.seed then fixes it
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return whole("random_state", random_state, 0)


def _new_target(options: Options, classifies: bool, y: NDArray[Any], classes: Any) -> Target:
    return Classes.of(y, classes) if classifies else Quantities.of(y, counts=options.loss == "poisson")


def _weighted(examples: Examples, target: Target, class_weight: Any, incremental: bool) -> Examples:
    """Class weights go into the rows' weights, and rows that weigh nothing go."""
    weight = examples.weight
    if class_weight is not None and isinstance(target, Classes):
        if target.multilabel:
            raise ValueError("class_weight needs one label a row. For multilabel targets, use sample_weight.")
        labels = target.labels.tolist()
        if isinstance(class_weight, dict) and set(class_weight) <= set(labels):
            by_class = np.array([number("A class weight", class_weight.get(label, 1.0)) for label in labels])
        elif class_weight == "balanced" and not incremental:
            by_class = 1 / np.maximum(len(labels) * target.naive(examples.y, weight), 1e-300)
        else:
            allowed = "a dictionary" if incremental else "'balanced', or a dictionary"
            raise ValueError(
                f"class_weight must be {allowed} whose keys are among {labels[:20]}; got {class_weight!r}."
            )
        weight = by_class[target.codes(examples.y)] * (1 if weight is None else weight)
    if weight is not None and not weight.any():
        raise ValueError("Every sample weight is zero, so there is nothing to learn from.")
    examples = replace(examples, weight=weight)
    return examples if weight is None or weight.all() else examples.take(weight > 0)


def _held_out(
    s: Settings, target: Target, examples: Examples, members: int, seed: int
) -> list[NDArray[np.bool_]]:
    if not (s.early_stopping or s.holds_out) or not s.validation_fraction or len(examples.y) < FEWEST_ROWS:
        return []
    classes = target.codes(examples.y) if isinstance(target, Classes) and not target.multilabel else None
    return held_out(len(examples.y), members, s.validation_fraction, seed, classes, examples.groups)


def _categorical_positions(wanted: Any, table: Table) -> set[int]:
    items = [] if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    if len(items) == table.shape[1] and all(isinstance(item, bool | np.bool_) for item in items):
        return set(np.flatnonzero(items).tolist())
    positions = set()
    for item in items:
        position = table.find(item) if isinstance(item, str) else item
        if position not in range(table.shape[1]) or isinstance(position, bool):
            raise ValueError(f"categorical_features names {item!r}, which is not a column of X.")
        positions.add(int(position or 0))
    return positions


def _new_encoder(s: Settings, X: Input, incremental: bool) -> Encoder:
    if isinstance(X, Table) and s.recipe != "image":
        categorical = _categorical_positions(s.categorical_features, X)
        return TableEncoder.fit(X, s.recipe == "table" and not incremental, categorical)
    if s.recipe == "table" or s.categorical_features is not None:
        raise ValueError(
            "The table recipe and categorical_features are for tables. Flatten the images first."
        )
    return ImageEncoder.fit(ImageEncoder(X.shape[1:], 1.0).transform(X))


def _new_model(
    options: Options, s: Settings, target: Target, examples: Examples, seed: int, incremental: bool
) -> Model:
    encoder = _new_encoder(s, examples.X, incremental)
    if isinstance(target, Quantities):
        target = replace(target, moments=Moments.of(target.matrix(examples.y)))
    seeds = np.random.SeedSequence(seed).generate_state(s.n_members).tolist()
    members = [Member(build_network(s, encoder, target.outputs), member_seed) for member_seed in seeds]
    return Model(
        options, s, encoder, target, members, seed, target.naive(examples.y, examples.weight), incremental
    )


def _continued(previous: Model, options: Options, s: Settings, examples: Examples) -> Model:
    """A copy, so that a failure leaves the model as it was."""
    fixed = ("hidden_layer_sizes", "activation", "normalization", "residual", "dropout", "n_members", "loss")
    for name in (*fixed, "recipe", "categorical_features"):
        if not np.array_equal(getattr(options, name), getattr(previous.options, name)):
            raise ValueError(
                f"{name} cannot change while training continues. Fit afresh, with warm_start=False."
            )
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


def _train(
    model: Model,
    examples: Examples,
    validation: Examples | None,
    masks: list[NDArray[np.bool_]],
    incremental: bool,
    on_epoch: Callable[[dict[str, Any]], None] | None,
    checkpoints: Path | None,
) -> None:
    s, count, target = model.settings, len(model.members), model.target
    mean_weight = 1.0 if examples.weight is None else float(examples.weight.mean())
    weight = None if examples.weight is None else examples.weight / mean_weight
    rows = Rows(model.encoder, examples.X, target.encode(examples.y), weight, quiet=not model.rows_seen)
    subsets: list[Subset | None] = [(rows, np.flatnonzero(m)) if m.any() else None for m in masks] or [
        None
    ] * count
    if validation is not None:
        validation = _weighted(validation, target, s.class_weight, incremental)
        own = Rows(model.encoder, validation.X, target.encode(validation.y), validation.weight, quiet=False)
        subsets = [(own, np.arange(own.count))] * count
    cores = thread_limit(s.n_jobs)
    with progress_bar(count * s.max_iter, bool(s.verbose) and not incremental) as advance:
        monitor = Monitor([listener for listener in (advance, on_epoch) if listener])
        lessons = [
            Lesson(
                member,
                s,
                _loss(model),
                (rows, np.flatnonzero(~masks[i]) if masks else np.arange(rows.count)),
                subsets[i],
                mean_weight,
                by_accuracy=s.recipe == "plain" and isinstance(target, Classes),
                incremental=incremental,
                threads=threads_for(i, count, cores),
                on_epoch=monitor,
                checkpoint=checkpoints and checkpoints / f"member-{i + 1}",
            )
            for i, member in enumerate(model.members)
        ]
        results = learn_all(lessons, cores, monitor)
    model.members = [member for member, _ in results]
    _record(model, History.mean([history for _, history in results]), incremental)
    model.rows_seen += len(lessons[0].training[1]) * len(results[0][1])
    if not incremental:
        _score_held_out(model, validation or examples, subsets)


def _record(model: Model, history: History, incremental: bool) -> None:
    """Add this call's epochs to those before, which a model loaded from a file numbers on from."""
    shift = model.history[-1]["epoch"] + 1 - history[0]["epoch"] if model.history.records else 0
    records = model.history.records + [record | {"epoch": record["epoch"] + shift} for record in history]
    curve = np.append(model.loss_curve, history["loss"]).astype(np.float32)
    model.history = replace(history, records=records[-_KEPT_RECORDS:] if incremental else records)
    model.history.best_epoch = history.best_epoch and history.best_epoch + shift
    model.loss_curve = curve[-_KEPT_LOSSES:] if incremental else curve


def _score_held_out(model: Model, examples: Examples, subsets: list[Subset | None]) -> None:
    """Each row is predicted by the members that did not train on it."""
    total, votes = (
        np.zeros((len(examples.y) if any(subsets) else 0, len(model.naive))),
        np.zeros(len(examples.y)),
    )
    for member, subset in zip(model.members, subsets, strict=True):
        if subset is not None:
            nets: list[nn.Layer] = [member.net]
            total[subset[1]] += np.concatenate(
                [model.mean_over(nets, x) for x in subset[0].inputs(subset[1])]
            )
            votes[subset[1]] += 1
    scored = np.flatnonzero(votes)
    model.validation, model.baseline, model.errors, model.validation_rows = None, None, None, len(scored)
    if len(scored):
        y, predicted = examples.y[scored], total[scored] / votes[scored, None]
        weight = None if examples.weight is None else examples.weight[scored]
        model.validation, model.baseline = model.scores(y, predicted, weight)
        if isinstance(model.target, Quantities):
            model.errors = np.quantile(np.abs(model.target.matrix(y) - predicted), ERROR_LEVELS, axis=0)
