"""The numbers that the page draws, as plain lists. Places and shades come scaled, from 0 to 1."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lamella import nn, ops
from lamella.hints import Floats
from lamella.playground.experiment import Data, Experiment

SHOWN_UNITS = 8  # of a layer
_FINE = 90  # points along a side of the large picture
_COARSE = 16  # and of a unit's
_MOST_POINTS = 200  # on a learning curve
_SHOWN_DIGITS = 40


def plain(values: ArrayLike, digits: int = 3) -> object:
    """JSON has no infinity, and a run that is going wrong has many."""
    return np.nan_to_num(np.asarray(values, np.float64), posinf=1e30, neginf=-1e30).round(digits).tolist()


def figure(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _view(data: Data) -> str:
    return {1: "curve", 2: "plane"}.get(data.training[0].shape[1], "digits")


def _span(*parts: np.ndarray) -> tuple[Floats, Floats]:
    """The least and the greatest values, with a margin."""
    values = np.concatenate(parts).astype(np.float64)
    margin = 0.07 * np.ptp(values, axis=0) + 1e-3
    return values.min(axis=0) - margin, values.max(axis=0) + margin


def _shares(values: np.ndarray, span: tuple[Floats | float, Floats | float]) -> np.ndarray:
    return np.asarray((values - span[0]) / (span[1] - span[0]))


def _grid(data: Data, side: int) -> np.ndarray:
    """The middles of a picture's pixels, from its top left."""
    low, high = _span(data.training[0], data.validation[0])
    axes = [start + (stop - start) * (np.arange(side) + 0.5) / side for start, stop in zip(low, high, strict=True)]
    if len(axes) == 1:
        return np.asarray(axes[0][:, None])
    return np.stack(np.meshgrid(axes[0], axes[1][::-1]), axis=-1).reshape(-1, 2)


def scene(data: Data) -> dict[str, object]:
    """What stays the same all through a run."""
    shown: dict[str, object] = {"view": _view(data), "classes": data.classes, "rows": len(data.training[1])}
    if shown["view"] == "digits":
        images, labels = (part[:_SHOWN_DIGITS] for part in data.validation)
        return shown | {"images": plain(np.clip(images, 0, 1), 2), "labels": labels.tolist()}
    inputs, target = (_span(data.training[part], data.validation[part]) for part in (0, 1))
    for name, (X, y) in {"training": data.training, "validation": data.validation}.items():
        shown[name] = plain(np.column_stack([_shares(X, inputs), y if data.classes else _shares(y, target)]))
    ends, target_ends = np.array(inputs), np.array(target)[:, None]
    ends = ends * data.inputs.spread + data.inputs.mean if data.inputs else ends
    target_ends = target_ends * data.target.spread + data.target.mean if data.target else target_ends
    names = ["x", "y"] if shown["view"] == "curve" else data.names
    return shown | {
        "axes": [[name, *end] for name, end in zip(names, np.hstack([ends, target_ends]).T.tolist(), strict=True)]
    }


def _prediction(experiment: Experiment) -> dict[str, object]:
    """At each point, the class and how sure it is from 0 to 1; or the number."""
    data = experiment.data
    output = experiment.net(data.validation[0][:_SHOWN_DIGITS] if _view(data) == "digits" else _grid(data, _FINE))
    if not data.classes:
        return {"values": plain(_shares(output[:, 0], _span(data.training[1], data.validation[1])))}
    probabilities = ops.softmax(output if data.outputs > 1 else np.hstack([0 * output, output]))
    least = 1 / len(data.classes)
    return {
        "classes": probabilities.argmax(axis=1).tolist(),
        "sureness": plain(_shares(probabilities.max(axis=1), (least, 1)), 2),
    }


def _responses(values: np.ndarray, x: np.ndarray, view: str) -> object:
    """A picture from −1 to 1 for each unit. For digits, it is how each pixel goes with the unit's value."""
    values = np.nan_to_num(values[:, :SHOWN_UNITS].astype(np.float64))
    pictures = (values - values.mean(axis=0)).T @ (x - x.mean(axis=0)) if view == "digits" else values.T
    return plain(pictures / (np.abs(pictures).max(axis=1, keepdims=True) + 1e-30), 2)


def _layers(experiment: Experiment) -> list[dict[str, object]]:
    """The inputs, and then each layer with the weights that lead to it."""
    view = _view(experiment.data)
    x = experiment.data.validation[0] if view == "digits" else _grid(experiment.data, _COARSE)
    shown_inputs = plain([x.mean(axis=0)], 2) if view == "digits" else _responses(x, x, view)
    layers = [{"width": x.shape[1], "units": shown_inputs}]
    count = 0
    for block in experiment.blocks:
        count += len(block)
        is_linked = isinstance(block[0], nn.Residual)
        weight = next(layer for _, layer in block[0].named_layers() if isinstance(layer, nn.Linear)).weight
        if view == "digits" and len(layers) == 1:  # One line stands for a unit's 64 weights.
            weight = ops.norm(weight, axis=1, keepdims=True)
        units = _responses(experiment.net[:count](x), x, view)
        shown = plain(weight[:SHOWN_UNITS, :SHOWN_UNITS])
        layers.append({"width": len(weight), "units": units, "weights": shown, "linked": is_linked})
    return layers


def frame(experiment: Experiment) -> dict[str, object]:
    history = experiment.history
    last = history[-1] if history.records else {}
    places = np.unique(np.linspace(0, len(history) - 1, min(len(history), _MOST_POINTS)).astype(int))
    layers = last.get("layers") or history.start
    with np.errstate(all="ignore"):
        drawn = {"prediction": _prediction(experiment), "layers": _layers(experiment)}
    return drawn | {
        "epoch": experiment.epoch,
        "over": experiment.is_over,
        "diverged": history.diverged_in,
        "figures": {
            name: figure(last.get(name)) for name in ("loss", "validation_loss", "accuracy", "validation_accuracy")
        },
        "curves": [[history[at][name] for name in ("epoch", "loss", "validation_loss")] for at in places.tolist()],
        "gradients": [figure(layer["gradient"]) for layer in layers.values()],
    }
