"""Prints Markdown tables. It needs the `benchmark` extra, and Fashion-MNIST's four files."""

import argparse
from pathlib import Path

from benchmarks.speed import prediction, recording, scaling, training, waiting
from benchmarks.speed.plot import plot
from benchmarks.speed.workloads import FASHION, WORKLOADS, sweep
from lamella.engines.native.target import host_target
from lamella.resources import thread_limit

PARTS = ["training", "sweep", "prediction", "waiting", "scaling", "statistics"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--entrants", nargs="+", choices=training.RUNNERS, default=list(training.RUNNERS))
parser.add_argument("--fashion", type=Path, default=FASHION, help="the folder of Fashion-MNIST")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--work", type=float, default=6e10, help="operations in a timed run, within 10 to 30 epochs")
parser.add_argument("--plot", type=Path, help="where to draw the training times")
options = parser.parse_args()

print(f"{thread_limit(None)} cores, {host_target().name}")
if "training" in options.parts:
    results = training.compare(WORKLOADS, options)
    if options.plot:
        plot(results, options.plot)
if "sweep" in options.parts:
    options.work /= 4
    training.compare(sweep(), options)
for name, part in (("prediction", prediction), ("waiting", waiting), ("scaling", scaling), ("statistics", recording)):
    if name in options.parts:
        part.compare(options)
