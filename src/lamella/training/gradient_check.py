"""Check a hand-written backward pass against autograd and against finite differences."""

import copy
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from lamella import ops
from lamella.autograd import Tensor
from lamella.checks import numeric_rows, require_finite
from lamella.engines import Arrays
from lamella.hints import Reals
from lamella.losses import Loss
from lamella.nn import Layer, Tape
from lamella.nn.outside import is_built_in
from lamella.ops import Array

_STEP = 1e-6
_SAMPLES = 24  # elements of each array that are nudged


class GradientError(AssertionError):
    """A backward pass disagrees with its forward pass."""


def check_gradients(
    net: Layer, x: ArrayLike, y: ArrayLike | None = None, *, loss: Loss | None = None, tolerance: float = 1e-5
) -> dict[str, float]:
    """Raise `GradientError` unless the gradients of a layer or network, at `x`, are right.

    It works on a float64 copy, in training mode. With `y` and a `loss`, it checks the loss's gradient
    too. Points on a kink, such as ReLU's at 0, have no derivative and are passed over. Returns the
    largest error for each parameter and for "input", relative to that gradient's size.
    """
    if (y is None) != (loss is None):
        raise TypeError("Give both y and loss, or neither.")
    net = copy.deepcopy(net).astype(np.float64).freeze(False)
    rows = numeric_rows("x", x)
    require_finite("x", rows)
    values = net.state_dict() | {"input": rows.astype(np.float64)}
    tape = Tape(net, values, training=True, differentiable=True)
    output = tape.forward(values["input"])
    rng = np.random.default_rng(0)
    dy = rng.standard_normal(output.shape) if loss is None or y is None else loss.gradient(output, y)
    written = tape.backward(dy) | {"input": tape.input_gradient}

    def objective(point: Mapping[str, Array]) -> Array:
        result = Tape(net, point, training=True).forward(point["input"])
        return ops.sum(result * dy) if loss is None or y is None else loss(result, y)

    tensors = {name: Tensor(value, requires_grad=True) for name, value in values.items()}
    total = objective(tensors)
    if isinstance(total, Tensor) and total.requires_grad:
        total.backward()
    derived = {name: np.zeros_like(t.value) if t.grad is None else t.grad for name, t in tensors.items()}
    floor = 1e-3 * max(float(np.abs(derived[name]).max()) for name in written) + 1e-12
    indices = rows.dtype.kind != "f"  # whole numbers may be an embedding's, which cannot be nudged

    errors = {}
    for name, gradient in written.items():
        size = max(float(np.abs(derived[name]).max()), floor)
        gaps = np.abs(gradient - derived[name]) / size
        errors[name] = 0.0
        worst = np.argsort(-np.nan_to_num(gaps, nan=np.inf), axis=None)[:_SAMPLES]
        for flat in dict.fromkeys([*worst[gaps.flat[worst] != 0][:4], *rng.permutation(gaps.size)[:_SAMPLES]]):
            at = np.unravel_index(flat, gaps.shape)
            references = {"autograd": derived[name][at]}
            if not (name == "input" and indices):
                left, right = _slopes(objective, values, name, at)
                if abs(left - right) > 1e-3 * size:
                    continue
                references["finite differences"] = (left + right) / 2
            for method, reference in references.items():
                error = abs(gradient[at] - reference) / size
                if not error <= tolerance:
                    raise GradientError(
                        f"The gradient of {name}[{', '.join(map(str, at))}] is {gradient[at]:.8g} by the "
                        f"backward pass, but {reference:.8g} by {method}.{_blame(tape, tolerance)}"
                    )
                errors[name] = max(errors[name], float(error))
    return errors


def _blame(tape: Tape, tolerance: float) -> str:
    """A wrong gradient spreads to every layer before its own. So each inner layer of the user's is checked alone."""
    for ctx in tape.contexts[:-1]:
        layer = ctx.layer
        if isinstance(layer, Layer) and isinstance(ctx.x, np.ndarray) and layer.has_backward and not is_built_in(layer):
            try:
                check_gradients(layer, ctx.x, tolerance=tolerance)
            except GradientError:
                return f" The fault is in {type(layer).__name__}.backward."
    return ""


def _slopes(
    objective: Callable[[Arrays], Array], values: Arrays, name: str, at: tuple[int, ...]
) -> tuple[float, float]:
    """The slope just left of a point, and just right of it."""
    nudged: Reals = values[name].copy()
    step = _STEP * max(1.0, abs(nudged[at]))
    heights = []
    for offset in (-step, 0.0, step):
        nudged[at] = values[name][at] + offset
        heights.append(float(objective(values | {name: nudged})))
    return (heights[1] - heights[0]) / step, (heights[2] - heights[1]) / step
