"""Layers within layers, and their parameters. `Layer` adds the ways to run one."""

import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from lamella.checks import check_choice
from lamella.habits import no_attribute
from lamella.hints import Keywords, Reals
from lamella.nn.edits import note_edit
from lamella.nn.init import Initializer, initializer
from lamella.nn.outside import is_built_in
from lamella.nn.parameter import Buffer, Parameter
from lamella.ops import Array


class Running(Protocol):
    """The use of a layer that is under way."""

    def read(self, parameter: Parameter) -> Array: ...

    def forward(self, layer: "LayerTree", x: Array) -> Array: ...


RUNNING: ContextVar[Running | None] = ContextVar("running", default=None)
_HANDED_OUT: WeakValueDictionary[int, Parameter] = WeakValueDictionary()  # by the id of each one's array


def _value_of(parameter: Parameter) -> Array:
    """The array; or during a pass, what stands for it there, so that it is traced and gets its gradient."""
    running = RUNNING.get()
    if running is not None:
        return running.read(parameter)
    _HANDED_OUT[id(parameter.shown)] = parameter
    return parameter.shown


class LayerTree:
    """What a layer owns: its parameters, and the layers within it."""

    forward: Callable[..., Array]
    backward: Callable[..., Array]
    exact_gradient: ClassVar[bool] = True  # False where `backward` stands in for a useless derivative
    _dtype: np.dtype

    @property
    def has_backward(self) -> bool:
        """Whether `backward` was written for this `forward`, and not for one that a subclass replaced."""
        owner = next(cls for cls in type(self).__mro__ if {"forward", "backward"} & vars(cls).keys())
        return LayerTree not in owner.__bases__ and "backward" in vars(owner)

    if not TYPE_CHECKING:  # so that a misspelt attribute is still a type error

        def __getattr__(self, name):
            parameter = self.own_parameters.get(name) or self.__dict__.get("_borrowed", {}).get(name)
            if parameter is not None:
                return _value_of(parameter)
            raise no_attribute(type(self).__name__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("requires_grad", "trainable") and is_built_in(self):
            raise no_attribute(type(self).__name__, name)
        if name in ("weights", "biases") and is_built_in(self):
            raise no_attribute(type(self).__name__, name)
        if isinstance(value, Parameter) or name not in self.own_parameters:
            note_edit(self)
        if isinstance(value, Parameter):
            self.__dict__.pop(name, None)
            self.__dict__.setdefault("_parameters", {})[name] = value
            if "_dtype" in self.__dict__:
                value.convert(self._dtype)
        elif name in self.own_parameters:
            self.own_parameters[name].set(name, value)
        elif (owner := _HANDED_OUT.get(id(value))) is not None and owner.shown is value:
            self.__dict__.pop(name, None)  # It is another name for a parameter: self.w = self.encoder.weight.
            self.__dict__.setdefault("_borrowed", {})[name] = owner
        else:
            super().__setattr__(name, value)

    @property
    def own_parameters(self) -> dict[str, Parameter]:
        """The parameters and buffers of this layer itself, and not of those within it."""
        return self.__dict__.get("_parameters", {})

    def named_children(self) -> Iterator[tuple[str, "LayerTree"]]:
        """The layers among the attributes, and in their lists and dictionaries."""
        for name, value in vars(self).items():
            if isinstance(value, _MAY_HOLD_LAYERS):
                yield from _layers_in(name, value)

    def named_layers(self, prefix: str = "") -> Iterator[tuple[str, "LayerTree"]]:
        """This layer and all within it, outermost first."""
        yield prefix, self
        for name, child in self.named_children():
            yield from child.named_layers(f"{prefix}.{name}".lstrip("."))

    def slots(self) -> dict[str, Parameter]:
        """Every parameter and buffer by its full name, such as "0.weight". A shared one comes once."""
        names: dict[Parameter, str] = {}
        for prefix, layer in self.named_layers():
            for name, parameter in layer.own_parameters.items():
                names.setdefault(parameter, f"{prefix}.{name}".lstrip("."))
        return {name: parameter for parameter, name in names.items()}

    def named_parameters(self) -> list[tuple[str, Reals]]:
        """Each parameter with its full name, such as "0.weight". Buffers are left out."""
        return [(name, _value_of(slot)) for name, slot in self.slots().items() if not isinstance(slot, Buffer)]

    def parameters(self) -> list[Reals]:
        """The arrays themselves: writing into one changes the network."""
        return [array for _, array in self.named_parameters()]

    def state_dict(self) -> dict[str, Reals]:
        """A copy of every parameter and buffer."""
        return {name: slot.array.copy() for name, slot in self.slots().items()}

    def load_state_dict(self, state: dict[str, Reals]) -> None:
        """Set every parameter and buffer from a dictionary like that of `state_dict`. Names and shapes must match."""
        slots = self.slots()
        # PyTorch's BatchNorm also counts its batches, for a kind of average that Lamella does not take.
        state = {
            name: value for name, value in state.items() if name in slots or not name.endswith("num_batches_tracked")
        }
        for name in slots.keys() | state.keys():
            if name not in slots or name not in state or np.shape(state[name]) != slots[name].shape:
                raise ValueError(f"The state does not fit this network: they differ at {name!r}.")
        for name, slot in slots.items():
            slot.set(name, state[name])

    def apply(self, function: Callable[["LayerTree"], object]) -> Self:
        """Call `function` on every layer within this one, and then on this one."""
        for _, child in self.named_children():
            child.apply(function)
        function(self)
        return self

    def initialize(self, init: Initializer | str | None = None, seed: int | None = None) -> Self:
        """Draw new starting values. `init` replaces the rule for weight matrices, and zeroes their biases.

        With no `seed` they are fresh, and any that have not been read yet are left for `fit` and its seed to draw.
        """
        if init is not None:
            for _, layer in self.named_layers():
                layer.use_init(initializer(init))
        rng = None if seed is None else np.random.default_rng(seed)
        for slot in self.slots().values():
            if rng or slot.drawn:
                slot.draw(rng)
        return self

    def draw_missing(self, seed: int) -> None:
        """Give starting values to the parameters that have none yet."""
        rng = np.random.default_rng([seed, 0])
        for slot in self.slots().values():
            if not slot.drawn:
                slot.draw(rng)

    def use_init(self, init: Initializer) -> None:
        """Make `init` the rule for this layer's weight matrices, the next time that they are drawn."""
        for slot in self.own_parameters.values():
            if slot.matrix:
                slot.init = init

    def freeze(self, frozen: bool = True) -> Self:
        """Keep training from changing this layer's parameters; `freeze(False)` lets it again."""
        for slot in self.slots().values():
            slot.trainable = not frozen and not isinstance(slot, Buffer)
        note_edit(self)
        return self

    @property
    def dtype(self) -> np.dtype:
        """The type that it computes in: float32, unless `astype` has changed that."""
        return np.result_type(self.__dict__.get("_dtype", "f"), *(slot.dtype for slot in self.slots().values()))

    def astype(self, dtype: DTypeLike) -> Self:
        """Compute in float32 or float64, in place. Only the NumPy engine runs float64."""
        kind = np.dtype(check_choice("dtype", np.dtype(dtype).name, {"float32": "f", "float64": "d"}))
        for _, layer in self.named_layers():
            layer._dtype = kind
        for slot in self.slots().values():
            slot.convert(kind)
        return self

    # Describing

    def input_shape(self) -> tuple[int, ...] | None:
        """The shape of an input row, where the layer fixes it."""
        return None

    def settings(self) -> Keywords:
        """The constructor's arguments that are kept as attributes of the same name."""
        names = inspect.signature(type(self)).parameters
        return {name: vars(self)[name] for name in names if name in vars(self)}


_MAY_HOLD_LAYERS = (LayerTree, dict, list, tuple)


def _layers_in(name: str, value: object) -> Iterator[tuple[str, LayerTree]]:
    if isinstance(value, LayerTree):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, _MAY_HOLD_LAYERS):
                yield from _layers_in(f"{name}.{key}", item)
