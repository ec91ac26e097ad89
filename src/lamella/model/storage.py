"""Saving and loading: models, and networks made of building blocks."""

from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from lamella import nn
from lamella.ensemble.members import Member
from lamella.features.blurring import Extent
from lamella.features.columns import MOST_LEVELS, Column
from lamella.features.encoder import TableEncoder
from lamella.features.images import ImageEncoder
from lamella.features.scale import Moments
from lamella.features.target_column import TargetColumn
from lamella.formats import container
from lamella.formats.networks import UnknownLayerError, build_from_tree, network_tree
from lamella.ir import trace
from lamella.model.model import Model
from lamella.model.targets import Classes, Quantities
from lamella.nn import init
from lamella.nn.predictor import traced_state
from lamella.recipes.defaults import Settings
from lamella.recipes.options import Options
from lamella.table.table import Table
from lamella.training import History

# Their names and fields are part of the file format.
_CLASSES = (
    *(
        Options,
        Settings,
        TableEncoder,
        ImageEncoder,
        Column,
        Extent,
        TargetColumn,
        Moments,
        Classes,
        Quantities,
        History,
    ),
    *(init.Normal, init.Uniform, init.Constant, init.LeCun, init.Xavier, init.He),
)


def save_model(model: Model, path: str | Path) -> None:
    def storable(options: Any) -> Any:
        lists = {
            k: list(v)
            for k, v in options._values().items()
            if (hasattr(v, "__array__") and np.ndim(v)) or isinstance(v, set)
        }
        return replace(options, random_state=model.seed, **lists)

    tree = {field.name: getattr(model, field.name) for field in fields(model)}
    tree |= {"options": storable(model.options), "settings": storable(model.settings)}
    tree["members"] = [{"network": network_tree(member.net), "seed": member.seed} for member in model.members]
    container.write(path, "model", tree)


def read(path: str | Path, layers: Iterable[type[nn.Layer]] = ()) -> Model | nn.Layer:
    kind, tree = container.read(path, _CLASSES)
    if kind not in ("model", "network"):
        raise ValueError(f"{path} holds a {kind}, not a model.")
    try:
        with container.blaming(path):
            if kind == "network":
                return build_from_tree(tree, layers)
            nets: list[Any] = [build_from_tree(member["network"], layers) for member in tree["members"]]
            members = [Member(net, int(member["seed"])) for net, member in zip(nets, tree["members"], strict=True)]
            return _checked(Model(**tree | {"members": members}))
    except UnknownLayerError as error:
        raise ValueError(str(error)) from None


def _checked(model: Model) -> Model:
    """The parts must fit each other. Shapes are compared first, which allocates nothing."""
    encoder = model.encoder
    for member in model.members:
        output = nn.Tape(member.net, traced_state(member.net)).forward(trace.batch("x", encoder.row_shape))
        if output.shape[1:] != (model.target.outputs,):
            raise ValueError("its network does not fit its target")
    if not model.members or not model.history.records:
        raise ValueError("it was never trained")
    if isinstance(encoder, TableEncoder):
        if any(not 0 <= code < MOST_LEVELS for column in encoder.columns for code in column.levels.values()):
            raise ValueError("a category's code is out of range")
        model.outputs(Table(None, [np.full(1, np.nan)] * len(encoder.columns)), quiet=True)
        _add_extents(encoder)
    return model


def _add_extents(encoder: TableEncoder) -> None:
    """Format version 1 has none. The ranks' knots give them, and failing those, the scale."""
    owners, knots = encoder.owners().tolist(), dict(zip(encoder.ranked, encoder.knots, strict=True))
    for feature in reversed(range(len(encoder.moments.centre))):
        column, is_first = encoder.columns[owners[feature]], not feature or owners[feature - 1] != owners[feature]
        if is_first and column.extent is None and encoder.moments.count[feature]:
            centre, spread = float(encoder.moments.centre[feature]), float(encoder.moments.spread[feature])
            low, high = knots[feature][0, [0, -1]] if feature in knots else (centre - 3 * spread, centre + 3 * spread)
            column.extent = Extent(0.0, 1.0, 1.0) if column.binary else Extent(low, high, abs(centre) or spread)


def read_model(path: str | Path) -> Model:
    model = read(path)
    if not isinstance(model, Model):
        raise ValueError(f"{path} holds a bare network, with no encoding or labels. Open it with lamella.load.")
    return model


def save(model: Any, path: str | Path) -> None:
    """Write an estimator or a network to one file, which `load` opens."""
    if isinstance(model, nn.Layer):
        container.write(path, "network", network_tree(model))
    else:
        model.save(path)


def load(path: str | Path, layers: Iterable[type[nn.Layer]] = ()) -> Any:
    """An estimator or a network. No code is run from the file, so pass any `layers` of your own."""
    model = read(path, layers)
    if isinstance(model, nn.Layer):
        return model
    from lamella.estimators.scikit import MLPClassifier, MLPRegressor

    kind = MLPClassifier if isinstance(model.target, Classes) else MLPRegressor
    estimator = kind(**model.options._values())
    estimator.model_ = model
    return estimator


def export(model: Any, path: str | Path, input_shape: tuple[int, ...] | None = None) -> None:
    """Write an estimator as ONNX; or a network, given the shape of one row of its input."""
    from lamella.model.export import export_network

    if not isinstance(model, nn.Layer):
        model.export(path)
    elif input_shape is None:
        raise TypeError("To export a network, give input_shape: the shape of one row.")
    else:
        export_network(model, path, tuple(input_shape))
