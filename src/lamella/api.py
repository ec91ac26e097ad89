"""Saving, loading and exporting, for estimators and for bare networks alike."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lamella import nn
from lamella.estimators.predicting import PredictsAmounts, PredictsClasses
from lamella.formats import container
from lamella.formats.networks import network_tree
from lamella.model import export as exports
from lamella.model import storage
from lamella.recipes.options import option_values


def save(model: object, path: str | Path) -> None:
    """Write an estimator or a network to one file, which `load` opens. Only a file of that kind is replaced."""
    if isinstance(model, nn.Layer):
        container.write(path, "network", network_tree(model))
    elif hasattr(model, "save"):
        model.save(path)
    else:
        raise TypeError(
            f"save takes an estimator or a network; got a {type(model).__name__}. A TrainStep can be pickled."
        )


def load(path: str | Path, layers: Iterable[type[nn.Layer]] = ()) -> Any:
    """Open an estimator or a network that `save` wrote, in this or any earlier release.

    No code is run from the file. So if the network has layers of your own, pass their classes as `layers`.
    """
    model = storage.read(path, layers)
    if isinstance(model, nn.Layer):
        return model
    from lamella.estimators.classifier import MLPClassifier
    from lamella.estimators.regressor import MLPRegressor

    estimator = (MLPClassifier if model.head.classifies else MLPRegressor)(**option_values(model.training.options))
    estimator.model_ = model
    return estimator


def load_predictor(path: str | Path) -> PredictsClasses | PredictsAmounts:
    """Open a saved estimator only to predict and explain. It imports no scikit-learn, and so starts sooner."""
    model = storage.read_model(path)
    predictor = PredictsClasses() if model.head.classifies else PredictsAmounts()
    predictor.model_ = model
    return predictor


def export(model: Any, path: str | Path, input_shape: tuple[int, ...] | None = None) -> None:
    """Write an estimator as FILE.onnx, or as FILE.c and its header. A network needs `input_shape`, that of one row."""
    if not isinstance(model, nn.Layer):
        model.export(path)
    elif input_shape is None:
        raise TypeError("To export a network, give input_shape: the shape of one row.")
    else:
        exports.export(model, path, tuple(input_shape))
