"""Traced programs. Like runs share them, and a number that changes between two traces leaves the code."""

import functools
import threading
from collections.abc import Callable, Hashable

from lamella.engines import Arrays
from lamella.ir.graph import Node, identity
from lamella.ir.trace import Program
from lamella.ops.names import Op

Tracer = Callable[[Arrays], Program]


def form_of(data: Arrays) -> tuple[object, ...]:
    """All that a trace depends on in the rows."""
    return tuple((name, array.shape[1:], array.dtype) for name, array in data.items())


class Trace:
    """A program `as_traced`. A constant that differs from that of the `earlier` trace becomes a run-time number."""

    def __init__(self, traced: Program, earlier: "Trace | None" = None) -> None:
        self._traced = traced
        self._varying: frozenset[int] = frozenset()  # places among the constants
        if earlier is not None and earlier._structure == self._structure:
            pairs = enumerate(zip(earlier._constants, self._constants, strict=True))
            self._varying = earlier._varying | {at for at, (a, b) in pairs if identity(a) != identity(b)}

    def _nodes_of(self, op: Op) -> list[Node]:
        return [node for node in self._traced.nodes() if node.op == op]

    @functools.cached_property
    def _constants(self) -> list[Node]:
        return self._nodes_of(Op.CONSTANT)

    @functools.cached_property
    def _arrays(self) -> list[object]:
        return list(map(identity, self._nodes_of(Op.ARRAY)))

    @functools.cached_property
    def _structure(self) -> list[object]:
        """All but the values of its constants and arrays."""
        places = {node: place for place, node in enumerate(self._traced.nodes())}
        nodes = [(n.op, n.shape, "value" in n.attrs or n.attrs, *map(places.get, n.args)) for n in places]
        return [*nodes, *self._traced.outputs, *self._traced.updates, *map(places.get, self._traced.roots)]

    @property
    def numbers(self) -> dict[str, float]:
        """The constants that vary, as the program's scalars."""
        return {f"(number {at})": self._constants[at].attrs["value"] for at in self._varying}

    @functools.cached_property
    def program(self) -> Program:
        """Each scalar in it that was a constant still holds its value, for a run that gives no other."""
        copies = {
            self._constants[at]: Node(Op.SCALAR, (), (), name=f"(number {at})", **self._constants[at].attrs)
            for at in sorted(self._varying)
        }
        if not copies:
            return self._traced.shared()
        for node in self._traced.nodes():
            if node not in copies:
                copies[node] = node.with_args(tuple(copies[arg] for arg in node.args))
        return self._traced.with_roots([copies[root] for root in self._traced.roots]).shared()

    def has_the_code_of(self, other: "Trace") -> bool:
        return self._structure == other._structure and self._varying == other._varying

    def serves_with_the_program_of(self, other: "Trace") -> bool:
        """Whether that one, with this one's `numbers`, does the same."""
        return self.has_the_code_of(other) and self._arrays == other._arrays

    def is_the_same_as(self, other: "Trace") -> bool:
        constants = [list(map(identity, each._constants)) for each in (self, other)]
        return self._structure == other._structure and self._arrays == other._arrays and constants[0] == constants[1]


class Traces:
    """Runs may share one only if their networks, losses and optimisers differ in nothing but their weights."""

    def __init__(self, earlier: "Traces | None" = None) -> None:
        self._traces: dict[Hashable, Trace] = {}
        self._earlier = earlier._traces if earlier else {}
        self._lock = threading.Lock()

    def shared(self, purpose: str, trace: Tracer) -> Tracer:
        def traced_once(data: Arrays) -> Program:
            key = purpose, form_of(data)
            with self._lock:
                if key not in self._traces:
                    self._traces[key] = Trace(trace(data), self._earlier.get(key))
                return self._traces[key].program

        return traced_once

    def is_current(self, purpose: str, trace: Tracer, data: Arrays) -> bool:
        """Whether tracing again gives the same program."""
        return Trace(trace(data)).is_the_same_as(self._traces[purpose, form_of(data)])

    def __reduce__(self) -> tuple[object, ...]:
        return Traces, ()  # Another process traces for itself.
