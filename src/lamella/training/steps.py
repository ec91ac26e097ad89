"""A training step and an evaluation step, as programs for an engine."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lamella import ops
from lamella.engines import Arrays
from lamella.hints import Floats
from lamella.ir import trace
from lamella.ir.trace import Program
from lamella.losses import Loss
from lamella.nn import Layer, Tape
from lamella.nn.inputs import Inputs, inputs_in, symbols_for
from lamella.nn.predictor import traced_tape
from lamella.ops import Array
from lamella.ops.gradient import gradients as gradients_of
from lamella.optim import Optimizer
from lamella.training.objective import Objective

AVERAGE = "/average"  # after a parameter's name, its running average
GRADIENT = "(gradient) "  # before a parameter's name


def batch_symbols(data: Arrays) -> tuple[Inputs, Array, Array | None]:
    symbols = symbols_for(data)
    return inputs_in(symbols), symbols["y"], symbols.get("weight")


def _totals(loss: Loss, output: Array, y: Array, weight: Array | None) -> dict[str, Array]:
    """Sums over the batch, from which `means` gives the loss and the metrics."""
    total, count = loss.totals(output, y, weight)
    totals = {"loss": total, "(loss count)": count}
    for name, values in loss.metrics(output, y).items():
        totals[name] = ops.sum(values if weight is None else weight * values)
        totals["(metric count)"] = trace.ROWS if weight is None else ops.sum(weight)
    return totals


def _totals_of_means(parts: Mapping[str, Array]) -> dict[str, Array]:
    counts = ("(loss count)", "(metric count)") if len(parts) > 1 else ("(loss count)",)
    return {name: value * trace.ROWS for name, value in parts.items()} | dict.fromkeys(counts, trace.ROWS)


def means(totals: Mapping[str, Floats]) -> list[dict[str, float]]:
    """For each epoch that the totals cover, the loss and the metrics."""
    if not totals["(loss count)"].all():
        raise ValueError("Every row has a weight of zero, so there is no loss to compute.")
    names = [name for name in totals if not name.startswith("(")]
    columns = [
        (totals[name] / totals["(loss count)" if name == "loss" else "(metric count)"]).tolist() for name in names
    ]
    return [dict(zip(names, figures, strict=True)) for figures in zip(*columns, strict=True)]


class TrainingStep:
    """Forward, backward and update. Rates and decays are run-time numbers, so they never recompile."""

    def __init__(self, net: Layer, loss: Loss | Objective, optimizer: Optimizer, average: float | None) -> None:
        self._net = net
        self._loss = loss
        self._optimizer = optimizer
        self._average = average

    def _backward(self, data: Arrays) -> tuple[Tape, dict[str, Array], dict[str, Array]]:
        """The pass, its totals, and the gradient of each parameter that trains and is used."""
        tape = traced_tape(self._net, training=True, differentiable=isinstance(self._loss, Loss))
        if isinstance(self._loss, Objective):
            parts = self._loss(tape, data)
            trained = {name: tape.values[name] for name, slot in self._net.slots().items() if slot.trainable}
            found = zip(trained, gradients_of(parts["loss"], list(trained.values())), strict=True)
            return tape, _totals_of_means(parts), {name: gradient for name, gradient in found if gradient is not None}
        x, y, weight = batch_symbols(data)
        output = tape.forward(x)
        totals = _totals(self._loss, output, y, weight)
        return tape, totals, tape.backward(self._loss.mean_gradient(output, y, weight))

    def gradients_program(self, data: Arrays) -> Program:
        """It changes nothing. A parameter that is not used has a gradient of zero."""
        _, totals, gradients = self._backward(data)
        for name, slot in self._net.slots().items():
            if slot.trainable:
                totals[GRADIENT + name] = gradients[name] if name in gradients else np.zeros(slot.shape)
        return Program.as_traced(totals)

    def program(self, data: Arrays) -> Program:
        tape, totals, gradients = self._backward(data)
        values = tape.values
        if not gradients:
            raise ValueError("The network has no parameters to train: there are none, all are frozen, or none is used.")
        rules = self._optimizer.rules(self._net)
        for name, rule in rules.items():
            rule.lr = trace.scalar(f"{name}/lr") * trace.scalar("factor")
            rule.weight_decay, rule.l2 = (trace.scalar(f"{name}/{key}") for key in ("weight_decay", "l2"))
        steps = dict.fromkeys(rules, trace.scalar("t"))
        steps |= {name: trace.scalar("t") - trace.scalar(f"{name}/skipped") for name in self._skipped()}
        updates = tape.updates | self._optimizer.updates(rules, values, gradients, trace.state, steps)
        if self._average is not None:
            share = ops.maximum(trace.scalar("average"), 1 / trace.scalar("averaged"))  # at first, a plain mean
            for name in [name for name in values if name in updates]:
                before = trace.state(name + AVERAGE, values[name].shape)
                updates[name + AVERAGE] = before + share * (updates[name] - before)
        return Program.as_traced(totals, updates)

    def settings(self) -> dict[str, float]:
        """The run-time numbers that come from the optimiser."""
        numbers = {"average": 1 - (self._average or 0)}
        for name, rule in self._optimizer.rules(self._net).items():
            numbers |= {f"{name}/{key}": getattr(rule, key) for key in ("lr", "weight_decay", "l2")}
        return numbers | {f"{name}/skipped": count for name, count in self._skipped().items()}

    def _skipped(self) -> dict[str, int]:
        """For each parameter that trains now but was once frozen, the steps that it missed."""
        progress = self._optimizer.progress(self._net)
        return {name: count for name, count in progress.skipped.items() if count and name not in progress.frozen}


def evaluation_program(net: Layer, loss: Loss | Objective, with_outputs: bool, data: Arrays) -> Program:
    if isinstance(loss, Objective):
        return Program.as_traced(_totals_of_means(loss(traced_tape(net), data)))
    x, y, weight = batch_symbols(data)
    output = traced_tape(net).forward(x)
    return Program.as_traced(_totals(loss, output, y, weight) | ({"(output)": output} if with_outputs else {}))


def add_totals(totals: dict[str, Any], results: Arrays, epochs: int = 1) -> None:
    for name, values in results.items():
        totals[name] += values.reshape(epochs, -1).sum(axis=1, dtype=np.float64)
