"""One pass through a network, forward and then backward.

The values may be arrays, or symbols when a step is being traced. Layers cannot tell which.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lamella.autograd.tensor import Tensor, deriving, unwrapped
from lamella.hints import Reals
from lamella.nn.inputs import Inputs, checked_inputs, each_input, from_parts, parts_of, require_finite_inputs
from lamella.nn.parameter import Buffer, Parameter
from lamella.nn.tree import RUNNING, LayerTree, Running
from lamella.ops import Array
from lamella.ops.dispatch import Size, Value
from lamella.ops.functions import shape_of
from lamella.ops.noise import DRAWS, Draws, Key, fresh_key

_CONTEXT_NAMES = ("ctx", "context", "_", "_ctx")


@functools.cache
def _argument_names(forward: Callable[..., Array]) -> list[str]:
    """Those of a `forward`, after self. The context comes last, if it takes one."""
    parameters = list(inspect.signature(forward).parameters.values())[1:]
    return [p.name for p in parameters if p.default is p.empty or p.name in _CONTEXT_NAMES]


class _BeyondBackwardError(Exception):
    """A `forward` read another layer's parameter, for which its own `backward` cannot give a gradient."""


@contextmanager
def running(use: Running, draws: Draws) -> Iterator[None]:
    """Within it, layers, parameters and random numbers belong to this pass."""
    tokens = RUNNING.set(use), DRAWS.set(draws)
    try:
        yield
    finally:
        RUNNING.reset(tokens[0])
        DRAWS.reset(tokens[1])


class Context:
    """What one use of a layer knows: `x`, `y`, `training`, and whatever `forward` stores on it."""

    def __init__(self, tape: "Tape", layer: LayerTree, x: Array) -> None:
        self.x = x
        self.training = tape.training
        self.y: Inputs = None
        self.dy: Inputs = None
        self._tape = tape
        self.layer = layer
        self._children: list[Context] = []
        self._missing: set[str] = set()
        self._bound = object.__new__(type(layer))  # the layer, with this pass's values as its parameters
        self._bound.__dict__.update(vars(layer))
        for name, parameter in layer.own_parameters.items():
            self._bound.__dict__[name] = tape.value(parameter)
        self._by_autograd = tape.differentiable and not layer.has_backward
        self._tensors: dict[Parameter, Tensor] = {}  # the parameters that autograd follows

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def __setattr__(self, name: str, value: object) -> None: ...

    def uniform(self, shape: tuple[Size, ...]) -> Array:
        """Random numbers in [0, 1): new at each step and each call, and the same on every engine."""
        return self._tape.draws.uniform(shape)

    def normal(self, shape: tuple[Size, ...]) -> Array:
        """Random numbers with mean 0 and variance 1."""
        return self._tape.draws.normal(shape)

    def update(self, **buffers: Array) -> None:
        """Give the layer's buffers new values."""
        for name, value in buffers.items():
            self._tape.updates[self._tape.names[self.layer.own_parameters[name]]] = unwrapped(value)

    def add_gradients(self, **gradients: Array) -> None:
        """Hand over ∂L/∂(parameter), by the parameter's name."""
        for name, gradient in gradients.items():
            parameter = self.layer.own_parameters.get(name)
            if parameter is None or shape_of(gradient) != parameter.shape:
                raise ValueError(
                    f"{type(self.layer).__name__} has no parameter {name!r} of shape {shape_of(gradient)}. "
                    "A gradient has its parameter's name and shape: sum it over the batch."
                )
            self._missing.discard(name)
            self._tape.add_gradient(parameter, gradient)

    def read(self, parameter: Parameter) -> Array:
        """What stands for a parameter in this pass, whichever layer it belongs to."""
        if parameter not in self._tape.names:  # It is no part of this network, so training leaves it alone.
            return parameter.array
        value = self._tape.value(parameter)
        if self._by_autograd:
            return self._tensors.setdefault(parameter, Tensor(value, parameter.trainable))
        needs_gradient = self._tape.differentiable and parameter.trainable and self.dy is None
        if needs_gradient and self.layer.exact_gradient and parameter not in self.layer.own_parameters.values():
            raise _BeyondBackwardError
        return value

    def forward(self, layer: LayerTree, x: Array) -> Array:
        """Run a layer within this one. Calling the layer does the same."""
        if not self._by_autograd:
            self._children.append(Context(self._tape, layer, x))
            return self._children[-1].run_forward()
        child = Context(self._tape, layer, each_input(unwrapped, x))  # Its own backward serves as its derivative.
        sources = [part if isinstance(part, Tensor) else Tensor(part) for part in parts_of(x)]
        y = child.run_forward()
        if not isinstance(x, dict | tuple) and not isinstance(y, dict | tuple):
            return Tensor.derived(y, [(sources[0], child.run_backward)])
        # With several arrays, all gradients meet in one hub, so that the layer runs backward only once.
        arrived: dict[int, Array] = {}

        def arrive(position: int, dy: Array) -> Any:
            arrived[position] = dy
            return 0.0

        def leave(position: int, _: Value) -> Array:
            if child.dy is None:
                dy = [arrived.get(at, 0 * part) for at, part in enumerate(parts_of(y))]
                child.dx = parts_of(child.run_backward(from_parts(dy, y)))
            return child.dx[position]

        hub = Tensor.derived(0.0, [(source, functools.partial(leave, at)) for at, source in enumerate(sources)])
        results = [Tensor.derived(part, [(hub, functools.partial(arrive, at))]) for at, part in enumerate(parts_of(y))]
        return from_parts(results, y)

    def backward(self, layer: LayerTree, dy: Array) -> Array:
        """Run backward the latest use of a layer within this one."""
        return next(c for c in reversed(self._children) if c.layer is layer and c.dy is None).run_backward(dy)

    @contextmanager
    def _running(self) -> Iterator[None]:
        name = f"{type(self.layer).__name__}.forward" if self._by_autograd else None
        with running(self, self._tape.draws), deriving(name):
            yield

    def run_forward(self) -> Array:
        """Run the layer's `forward`, and record this use of it on the tape."""
        tape = self._tape
        before = len(tape.contexts), dict(tape.updates), tape.draws.count
        try:
            self._output = self._forward()
        except _BeyondBackwardError:  # Start again, and let autograd derive the backward pass.
            count, tape.updates, tape.draws.count = before
            del tape.contexts[count:]
            self._by_autograd = True
            self._output = self._forward()
        if self._output is None:
            raise TypeError(f"{type(self.layer).__name__}.forward returned nothing.")
        self.y = each_input(unwrapped, self._output) if self._by_autograd else self._output
        self.has_drawn = tape.draws.count > before[-1]
        tape.contexts.append(self)
        return self.y

    def _forward(self) -> Array:
        x = self.x
        if self._by_autograd:
            x = self._input = each_input(lambda part: Tensor(part, requires_grad=True), x)
            for name, parameter in self.layer.own_parameters.items():
                self._bound.__dict__[name] = self.read(parameter)
        names = _argument_names(type(self.layer).forward)
        is_unpacked = isinstance(x, tuple) and len(names) >= len(x) and names[len(x) - 1] not in _CONTEXT_NAMES
        arguments = list(x) if is_unpacked else [x]
        with self._running():
            y = self._bound.forward(*arguments, *([self] if len(names) > len(arguments) else []))
        return tuple(y) if isinstance(y, list) else y

    def run_backward(self, dy: Array) -> Array:
        """From ∂L/∂y to ∂L/∂x, by the layer's own `backward` or by autograd."""
        self.dy = dy
        if self._by_autograd:
            return self._derived_backward(dy)
        self._missing = {name for name, p in self.layer.own_parameters.items() if p.trainable}
        with self._running():
            dx = self._bound.backward(dy, self)
        name = type(self.layer).__name__
        if dx is None or each_input(shape_of, dx) != each_input(shape_of, self.x):
            raise ValueError(f"{name}.backward must return ∂L/∂x, of shape {each_input(shape_of, self.x)}.")
        if self._missing:
            raise ValueError(f"{name}.backward must call ctx.add_gradients({min(self._missing)}=...).")
        return dx

    def _derived_backward(self, dy: Array) -> Array:
        pairs = zip(parts_of(self._output), parts_of(dy), strict=True)
        sources = [(y, lambda _, dy=dy: dy) for y, dy in pairs if isinstance(y, Tensor) and y.requires_grad]
        if sources:
            Tensor.derived(0.0, sources).backward()
        for parameter, tensor in self._tensors.items():
            if tensor.grad is not None:
                self._tape.add_gradient(parameter, tensor.grad)
        return each_input(lambda part: 0 * part.value if part.grad is None else part.grad, self._input)


class Tape:
    """A pass through `net`. `values` stand in for its parameters and buffers, by name."""

    def __init__(
        self,
        net: LayerTree,
        values: Mapping[str, Array] | None = None,
        training: bool = False,
        key: Key = (0, 0),
        differentiable: bool = False,
    ) -> None:
        self.net = net
        self.training = training
        self.draws = Draws(key)
        self.differentiable = differentiable
        self.names = {parameter: name for name, parameter in net.slots().items()}
        self.values = values or {}
        self.contexts: list[Context] = []  # each use of a layer, in the order in which they ended
        self.updates: dict[str, Array] = {}  # new values of buffers
        self.gradients: dict[str, Array] = {}
        self.input_gradient: Inputs = None

    def value(self, parameter: Parameter) -> Array:
        """What stands for a parameter or a buffer in this pass."""
        if parameter not in self.names:
            raise ValueError("A layer with parameters must be an attribute of the layer that calls it.")
        name = self.names[parameter]
        if isinstance(parameter, Buffer) and name in self.updates:
            return self.updates[name]
        return self.values[name] if self.values else parameter.array

    def add_gradient(self, parameter: Parameter, gradient: Array) -> None:
        """Add to a parameter's gradient, unless it is frozen."""
        if parameter.trainable:
            name = self.names[parameter]
            self.gradients[name] = self.gradients[name] + gradient if name in self.gradients else gradient

    def forward(self, x: Array) -> Array:
        """The network's output."""
        return Context(self, self.net, x).run_forward()

    def backward(self, gradient: Array) -> dict[str, Array]:
        """From ∂L/∂output to the gradient of each trainable parameter, by name."""
        whole = self.contexts[-1]
        if whole.dy is not None:
            raise ValueError("A tape runs backward once. Record the forward pass again.")
        if each_input(shape_of, gradient) != each_input(shape_of, whole.y):
            raise ValueError(
                f"The gradient must have the output's shape {each_input(shape_of, whole.y)}; got "
                f"{each_input(shape_of, gradient)}."
            )
        self.input_gradient = whole.run_backward(gradient)
        return self.gradients


def record(net: LayerTree, x: ArrayLike, training: bool) -> tuple[Reals, Tape]:
    rows = checked_inputs("x", x)
    require_finite_inputs("x", rows)
    # With copies, the backward pass is that of this forward pass, whatever is changed between the two.
    slots = net.slots()
    tape = Tape(net, {name: slot.array.copy() for name, slot in slots.items()}, training, fresh_key(), True)
    output = tape.forward(each_input(lambda part: part.astype(net.dtype), rows))
    for name, value in tape.updates.items():
        slots[name].array[...] = value
    return each_input(np.asarray, output), tape
