"""More rows, and more threads than cores."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np

from benchmarks.speed import with_lamella
from benchmarks.speed.timing import header, in_turns, row
from benchmarks.speed.workloads import WORKLOADS


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def compare(options):
    header(
        "Workload",
        "10× rows: time",
        "Memory beside the data, MB",
        "At 10× rows",
        "8 threads: time",
        "Two fits at once: time each",
    )
    for workload in (WORKLOADS[0], WORKLOADS[2], WORKLOADS[4]):
        X, y = workload.arrays(options.fashion)
        usual = with_lamella.runner(workload, X, y)
        longer = with_lamella.runner(workload, np.tile(X, (10, 1)), np.tile(y, 10))
        crowded = with_lamella.runner(workload, X, y, threads=8)
        with ThreadPoolExecutor(2) as pool:
            entrants = {
                "usual": lambda usual=usual: usual(3),
                "longer": lambda longer=longer: longer(3),
                "crowded": lambda crowded=crowded: crowded(3),
                "pair": lambda usual=usual, pool=pool: list(pool.map(usual, (3, 3))),
            }
            times = {name: median(values[1:]) for name, values in in_turns(entrants, options.rounds + 1).items()}
        ratios = {name: time / times["usual"] for name, time in times.items()}
        memory = [f"{peak_bytes(entrants[name]) / 1e6:.1f}" for name in ("usual", "longer")]
        row(
            workload.name,
            f"{ratios['longer']:.1f}×",
            *memory,
            f"{ratios['crowded']:.2f}×",
            f"{ratios['pair'] / 2:.2f}×",
        )
