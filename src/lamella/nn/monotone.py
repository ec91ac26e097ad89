"""Layers for a network whose output never falls as some of its inputs rise.

Each layer's last few values are *rising*, and the others are *free*. A free value depends on no rising one. A rising
value depends on rising ones only through weights that are not negative, and activations that never fall. So the
promise holds for any weights, and for any input.
"""

from collections.abc import Sequence

import numpy as np

from lamella import ops
from lamella.checks import check_int
from lamella.hints import Keywords
from lamella.nn.activations import activation
from lamella.nn.init import Initializer, Normal
from lamella.nn.inputs import Inputs
from lamella.nn.layer import Layer
from lamella.nn.linear import Linear
from lamella.nn.parameter import Parameter
from lamella.nn.table_input import TableInput
from lamella.nn.tape import Context
from lamella.ops import Array
from lamella.ops.functions import take_columns

_STEPS = 32  # ramps over a constrained column's ranks


class MonotoneInput(TableInput):
    """As `TableInput`, but a constrained number skips the embedding, and gives rising values at the end

    `directions` has an entry for each number: 1 or −1 for a constraint, 0 for none, and NaN to leave the number out.
    """

    def __init__(
        self,
        numeric: int,
        ranked: Sequence[int] = (),
        levels: Sequence[int] = (),
        embedding_dim: int = 3,
        bins: int = 32,
        dropout: float = 0.0,
        directions: Sequence[float] = (),
    ) -> None:
        super().__init__(numeric, ranked, levels, embedding_dim, bins, dropout)
        self.directions = [float(direction) for direction in directions]
        self._constrained = [at for at, direction in enumerate(self.directions) if abs(direction) == 1]
        self._stepped = [place for place, at in enumerate(self.ranked) if at in self._constrained]
        self.rising = len(self._constrained) + _STEPS * len(self._stepped)

    def forward(self, x: Inputs, ctx: Context) -> Array:
        x = self._named(x)
        directions = np.array(self.directions, np.float32)
        is_free = (directions == 0).astype(np.float32)
        free = x | {"numbers": x["numbers"] * is_free}
        rising = [2 * take_columns(x["numbers"], np.array(self._constrained)) * directions[self._constrained]]
        if self.ranked:
            free["ranks"] = 0.5 + (x["ranks"] - 0.5) * is_free[self.ranked]
        if self._stepped:
            ranks = take_columns(x["ranks"], np.repeat(self._stepped, _STEPS))
            ramps = ops.clip(_STEPS * ranks - np.tile(np.arange(_STEPS, dtype=np.float32), len(self._stepped)), 0, 1)
            rising.append((ramps - 0.5) * np.repeat(directions[self.ranked][self._stepped], _STEPS))
        return ops.concatenate([super().forward(free, ctx), *rising], axis=1)

    def __repr__(self) -> str:
        return f"Monotone{super().__repr__().removeprefix('Table').removesuffix(')')}, rising={self.rising})"


class MonotoneLinear(Linear):
    """y = free · Wᵀ + b, and the last `out_rising` outputs also get rising · |U|ᵀ / (the number of rising inputs)

    `in_features` counts the free inputs alone, and `out_features` all the outputs.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        in_rising: int,
        out_rising: int,
        init: Initializer | str | None = None,
    ) -> None:
        super().__init__(in_features, out_features, init=init)
        self.in_rising = check_int("in_rising", in_rising)
        self.out_rising = check_int("out_rising", out_rising, most=out_features)
        self.slopes: Array = Parameter(shape=(out_rising, in_rising), init=Normal(0.5), decay=False)

    def forward(self, x: Array, ctx: Context) -> Array:
        y = super().forward(x[:, : self.in_features], ctx)
        rise = x[:, self.in_features :] @ (ops.abs(self.slopes) * (2 / self.in_rising)).T
        free = self.out_features - self.out_rising
        return ops.concatenate([y[:, :free], y[:, free:] + rise], axis=1) if free else y + rise

    def input_shape(self) -> tuple[int, ...]:
        return (self.in_features + self.in_rising,)

    def settings(self) -> Keywords:
        return super().settings() | {"in_rising": self.in_rising, "out_rising": self.out_rising}


class MonotoneActivation(Layer):
    """The named activation for the free values. The rising ones bend up and down by turns (Runje and others, 2023)"""

    def __init__(self, name: str, rising: int) -> None:
        self.name = name
        self.rising = check_int("rising", rising)
        self.free = activation(name)

    def forward(self, x: Array, ctx: Context) -> Array:
        bends = np.resize(np.array([1, -1], np.float32), self.rising)
        rising = bends * ops.maximum(bends * x[:, -self.rising :], 0)
        return ops.concatenate([self.free(x[:, : -self.rising]), rising], axis=1)
