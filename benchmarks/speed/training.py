"""Milliseconds an epoch, for each library."""

import functools
from statistics import geometric_mean, median

import numpy as np

from benchmarks.speed import with_jax, with_lamella, with_sklearn, with_torch
from benchmarks.speed.peak import peak_flops
from benchmarks.speed.timing import header, in_turns, row, seconds

RUNNERS = {
    "Lamella": with_lamella.runner,
    "scikit-learn": with_sklearn.runner,
    "PyTorch": with_torch.runner,
    "torch.compile": functools.partial(with_torch.runner, compiled="default"),
    "JAX": with_jax.runner,
}


def measure(workload, options):
    X, y = workload.arrays(options.fashion)
    epochs = int(np.clip(options.work / workload.flops, 10, 30))  # `fit` runs 10 by default
    trainers = {name: train for name in options.entrants if (train := RUNNERS[name](workload, X, y))}
    first = {name: seconds(functools.partial(train, 1)) for name, train in trainers.items()}
    losses, peaks = {}, []

    def turn(name):
        losses[name] = trainers[name](epochs)

    turns = {name: functools.partial(turn, name) for name in trainers}
    times = in_turns({"peak": lambda: peaks.append(peak_flops())} | turns, options.rounds)
    times = {name: [t / epochs for t in times[name]] for name in trainers}
    medians = {name: median(values) for name, values in times.items()}
    peers = [name for name in trainers if name != "Lamella"]
    lowest, highest = (pick(losses[name] for name in peers) for pick in (min, max))
    if not 0.85 * lowest - 0.02 < losses["Lamella"] < 1.15 * highest + 0.02:
        raise SystemExit(f"{workload.name}: the losses differ, so the times cannot be compared: {losses}")
    return {
        "name": workload.name,
        "target": workload.target,
        "times": times,
        "losses": losses,
        "compile": {name: max(first[name] - medians[name], 0) for name in trainers},
        "ratio": min(medians[name] for name in peers) / medians["Lamella"],
        "share": workload.flops / medians["Lamella"] / median(peaks),
        "peak": median(peaks),
    }


def compare(workloads, options):
    header("Workload", *options.entrants, "Times faster", "Of peak", "Peak GFLOP/s", "Compile, s", "Losses")
    results = []
    for workload in workloads:
        result = measure(workload, options)
        results.append(result)
        times = [result["times"].get(name) for name in options.entrants]
        lowest, *_, highest = sorted(result["losses"].values())
        row(
            workload.name,
            *(f"{1e3 * median(t):.4g} ±{(max(t) - min(t)) / 2 / median(t):.0%}" if t else "" for t in times),
            f"{result['ratio']:.2f}",
            f"{result['share']:.0%}",
            f"{result['peak'] / 1e9:.0f}",
            " / ".join(f"{result['compile'].get(name, 0):.2f}" for name in ("Lamella", "torch.compile", "JAX")),
            f"{result['losses']['Lamella']:.3f} ({lowest:.3f} to {highest:.3f})",
        )
    ratios = [result["ratio"] for result in results]
    print(f"\nTimes faster than the fastest peer: geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    return results
