"""What recording each layer's statistics costs."""

import functools
from statistics import median

import numpy as np

from benchmarks.speed import with_lamella
from benchmarks.speed.timing import header, row, seconds
from benchmarks.speed.workloads import WORKLOADS

PAIRS = 11


def compare(options):
    """They overlap with training, so only whole fits can tell. The median over pairs of fits evens out the noise."""
    header("Workload", "Time added")
    for workload in WORKLOADS:
        arrays, epochs = workload.arrays(options.fashion), int(np.clip(options.work / workload.flops, 10, 30))
        fits = [
            functools.partial(with_lamella.runner(workload, *arrays, statistics=on), epochs) for on in (True, False)
        ]
        fits[0]()
        row(workload.name, f"{median(seconds(fits[0]) / seconds(fits[1]) for _ in range(PAIRS)) - 1:.1%}")
