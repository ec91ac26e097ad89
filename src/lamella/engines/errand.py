"""Work that can be done while an engine is busy."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Errand(Generic[T]):
    """Runs once: on a thread that has time for it, or else when its result is asked for."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._function: Callable[[], T] | None = function
        self._lock = threading.Lock()

    def result(self) -> T:
        with self._lock:
            if self._function is not None:
                self._value = self._function()
                self._function = None
        return self._value


Errands = Sequence[Errand[Any]]


def attempt_all(errands: Errands) -> None:
    """An error is left for `result`, which tries again in its owner's thread."""
    for errand in errands:
        with suppress(Exception):
            errand.result()
