"""How Python tells generated code what to do."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# A job is an array of 64-bit words: these, then the addresses of the caller's arrays.
FIELDS = {
    "counters": "ptr",
    "first_step": "i64",
    "steps": "i64",
    "threads": "i64",
    "calls": "ptr",  # This and the next two are the `Tasks` for so many threads.
    "task_starts": "ptr",
    "shares": "ptr",
    "phases": "i64",
    "kernels": "ptr",  # the address of each
    "arena": "ptr",
    "yield": "ptr",
    "order": "ptr",
    "starts": "ptr",  # where in the order each step's rows start, and then where the last ones end
    "scalars": "ptr",
    "columns": "i64",
    "rows": "i64",
    "batch": "i64",  # the rows of a full step, by which the next step's rows are prefetched
}
COUNTER_STRIDE = 16  # words, so that no two counters share a cache line


@dataclass(frozen=True)
class Tasks:
    """A step's calls, cut up for some number of threads. The kernels are the same for any number.

    Task t is the calls from word `starts[t]` to `starts[t + 1]`. In phase p, thread i owns
    the tasks from `shares[p * threads + i]` up to the next entry.
    """

    calls: NDArray[np.int64]
    starts: NDArray[np.int64]
    shares: NDArray[np.int64]
