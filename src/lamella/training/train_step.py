"""`lamella.TrainStep`."""

import functools
import operator
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lamella import ops
from lamella.checks import check_float, check_int
from lamella.engines import Arrays, Placement
from lamella.engines.session import BoundStep
from lamella.ir.trace import Program, Symbol
from lamella.losses import Loss
from lamella.nn import Layer, Tape
from lamella.nn.edits import Unedited
from lamella.nn.inputs import inputs_in, symbols_for
from lamella.nn.live import keep_compiled
from lamella.nn.predictor import traced_state
from lamella.ops.names import Op
from lamella.optim import Optimizer
from lamella.training.fitting import goal_of
from lamella.training.history import History
from lamella.training.objective import Objective
from lamella.training.sources import Checker
from lamella.training.steps import TrainingStep, means
from lamella.training.stopping import DivergenceError

Form = tuple[Any, ...]  # the name and the row shape of each array in a batch

_FEWEST_ROWS = 16
_CHANGES_BEFORE_WARNING = 5


@dataclass
class _Compiled:
    """A step for batches of one form. It holds while the network and the optimiser stay as they were."""

    step: BoundStep
    capacity: int
    scalars: dict[str, float]
    scalars_now: Callable[[], dict[str, float]]  # from the optimiser's settings
    following: list[str]  # the scalars that take the optimiser's own rate
    unedited: Unedited
    settings: dict[str, Any]  # a copy of the optimiser's attributes
    groups: list[dict[str, Any]]
    goal: Loss | Objective
    loss_settings: list[Any]
    state: Arrays
    is_random: bool
    after_first: Callable[[], None] | None


class TrainStep:
    """One compiled update on whatever batch it is given, for a training loop of your own.

    >>> step = TrainStep(net, loss=losses.MSE(), optimizer=optim.Adam())
    >>> value = step(x, y)  # the batch's loss before the update

    The network's own arrays stay the truth: `net(x)` sees each update, and the next step sees any write to them.
    The number of rows may change from call to call, and so may `optimizer.lr`. Use it from one thread at a time.

    Args:
        objective: In place of `loss`, a function of (net, batch) that gives one number with `lamella.ops`.
            The step then takes one dictionary of arrays.
        seed: Decides the dropout masks, and any weights not yet read or set.
        engine, threads, precision: As in `lamella.fit`. "auto" compiles, unless the network is in float64.
    """

    def __init__(
        self,
        net: Layer,
        *,
        optimizer: Optimizer,
        loss: Loss | None = None,
        objective: Callable[[Any, Any], Any] | None = None,
        seed: int = 0,
        engine: str = "auto",
        threads: int | None = None,
        precision: str = "float32",
    ) -> None:
        if not isinstance(net, Layer) or not isinstance(optimizer, Optimizer):
            raise TypeError(
                "TrainStep needs a network such as nn.Sequential(...), and an optimizer such as optim.Adam()."
            )
        self.net = net
        self.optimizer = optimizer
        self._goal = goal_of(loss, objective)
        self._seed = check_int("seed", seed, 0)
        self._placement = Placement.of(engine, threads, "cpu", precision=precision)
        self._compiled: dict[Form, _Compiled] = {}
        self._outputs: Arrays = {}
        self._changes = 0  # of the values that the objective reads
        self._takes_a_column = False  # The loss takes one target a row, shaped (rows, 1).
        # A loss that checks its targets in a way of its own cannot leave that to the compiled code.
        self._checks_first = isinstance(loss, Loss) and type(loss).check_targets is not Loss.check_targets
        rng = np.random.default_rng([self._seed, 0])
        for slot in net.slots().values():
            if not slot.drawn:
                slot.draw(rng)

    def __call__(self, x: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Update the weights, and return the loss.

        Raises:
            DivergenceError: The step was not finite. The weights and the optimiser's state are as they were.
        """
        batch = None
        if type(x) is np.ndarray and type(y) is np.ndarray and sample_weight is None and not self._checks_first:
            batch = {"x": x, "y": y[:, None] if y.ndim == 1 and self._takes_a_column else y}
        elif type(x) is dict and y is None and sample_weight is None:
            batch = {"x." + str(name): part for name, part in x.items()}
        form, rows = _form_of(batch) if batch else ((), 0)
        compiled = self._compiled.get(form)
        if batch is None or compiled is None or not rows:
            batch = self._checked(x, y, sample_weight)
            form, rows = _form_of(batch)
            compiled = self._compiled.get(form)
        if compiled is None or rows > compiled.capacity or not self._holds(compiled):
            compiled = self._compile(self._checked(x, y, sample_weight), rows, compiled)
            self._compiled[form] = compiled
        outputs = self._run(compiled, batch, rows)
        if outputs is None:
            self._checked(x, y, sample_weight)  # It raises if the batch is at fault, and says where.
            raise DivergenceError(
                f"This step is not finite, so the weights are left as they were. Lower the learning rate from "
                f"{self.optimizer.lr:g}, scale the inputs and the targets, or clip the gradients (clip_norm=1).",
                0,
                History(),
            )
        self._outputs = outputs
        return outputs["loss"].item() / (outputs["(loss count)"].item() or 1)

    def __getstate__(self) -> dict[str, Any]:
        """A copy compiles for itself."""
        return {name: value for name, value in vars(self).items() if name != "_check"} | {"_compiled": {}}

    def metrics(self) -> dict[str, float]:
        """The last batch's loss and its metrics, such as the accuracy, as they were before the update."""
        return means(self._outputs)[0] if self._outputs else {}

    def _run(self, compiled: _Compiled, batch: Arrays, rows: int) -> Arrays | None:
        optimizer = self.optimizer
        progress = optimizer.progress(self.net)
        scalars = compiled.scalars
        scalars["t"] = progress.steps + 1
        if compiled.is_random:
            scalars["seed"], scalars["position"] = ops.random_key(self._seed, progress.steps)
        outputs = compiled.step(batch, rows, scalars)
        if outputs is not None:
            progress.steps += 1
            if compiled.after_first:
                compiled.after_first()
                compiled.after_first = None
        return outputs

    def _holds(self, compiled: _Compiled) -> bool:
        """Whether the step still fits. It takes up a new rate or decay on the way."""
        optimizer = self.optimizer
        if optimizer.lr != compiled.settings["lr"]:
            compiled.settings["lr"] = optimizer.lr
            rate = (
                optimizer.lr if type(optimizer.lr) is float and optimizer.lr >= 0 else check_float("lr", optimizer.lr)
            )
            compiled.scalars.update(dict.fromkeys(compiled.following, rate))
        for name in ("l2", "weight_decay"):
            if getattr(optimizer, name) != compiled.settings[name]:
                compiled.settings[name] = check_float(name, getattr(optimizer, name))
                compiled.scalars.update(compiled.scalars_now())
        return bool(
            compiled.unedited
            and _is_as_traced(compiled)
            and vars(optimizer) == compiled.settings
            and optimizer.progress(self.net).state is compiled.state
            and (not optimizer.groups or [group.settings for group in optimizer.groups] == compiled.groups)
        )

    def _checked(self, x: Any, y: Any, weight: Any) -> Arrays:
        if isinstance(self._goal, Objective):
            if y is not None or weight is not None:
                raise TypeError("With an objective, a step takes one dictionary of arrays.")
            return self._goal.checked(self.net, x, is_first=not self._compiled)
        if y is None:
            raise TypeError("With a loss, a step takes the inputs and the targets: step(x, y).")
        if not self._compiled or not next(iter(self._compiled.values())).unedited:
            self._check = Checker(self.net, self._goal)
        return self._check(x, y, weight)

    def _compile(self, data: Arrays, rows: int, before: _Compiled | None) -> _Compiled:
        net = self.net
        optimizer = self.optimizer
        optimizer.progress(net).note_frozen(net)
        if isinstance(self._goal, Objective):
            self._count_change(before)
            self._goal = self._goal.afresh()
        step = TrainingStep(net, self._goal, optimizer, None)
        program = self._program(step, {name: part.astype(net.dtype) for name, part in data.items()})
        capacity = max(rows, _FEWEST_ROWS if rows > 1 else 1)
        if before is not None:  # Rows that have grown once will grow again.
            capacity = before.capacity if rows <= before.capacity else max(capacity, 2 * before.capacity)
        placement = self._placement.settled(net.dtype, program)
        state = optimizer.progress(net).state
        arrays = {name: slot.array for name, slot in net.slots().items()}
        for name, node in program.updates.items():
            if name not in arrays:
                arrays[name] = state[name] = np.require(state.get(name, np.zeros(node.shape)), net.dtype, ["C", "W"])
        layers = [layer for _, layer in net.named_layers()]
        if isinstance(self._goal, Objective):
            arrays |= self._goal.other_arrays
            layers += self._goal.other_layers
        own_rates = {name for group in optimizer.groups if "lr" in group.settings for name in group.select(net.slots())}
        self._takes_a_column = "y" in data and data["y"].shape[1:] == (1,)
        is_native = placement.engine == "native"
        return _Compiled(
            step=placement.open(program, capacity, net.dtype).bind(arrays),
            capacity=capacity,
            scalars=step.settings() | {"factor": 1.0},
            scalars_now=step.settings,
            following=[f"{name}/lr" for name in optimizer.rules(net) if name not in own_rates],
            unedited=Unedited(layers),
            settings=dict(vars(optimizer)),
            groups=[dict(group.settings) for group in optimizer.groups],
            goal=self._goal,
            loss_settings=list(vars(self._goal).values()),
            state=state,
            is_random=any(node.op == Op.UNIFORM for node in program.nodes()),
            after_first=functools.partial(keep_compiled, net) if is_native else None,
        )

    def _count_change(self, before: _Compiled | None) -> None:
        if before is None or _is_as_traced(before):
            return
        self._changes += 1
        if self._changes == _CHANGES_BEFORE_WARNING:
            warnings.warn(
                "A value that the objective reads keeps changing, and each change compiles the step again. "
                "Put a number into the batch instead, and refresh another network with load_state_dict.",
                stacklevel=4,
            )

    def _program(self, step: TrainingStep, data: Arrays) -> Program:
        """The training step, with one more output that is finite only if every value and every target is valid."""
        program = step.program(data)
        symbols = symbols_for(data)
        probe = sum(ops.sum(part - part) for part in symbols.values())
        if isinstance(self._goal, Loss):
            output = Tape(self.net, traced_state(self.net)).forward(inputs_in(symbols))
            for _, _, valid, _ in self._goal.rules(symbols["y"], output.shape[1:]):
                probe = probe + ops.sum(ops.where(valid, 0, np.nan))
        outputs = {name: Symbol(node) for name, node in program.outputs.items()} | {"(probe)": probe}
        return Program.of(outputs, {name: Symbol(node) for name, node in program.updates.items()})


def _is_as_traced(compiled: _Compiled) -> bool:
    """Whether the loss or the objective still has the values that the step holds."""
    if isinstance(compiled.goal, Objective):
        return not compiled.goal.has_changed
    return all(map(operator.is_, vars(compiled.goal).values(), compiled.loss_settings))


def _form_of(batch: Mapping[str, Any]) -> tuple[Form, int]:
    """The number of rows is 0 unless these are plain arrays of numbers, with the same rows."""
    form: list[Any] = []
    rows = -1
    for name, part in batch.items():
        if type(part) is not np.ndarray or not (shape := part.shape) or part.dtype.kind not in "fiub":
            return (), 0
        rows = shape[0] if rows in (-1, shape[0]) else 0
        form += name, shape[1:]
    return tuple(form), rows
