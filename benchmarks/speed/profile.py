"""Time by kernel, on Linux:

perf record -e cpu-clock python -m benchmarks.speed.profile table-tiny && perf report --sort symbol
"""

import argparse
import itertools
import os
import time
from pathlib import Path

from benchmarks.speed import with_lamella
from benchmarks.speed.workloads import FASHION, WORKLOADS, sweep
from lamella.engines.native import compile as compiler
from lamella.engines.native.codegen.module import Module
from lamella.engines.native.plan.plan import Plan


def name_kernels_for_perf(plan, code):
    names = {code.address("run"): "(waiting, and the list of calls)"}
    for kernel, name in Module(plan).names.items():
        operations = " ".join(dict.fromkeys(node.op for node in kernel.group.nodes))
        names[code.address(name)] = f"{name[-4:]} {kernel.shape} {operations}"[:70]
    spans = itertools.pairwise([*sorted(names), max(names) + 4096])
    lines = [f"{start:x} {stop - start:x} {names[start]}\n" for start, stop in spans]
    Path(f"/tmp/perf-{os.getpid()}.map").write_text("".join(lines))


def main():
    workloads = {workload.name: workload for workload in WORKLOADS + sweep()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("--fashion", type=Path, default=FASHION)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--precision", default="float32")
    options = parser.parse_args()
    workload, compiled, compile_ = workloads[options.workload], [], compiler._compiled
    compiler._compiled = lambda *args: compiled.append(args) or compile_(*args)
    train = with_lamella.runner(
        workload, *workload.arrays(options.fashion), threads=options.threads, precision=options.precision
    )
    end = time.perf_counter() + 4
    while time.perf_counter() < end:
        train(10)
    shape, *settings = compiled[0]
    name_kernels_for_perf(Plan(shape.program, *settings), compile_(*compiled[0])[1])


if __name__ == "__main__":
    main()
