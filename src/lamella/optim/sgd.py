"""Stochastic gradient descent."""

from typing import Unpack

from lamella.checks import check_float
from lamella.ops import Array
from lamella.optim.base import Optimizer, Shared, State


class SGD(Optimizer):
    """w ← w − η (g + λ w)

    With momentum μ, the step is the velocity v ← μ v + g. Nesterov's step looks ahead: g + μ v.
    """

    def __init__(
        self,
        lr: float = 1e-3,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        **shared: Unpack[Shared],
    ) -> None:
        self.momentum = momentum
        self.nesterov = nesterov
        super().__init__(lr, weight_decay, **shared)

    def update(self, w: Array, g: Array, state: State, t: Array) -> Array:
        g = g + self.weight_decay * w
        if self.momentum:
            state.velocity = self.momentum * state.velocity + g
            g = g + self.momentum * state.velocity if self.nesterov else state.velocity
        return w - self.lr * g

    def check(self) -> None:
        super().check()
        self.momentum = check_float("momentum", self.momentum, "[0, 1]")
