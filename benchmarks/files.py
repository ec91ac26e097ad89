"""Reading at two sizes, and streaming under a memory cap, on Linux: python -m benchmarks.files"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks.speed.timing import header, row

CAP = 1024 * 2**20  # bytes of data memory
READ = """
import sys, lamella
from lamella.features.encoders.robust import RobustEncoder
table = lamella.read_table(sys.argv[1])
RobustEncoder.fit(table).transform(table)
"""


def write(path, rows, columns):
    """Numbers, a category, a date and a price, sorted by class."""
    numbers = ", ".join(f"round(4 * random() - 2, 6) AS x{i}" for i in range(columns))
    with duckdb.connect() as database:
        database.execute("SET threads = 1; SELECT setseed(0)")
        table = f"""
            SELECT {numbers}, 'town ' || (i % 40) AS town, DATE '2020-01-01' + (i % 999)::INT AS day,
                '$' || (i * 7 % 5000) AS price, random() AS luck FROM range({rows}) t(i)"""
        chance = "1 / (1 + exp(-2 * x0 * x1 - 2 * sin(2 * x2)))"
        labelled = f"SELECT * EXCLUDE luck, IF(luck < {chance}, 'yes', 'no') AS y FROM ({table})"
        database.execute(f"CREATE TABLE t AS {labelled}")
        database.execute(f"COPY (FROM t WHERE y = 'no' UNION ALL FROM t WHERE y = 'yes') TO '{path}'")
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
