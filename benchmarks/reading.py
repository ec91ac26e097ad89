"""`read_table` beside pandas and PyArrow, on Linux: python -m benchmarks.reading [FOLDER]

Lamella finds a text column's distinct values only when they are first needed. So a second time includes all that a fit
does to the cells before it scales them: finding each column's kind, and parsing it.
"""

import functools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet

import lamella
from benchmarks.speed.timing import header, row
from lamella.features.columns.kinds import infer_columns

# The peak is counted from after a small file has been read, so that it holds no library's code.
MEMORY = """
import re, sys, lamella
def now(name): return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
lamella.read_table(sys.argv[1])
before = now("VmRSS")
table = lamella.read_table(sys.argv[2])
print(now("VmHWM") - before)
"""


def narrow(rng, rows):
    words = {f"c{i}": rng.choice([f"level {j}" for j in range(4 * i + 2)], rows) for i in range(4)}
    amounts = {f"x{i}": rng.lognormal(5, 2, rows).round(2) for i in range(4)}
    counts = {f"n{i}": rng.integers(10 ** (i + 1), size=rows) for i in range(3)}
    return pd.DataFrame(
        words | amounts | counts | {"gappy": np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows))}
    )


def wide(rng, rows):
    return pd.DataFrame(rng.normal(size=(rows // 100, 2000)).round(4)).add_prefix("x")


def texts(rng, rows):
    words = np.array(["".join(word) for word in rng.choice(list("etaoinshrdlu"), (5000, 6))] + ["yes,", '"no"', "café"])
    remarks = [" ".join(line) for line in rng.choice(words, (rows // 4, 24)).tolist()]
    users = [f"user-{number}" for number in rng.integers(rows // 10, size=len(remarks))]
    return pd.DataFrame({"user": users, "remark": remarks, "stars": rng.integers(1, 6, len(remarks))})


def dated(rng, rows):
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.sort(rng.integers(10**8, size=rows)), "s")
    due = times.floor("D") + pd.to_timedelta(rng.integers(60, size=rows), "D")
    zoned = times.tz_localize("UTC").tz_convert("Europe/Paris")
    return pd.DataFrame({"ordered": times, "due": due, "paid": zoned, "amount": rng.lognormal(3, 1, rows).round(2)})


def save_messy(frame, path):
    """With a title, semicolons and decimal commas. Every other column of amounts has thousands and a currency sign."""
    european = str.maketrans(",.", ".,")
    prices = frame.select_dtypes(float).columns[::2]
    shown = {name: [f"{value:,.4f} €".translate(european) for value in frame[name]] for name in prices}
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("Exported figures\n\n")
        pd.DataFrame(dict(frame.items()) | shown).to_csv(file, sep=";", decimal=",", index=False)


def parsed(path):
    return infer_columns(lamella.read_table(path))


def least_seconds(jobs, rounds=3):
    """They take turns, so that a busy spell slows them all."""
    seconds = np.empty((rounds, len(jobs)))
    for turn, number in np.ndindex(seconds.shape):
        began = time.perf_counter()
        jobs[number]()
        seconds[turn, number] = time.perf_counter() - began
    return seconds.min(axis=0)


def files_of(make, rows, folder):
    paths = [folder / f"{make.__name__}-{rows}{ending}" for ending in (".csv", ".parquet", "-messy.csv")]
    if not paths[0].exists():
        frame = make(np.random.default_rng(0), rows)
        save_messy(frame[: len(frame) * min(rows, 500_000) // rows], paths[2])  # Only the smaller tables are timed.
        frame.to_parquet(paths[1])
        frame.to_csv(paths[0], index=False)
    return paths


def main(folder):
    tables = (narrow, wide, texts, dated)
    header("Table", "pandas, s", "CSV", "Parquet", "Messy CSV", "CSV, parsed", "Messy CSV, parsed")
    for make in tables:
        csv, parquet, messy = files_of(make, 500_000, folder)
        jobs = [(pd.read_csv, csv), (pyarrow.parquet.read_table, parquet)]
        jobs += [(lamella.read_table, path) for path in (csv, parquet, messy)] + [(parsed, csv), (parsed, messy)]
        pandas, arrow, *ours = least_seconds([functools.partial(*job) for job in jobs])
        ratios = np.array(ours) / [pandas, arrow, ours[0], pandas, ours[3]]
        row(make.__name__, f"{pandas:.2f}", *(f"{ratio:.2f}" for ratio in ratios))

    header("Table", "Rows", "MB as arrays", "Peak for CSV", "Peak for Parquet")
    for make in tables:
        for rows in (500_000, 5_000_000):
            paths = files_of(make, rows, folder)[:2]
            table = pyarrow.parquet.read_table(paths[1])
            commands = [
                [sys.executable, "-c", MEMORY, *pair] for pair in zip(files_of(make, 2000, folder), paths, strict=False)
            ]
            peaks = [float(subprocess.check_output(command)) * 2**20 / table.nbytes for command in commands]
            row(make.__name__, f"{len(table):,}", table.nbytes >> 20, *(f"{peak:.2f}" for peak in peaks))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
