"""How many threads a job may use."""

import functools
import os
import threading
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


class _SerialBlas:
    """While anyone is within it, NumPy's products use one thread.

    BLAS threads go on spinning after a product, on the cores that training needs.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @functools.cached_property
    def _libraries(self) -> list[Any]:
        import threadpoolctl

        return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._counts = [library.get_num_threads() for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            for library, count in zip(self._libraries, self._counts, strict=True):
                library.set_num_threads(1 if self._users else count)


SERIAL_BLAS = _SerialBlas()
