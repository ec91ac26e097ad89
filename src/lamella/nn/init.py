"""Starting values for weights, which are shaped (outputs, inputs)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lamella.checks import check_choice, check_float
from lamella.habits import no_attribute
from lamella.hints import Reals

Shape = tuple[int, ...]


class Initializer(ABC):
    """A rule for starting values. Called with a shape and a generator, it gives an array."""

    @abstractmethod
    def __call__(self, shape: Shape, rng: np.random.Generator) -> Reals: ...


@dataclass(frozen=True)
class Normal(Initializer):
    """w ~ N(0, std²)"""

    std: float = 1.0

    def __post_init__(self) -> None:
        check_float("std", self.std)

    def __call__(self, shape: Shape, rng: np.random.Generator) -> Reals:
        return rng.standard_normal(shape, np.float32) * self.std


@dataclass(frozen=True)
class Uniform(Initializer):
    """w ~ U(−bound, bound)"""

    bound: float = 1.0

    def __post_init__(self) -> None:
        check_float("bound", self.bound)

    def __call__(self, shape: Shape, rng: np.random.Generator) -> Reals:
        return (2 * rng.random(shape, np.float32) - 1) * self.bound


@dataclass(frozen=True)
class Constant(Initializer):
    """w = value. A layer's units then start alike, and gradient descent keeps them alike."""

    value: float = 0.0

    def __post_init__(self) -> None:
        check_float("value", self.value, "(-inf, inf)")

    def __call__(self, shape: Shape, rng: np.random.Generator) -> Reals:
        return np.full(shape, self.value)


@dataclass(frozen=True)
class LeCun(Initializer):
    """w ~ N(0, 1 / inputs), which keeps the variance of a signal on its way forward."""

    def __call__(self, shape: Shape, rng: np.random.Generator) -> Reals:
        return Normal(math.sqrt(1 / shape[-1]))(shape, rng)


@dataclass(frozen=True)
class Xavier(Initializer):
    """w ~ N(0, 2 / (inputs + outputs)), to suit forward and backward alike (Glorot and Bengio, 2010)."""

    def __call__(self, shape: Shape, rng: np.random.Generator) -> Reals:
        return Normal(math.sqrt(2 / (shape[-1] + shape[0])))(shape, rng)


@dataclass(frozen=True)
class He(Initializer):
    """w ~ N(0, 2 / inputs), since ReLU zeroes half of a signal (He and others, 2015)."""

    def __call__(self, shape: Shape, rng: np.random.Generator) -> Reals:
        return Normal(math.sqrt(2 / shape[-1]))(shape, rng)


def initializer(init: "Initializer | str") -> Initializer:
    """An initialiser, or its name with an optional number: "he", "normal:0.01", "constant:1"."""
    if isinstance(init, Initializer):
        return init
    name, _, setting = str(init).lower().partition(":")
    kinds = (Normal, Uniform, Constant, LeCun, Xavier, He)
    kind: Callable[..., Initializer] = check_choice("init", name, {kind.__name__.lower(): kind for kind in kinds})
    try:
        return kind(float(setting)) if setting else kind()
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read init {init!r}. Write it like 'he' or 'normal:0.01'.") from error


if not TYPE_CHECKING:  # A misspelt name then stays a type error.

    def __getattr__(name):
        raise no_attribute(f"module {__name__!r}", name)
