"""A model for other runtimes. The file's suffix chooses the format."""

import importlib
from pathlib import Path

from lamella import nn
from lamella.model.model import Model

_SUFFIXES = (".onnx", ".c")


def export(model: Model | nn.Layer, path: str | Path, input_shape: tuple[int, ...] = ()) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise ValueError(f"The suffix chooses the format, so {Path(path).name} must end in {' or '.join(_SUFFIXES)}.")
    exporter = importlib.import_module(__name__ + suffix)  # Only ONNX needs the onnx package.
    if isinstance(model, Model):
        exporter.export_model(model, path)
    else:
        exporter.export_network(model, path, input_shape)
