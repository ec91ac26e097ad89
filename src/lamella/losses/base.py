"""What every loss shares: the weighted mean over a batch, and checks on targets."""

from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from lamella import ops
from lamella.autograd.tensor import Tensor, deriving, unwrapped
from lamella.checks import numeric_rows, require_finite
from lamella.habits import LossValue, refuse_arguments
from lamella.hints import Mask, Reals
from lamella.ops import Array
from lamella.ops.dispatch import Interpreted

Rule = tuple[str, Array, Array, str]  # What is checked, its values, where they are valid, and the rule in words.


class Loss:
    """Subclass it and write `forward`. Write `backward` too, or autograd derives it."""

    applies: ClassVar[str | None] = None  # an activation that the loss itself applies to the outputs

    def __init__(self, **kwargs: object) -> None:
        refuse_arguments(self, kwargs)

    def forward(self, output: Array, target: Array) -> Array:
        """Each row's loss, shaped (rows,)."""
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, output, target).")

    def backward(self, output: Array, target: Array) -> Array:
        """The gradient of each row's loss by that row's output."""
        tensor = Tensor(output, requires_grad=True)
        with deriving(f"{type(self).__name__}.forward"):
            losses = cast(Tensor, self.forward(tensor, target))
        losses.backward(np.float32(1))
        return cast(Array, tensor.grad)

    def __init_subclass__(cls) -> None:
        if "forward" in vars(cls) and "backward" not in vars(cls):  # an inherited one would be wrong
            cls.backward = Loss.backward  # type: ignore[method-assign]

    def metrics(self, output: Array, target: Array) -> dict[str, Array]:
        """Values for each row, whose means a training run records."""
        return {}

    def best_constant(self, target: Reals, weight: Reals | None) -> Reals | None:
        """The one output that suits these targets best, where that is known."""
        return None

    def baseline(self, target: Array, weight: Array | None) -> float | None:
        """The loss of a guess that looks at no input."""
        output = self.best_constant(target, weight) if weight is None or weight.any() else None
        if output is None:
            return None
        total, count = self.totals(np.broadcast_to(output, (len(target), *output.shape)), target, weight)
        return float(total / count)

    def floor(self, target: Array, weight: Array | None) -> float:
        """The loss of perfect outputs."""
        return 0.0

    def row_counts(self, target: Array) -> Array | None:
        """How much each row counts in the mean's denominator, where that is not 1."""
        return None

    def shape_for(self, given: tuple[int, ...], output_shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape in which `forward` takes a row's target, from the shape that it has and that of a row's output."""
        return output_shape if {given, output_shape} == {(), (1,)} else given

    def rules(self, y: Array, output_shape: tuple[int, ...]) -> list[Rule]:
        """What the targets must be. It is `ops` code, so a compiled step can check them as it goes."""
        return []

    def check_targets(self, y: Reals, output_shape: tuple[int, ...]) -> Reals:
        """`y` in the shape that `forward` takes, given the shape of one row's output."""
        y = y.reshape(len(y), *self.shape_for(y.shape[1:], output_shape))
        for rule in self.rules(y, output_shape):
            require_all(*rule)
        return y

    # The mean over a batch

    def totals(self, output: Array, target: Array, weight: Array | None = None) -> tuple[Array, Array]:
        """The mean loss's numerator and denominator."""
        losses = self.forward(output, target)
        counts = self.row_counts(target)
        if tuple(losses.shape) != tuple(output.shape[:1]):
            raise ValueError(f"{type(self).__name__}.forward must give one loss a row; got {losses.shape}.")
        if weight is not None:
            losses = weight * losses
            counts = weight if counts is None else weight * counts
        return ops.sum(losses), output.shape[0] if counts is None else ops.sum(counts)

    def mean_gradient(self, output: Array, target: Array, weight: Array | None = None) -> Array:
        """The mean loss's gradient by the output. A batch that weighs nothing teaches nothing."""
        count = self.totals(output, target, weight)[1]
        share = 1 / (count + (count <= 0))
        if weight is not None:
            share = ops.reshape(weight * share, (output.shape[0], *[1] * (output.ndim - 1)))
        return self.backward(output, target) * share

    # For arrays from outside

    def __call__(self, output: Array, target: ArrayLike, sample_weight: Any = None) -> Any:
        """The mean loss."""
        if isinstance(
            unwrapped(output), Interpreted
        ):  # It is being traced, as in an objective, so only shapes are known.
            total, count = self.totals(output, self._shaped_like(output, target), sample_weight)
        else:
            total, count = self.totals(*self._checked(output, target, sample_weight))
        mean = total / (count + (count <= 0))
        return mean if isinstance(mean, Interpreted) else LossValue(mean)

    def gradient(self, output: ArrayLike, target: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
        """The mean loss's gradient by `output`."""
        return self.mean_gradient(*self._checked(output, target, sample_weight))

    def _shaped_like(self, output: Array, target: Any) -> Array:
        return ops.reshape(target, (target.shape[0], *self.shape_for(tuple(target.shape[1:]), tuple(output.shape[1:]))))

    def _checked(self, output: Any, target: ArrayLike, weight: ArrayLike | None) -> tuple[Array, Array, Array | None]:
        if not isinstance(output, Tensor):
            output = numeric_rows("output", output)
            output = output if output.dtype.kind == "f" else output.astype(np.float64)
        dtype = unwrapped(output).dtype
        y = self.targets(target, output.shape[0], output.shape[1:], dtype)
        return output, y, None if weight is None else sample_weights(weight, len(y), dtype)

    def targets(self, y: ArrayLike, rows: int, output_shape: tuple[int, ...], dtype: np.dtype) -> Reals:
        """A user's targets, checked, in the shape and the type that `forward` takes."""
        values = numeric_rows("y", y)
        if len(values) != rows:
            raise ValueError(f"X has {rows:,} rows but y has {len(values):,}.")
        require_finite("y", values)
        return self.check_targets(values, output_shape).astype(dtype, copy=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


def sample_weights(weights: ArrayLike, rows: int, dtype: np.dtype) -> np.ndarray:
    values = numeric_rows("sample_weight", weights)
    if values.shape != (rows,):
        raise ValueError(f"sample_weight must have one number for each of {rows:,} rows; got shape {values.shape}.")
    require_finite("sample_weight", values)
    require_all("sample_weight", values, values >= 0, "A weight cannot be negative.")
    return values.astype(dtype, copy=False)


def require_all(what: str, values: Reals, valid: Mask, rule: str) -> None:
    if not valid.all():
        where = np.unravel_index(np.argmin(valid), valid.shape)
        raise ValueError(f"{what} is {values[where]:g} in row {where[0]}. {rule}")


class ElementwiseLoss(Loss):
    """A loss on each output by itself. A row's loss is the mean over its outputs."""

    def shape_for(self, given: tuple[int, ...], output_shape: tuple[int, ...]) -> tuple[int, ...]:
        if super().shape_for(given, output_shape) != output_shape:
            raise ValueError(
                f"{type(self).__name__} needs targets shaped like the network's output, "
                f"({', '.join(map(str, ('rows', *output_shape)))}); got ({', '.join(map(str, ('rows', *given)))})."
            )
        return output_shape

    @staticmethod
    def row_mean(losses: Array) -> Array:
        """From a loss for each output to one for each row."""
        return ops.mean(losses, tuple(range(1, losses.ndim)))

    @staticmethod
    def row_mean_backward(slopes: Array) -> Array:
        """The slopes of the outputs' losses, as slopes of their mean."""
        return slopes * (1 / int(np.prod(slopes.shape[1:])))
