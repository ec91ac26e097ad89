"""Reading at two sizes, and streaming under a memory cap, on Linux: python -m benchmarks.files"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed.timing import header, row

CAP = 1280 * 2**20  # bytes of data memory
READ = """
import sys, lamella
from lamella.features.encoders.robust import RobustEncoder
table = lamella.read_table(sys.argv[1])
RobustEncoder.fit(table).transform(table)
"""


def write(path, rows, columns):
    """Numbers, a category, a date and a price, sorted by class."""
    rng = np.random.default_rng(0)
    numbers = rng.uniform(-2, 2, (columns, rows)).round(6)
    is_yes = rng.random(rows) < 1 / (1 + np.exp(-2 * numbers[0] * numbers[1] - 2 * np.sin(2 * numbers[2])))
    order = np.argsort(is_yes, kind="stable")
    table = pd.DataFrame(
        {f"x{at}": values[order] for at, values in enumerate(numbers)}
        | {
            "town": np.array([f"town {number}" for number in range(40)], object)[order % 40],
            "day": np.datetime64("2020-01-01") + order % 999,
            "price": np.array([f"${number}" for number in range(5000)], object)[order * 7 % 5000],
            "y": np.array(["no", "yes"], object)[1 * is_yes[order]],
        }
    )
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path, row_group_size=100_000)
    return str(path)


def process(*words, cap=None):
    """Its output, its seconds and its peak megabytes."""
    began, limit = time.perf_counter(), lambda: cap and resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, stderr=errors, preexec_fn=limit)
        output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
        errors.seek(0)
        output = output if status == 0 else errors.read().splitlines()[-1]
    return output.decode(), f"{time.perf_counter() - began:.1f}", usage.ru_maxrss // 1024


def main(folder):
    header("Reading and encoding", "Rows", "Seconds", "Peak MB")
    for suffix in ("csv", "parquet"):
        for rows in (100_000, 1_000_000):
            row(suffix, f"{rows:,}", *process("-c", READ, write(folder / f"{rows}.{suffix}", rows, 16))[1:])

    header("Training", "Rows", "MB as float64", "Seconds", "Peak MB", "Test loss")
    test = write(folder / "test.parquet", 100_000, 61)
    fitting, large = (write(folder / f"{rows}-wide.parquet", rows, 61) for rows in (200_000, 4_200_000))
    for name, path, rows, extra, cap in (
        ("in memory", fitting, 200_000, "--epochs 4", None),
        ("streamed", fitting, 200_000, "--epochs 4 --stream", None),
        (f"under a cap of {CAP >> 20} MB", large, 4_200_000, "--epochs 1", CAP),
        ("the same, with --no-stream", large, 4_200_000, "--no-stream", CAP),
    ):
        words = f"-m lamella train {path} --target y --members 2 --out {folder / 'm'} --json {extra}".split()
        output, *cost = process(*words, cap=cap)
        if output.startswith("{"):
            output = f"{json.loads(process('-m', 'lamella', 'evaluate', folder / 'm', test, '--json')[0])['loss']:.4f}"
        row(name, f"{rows:,}", rows * 65 * 8 >> 20, *cost, output)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
