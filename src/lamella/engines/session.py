"""What every engine offers: a session that holds a program's state and runs its steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.engines.indices import IndexChecks
from lamella.engines.precision import is_bfloat16
from lamella.engines.scalars import StepScalars
from lamella.ir.graph import Shape
from lamella.ir.shapes import row_axis
from lamella.ir.trace import Program, key_scalars
from lamella.ops.names import Op
from lamella.seeds import fresh_seed

Arrays = dict[str, np.ndarray]


class EngineUnavailableError(RuntimeError):
    """The engine asked for cannot run on this machine."""


@dataclass(frozen=True)
class Steps:
    """What some steps read and write. Step i takes the rows `order[starts[i] : starts[i + 1]]`, and `scalars[i]`."""

    data: Mapping[str, np.ndarray]
    order: NDArray[np.int64]
    starts: NDArray[np.int64]
    scalars: np.ndarray
    outputs: Arrays

    def of_epoch(self, epoch: int, epochs: int) -> "Steps":
        """One of so many epochs of equal length. Its outputs are views of these."""

        def part(array: np.ndarray) -> np.ndarray:
            length = len(array) // epochs
            return array[epoch * length : (epoch + 1) * length]

        scalars = part(self.scalars)
        outputs = {name: part(array) for name, array in self.outputs.items()}
        return Steps(self.data, part(self.order), self.starts[: len(scalars) + 1], scalars, outputs)


@dataclass(frozen=True)
class EpochStates:
    """States to copy between the epochs of one run. Each array is a stack, with an entry for every epoch."""

    before: Arrays = field(default_factory=dict)  # An epoch starts from its entry.
    after: Arrays = field(default_factory=dict)  # An entry is filled when its epoch ends.


def _stacked_shape(shape: Shape, rows: int, steps: int) -> Shape:
    return (steps, *shape) if row_axis(shape) is None else (rows, *shape[1:])


class Session(ABC):
    """A program bound to its own state and buffers. Use one session from one thread at a time."""

    threads = 1
    unchanging: object = None  # data that will not change between runs, so a copy of it may be kept

    def __init__(self, program: Program, batch_size: int, dtype: np.dtype) -> None:
        self.batch_size = batch_size
        self.dtype = dtype
        self._indices = program.derive(IndexChecks)
        self._scalars = self._indices.program.derive(StepScalars)
        self.program = self._scalars.program
        self._nodes = self.program.nodes()
        self.precision = "bfloat16" if any(map(is_bfloat16, self._nodes)) else "float32"
        self.is_random = any(node.op == Op.UNIFORM for node in self._nodes)
        self._batches = [node for node in self._nodes if node.op == Op.BATCH]
        self.state_shapes = {name: node.shape for name, node in program.updates.items()}
        for node in self._nodes:
            if node.op == Op.STATE and self.state_shapes.setdefault(node.attrs["name"], node.shape) != node.shape:
                raise ValueError(f"The step changes the shape of {node.attrs['name']}, which is {node.shape}.")
        if any(row_axis(shape) is not None for shape in self.state_shapes.values()):
            raise ValueError("State cannot have a batch axis.")
        if any(row_axis(node.shape) for node in program.outputs.values()):
            raise ValueError("An output's batch axis must come first.")

    def write(self, state: Mapping[str, np.ndarray]) -> None:
        """Copy arrays into the state, which starts at zero. Names the program lacks are skipped."""
        for name, value in state.items():
            if name in self.state_shapes:
                if value.shape != self.state_shapes[name]:
                    raise ValueError(f"{name} must have shape {self.state_shapes[name]}; got {value.shape}.")
                self._write(name, value)

    @abstractmethod
    def snapshot(self) -> Callable[[str], np.ndarray]:
        """The state as it is now, to be read by name later. Taking one is cheap."""

    def close(self) -> None:  # noqa: B027
        """Give back what must not wait for the garbage collector. Snapshots stay readable."""

    def shuffle(self, order: NDArray[np.int64], rng: np.random.Generator) -> None:
        """Shuffle a contiguous array in place. Given a new generator, every engine makes the same swaps."""
        rng.shuffle(order)

    def single_step(self) -> Callable[[Mapping[str, np.ndarray]], Arrays]:
        """A quick way to run one row. The next call may overwrite its results."""
        types = {node.attrs["name"]: node.attrs["dtype"] for node in self._batches}
        return lambda row: self.run({name: row[name].astype(types[name]) for name in types}, np.zeros(1, np.int64))

    def bind(self, arrays: Mapping[str, np.ndarray]) -> "BoundStep":
        """Single steps whose state lives in the caller's own arrays, which must stay where they are."""
        return BoundStep(self, arrays)

    def run(
        self,
        data: Mapping[str, np.ndarray],
        order: NDArray[np.int64],
        scalars: Mapping[str, ArrayLike] | None = None,
        batch_size: int | None = None,
        epochs: int = 1,
        states: EpochStates | None = None,
    ) -> Arrays:
        """Take the rows `order` of `data` a batch at a time, with one step for each batch.

        A scalar is one number, or one for each step. An output with a batch axis comes back with
        a row for each entry of `order`; any other comes back with a row for each step.
        The order may be that of several `epochs` of one length. Each then ends with its own short batch.
        Random numbers are fresh, unless the scalars hold a key.
        """
        batch_size = self.batch_size if batch_size is None else batch_size
        order = np.ascontiguousarray(order, np.int64)
        self._check(data, order, batch_size)
        length = len(order) // epochs
        starts = np.add.outer(length * np.arange(epochs), np.arange(0, length, batch_size))
        starts = np.append(starts, epochs * length).astype(np.int64, copy=False)
        rows = starts[1:] - starts[:-1]
        outputs = self._empty_outputs(len(order), len(rows))
        scalars = scalars or {}
        if self.is_random and "seed" not in scalars:
            scalars = {**scalars, **key_scalars(fresh_seed(), np.arange(len(rows)))}
        steps = Steps(data, order, starts, self._scalars.table(rows, scalars, self.dtype), outputs)
        if states is None:
            self._run(steps)
        else:
            self._run_epochs(steps, epochs, self._checked_states(states, epochs))
        return self._indices.verify(outputs)

    def _checked_states(self, states: EpochStates, epochs: int) -> EpochStates:
        """Without the names that the program lacks."""
        before = {name: stack for name, stack in states.before.items() if name in self.state_shapes}
        for name, stack in (*before.items(), *states.after.items()):
            if stack.shape != (epochs, *self.state_shapes[name]):
                raise ValueError(f"{name} must have shape {(epochs, *self.state_shapes[name])}; got {stack.shape}.")
        return EpochStates(before, states.after)

    def _run_epochs(self, steps: Steps, epochs: int, states: EpochStates) -> None:
        """As `_run`, with the `states` copied in and out between the epochs."""
        for epoch in range(epochs):
            self.write({name: stack[epoch] for name, stack in states.before.items()})
            self._run(steps.of_epoch(epoch, epochs))
            if states.after:
                read = self.snapshot()
                for name, stack in states.after.items():
                    stack[epoch] = read(name)

    def _empty_outputs(self, rows: int, steps: int) -> Arrays:
        nodes = self.program.outputs.items()
        return {name: np.empty(_stacked_shape(node.shape, rows, steps), self.dtype) for name, node in nodes}

    def _check(self, data: Mapping[str, np.ndarray], order: NDArray[np.int64], batch_size: int) -> None:
        """Generated code trusts these facts, so nothing reaches it unchecked."""
        if not 1 <= batch_size <= self.batch_size:
            raise ValueError(f"This session takes batches of 1 to {self.batch_size} rows; got {batch_size}.")
        if order.ndim != 1 or not len(order):
            raise ValueError("A run needs a list of at least one row.")
        last = int(order.view(np.uint64).max())  # a negative number reads as a huge one
        for node in self._batches:
            name = node.attrs["name"]
            dtype = node.attrs["dtype"]
            array = data[name]
            if array.ndim == 0 or array.shape[1:] != node.shape[1:] or array.dtype != dtype:
                raise ValueError(f"{name} must be {dtype} {node.shape}; got {array.dtype} {array.shape}.")
            if last >= len(array):
                raise ValueError(f"The order names a row outside the {len(array)} rows of {name}.")

    @abstractmethod
    def _write(self, name: str, value: np.ndarray) -> None: ...

    @abstractmethod
    def _run(self, steps: Steps) -> None:
        """Run the steps, and fill their outputs."""


class BoundStep:
    """Each step reads the arrays afresh, and writes to them only if all that it has computed is finite."""

    # These arrays are as the last step left them, so an engine need not read them again. The caller must know that.
    untouched: Collection[str] = ()

    def __init__(self, session: Session, arrays: Mapping[str, np.ndarray]) -> None:
        self._session = session
        self._arrays = {name: array for name, array in arrays.items() if name in session.state_shapes}
        self._types = {node.attrs["name"]: node.attrs["dtype"] for node in session._batches}

    def __call__(self, batch: Mapping[str, np.ndarray], rows: int, scalars: Mapping[str, float]) -> Arrays | None:
        """The outputs, which the next step may overwrite; or None if the step was not finite."""
        session = self._session
        session.write(self._arrays)
        with np.errstate(over="ignore"):
            data = {name: batch[name].astype(dtype) for name, dtype in self._types.items()}
        outputs = session.run(data, np.arange(rows), scalars)
        read = session.snapshot()
        changed = {name: read(name) for name in session.program.updates}
        checked = [array for name, array in outputs.items() if row_axis(session.program.outputs[name].shape) is None]
        if not all(np.isfinite(array).all() for array in (*changed.values(), *checked)):
            return None
        for name, array in changed.items():
            self._arrays[name][...] = array
        return outputs
