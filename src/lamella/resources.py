"""What a job may use: memory, cores, and the threads of NumPy's BLAS."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lamella.checks import check_int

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


@functools.cache
def _blas() -> Any:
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
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        caps = {psutil.RLIMIT_AS: used.vms, psutil.RLIMIT_DATA: used.data}
        room += [cap - taken for kind, taken in caps.items() if (cap := process.rlimit(kind)[0]) > 0]
        room += [limit - used.rss for limit in _control_group_limits(Path("/"))]
    return max(min(room), 0)


def require_memory(what: str, needed: float) -> None:
    """Refuse at once a job that would run out of memory later."""
    if needed > 2**26 and needed > (free := free_memory()):
        raise MemoryError(f"{what} needs about {needed / 1e9:.2f} GB of memory, and {free / 1e9:.2f} GB is free.")
