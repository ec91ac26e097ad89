"""Cut a step into phases, and each phase into tasks for the threads.

A phase ends where a kernel needs what another thread may have made. Kernels over rows need only
their own block of rows, so one task takes a block through a whole chain of them. The split never
changes the order of a sum, so results do not depend on the thread count.
"""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field

from lamella.engines.native.plan.fuse import Group
from lamella.engines.native.plan.kernels import Kernel
from lamella.engines.native.plan.layout import ceil_div
from lamella.engines.native.plan.lower import is_blockwise
from lamella.ir.trace import ROWS
from lamella.ops.names import Op

# In vector instructions.
WORK_PER_THREAD = 20_000  # in an average phase, to repay a barrier and the cache lines that move
CROSSING = 25  # for a vector that one thread writes and another reads; less within a chiplet, more between two
SMALLEST_TASK = 3_000
_TASKS_PER_THREAD = 4  # so that a thread that finishes early finds some to take
_USUAL_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # of threads; each costs a list of calls
_LARGE_MATRIX = 2**18  # elements; more would not stay in a core's own cache


@dataclass(frozen=True)
class Call:
    kernel: Kernel
    panel: int
    first: int
    last: int

    @property
    def cost(self) -> float:
        return self.kernel.cost * (self.last - self.first) / (self.kernel.pieces * self.kernel.panels)


Task = list[Call]


@dataclass
class Phase:
    by_block: list[Kernel] = field(default_factory=list)  # a chain, run for each block of rows
    serial: list[Kernel] = field(default_factory=list)  # a chain of small kernels, run as one task
    split: list[Kernel] = field(default_factory=list)  # independent of each other

    @property
    def kernels(self) -> list[Kernel]:
        return self.by_block + self.serial + self.split

    def tasks(self, threads: int) -> list[list[Task]]:
        """Each thread's own tasks: a like share of the work, and the same share in every step."""
        blocks = range(self.by_block[0].panels if self.by_block else 0)
        tasks = [[Call(kernel, block, 0, kernel.pieces) for kernel in self.by_block] for block in blocks]
        if self.serial:
            tasks.append([call for kernel in self.serial for call in _split(kernel, 1)[0]])
        total = sum(kernel.cost for kernel in self.kernels)
        size = max(total / (threads * _TASKS_PER_THREAD), SMALLEST_TASK) if threads > 1 else total
        for kernel in self.split:
            tasks += _split(kernel, math.ceil(kernel.cost / size))
        owners = max(1, min(threads, len(tasks), int(total // SMALLEST_TASK)))
        shares: list[list[Task]] = [[] for _ in range(threads)]
        before = 0.0
        for task in tasks:
            cost = sum(call.cost for call in task)
            shares[min(int((before + cost / 2) * owners / total), owners - 1)].append(task)
            before += cost
        return shares


def _ranges(size: int, count: int) -> list[tuple[int, int]]:
    count = min(size, count)
    return list(itertools.pairwise(size * i // count for i in range(count + 1)))


def _split(kernel: Kernel, count: int) -> list[Task]:
    """About `count` tasks. Over rows, the pieces are shared out first, and with them the weights."""
    if kernel.has_rows:
        pieces = _ranges(kernel.pieces, count)
        panels = _ranges(kernel.panels, ceil_div(count, len(pieces)))
    else:
        panels = _ranges(kernel.panels, count)
        pieces = _ranges(kernel.pieces, ceil_div(count, len(panels)))
    return [[Call(kernel, panel, *part) for panel in range(*span)] for span in panels for part in pieces]


def _chain_of(kernel: Kernel, threads: int) -> str:
    if not kernel.has_rows:
        return "serial" if kernel.cost < SMALLEST_TASK else "split"
    blocks = kernel.geometry.panels(ROWS)
    uneven = ceil_div(blocks, threads) * threads > 1.2 * blocks
    products = [node for node in kernel.group.having(Op.PRODUCT) if not is_blockwise(node)]
    large = blocks > 1 and any(kernel.geometry.layout(node.args[1]).size > _LARGE_MATRIX for node in products)
    return "split" if large or (uneven and kernel.cost > 2.4 * WORK_PER_THREAD * threads) else "by_block"


def _phases(kernels: list[Kernel], threads: int) -> list[Phase]:
    phases: list[Phase] = []
    placed: dict[Group, tuple[int, str]] = {}
    for kernel in kernels:
        chain = _chain_of(kernel, threads)
        earlier = [placed[group] for group in kernel.group.needs]
        number = max((at + (chain == "split" or chain != theirs) for at, theirs in earlier), default=0)
        placed[kernel.group] = number, chain
        phases += [Phase() for _ in range(number + 1 - len(phases))]
        getattr(phases[number], chain).append(kernel)
    return phases


def _crossing(phases: list[Phase]) -> float:
    """Vectors that a step writes for other threads to read."""
    # A block of rows stays with its thread from phase to phase.
    chains = {kernel: "rows" if kernel in phase.by_block else kernel for phase in phases for kernel in phase.kernels}
    readers: dict[object, set[object]] = defaultdict(set)
    for kernel, chain in chains.items():
        if kernel.group.having(Op.PAIR) and not kernel.has_rows:  # It is split as its source was, panel by panel.
            continue
        for node in kernel.group.inputs:
            readers[node.attrs["name"] if node.op == Op.STATE else node].add(chain)
    return sum(
        kernel.vectors(node)
        for kernel, chain in chains.items()
        for node in kernel.group.stored
        if readers[node.attrs["name"] if node.op == Op.COMMIT else node] - {chain}
    )


def _duration(phases: list[Phase], threads: int) -> float:
    """Each phase lasts as long as its largest share."""
    shares = [[sum(call.cost for task in share for call in task) for share in phase.tasks(threads)] for phase in phases]
    return sum(map(max, shares)) + CROSSING * _crossing(phases) * 2 / threads


def _threads_repaid(work: float, phases: list[Phase]) -> int:
    return int(work // (WORK_PER_THREAD * len(phases)))


def schedule(kernels: list[Kernel], most_threads: int) -> tuple[list[Phase], int]:
    """The phases, and as many threads as their work repays."""
    work = sum(kernel.cost for kernel in kernels)
    threads = most_threads
    while threads > 1:
        phases = _phases(kernels, threads)
        repaid = _threads_repaid(work, phases)
        if repaid < threads:
            threads = max(repaid, threads // 2)
        elif _duration(phases, threads) <= work:
            return phases, threads
        else:
            break
    return _phases(kernels, 1), 1


def thread_counts(phases: list[Phase], planned: int, most_threads: int) -> list[int]:
    """The planned count, and those above it that would shorten the same phases, should more cores come free."""
    work = sum(kernel.cost for phase in phases for kernel in phase.kernels)
    repaid = _threads_repaid(work, phases)
    counts = [planned]
    shortest = work if planned == 1 else _duration(phases, planned)
    for threads in _USUAL_COUNTS:
        if planned < threads <= min(most_threads, repaid) and (duration := _duration(phases, threads)) < shortest:
            counts.append(threads)
            shortest = duration
    return counts
