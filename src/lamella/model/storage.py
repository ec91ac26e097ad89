"""The stored form of a model. Each kind of column, encoder and head lists its own keys."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lamella import nn, schema
from lamella.features.checks.profile import PROFILE
from lamella.features.columns.target_column import TARGET_COLUMN
from lamella.features.encoders.images import ImageEncoder
from lamella.features.encoders.robust import RobustEncoder
from lamella.features.encoders.sparse import SparseEncoder
from lamella.features.encoders.standard import StandardEncoder
from lamella.formats import container
from lamella.formats.networks import UnknownLayerError, build_from_tree, network_tree
from lamella.hints import Stored
from lamella.model.background import IMPORTANCE_SAMPLE
from lamella.model.conformal import SPREAD
from lamella.model.evaluation import Evaluation, Validation
from lamella.model.heads import HEADS
from lamella.model.member import Member
from lamella.model.migrations import upgraded
from lamella.model.model import Model, TrainingRecord
from lamella.model.predictor import Predictor
from lamella.model.provenance import PROVENANCE
from lamella.model.reliability import MISCALIBRATION
from lamella.model.specialists import SPECIALTY
from lamella.model.thresholds import DECISIONS
from lamella.model.trend import TREND
from lamella.recipes.optimizers import optimizer_for
from lamella.recipes.options import Options, option_values
from lamella.recipes.recipe import RECIPE
from lamella.schema import Tree
from lamella.training.checkpoint import PROGRESS
from lamella.training.history import HISTORY

OwnLayers = Iterable[type[nn.Layer]]

_SCORES = schema.mapping(schema.TEXT, schema.NUMBER)
_VALIDATION = {
    "rows": schema.WHOLE,
    "scores": _SCORES,
    "baseline": _SCORES,
    "column": schema.TEXT,
    "naive": schema.TEXT,
    "worsening": schema.NUMBER,
}
_EVALUATION = {
    "constant_prediction": schema.ARRAY,
    "class_weights": schema.optional(schema.ARRAY),
    "validations": schema.mapping(schema.TEXT, schema.record(Validation, _VALIDATION)),
    "spread": schema.optional(SPREAD),
    "decisions": schema.optional(DECISIONS),
    "miscalibration": schema.optional(MISCALIBRATION),
    "profiles": schema.sequence(PROFILE),
}


def _options_tree(options: Options) -> schema.Tree:
    """By their public names. An option that a file lacks takes its default."""

    def plain(value: Any) -> Tree:
        is_collection = isinstance(value, set) or (hasattr(value, "__array__") and np.ndim(value))
        return list(value) if is_collection else value

    return {name: plain(value) for name, value in option_values(options).items()}


def model_schema(layers: OwnLayers = ()) -> schema.Field:
    network = schema.Field(network_tree, lambda tree: build_from_tree(tree, layers))
    member = {
        "network": network.held_in("net"),
        "recipe": RECIPE,
        "seed": schema.WHOLE,
        "weight": schema.NUMBER,
        "setting": schema.TEXT,
    }
    predictor = {
        "encoder": schema.one_of([RobustEncoder, StandardEncoder, SparseEncoder, ImageEncoder]),
        "head": schema.one_of(HEADS),
        "members": schema.sequence(schema.record(Member, member)),
        "specialties": schema.mapping(schema.TEXT, SPECIALTY),
        "trend": schema.optional(TREND),
        "background": schema.mapping(schema.TEXT, schema.ARRAY),
        "probes": schema.optional(IMPORTANCE_SAMPLE).held_in("importance_sample"),
        "engine": schema.TEXT,
        "threads": schema.optional(schema.WHOLE),
    }
    training = {
        "options": schema.Field(_options_tree, lambda tree: Options(**tree)),
        "seed": schema.WHOLE,
        "adapts": schema.FLAG,
        "history": HISTORY,
        "loss_curve": schema.ARRAY,
        "rows": schema.WHOLE,
        "rows_seen": schema.WHOLE,
        "mean_weight": schema.NUMBER,
        "refitted": schema.FLAG,
        "fidelity": schema.optional(schema.NUMBER),
        "split": schema.optional(schema.WHOLE),
    }
    return schema.record(
        Model,
        {
            "predictor": schema.record(Predictor, predictor),
            "evaluation": schema.record(Evaluation, _EVALUATION),
            "training": schema.record(TrainingRecord, training),
            "provenance": PROVENANCE,
            "source": schema.optional(TARGET_COLUMN),
        },
    )


def model_tree(model: Model) -> schema.Tree:
    """The seed stands for `random_state`, which may be a generator."""
    options = replace(model.training.options, random_state=model.training.seed)
    return model_schema().dump(replace(model, training=replace(model.training, options=options)))


def save_model(model: Model, path: str | Path) -> None:
    container.write(path, "model", model_tree(model))


def read(path: str | Path, layers: OwnLayers = ()) -> Model | nn.Layer:
    kind, version, tree = container.read(path)
    if kind not in ("model", "network"):
        raise ValueError(f"{path} holds a {kind}, not a model.")
    try:
        with container.blaming(path):
            if kind == "network":
                return build_from_tree(tree, layers)
            return _checked(model_schema(list(layers)).load(upgraded(tree, version)))
    except UnknownLayerError as error:
        raise ValueError(str(error)) from None


def read_model(path: str | Path) -> Model:
    model = read(path)
    if not isinstance(model, Model):
        raise ValueError(f"{path} holds a bare network, with no encoding or labels. Open it with lamella.load.")
    return model


def _checked(model: Model) -> Model:
    """The parts must fit each other. Tracing compares their shapes, and allocates nothing."""
    if not model.predictor.members or not model.training.history.records:
        raise ValueError("it was never trained")
    if model.predictor.program().program.outputs["answer"].shape[1:] != model.evaluation.constant_prediction.shape:
        raise ValueError("its networks do not fit its target")
    return model


def pickled(model: Model) -> Stored:
    """The same tree as in a file, with what only a pickle keeps: the user's own layers, and the optimisers' state."""
    members = model.predictor.members
    layers = {type(layer) for member in members for _, layer in member.net.named_layers()}
    own = [kind for kind in layers if not kind.__module__.startswith("lamella.")]
    optimizers = [member.optimizer and PROGRESS.dump(member.optimizer.progress(member.net)) for member in members]
    return {"version": container.FORMAT_VERSION, "model": model_tree(model), "layers": own, "optimizers": optimizers}


def unpickled(state: Stored) -> Model:
    if state["version"] > container.FORMAT_VERSION:
        raise ValueError("This estimator was pickled by a newer Lamella. Upgrade Lamella to open it.")
    model: Model = model_schema(state["layers"]).load(upgraded(state["model"], state["version"]))
    members = zip(model.predictor.members, state["optimizers"], strict=True)
    resumed = [member if progress is None else _with_optimizer(member, progress) for member, progress in members]
    return replace(model, predictor=replace(model.predictor, members=resumed))


def _with_optimizer(member: Member, progress: schema.Tree) -> Member:
    optimizer = optimizer_for(member.recipe.solver, member.net, l2=0.0)
    vars(optimizer.progress(member.net)).update(vars(PROGRESS.load(progress)))
    return replace(member, optimizer=optimizer)
