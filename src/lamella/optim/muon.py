"""Muon."""

import math
from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np

from lamella import ops
from lamella.checks import check_float, check_int
from lamella.hints import Keywords
from lamella.nn import Parameter
from lamella.ops import Array
from lamella.optim.adam import AdamW
from lamella.optim.base import Shared, State

Coefficients = tuple[float, float, float]

USUAL_STEP: Coefficients = (3.4445, -4.7750, 2.0315)


def orthogonalized(x: Array, steps: Sequence[Coefficients]) -> Array:
    """Push a matrix's singular values towards 1. Each step is X ← a X + (b A + c A²) X, where A = X Xᵀ."""
    tall = x.shape[0] > x.shape[1]  # then Xᵀ X is the smaller square
    x = x * (1 / ops.maximum(ops.sqrt(ops.sum(x * x)), 1e-7))
    for a, b, c in steps:
        gram = x.T @ x if tall else x @ x.T
        polynomial = b * gram + c * (gram @ gram)
        x = a * x + (x @ polynomial if tall else polynomial @ x)
    return x


class Muon(AdamW):
    """w ← (1 − η λ) w − 0.2 η √max(rows, columns) · orthogonalized(g + μ v), where v ← μ v + g

    This applies to the weight matrices of hidden layers (Jordan and others, 2024). Everything else,
    the output layer too, gets AdamW; the factor 0.2 √max lets both use one rate (Liu and others, 2025).
    A group can choose for itself, with `orthogonalize=True` or `False`. `ns_steps` is the number of Newton–Schulz
    steps, or a list of each step's coefficients (a, b, c).
    """

    def __init__(
        self,
        lr: float = 1e-3,
        momentum: float = 0.9,
        nesterov: bool = True,
        ns_steps: int | Sequence[Coefficients] = 5,
        betas: tuple[float, float] = (0.9, 0.95),
        eps: float = 1e-8,
        weight_decay: float = 0.1,
        **shared: Unpack[Shared],
    ) -> None:
        self.momentum = momentum
        self.nesterov = nesterov
        self.ns_steps = ns_steps
        self.orthogonalize = True
        super().__init__(lr, betas, eps, weight_decay, **shared)

    def direction(self, g: Array, state: State, t: Array) -> Array:
        """The orthogonalised momentum for a hidden layer's matrix, and otherwise Adam's direction."""
        if not self.orthogonalize or g.ndim != 2:
            return super().direction(g, state, t)
        state.velocity = self.momentum * state.velocity + g
        step = g + self.momentum * state.velocity if self.nesterov else state.velocity
        steps = [USUAL_STEP] * self.ns_steps if isinstance(self.ns_steps, int) else self.ns_steps
        return 0.2 * math.sqrt(max(g.shape)) * orthogonalized(step, steps)

    def defaults_for(self, name: str, slots: Mapping[str, Parameter]) -> Keywords:
        hidden = [key for key, slot in slots.items() if slot.matrix][:-1]
        return super().defaults_for(name, slots) | {"orthogonalize": name in hidden}

    def check(self) -> None:
        super().check()
        self.momentum = check_float("momentum", self.momentum, "[0, 1)")
        if not isinstance(self.ns_steps, Sequence):
            self.ns_steps = check_int("ns_steps", self.ns_steps, most=20)
        elif np.shape(self.ns_steps)[1:] != (3,):
            raise ValueError(f"ns_steps must be a count, or a list of (a, b, c) for each step; got {self.ns_steps!r}.")
