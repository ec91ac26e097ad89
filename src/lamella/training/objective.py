"""A loss that is any function of the network and of a batch of named arrays."""

import itertools
import numbers
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lamella import ops
from lamella.engines import Arrays
from lamella.ir import trace
from lamella.nn import Context, Layer, Parameter, Tape
from lamella.nn.inputs import checked_inputs, flattened, inputs_in, require_finite_inputs, row_count, symbols_for
from lamella.nn.predictor import traced_state
from lamella.nn.tree import RUNNING, LayerTree
from lamella.ops import Array
from lamella.ops.functions import shape_of
from lamella.training.outside import OutsideValues
from lamella.training.tracing_checks import require_nothing_frozen_in

_NUMBER = " (one number)"  # It ends the name of a plain number in a batch, which travels as a column.


class Objective:
    """The user's function, and the other networks that it has been seen to call. Those are read, and never trained."""

    def __init__(self, function: Callable[[Any, Any], Array]) -> None:
        if not callable(function):
            raise TypeError(f"objective must be a function of (net, batch); got {function!r}.")
        self._function = function
        self._others: dict[Parameter, str] = {}
        self.other_layers: list[LayerTree] = []
        self._tape: Tape
        self._outside: OutsideValues | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Objective, (self._function,)

    def afresh(self) -> "Objective":
        """One that has seen no other network yet."""
        return Objective(self._function)

    @property
    def has_changed(self) -> bool:
        """Whether a value that the function reads from outside itself has changed since it was last traced."""
        return self._outside is not None and not self._outside.are_unchanged

    @property
    def other_arrays(self) -> Arrays:
        return {name: parameter.array for parameter, name in self._others.items()}

    def __call__(self, tape: Tape, data: Arrays) -> Array:
        """Its value, traced on the tape's network."""
        self._tape = tape
        batch = {
            name.removesuffix(_NUMBER): ops.max(part) if name.endswith(_NUMBER) else part
            for name, part in inputs_in(symbols_for(data)).items()
        }
        token = RUNNING.set(self)
        try:
            value = self._function(tape.net, batch)
        finally:
            RUNNING.reset(token)
        self._outside = OutsideValues(self._function)
        if value is None or isinstance(value, tuple | dict) or any(size != 1 for size in shape_of(value)):
            got = f"shape {value.shape}" if hasattr(value, "shape") else repr(value)
            raise ValueError(f"An objective must return one number, such as a mean over the rows; got {got}.")
        if stand_ins := [ctx.layer for ctx in tape.contexts if not ctx.layer.exact_gradient]:
            raise ValueError(f"An objective takes true derivatives, and that of {stand_ins[0]!r} is zero. Use a loss.")
        return ops.reshape(value, ())

    def read(self, parameter: Parameter) -> Array:
        if parameter in self._tape.names:
            return self._tape.value(parameter)
        return trace.state(self._others.setdefault(parameter, f"(other {len(self._others)})"), parameter.shape)

    def forward(self, layer: LayerTree, x: Array) -> Array:
        slots = layer.slots()
        if all(slot in self._tape.names for slot in slots.values()):
            return Context(self._tape, layer, x).run_forward()
        self.other_layers += [inner for _, inner in layer.named_layers()]
        return Tape(layer, {name: self.read(slot) for name, slot in slots.items()}).forward(x)

    def checked(self, net: Layer, batch: Any, is_first: bool = True) -> Arrays:
        """A user's arrays, under the names that an engine knows them by."""
        if not isinstance(batch, Mapping) or all(isinstance(part, numbers.Real) for part in batch.values()):
            raise TypeError("With an objective, give the data as one dictionary of arrays with the same rows.")
        plain = {name: part for name, part in batch.items() if isinstance(part, numbers.Real)}
        arrays = checked_inputs("batch", {name: part for name, part in batch.items() if name not in plain})
        if not row_count(arrays):
            raise ValueError("The batch has no rows.")
        arrays |= {f"{name}{_NUMBER}": np.full(row_count(arrays), number, float) for name, number in plain.items()}
        require_finite_inputs("batch", arrays)
        data = flattened(arrays)
        if is_first:
            require_nothing_frozen_in(
                "The objective", lambda: self(Tape(net, traced_state(net), training=True), data), net
            )
        return data

    def __repr__(self) -> str:
        """A checkpoint knows its job by this, so it changes with the function's code and the numbers that it reads."""
        code = getattr(self._function, "__code__", None)
        constants = [value for value in code.co_consts if isinstance(value, int | float | str)] if code else []
        parts = itertools.chain(code.co_code if code else b"", repr(constants).encode())
        name = getattr(self._function, "__name__", type(self._function).__name__)
        return f"Objective({name}, {zlib.crc32(bytes(parts), OutsideValues(self._function).checksum())})"
