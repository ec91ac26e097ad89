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
from lamella.nn.inputs import (
    Inputs,
    checked_inputs,
    flattened,
    inputs_in,
    require_finite_inputs,
    row_count,
    symbols_for,
)
from lamella.nn.outside import OutsideValues
from lamella.nn.predictor import traced_tape
from lamella.nn.tape import running
from lamella.nn.tree import LayerTree
from lamella.ops import Array
from lamella.ops.functions import shape_of
from lamella.training.tracing_checks import require_nothing_frozen_in

_NUMBER = " (one number)"  # It ends the name of a plain number in a batch, which travels as a column.
_RESERVED = ("epoch", "lr", "layers", "seconds")  # by a history


def _one_number(name: object, value: Array) -> Array:
    if not isinstance(name, str) or name in _RESERVED or name.startswith(("(", "validation_")):
        raise ValueError(f"An objective cannot name a part {name!r}, since a history could not tell it from its own.")
    if value is None or isinstance(value, tuple | list | dict) or any(size != 1 for size in shape_of(value)):
        got = f"shape {value.shape}" if hasattr(value, "shape") else repr(value)
        what = "" if name == "loss" else f" for {name!r}"
        raise ValueError(
            f"An objective must return one number, such as a mean over the rows, or a dictionary of such numbers "
            f"with the key 'loss'; got {got}{what}."
        )
    return ops.reshape(value, ())


class Objective:
    """The user's function, and the other networks that it has been seen to call. Those are read, and never trained."""

    def __init__(self, function: Callable[[Inputs, Inputs], Array]) -> None:
        if not callable(function):
            raise TypeError(f"objective must be a function of (net, batch); got {function!r}.")
        self.function = function
        self._others: dict[Parameter, str] = {}
        self.other_layers: list[LayerTree] = []
        self._tape: Tape

    def __reduce__(self) -> tuple[object, ...]:
        return Objective, (self.function,)

    def afresh(self) -> "Objective":
        """One that has seen no other network yet."""
        return Objective(self.function)

    @property
    def other_arrays(self) -> Arrays:
        return {name: parameter.array for parameter, name in self._others.items()}

    def __call__(self, tape: Tape, data: Arrays) -> dict[str, Array]:
        """Its "loss" and any other parts, traced on the tape's network."""
        self._tape = tape
        batch = {
            name.removesuffix(_NUMBER): ops.max(part) if name.endswith(_NUMBER) else part
            for name, part in inputs_in(symbols_for(data)).items()
        }
        with running(self, tape.draws):
            value = self.function(tape.net, batch)
        parts = dict(value) if isinstance(value, Mapping) else {"loss": value}
        if "loss" not in parts:
            raise ValueError(f"An objective's dictionary must have the key 'loss', to be minimised; got {list(parts)}.")
        if stand_ins := [ctx.layer for ctx in tape.contexts if not ctx.layer.exact_gradient]:
            raise ValueError(f"An objective takes true derivatives, and that of {stand_ins[0]!r} is zero. Use a loss.")
        return {name: _one_number(name, parts[name]) for name in ("loss", *parts)}

    def read(self, parameter: Parameter) -> Array:
        if parameter in self._tape.names:
            return self._tape.value(parameter)
        return trace.state(self._others.setdefault(parameter, f"(other {len(self._others)})"), parameter.shape)

    def forward(self, layer: LayerTree, x: Array) -> Array:
        slots = layer.slots()
        if all(slot in self._tape.names for slot in slots.values()):
            return Context(self._tape, layer, x).run_forward()
        self.other_layers += [inner for _, inner in layer.named_layers() if inner not in self.other_layers]
        tape = Tape(layer, {name: self.read(slot) for name, slot in slots.items()})
        tape.draws = self._tape.draws
        return tape.forward(x)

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
                "The objective", lambda: sum(self(traced_tape(net, training=True), data).values()), net
            )
        return data

    def __repr__(self) -> str:
        """A checkpoint knows its job by this, so it changes with the function's code and the numbers that it reads."""
        code = getattr(self.function, "__code__", None)
        constants = [value for value in code.co_consts if isinstance(value, int | float | str)] if code else []
        parts = itertools.chain(code.co_code if code else b"", repr(constants).encode())
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"Objective({name}, {zlib.crc32(bytes(parts), OutsideValues(self.function).checksum())})"
