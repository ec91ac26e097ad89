"""What a job may use: memory, cores, and the threads of NumPy's BLAS."""

import functools
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from lamella.checks import check_int

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

MOST_THREADS = 256


def thread_limit(asked: int | None) -> int:
    """None means every core this process may use; −1 too, and −2 all but one, as in joblib."""
    if asked is not None and check_int("The number of threads", asked, -MOST_THREADS, MOST_THREADS) > 0:
        return int(asked)
    if asked == 0:
        raise ValueError("The number of threads cannot be 0. Give a positive number, or −1 for every core.")
    import joblib

    cores = joblib.cpu_count()  # knows CPU affinity and container quotas
    share = os.environ.get("OMP_NUM_THREADS", "")  # joblib sets it in each worker process
    if share.isdecimal() and int(share) > 0:
        cores = min(cores, int(share))
    return max(1, min(cores + 1 + (asked or -1), MOST_THREADS))


def side_by_side(function: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """`map` on threads. It keeps the order, and takes only a few items ahead, so memory stays bounded."""
    if threads == 1:
        yield from map(function, items)
        return
    waiting: deque[Future[U]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


class SharedCores:
    """The cores of some jobs that each start with `each`. Those that no job is left for are lent to the others."""

    def __init__(self, cores: int, jobs: int, each: int) -> None:
        self.spare = cores - each  # the most that one job can ever borrow
        self._cores = cores
        self._jobs = jobs
        self._each = each
        self._lent = 0
        self._lock = threading.Lock()

    def finish_job(self) -> None:
        with self._lock:
            self._jobs -= 1

    def borrow(self, counts: Iterable[int]) -> int:
        """The greatest of these counts of threads that a job may use now. It must then `give_back` that count."""
        with self._lock:
            idle = self._cores - self._jobs * self._each - self._lent
            fair = math.ceil(self._cores / self._jobs)  # Rounded up, so that the odd core is used too.
            most = min(self._each + max(idle, 0), fair)
            threads = max(count for count in counts if count <= most)
            self._lent += max(threads - self._each, 0)
        return threads

    def give_back(self, threads: int) -> None:
        with self._lock:
            self._lent -= max(threads - self._each, 0)

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()  # Another process cannot tell when the other jobs end, so it borrows nothing.


@functools.cache
def _blas() -> "ThreadpoolController":
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


_limits: dict[str, ExitStack] = {}  # the one in force, if any


@contextmanager
def serial_blas() -> Iterator[None]:
    """NumPy's products on one thread: BLAS threads go on spinning after a product, on the cores that training needs.

    The limit is the whole process's, and threadpoolctl lets only the thread that set it lift it.
    """
    with ExitStack() as stack:
        if _limits.setdefault("blas", stack) is stack:
            stack.callback(_limits.clear)
            stack.enter_context(_blas().limit(limits=1))
        yield


if sys.platform != "win32":  # a child lacks the thread that would lift the limit
    os.register_at_fork(after_in_child=lambda: _limits.get("blas", ExitStack()).close())


def _control_group_limits(root: Path) -> list[int]:
    """The memory limits of this process's control groups and of their parents, in either version of cgroups."""
    limits = []
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        for folder in (Path(group), *Path(group).parents):
            file = root / "sys/fs/cgroup" / mount / folder.relative_to("/") / name
            if file.exists() and (limit := file.read_text().strip()).isdecimal():
                limits.append(int(limit))
    return limits


def free_memory() -> int:
    """Bytes that this process may still take, within its own limits and its container's."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    memory = psutil.virtual_memory()
    # macOS keeps little memory free, and compresses or drops the rest when a process asks for it.
    room = [memory.total - memory.wired if hasattr(memory, "wired") else memory.available]
    if sys.platform == "linux":
        caps = {psutil.RLIMIT_AS: used.vms, psutil.RLIMIT_DATA: used.data}
        room += [cap - taken for kind, taken in caps.items() if (cap := process.rlimit(kind)[0]) > 0]
        room += [limit - used.rss for limit in _control_group_limits(Path("/"))]
    return max(min(room), 0)


def require_memory(what: str, needed: float) -> None:
    """Refuse at once a job that would run out of memory later."""
    if needed > 2**26 and needed > (free := free_memory()):
        raise MemoryError(f"{what} needs about {needed / 1e9:.2f} GB of memory, and {free / 1e9:.2f} GB is free.")
