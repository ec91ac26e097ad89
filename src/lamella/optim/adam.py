"""Adam and AdamW."""

from typing import Unpack

from lamella import ops
from lamella.checks import check_float
from lamella.ops import Array
from lamella.optim.base import Optimizer, Shared, State


class Adam(Optimizer):
    """w ← w − η m̂ / (√v̂ + ε) (Kingma and Ba, 2015)

    m and v are running means of g and g². They start at zero, and dividing by 1 − βᵗ makes up for
    that. Weight decay is added to the gradient.
    """

    def __init__(
        self,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        **shared: Unpack[Shared],
    ) -> None:
        self.betas = betas
        self.eps = eps
        super().__init__(lr, weight_decay, **shared)

    def update(self, w: Array, g: Array, state: State, t: Array) -> Array:
        return w - self.lr * self.direction(g + self.weight_decay * w, state, t)

    def direction(self, g: Array, state: State, t: Array) -> Array:
        """The step before the rate and the decay are applied."""
        beta1, beta2 = self.betas
        state.m = beta1 * state.m + (1 - beta1) * g
        state.v = beta2 * state.v + (1 - beta2) * g * g
        m_hat = state.m / (1 - beta1**t)
        v_hat = state.v / (1 - beta2**t)
        return m_hat / (ops.sqrt(v_hat) + self.eps)

    def check(self) -> None:
        super().check()
        first, second = (check_float("Each of betas", beta, "[0, 1)") for beta in self.betas)
        self.betas = (first, second)
        self.eps = check_float("eps", self.eps, "(0, inf)")


class AdamW(Adam):
    """w ← (1 − η λ) w − η m̂ / (√v̂ + ε): the decay stays out of m and v (Loshchilov and Hutter, 2019)"""

    def __init__(
        self,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        **shared: Unpack[Shared],
    ) -> None:
        super().__init__(lr, betas, eps, weight_decay, **shared)

    def update(self, w: Array, g: Array, state: State, t: Array) -> Array:
        return (1 - self.lr * self.weight_decay) * w - self.lr * self.direction(g, state, t)
