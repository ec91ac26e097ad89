"""What every optimiser shares: groups, clipping, and the state that it keeps for each parameter."""

import copy
import fnmatch
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypedDict

import numpy as np

from lamella import ops
from lamella.checks import check_float
from lamella.habits import no_attribute, no_bare_step
from lamella.hints import Keywords, Reals
from lamella.nn import Layer, Parameter
from lamella.nn.outside import is_built_in
from lamella.ops import Array
from lamella.ops.functions import bounded
from lamella.optim.progress import Progress, ProgressByNetwork


class Group:
    """Settings for some parameters: `Group(net[0], lr=0.01)`, `Group("*.bias", weight_decay=0.1)`.

    A member is a layer, a parameter's array, or a pattern for parameter names. Where groups overlap,
    the later one wins.
    """

    def __init__(self, *members: Any, **settings: Any) -> None:
        vars(self).update(members=members, settings=settings)

    def __getattr__(self, name: str) -> Any:
        """A setting reads as an attribute, and may be changed as one: `group.lr = 0.1`."""
        if name not in vars(self).get("settings", ()):
            raise AttributeError(f"This group does not set {name!r}.")
        return self.settings[name]

    def __setattr__(self, name: str, value: object) -> None:
        (vars(self) if name in vars(self) else self.settings)[name] = value

    def __repr__(self) -> str:
        return f"Group({', '.join([*map(repr, self.members), *(f'{k}={v!r}' for k, v in self.settings.items())])})"

    def select(self, slots: Mapping[str, Parameter]) -> set[str]:
        """The names, among these parameters, of those in the group."""
        selected = set()
        for member in self.members:
            if isinstance(member, str):
                names = fnmatch.filter(slots, member)
            elif isinstance(member, Layer):
                within = set(member.slots().values())
                names = [name for name, slot in slots.items() if slot in within]
            else:
                names = [name for name, slot in slots.items() if slot.drawn and slot.shown is member]
            if not names:
                raise ValueError(f"A group's member, {member!r}, is none of the parameters {', '.join(slots)}.")
            selected.update(names)
        return selected


class State:
    """One parameter's optimiser state. Any attribute starts as zeros in the parameter's shape."""

    def __init__(self, stored: Callable[[str], Array]) -> None:
        self._stored = stored

    def __getattr__(self, name: str) -> Array:
        return self._stored(name)

    def __setattr__(self, name: str, value: Array) -> None:
        self.__dict__[name] = value


class Shared(TypedDict, total=False):
    """The settings that every optimiser takes by name."""

    l2: float
    groups: Sequence[Group]
    clip_norm: float | None
    clip_value: float | None


class Optimizer:
    """Subclass it and write `update`.

    `l2` adds λw to the gradient, whatever the optimiser does with `weight_decay`. Both leave out biases
    and normalisation, unless a group sets them there. `clip_value` bounds each gradient's elements,
    and then `clip_norm` bounds the length of all gradients together.
    An optimiser keeps a state for each network that it trains, and given the same one again, carries on.
    """

    def __new__(cls, *args: object, **settings: object) -> Self:
        if args and isinstance(args[0], list) and all(isinstance(item, np.ndarray) for item in args[0]):
            raise TypeError(f"{cls.__name__} takes no parameters, unlike PyTorch's: optim.{cls.__name__}(lr=0.01).")
        return super().__new__(cls)

    def __init__(
        self,
        lr: float,
        weight_decay: float = 0.0,
        *,
        l2: float = 0.0,
        groups: Sequence[Group] = (),
        clip_norm: float | None = None,
        clip_value: float | None = None,
    ) -> None:
        self.lr = lr
        self.weight_decay = weight_decay
        self.l2 = l2
        self.groups = list(groups)
        self.clip_norm = clip_norm
        self.clip_value = clip_value
        self._progress = ProgressByNetwork()
        self.check()

    def update(self, w: Array, g: Array, state: State, t: Array) -> Array:
        """The new value of parameter w, whose gradient is g, at step t = 1, 2, …"""
        raise NotImplementedError(f"{type(self).__name__} needs a method update(self, w, g, state, t).")

    def check(self) -> None:
        """Raise if a setting is out of range."""
        if "learning_rate" in vars(self) and is_built_in(self):
            raise no_attribute(type(self).__name__, "learning_rate")
        self.lr = check_float("lr", self.lr)
        self.weight_decay = check_float("weight_decay", self.weight_decay)
        self.l2 = check_float("l2", self.l2)
        for name in ("clip_norm", "clip_value"):
            if getattr(self, name) is not None:
                setattr(self, name, check_float(name, getattr(self, name), "(0, inf)"))

    def defaults_for(self, name: str, slots: Mapping[str, Parameter]) -> Keywords:
        """The settings in which one parameter differs from the rest, before any group."""
        return {} if slots[name].decay else {"weight_decay": 0.0, "l2": 0.0}

    def rules(self, net: Layer) -> dict[str, "Optimizer"]:
        """For each trainable parameter, a copy of this optimiser with that parameter's settings."""
        slots = net.slots()
        groups = [(group.select(slots), group.settings) for group in self.groups]
        allowed = [name for name in vars(self) if name not in ("groups", "clip_norm", "clip_value", "_progress")]
        rules = {}
        for name in (name for name, slot in slots.items() if slot.trainable):
            settings = self.defaults_for(name, slots)
            for names, overrides in groups:
                settings |= overrides if name in names else {}
            if unknown := settings.keys() - allowed:
                raise ValueError(f"A group can set {', '.join(allowed)}; got {min(unknown)!r}.")
            rules[name] = copy.copy(self)
            vars(rules[name]).update(settings)
            rules[name].check()
        return rules

    def clipped(self, gradients: Mapping[str, Array]) -> Mapping[str, Array]:
        """The gradients after `clip_value` and `clip_norm`."""
        if self.clip_value is not None:
            gradients = {k: bounded(g, -self.clip_value, self.clip_value) for k, g in gradients.items()}
        if self.clip_norm is not None:
            norm = ops.sqrt(sum(ops.sum(g * g) for g in gradients.values()))
            factor = ops.minimum(self.clip_norm / (norm + 1e-6), 1)
            gradients = {name: g * factor for name, g in gradients.items()}
        return gradients

    def updates(
        self,
        rules: Mapping[str, "Optimizer"],
        values: Mapping[str, Array],
        gradients: Mapping[str, Array],
        stored: Callable[[str, tuple[int, ...]], Array],
        steps: Mapping[str, Any],
    ) -> dict[str, Array]:
        """New values of the parameters, and of their state under names like "0.weight/m". `steps` gives t."""
        new = {}
        for name, g in self.clipped(gradients).items():
            state = State(lambda key, name=name: stored(f"{name}/{key}", values[name].shape))  # type: ignore[misc]
            new[name] = rules[name].update(values[name], g + rules[name].l2 * values[name], state, steps[name])
            new |= {f"{name}/{key}": value for key, value in vars(state).items() if key != "_stored"}
        return new

    def progress(self, net: Layer) -> Progress:
        """Its state and step count for this network."""
        return self._progress.of(net)

    def carry_on_from(self, other: "Optimizer") -> None:
        """Take over another optimiser's state and step count."""
        self._progress = other._progress

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            raise no_attribute(type(self).__name__, name)

    def step(self, net: Layer | None = None, gradients: Mapping[str, Reals] | None = None) -> None:
        """Update `net` in place, from the gradients that a tape or `TrainStep.gradients` gave."""
        if not isinstance(net, Layer) or gradients is None:
            raise no_bare_step()
        progress = self.progress(net)
        rules = self.rules(net)
        values = dict(net.named_parameters())
        dtype = net.dtype
        for name, gradient in gradients.items():
            if name not in rules or np.shape(gradient) != values[name].shape:
                raise ValueError(f"The network has no trainable {name!r} of shape {np.shape(gradient)}.")
        progress.note_frozen(net)
        progress.steps += 1
        steps = {name: progress.steps - progress.skipped.get(name, 0) for name in rules}

        def stored(key: str, shape: tuple[int, ...]) -> Reals:
            return progress.state[key] if key in progress.state else np.zeros(shape, dtype)

        updates = self.updates(rules, values, gradients, stored, steps)
        for name, value in {name: np.array(value) for name, value in updates.items()}.items():  # None is then a view.
            if name in values:
                values[name][...] = value
            elif name in progress.state:  # A compiled step may share this array.
                progress.state[name][...] = value
            else:
                progress.state[name] = np.array(value, dtype)

    def __repr__(self) -> str:
        shown = {k: v for k, v in vars(self).items() if not k.startswith("_") and v not in (None, [], 0)}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"
