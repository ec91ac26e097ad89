"""Milliseconds an epoch, for each library."""

import functools
from statistics import geometric_mean, median

import numpy as np

from benchmarks.speed import with_jax, with_lamella, with_sklearn, with_torch
from benchmarks.speed.peak import peak_flops
from benchmarks.speed.timing import header, in_turns, row
from lamella.engines.native.target import has_bfloat16, host_target

RUNNERS = {
    "Lamella": with_lamella.runner,
    "scikit-learn": with_sklearn.runner,
    "PyTorch": with_torch.runner,
    "torch.compile": functools.partial(with_torch.runner, compiled="default"),
    "JAX": with_jax.runner,
}


IN_BFLOAT16 = ("Lamella", "PyTorch", "torch.compile", "JAX")


def trainers_for(workload, options):
    """By (library, precision)."""
    X, y = workload.arrays(options.fashion)
    trainers = {(name, "float32"): RUNNERS[name](workload, X, y) for name in options.entrants}
    if has_bfloat16(host_target()):
        for name in (name for name in options.entrants if name in IN_BFLOAT16):
            trainers[name, "bfloat16"] = RUNNERS[name](workload, X, y, precision="bfloat16")
    return {key: train for key, train in trainers.items() if train}


def measure(workload, options):
    epochs = int(np.clip(options.work / workload.flops, 10, 30))  # `fit` runs 10 by default
    trainers = trainers_for(workload, options)
    for train in trainers.values():
        train(1)  # It compiles.
    losses = {}

    def turn(key):
        losses[key] = trainers[key](epochs)

    times = in_turns({key: functools.partial(turn, key) for key in trainers}, options.rounds)
    theirs = [loss for (name, _), loss in losses.items() if name != "Lamella"]
    if max(losses.values()) > 1.15 * max(theirs) + 0.02 or losses["Lamella", "float32"] < 0.85 * min(theirs) - 0.02:
        raise SystemExit(f"{workload.name}: the losses differ, so the times cannot be compared: {losses}")
    return {key: [t / epochs for t in values] for key, values in times.items()}


def best_of(times, precisions):
    """For each library, the rounds of its faster precision."""
    slowest_first = sorted(times.items(), key=lambda item: -median(item[1]))
    return {name: values for (name, precision), values in slowest_first if precision in precisions}


def print_table(results, entrants):
    header("Workload", *entrants, "Times faster")
    ratios = []
    for workload, times in results.items():
        ratios.append(min(median(t) for name, t in times.items() if name != "Lamella") / median(times["Lamella"]))
        rounds = [times.get(name) for name in entrants]
        cells = [f"{1e3 * median(t):.4g} ±{(max(t) - min(t)) / 2 / median(t):.0%}" if t else "" for t in rounds]
        row(workload, *cells, f"{ratios[-1]:.2f}")
    print(f"\nTimes faster than the fastest peer: geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def compare(workloads, options):
    """Prints the times in float32, and then with bfloat16 allowed. Returns those of the last table."""
    measured = {workload.name: measure(workload, options) for workload in workloads}
    for precisions in [("float32",), ("float32", "bfloat16")][: 1 + has_bfloat16(host_target())]:
        print(f"\nIn {' or '.join(precisions)}. The float32 peak is {peak_flops() / 1e9:.0f} GFLOP/s.")
        results = {name: best_of(times, precisions) for name, times in measured.items()}
        print_table(results, options.entrants)
    return [{"name": name, "times": times} for name, times in results.items()]
