"""Full-batch training by SciPy's L-BFGS-B, with the loss and its gradient from an engine."""

import functools
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from lamella.engines import Arrays, Placement
from lamella.hints import Floats, Record
from lamella.ir import trace
from lamella.losses import Loss
from lamella.nn import Layer, Tape
from lamella.nn.predictor import traced_state
from lamella.training.history import History
from lamella.training.runner import Runner
from lamella.training.sources import Source
from lamella.training.steps import batch_symbols

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


def _program(net: Layer, loss: Loss, data: Arrays) -> trace.Program:
    """Adds a batch's share to the summed loss's gradient."""
    x, y, weight = batch_symbols(data)
    tape = Tape(net, traced_state(net), differentiable=True)
    output = tape.forward(x)
    total, count = loss.totals(output, y, weight)
    gradients = tape.backward(loss.mean_gradient(output, y, weight) * count)
    sums = {f"{name}/sum": trace.state(f"{name}/sum", g.shape) + g for name, g in gradients.items()}
    return trace.Program.of({"total": total, "count": count}, sums)


def minimize(
    net: Layer,
    loss: Loss,
    rows: Source,
    *,
    l2: float,
    iterations: int,
    evaluations: int,
    tolerance: float,
    placement: Placement,
    on_iteration: Callable[[Record], None],
) -> History:
    """Minimise the mean loss plus ½ l2 ‖W‖². The history has a record for each iteration."""
    import scipy.optimize

    # A line search needs more digits than float32 has, where an engine can give them.
    placement = Placement("numpy") if placement.engine == "auto" else placement
    dtype = np.dtype("f" if placement.engine == "native" else "d")
    runner = Runner(functools.partial(_program, net, loss), placement, dtype, lambda block: (0, 0))
    slots = net.slots()
    history = History(engine=placement.engine)
    sizes = [math.prod(slot.shape) for slot in slots.values()]
    penalty = l2 * np.repeat([slot.decay for slot in slots.values()], sizes)

    def unpacked(flat: Floats) -> Arrays:
        parts = np.split(flat, np.cumsum(sizes)[:-1])
        return {name: part.reshape(slot.shape) for (name, slot), part in zip(slots.items(), parts, strict=True)}

    def objective(flat: Floats) -> tuple[float, Floats]:
        runner.write(unpacked(flat) | {f"{name}/sum": np.zeros(slot.shape) for name, slot in slots.items()})
        results = [runner.run(block) for block in rows.blocks(None)]
        total, count = (sum(float(r[key].sum(dtype="d")) for r in results) for key in ("total", "count"))
        assert runner.session is not None
        read = runner.session.snapshot()
        gradient = np.concatenate([read(f"{name}/sum").ravel() for name in slots])
        return total / count + 0.5 * float((penalty * flat * flat).sum()), gradient / count + penalty * flat

    began = [time.perf_counter()]

    def record(intermediate_result: "OptimizeResult") -> None:
        began.append(time.perf_counter())
        loss_now = float(intermediate_result.fun)
        history.records.append({"epoch": len(history) + 1, "loss": loss_now, "seconds": began[-1] - began[-2]})
        on_iteration(history[-1])

    start = np.concatenate([slot.array.ravel() for slot in slots.values()]).astype(np.float64)
    options = {"maxiter": iterations, "maxfun": evaluations, "gtol": tolerance}
    result = scipy.optimize.minimize(objective, start, method="L-BFGS-B", jac=True, callback=record, options=options)
    runner.close()
    if not history.records:
        record(result)
    net.load_state_dict(unpacked(result.x))
    return history
