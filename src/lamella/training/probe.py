"""Statistics of each layer, from one extra pass over a few rows. The pass changes nothing."""

import math

import numpy as np

from lamella import nn
from lamella.engines import Arrays
from lamella.hints import Integers, Reals
from lamella.losses import Loss
from lamella.nn.inputs import Inputs, each_input, flattened, inputs_in
from lamella.resources import serial_blas
from lamella.training.sources import Block

Statistics = dict[str, dict[str, float]]  # by layer, then by name

_ROWS = (48, 256)  # the fewest and the most; between them, 1 row in 200
_MOST_WEIGHTS = 2**17  # of a larger matrix, some rows speak for its update
_PATTERN_ROWS = 512
_PATTERN_WIDTH = 48
_NEIGHBOURS = 6


def _rms(array: Reals) -> float:
    """Infinite, and not NaN, for values past float32."""
    total = float(np.vdot(array, array))
    return math.sqrt(total / array.size) if total >= 0 else math.inf


class Probe:
    def __init__(self, net: nn.Layer, loss: Loss) -> None:
        self._net = net
        self._loss = loss
        self._dtype = net.dtype
        self._names = {layer: name or type(layer).__name__ for name, layer in net.named_layers()}
        slots = {slot: name for name, slot in net.slots().items()}
        self._matrices = {  # layers with a weight matrix, and its name
            layer: slots[slot]
            for layer in self._names
            for slot in layer.own_parameters.values()
            if len(slot.shape) == 2
            and slot.decay
            and slot.trainable
            and not isinstance(layer, nn.Embedding | nn.WideAndDeep)
        }

    def _rows(self, block: Block, count: int) -> Integers:
        return block.order[:: max(1, len(block.order) // count)][:count]

    def _sample(self, block: Block, count: int) -> tuple[Inputs, Reals]:
        rows = self._rows(block, count)
        x = each_input(lambda part: part[rows].astype(self._dtype, copy=False), inputs_in(block.data))
        return x, block.data["y"][rows]

    def layers(self, block: Block, weights: Arrays, before: Arrays | None) -> Statistics:
        """For each weight matrix, with the activation after it.

        `gradient` and `error` are the root mean squares of ∂L/∂W and of ∂L/∂(a row's output).
        `update` is how far W moved from `before`, relative to its size. With no `before`, there is
        `input`, the root mean square of the layer's input. `spread` is the activations' standard deviation.
        `dead` is the share of units that no row switches on, and `saturated` the share of activations at a bound.
        """
        x, y = self._sample(block, min(max(len(block.order) // 200, _ROWS[0]), _ROWS[1]))
        found: Statistics = {}
        with serial_blas(), np.errstate(all="ignore"):
            tape = nn.Tape(self._net, weights, training=True, differentiable=True)
            gradients = tape.backward(self._loss.backward(tape.forward(x), y))
            outputs = {}
            for ctx in tape.contexts:
                if (matrix := self._matrices.get(ctx.layer)) in gradients and ctx.dy is not None:
                    entry = {"gradient": _rms(gradients[matrix]) / len(y), "error": _rms(ctx.dy)}
                    if before is None:
                        entry["input"] = max(map(_rms, flattened(ctx.x).values()))
                    else:
                        now, then = (w[matrix][:: 1 + w[matrix].size // _MOST_WEIGHTS] for w in (weights, before))
                        entry["update"] = _rms(now - then) / (_rms(now) or 1)
                    found[name := self._names[ctx.layer]], outputs[name] = (
                        entry | {"dead": 0.0, "saturated": 0.0},
                        ctx.y,
                    )
                elif found and isinstance(ctx.layer, nn.Activation) and ctx.layer.exact_gradient:
                    found[name] |= _activity(ctx.layer, ctx.x, ctx.y)
                    outputs[name] = ctx.y
            for name, output in outputs.items():
                found[name]["spread"] = _rms(output - output.sum() / output.size)
        return found

    def twins(self, weights: Arrays) -> dict[str, float]:
        """For each hidden layer, the share of units whose weights are the same as another's."""
        shares = {}
        for layer, matrix in list(self._matrices.items())[:-1]:
            marks = np.sort(np.einsum("oi,i", weights[matrix], np.cos(np.arange(weights[matrix].shape[1], dtype="f"))))
            close = np.diff(marks) <= 1e-5 * np.abs(marks[1:])
            shares[self._names[layer]] = float((np.pad(close, (0, 1)) | np.pad(close, (1, 0))).mean())
        return shares

    def pattern(self, block: Block, weights: Arrays, rows_trained: int) -> float | None:
        """The correlation of a training row's error with its neighbours' errors.

        Noise has none. So it is above zero only where the network has left something unlearned.
        """
        count = min(max(rows_trained // 50, _PATTERN_ROWS // 4), _PATTERN_ROWS)
        x, y = self._sample(block, count)
        if len(y) < _PATTERN_ROWS / 4:
            return None
        with serial_blas(), np.errstate(all="ignore"):
            errors = self._loss.backward(nn.Tape(self._net, weights).forward(x), y).reshape(len(y), -1)
            if "weight" in block.data:  # Only weighted errors cancel where nothing is left to learn.
                errors = errors * block.data["weight"][self._rows(block, count), None]
            errors = errors - errors.mean(axis=0)
            x = np.hstack([part.reshape(len(y), -1) for part in flattened(x).values()])
            x = x - x.mean(axis=0)
            if x.shape[1] > _PATTERN_WIDTH:
                x = x @ np.random.default_rng(0).standard_normal((x.shape[1], _PATTERN_WIDTH), np.float32)
            x /= x.std(axis=0) + 1e-30
            squares = (x * x).sum(axis=1)
            distances = x @ (-2 * x.T)
            distances += squares
            distances[distances < 1e-3 - squares[:, None]] = np.inf  # the row itself, and its copies
            near = np.zeros_like(errors)
            for _ in range(_NEIGHBOURS):
                nearest = distances.argmin(axis=1)
                near += errors[nearest]
                distances[np.arange(len(x)), nearest] = np.inf
            size = errors.size * _rms(errors) * _rms(near)
            return float(np.vdot(errors, near)) / size if 0 < size < math.inf else 0.0


def _activity(layer: nn.Activation, x: Reals, y: Reals) -> dict[str, float]:
    if layer.bounds is not None:
        low, high = layer.bounds
        return {"saturated": np.count_nonzero(np.abs(y - (low + high) / 2) > 0.48 * (high - low)) / y.size}
    leading = tuple(range(max(x.ndim - 1, 1)))
    highest = x.max(axis=leading)
    return {"dead": np.count_nonzero(np.abs(y).max(axis=leading) <= -0.005 * highest) / highest.size}
