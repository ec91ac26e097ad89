"""How many threads a job may use."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lamella.checks import whole

MOST_THREADS = 256


def thread_limit(asked: int | None) -> int:
    """None means every core this process may use; −1 too, and −2 all but one, as in joblib."""
    if asked is not None and whole("The number of threads", asked, -MOST_THREADS, MOST_THREADS) > 0:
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
