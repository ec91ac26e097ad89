"""Python threads that lend themselves to generated code, which runs without the GIL."""

import ctypes
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterable


def _take_one(helpers: list[Callable[[], None]]) -> Callable[[], None]:
    try:
        return helpers.pop()
    except IndexError:
        return lambda: None


class _Workers:
    """Daemon threads, started as needed. Nobody waits for them: a job ends when its tasks are done."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._requests: queue.SimpleQueue[list[Callable[[], None]]] = queue.SimpleQueue()
        self._count = 0
        self._wanted: dict[int, int] = {}  # helpers, by the thread whose job is running

    def run(self, own_part: Callable[[], None], helpers: Iterable[Callable[[], None]]) -> None:
        """A helper that has not started by the end is taken back, so that it keeps no arrays alive in the queue."""
        waiting = list(helpers)
        try:
            self._wanted[threading.get_ident()] = len(waiting)
            while self._count < sum(self._wanted.values()):
                self._count += 1
                threading.Thread(target=self._serve, name="lamella", daemon=True).start()
            for _ in range(len(waiting)):
                self._requests.put(waiting)
            own_part()
        finally:
            self._wanted.pop(threading.get_ident(), None)
            waiting.clear()

    def _serve(self) -> None:
        while True:
            _take_one(self._requests.get())()


WORKERS = _Workers()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=WORKERS.forget)


@functools.cache
def yield_address() -> int:
    """The system call that offers this core to another thread."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
