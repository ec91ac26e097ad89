"""The optimiser, the schedule and the form of the loss that a recipe describes."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lamella import losses, nn, optim
from lamella.hints import Floats, Keywords
from lamella.losses import Loss
from lamella.ops import Array
from lamella.optim import schedules
from lamella.recipes.recipe import Recipe, Solver

_GATE_RATE = 3.0  # times the rate
_RAMP_RATE = 1.5
_FASTEST_RAMPS = 0.024  # Few rows lie on each ramp, so at a higher rate it would learn their noise.


class Scaled(Loss):
    """A loss times a constant."""

    def __init__(self, loss: Loss, factor: float) -> None:
        self.loss = loss
        self.factor = factor

    def forward(self, output: Array, target: Array) -> Array:
        return self.factor * self.loss.forward(output, target)

    def backward(self, output: Array, target: Array) -> Array:
        return self.factor * self.loss.backward(output, target)

    def shape_for(self, given: tuple[int, ...], output_shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.loss.shape_for(given, output_shape)

    def baseline(self, target: Array, weight: Array | None) -> float | None:
        plain = self.loss.baseline(target, weight)
        return plain and self.factor * plain

    def floor(self, target: Array, weight: Array | None) -> float:
        return self.factor * self.loss.floor(target, weight)

    def __repr__(self) -> str:
        return f"{self.factor} × {self.loss}"

    def metrics(self, output: Array, target: Array) -> dict[str, Array]:
        return self.loss.metrics(output, target)


class PerRow(Scaled):
    """The weights have a mean of 1 over all rows, so a batch divides by its rows.

    Dividing by the batch's own weights would shrink a heavy row just when it turns up, the more so in a small batch.
    """

    def __init__(self, loss: Loss) -> None:
        super().__init__(loss, 1.0)

    def mean_gradient(self, output: Array, target: Array, weight: Array | None = None) -> Array:
        if weight is None:
            return super().mean_gradient(output, target)
        return self.loss.backward(output, target) * (weight * (1 / output.shape[0]))[:, None]


class InverseScaling(schedules.Schedule):
    """η / (rows seen in earlier epochs + 1)^power"""

    def __init__(self, power: float, rows: int) -> None:
        self.power = power
        self.rows = rows

    def factor(self, epoch: Floats, step_length: float, epochs: int) -> ArrayLike:
        return (np.floor(epoch) * self.rows + 1) ** -self.power


def loss_for(recipe: Recipe, loss: Loss, outputs: int) -> Loss:
    if recipe.name != "plain" or isinstance(loss, losses.CrossEntropy):
        return loss
    # scikit-learn's rates and penalties are for a sum over the outputs, and for half the squared error.
    return Scaled(loss, outputs * (0.5 if isinstance(loss, losses.MSE) else 1))


def optimizer_for(solver: Solver, net: nn.Sequential, l2: float) -> optim.Optimizer:
    rates = {"0.gate": _GATE_RATE * solver.rate, "0.embedding.ramps": min(_RAMP_RATE * solver.rate, _FASTEST_RAMPS)}
    groups = [optim.Group(name, lr=rate) for name, rate in rates.items() if name in net.slots()]
    shared: Keywords = {
        "weight_decay": solver.weight_decay,
        "l2": l2,
        "clip_norm": solver.clip_norm,
        "groups": groups,
    }
    if solver.name == "sgd":
        return optim.SGD(solver.rate, solver.momentum, solver.nesterov, **shared)
    shared |= {"betas": solver.betas, "eps": solver.epsilon}
    if solver.name == "muon":
        return optim.Muon(solver.rate, solver.momentum, solver.nesterov, solver.ns_steps, **shared)
    return optim.AdamW(solver.rate, **shared)  # With no weight decay, it is Adam.


def schedule_for(recipe: Recipe, rows: int, epochs_done: int, metric: str | None) -> schedules.Schedule:
    name = recipe.solver.schedule
    patience = recipe.stopping.patience
    if name == "cosine":
        return schedules.WarmupCosine(start=epochs_done)
    if name == "adaptive" and patience < math.inf:
        return schedules.ReduceOnPlateau(metric, gamma=0.2, patience=int(patience), min_delta=recipe.stopping.tolerance)
    return InverseScaling(recipe.solver.power_t, rows) if name == "invscaling" else schedules.Constant()
