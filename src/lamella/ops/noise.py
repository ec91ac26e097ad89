"""Random numbers as operations. `ops/random.py` has the hash that they come from."""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from lamella.ops import functions as ops
from lamella.ops.dispatch import Array, Size, apply
from lamella.ops.names import Op
from lamella.ops.random import Words, random_key
from lamella.seeds import fresh_seed

Key = tuple[Words, Words]

_SECOND_STREAM = 2**20


@dataclass
class Draws:
    """The random numbers of one pass. Each draw takes the next stream of one key."""

    key: Key
    count: int = 0

    def uniform(self, shape: Sequence[Size]) -> Array:
        self.count += 1
        return uniform(self.key, self.count - 1, shape)

    def normal(self, shape: Sequence[Size]) -> Array:
        return _from_two_uniforms(self.uniform(shape), self.uniform(shape))


DRAWS: ContextVar[Draws | None] = ContextVar("draws", default=None)  # of the layer or objective that is running


def fresh_key() -> Key:
    return random_key(fresh_seed(), 0)


def _is_a_shape_alone(name: str, key: object, stream: object, shape: object) -> bool:
    if stream is None and (key is None) != (shape is None):
        return True
    if not (isinstance(key, tuple | list) and len(key) == 2) or stream is None or shape is None:
        raise TypeError(f"Give ops.{name} one shape, and then scale the result: mean + spread * ops.{name}((2, 3)).")
    return False


def uniform(key: Any = None, stream: Any = None, shape: Any = None) -> Array:
    """Random numbers in [0, 1).

    `uniform(shape)` gives new ones at each call and each step, and the same on every engine.
    `uniform(random_key(seed, step), stream, shape)` gives those that its arguments fix.
    """
    if _is_a_shape_alone("uniform", key, stream, shape):
        return (DRAWS.get() or Draws(fresh_key())).uniform(key if shape is None else shape)
    sizes = (shape,) if isinstance(shape, int) else tuple(shape)
    drawn = apply(Op.UNIFORM, *key, stream=stream, shape=sizes or (1,))
    return drawn if sizes else ops.reshape(drawn, ())


def normal(key: Any = None, stream: Any = None, shape: Any = None) -> Array:
    """Random numbers with mean 0 and variance 1. It is called as `uniform` is: `normal(x.shape)`."""
    if _is_a_shape_alone("normal", key, stream, shape):
        return (DRAWS.get() or Draws(fresh_key())).normal(key if shape is None else shape)
    return _from_two_uniforms(uniform(key, stream, shape), uniform(key, stream + _SECOND_STREAM, shape))


def _from_two_uniforms(u: Array, v: Array) -> Array:
    """A normal number (Box and Muller, 1958)."""
    return ops.sqrt(-2 * ops.log(1 - u)) * ops.cos(2 * math.pi * v)
