"""The five workloads on a CUDA card, beside PyTorch: python -m benchmarks.gpu"""

import argparse
import functools
from pathlib import Path
from statistics import median

from benchmarks.speed import with_lamella, with_torch
from benchmarks.speed.timing import header, in_turns, row
from benchmarks.speed.workloads import FASHION, WORKLOADS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cuda")
parser.add_argument("--fashion", type=Path, default=FASHION)
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--first", type=int, default=0, help="2 leaves out the workloads that need Fashion-MNIST")
options = parser.parse_args()

header("Workload", "Lamella, ms", "PyTorch", "reduce-overhead", "Times eager", "Times compiled", "Losses")
for workload in WORKLOADS[options.first : 5]:
    X, y = workload.arrays(options.fashion)
    trainers = {
        "Lamella": with_lamella.runner(workload, X, y, engine="torch", device=options.device),
        "eager": with_torch.runner(workload, X, y, device=options.device),
        "compiled": with_torch.runner(workload, X, y, compiled="reduce-overhead", device=options.device),
    }
    losses = " ".join(f"{train(options.epochs):.3f}" for train in trainers.values())
    times = in_turns({name: functools.partial(train, options.epochs) for name, train in trainers.items()}, 3)
    ours, *peers = (1e3 * median(values) / options.epochs for values in times.values())
    row(workload.name, *(f"{t:.1f}" for t in (ours, *peers)), *(f"{t / ours:.2f}" for t in peers), losses)
