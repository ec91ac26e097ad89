"""Traced programs that like runs share, such as the members of one bag."""

import threading
from collections.abc import Callable
from typing import Any

from lamella.engines import Arrays
from lamella.ir.trace import Program

Tracer = Callable[[Arrays], Program]


def form_of(data: Arrays) -> tuple[Any, ...]:
    """All that a trace depends on in the rows."""
    return tuple((name, array.shape[1:], array.dtype) for name, array in data.items())


class Traces:
    """Runs may share one only if their networks, losses and optimisers differ in nothing but their numbers."""

    def __init__(self) -> None:
        self._programs: dict[Any, Program] = {}
        self._lock = threading.Lock()

    def shared(self, purpose: str, trace: Tracer) -> Tracer:
        def traced_once(data: Arrays) -> Program:
            key = purpose, form_of(data)
            with self._lock:
                if key not in self._programs:
                    self._programs[key] = trace(data)
                return self._programs[key]

        return traced_once

    def __reduce__(self) -> tuple[Any, ...]:
        return Traces, ()  # Another process traces for itself.
