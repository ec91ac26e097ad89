"""What recording each layer's statistics costs."""

import time

import numpy as np

from benchmarks.speed import with_lamella
from benchmarks.speed.timing import header, row, seconds
from benchmarks.speed.workloads import WORKLOADS
from lamella.training.probe import Probe


def compare(options):
    """The probe is timed within the run: the difference of two runs would be lost in their noise."""
    spent = []

    def timed(method):
        def call(*args):
            began = time.perf_counter()
            result = method(*args)
            spent.append(time.perf_counter() - began)
            return result

        return call

    for name in ("layers", "twins", "pattern"):
        setattr(Probe, name, timed(getattr(Probe, name)))
    header("Workload", "Share of the time")
    for workload in WORKLOADS:
        train = with_lamella.runner(workload, *workload.arrays(options.fashion))
        epochs = int(np.clip(2 * options.work / workload.flops, 2, 100))
        train(1)
        spent.clear()
        total = seconds(lambda train=train, epochs=epochs: train(epochs))
        row(workload.name, f"{sum(spent) / total:.1%}")
