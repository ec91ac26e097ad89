"""The base of every layer and network."""

import inspect

from numpy.typing import ArrayLike

from lamella.hints import Reals
from lamella.nn.inputs import Inputs, Several
from lamella.nn.live import LIVE_FORWARDS
from lamella.nn.predictor import Predictor, predict
from lamella.nn.summary import summary
from lamella.nn.tape import Context, Tape, record
from lamella.nn.tree import RUNNING, LayerTree
from lamella.ops import Array


class Layer(LayerTree):
    """Subclass it and write `forward`. Write `backward` too, or autograd derives it.

    Both work on whole batches, with the functions in `lamella.ops`, and change nothing but `ctx`.
    `forward` may leave out `ctx`, may take several arrays, and may return a tuple or a dictionary of them.
    """

    def forward(self, x: Array, ctx: Context) -> Array:
        """The output. Keep what `backward` needs as attributes of `ctx`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x, ctx).")

    def backward(self, dy: Array, ctx: Context) -> Array:
        """From dy = ∂L/∂y to ∂L/∂x. Hand the parameters' gradients to `ctx.add_gradients`."""
        raise NotImplementedError

    def __init_subclass__(cls) -> None:
        if "forward" in vars(cls) and len(inspect.signature(cls.forward).parameters) < 2:
            raise TypeError(f"{cls.__name__}.forward must take (self, x) or (self, x, ctx).")
        if "backward" in vars(cls) and len(inspect.signature(cls.backward).parameters) != 3:
            raise TypeError(f"{cls.__name__}.backward must take (self, dy, ctx).")

    def __call__(self, x: Inputs, *others: Array) -> Array:
        """The output in evaluation mode. Within another layer's `forward`, a part of that pass."""
        if others:
            x = Several((x, *others))
        running = RUNNING.get()
        if running is not None:
            return running.forward(self, x)
        live = LIVE_FORWARDS.get(id(self))
        y = live(x) if live else None
        return predict(self, x) if y is None else y

    def record(self, x: ArrayLike, training: bool = True) -> tuple[Reals, Tape]:
        """A forward pass for a loop of your own: the output, and the tape that runs it backward."""
        return record(self, x, training)

    def compile(self, threads: int | None = None) -> Predictor:
        """A fast function from inputs to outputs, with a copy of the weights as they are now."""
        return Predictor(self, "native", threads)

    def summary(self, input_shape: tuple[int, ...] | None = None) -> str:
        """A table of the layers, their output shapes and their parameters.

        `input_shape` is the shape of one row, or for named inputs, a dictionary of such shapes.
        """
        return summary(self, input_shape)

    def __str__(self) -> str:
        return self.summary() if any(self.named_children()) else repr(self)

    def __repr__(self) -> str:
        shown = (f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in self.settings().items())
        return f"{type(self).__name__}({', '.join(shown)})"
