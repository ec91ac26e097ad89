"""`lamella.TrainStep`."""

import functools
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lamella import ops
from lamella.checks import check_int
from lamella.engines import Arrays, Placement
from lamella.engines.session import BoundStep
from lamella.habits import LossValue
from lamella.hints import Given, Reals, Stored
from lamella.ir.trace import Program, as_node, key_scalars
from lamella.losses import Loss
from lamella.nn import Layer
from lamella.nn.inputs import Inputs, inputs_in, symbols_for
from lamella.nn.live import keep_compiled
from lamella.nn.predictor import traced_tape
from lamella.ops import Array
from lamella.optim import Optimizer
from lamella.seeds import fresh_seed
from lamella.training.fitting import goal_of
from lamella.training.history import History
from lamella.training.objective import Objective
from lamella.training.sources import Checker
from lamella.training.steps import GRADIENT, TrainingStep, means
from lamella.training.stopping import DivergenceError
from lamella.training.traces import Trace
from lamella.training.watch import Audit, Watch

Form = tuple[object, ...]  # the name and the row shape of each array in a batch
Tracing = Callable[[TrainingStep, Arrays], Program]

_FEWEST_ROWS = 16
_RECOMPILES_BEFORE_WARNING = 20


@dataclass
class _Compiled:
    """A step for batches of one form. It holds while all that was traced stays as it was."""

    step: BoundStep
    capacity: int
    arrays: Arrays  # the user's own, which it reads and writes
    is_random: bool
    after_first: Callable[[], None] | None
    audit: Audit
    moments: frozenset[str]  # the optimiser's state, which only an update changes
    steps_after: int | None = None  # the optimiser's count after this step's last update


@dataclass
class _Traced:
    """The latest trace for batches of one form, with the numbers that it takes at run time."""

    trace: Trace
    training: TrainingStep
    data: Arrays  # no rows, but their form
    watch: Watch
    scalars: dict[str, float]
    following: list[str]  # the scalars that take the optimiser's own rate
    settings: list[float]  # the optimiser's rate and decays
    state: Arrays


class TrainStep:
    """One compiled update on whatever batch it is given, for a training loop of your own.

    >>> step = TrainStep(net, loss=losses.MSE(), optimizer=optim.Adam())
    >>> value = step(x, y)  # the batch's loss before the update

    The network's own arrays stay the truth: `net(x)` sees each update, and the next step sees any write to them.
    The number of rows may change from call to call, and so may anything that the step reads.
    Use it from one thread at a time.

    Args:
        objective: In place of `loss`, a function of (net, batch) that gives one number with `lamella.ops`.
            It may give a dictionary of that "loss" and of other numbers. The step takes one dictionary of arrays.
        seed: Decides the dropout masks, and any weights not yet read or set. By default, a fresh one is drawn.
        engine, threads, precision: As in `lamella.fit`. "auto" compiles, unless the network is in float64.
    """

    def __init__(
        self,
        net: Layer,
        *,
        optimizer: Optimizer,
        loss: Loss | None = None,
        objective: Callable[[Inputs, Inputs], Array] | None = None,
        seed: int | None = None,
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
        goal = goal_of(loss, objective)
        self.loss = goal.function if isinstance(goal, Objective) else goal
        self.seed = fresh_seed() if seed is None else check_int("seed", seed, 0)
        self._placement = Placement.of(engine, threads, "cpu", precision=precision)
        self._outputs: Arrays = {}
        self._recompiles = 0
        self._position = 0  # among the random numbers. It goes on if the optimiser is replaced.
        self._takes_a_column = False  # The loss takes one target a row, shaped (rows, 1).
        net.draw_missing(self.seed)

    def __call__(self, x: Given, y: Given = None, sample_weight: ArrayLike | None = None) -> float:
        """Update the weights, and return the loss.

        Raises:
            DivergenceError: The step was not finite. The weights and the optimiser's state are as they were.
        """
        outputs = self._outputs = self._run(TrainingStep.program, x, y, sample_weight)
        self.optimizer.progress(self.net).steps += 1
        self._position += 1
        return LossValue(outputs["loss"].item() / (outputs["(loss count)"].item() or 1))

    def gradients(self, x: Given, y: Given = None, sample_weight: ArrayLike | None = None) -> dict[str, Reals]:
        """The gradient of each trainable parameter by name, as the next step would find it on this batch.

        It comes before any clipping or decay, and nothing is updated.
        """
        outputs = self._run(TrainingStep.gradients_program, x, y, sample_weight)
        return {
            name.removeprefix(GRADIENT): np.array(outputs[name][0]) for name in outputs if name.startswith(GRADIENT)
        }

    def metrics(self) -> dict[str, float]:
        """The last batch's loss, and its accuracy or an objective's other parts, as they were before the update."""
        return means(self._outputs)[0] if self._outputs else {}

    @property
    def loss(self) -> Loss | Callable[[Inputs, Inputs], Array]:
        """The loss or the objective. Another may be put in its place."""
        return self._goal.function if isinstance(self._goal, Objective) else self._goal

    @loss.setter
    def loss(self, goal: Loss | Callable[[Inputs, Inputs], Array]) -> None:
        self._goal = goal if isinstance(goal, Loss) else Objective(goal)
        # A loss that checks its targets in a way of its own cannot leave that to the compiled code.
        self._checks_first = isinstance(goal, Loss) and type(goal).check_targets is not Loss.check_targets
        self._steps: dict[tuple[Tracing, Form], tuple[_Traced, _Compiled]] = {}

    objective = loss

    def __getstate__(self) -> Stored:
        """A copy compiles for itself."""
        return {name: value for name, value in vars(self).items() if name != "_check"} | {"_steps": {}}

    def __setstate__(self, state: Stored) -> None:
        if "_seed" in state:  # It was pickled before version 0.6.
            state = state | {"seed": state["_seed"], "_steps": {}, "_recompiles": 0, "_position": 0}
        vars(self).update(state)

    def _run(self, tracing: Tracing, x: Given, y: Given, weight: ArrayLike | None) -> Arrays:
        batch = None
        if type(x) is np.ndarray and type(y) is np.ndarray and weight is None and not self._checks_first:
            batch = {"x": x, "y": y[:, None] if y.ndim == 1 and self._takes_a_column else y}
        elif type(x) is dict and y is None and weight is None:
            batch = {"x." + str(name): part for name, part in x.items()}
        form, rows = _form_of(batch) if batch else ((), 0)
        known = self._steps.get((tracing, form))
        if batch is None or known is None or not rows:
            batch = self._checked(x, y, weight)
            form, rows = _form_of(batch)
            known = self._steps.get((tracing, form))
        if known is None or rows > known[1].capacity or not self._holds(tracing, *known):
            known = self._steps[tracing, form] = self._renewed(tracing, self._checked(x, y, weight), rows, known)
        traced, compiled = known
        steps = self.optimizer.progress(self.net).steps
        traced.scalars["t"] = steps + 1
        if compiled.is_random:
            self._position = max(self._position, steps)
            traced.scalars.update(key_scalars(self.seed, self._position))
        compiled.step.untouched = compiled.moments if compiled.steps_after == steps else ()
        compiled.steps_after = None
        outputs = compiled.step(batch, rows, traced.scalars)
        if outputs is None:
            self._checked(x, y, weight)  # It raises if the batch is at fault, and says where.
            raise DivergenceError(
                f"This step is not finite, so the weights are left as they were. Lower the learning rate from "
                f"{self.optimizer.lr:g}, scale the inputs and the targets, or clip the gradients (clip_norm=1).",
                0,
                History(),
            )
        compiled.steps_after = steps + 1
        if compiled.after_first:
            compiled.after_first()
            compiled.after_first = None
        return outputs

    def _holds(self, tracing: Tracing, traced: _Traced, compiled: _Compiled) -> bool:
        """Whether the trace is still true. It takes up a new rate or decay on the way."""
        optimizer = self.optimizer
        if not traced.watch or optimizer.progress(self.net).state is not traced.state:
            return False
        settings = [optimizer.lr, optimizer.weight_decay, optimizer.l2]
        if settings != traced.settings:
            if settings[1:] == traced.settings[1:] and type(optimizer.lr) is float and optimizer.lr >= 0:
                traced.scalars.update(dict.fromkeys(traced.following, optimizer.lr))
            else:
                traced.scalars.update(traced.training.settings())
            traced.settings = settings
        return traced.watch.sees_everything or not compiled.audit.finds_a_change(
            lambda: Trace(tracing(traced.training, traced.data)).is_the_same_as(traced.trace)
        )

    def _checked(self, x: Given, y: Given, weight: ArrayLike | None) -> Arrays:
        if isinstance(self._goal, Objective):
            if y is not None or weight is not None:
                raise TypeError("With an objective, a step takes one dictionary of arrays.")
            return self._goal.checked(self.net, x, is_first=not self._steps)
        if y is None:
            raise TypeError("With a loss, a step takes the inputs and the targets: step(x, y).")
        if not self._steps or not next(iter(self._steps.values()))[0].watch:
            self._check = Checker(self.net, self._goal)
        return self._check(x, y, weight)

    def _renewed(
        self, tracing: Tracing, batch: Arrays, rows: int, before: tuple[_Traced, _Compiled] | None
    ) -> tuple[_Traced, _Compiled]:
        """A new trace. It keeps the compiled step if no more than some run-time numbers have changed."""
        traced = self._traced(tracing, batch, before[0].trace if before else None)
        arrays = {name: slot.array for name, slot in self.net.slots().items()}
        if isinstance(self._goal, Objective):
            arrays |= self._goal.other_arrays
        capacity = max(rows, _FEWEST_ROWS if rows > 1 else 1)
        if before is None:
            return traced, self._compile(traced, arrays, capacity, Audit())
        earlier, compiled = before
        is_bound = traced.state is earlier.state and all(compiled.arrays.get(k) is v for k, v in arrays.items())
        if is_bound and rows <= compiled.capacity and traced.trace.serves_with_the_program_of(earlier.trace):
            return traced, compiled
        if not traced.trace.has_the_code_of(earlier.trace):
            self._count_recompile()
        # Rows that have grown once will grow again.
        capacity = compiled.capacity if rows <= compiled.capacity else max(capacity, 2 * compiled.capacity)
        return traced, self._compile(traced, arrays, capacity, compiled.audit)

    def _traced(self, tracing: Tracing, batch: Arrays, earlier: Trace | None) -> _Traced:
        net = self.net
        optimizer = self.optimizer
        optimizer.progress(net).note_frozen(net)
        if isinstance(self._goal, Objective):
            self._goal = self._goal.afresh()
        training = TrainingStep(net, self._goal, optimizer, None)
        data = {name: part[:0].astype(net.dtype) for name, part in batch.items()}
        trace = Trace(tracing(training, data), earlier)
        own_rates = {name for group in optimizer.groups if "lr" in group.settings for name in group.select(net.slots())}
        scalars = training.settings() | trace.numbers | {"factor": 1.0}
        self._takes_a_column = "y" in data and data["y"].shape[1:] == (1,)
        return _Traced(
            trace=trace,
            training=training,
            data=data,
            watch=Watch(net, self._goal, optimizer),
            scalars=scalars,
            following=[name for name in scalars if name.endswith("/lr") and name.removesuffix("/lr") not in own_rates],
            settings=[optimizer.lr, optimizer.weight_decay, optimizer.l2],
            state=optimizer.progress(net).state,
        )

    def _compile(self, traced: _Traced, arrays: Arrays, capacity: int, audit: Audit) -> _Compiled:
        dtype = self.net.dtype
        program = self._with_probe(traced.trace.program, traced.data)
        moments = frozenset(program.updates.keys() - arrays.keys())
        for name, node in program.updates.items():
            if name in moments:
                value = traced.state.get(name, np.zeros(node.shape))
                arrays[name] = traced.state[name] = np.require(value, dtype, ["C", "W"])
        placement = self._placement.settled(dtype, program).for_single_steps(program, capacity)
        session = placement.open(program, capacity, dtype)
        after_first = functools.partial(keep_compiled, self.net) if placement.engine == "native" else None
        return _Compiled(session.bind(arrays), capacity, arrays, session.is_random, after_first, audit, moments)

    def _count_recompile(self) -> None:
        self._recompiles += 1
        if self._recompiles == _RECOMPILES_BEFORE_WARNING:
            warnings.warn(
                "Something that the step reads keeps changing its structure, and each change compiles it again. "
                "For a choice, use ops.where on a number.",
                stacklevel=5,
            )

    def _with_probe(self, program: Program, data: Arrays) -> Program:
        """With one more output, which is finite only if every value and every target is valid."""
        symbols = symbols_for(data)
        probe = sum(ops.sum(part - part) for part in symbols.values())
        if isinstance(self._goal, Loss):
            output = traced_tape(self.net).forward(inputs_in(symbols))
            for _, _, valid, _ in self._goal.rules(symbols["y"], output.shape[1:]):
                probe = probe + ops.sum(ops.where(valid, 0, np.nan))
        return Program(program.outputs | {"(probe)": as_node(probe)}, program.updates).shared()


def _form_of(batch: Mapping[str, np.ndarray]) -> tuple[Form, int]:
    """The number of rows is 0 unless these are plain arrays of numbers, with the same rows."""
    form: list[object] = []
    rows = -1
    for name, part in batch.items():
        if type(part) is not np.ndarray or not (shape := part.shape) or part.dtype.kind not in "fiub":
            return (), 0
        rows = shape[0] if rows in (-1, shape[0]) else 0
        form += name, shape[1:]
    return tuple(form), rows
