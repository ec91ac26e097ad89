"""The default estimator's predictions beside default CatBoost's: python -m benchmarks.predicting FOLDER

FOLDER holds tables as for benchmarks.accuracy. Each library takes one row in its own quickest form, then as a frame.
"""

import argparse
import functools
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.accuracy import catboost, ours
from benchmarks.speed.timing import header, in_turns, row, seconds
from benchmarks.tables import splits

MANY = 100_000


def calls(fit, split, as_one_row):
    model, frame = fit(split)
    predict = model.predict_proba if split.classifies else model.predict
    many = frame.iloc[np.arange(MANY) % len(frame)]
    inputs = {"One row": as_one_row(frame.iloc[0]), "One row, as a frame": frame[:1], f"{MANY:,} rows": many}
    return {name: functools.partial(predict, X) for name, X in inputs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="adult", help="table names, with commas between them")
    options = parser.parse_args()
    header("Table", "Input", "Lamella, µs", "CatBoost, µs", "Times faster", "Lamella's first call, s")
    for split in splits(options.folder, options.only):
        lamella = calls(ours, split, lambda cells: cells.to_dict())
        peer = calls(catboost, split, lambda cells: cells.tolist())
        for name in lamella:
            first = seconds(lamella[name])
            peer[name]()
            times = in_turns({"ours": lamella[name], "theirs": peer[name]}, 7, 1 if name.endswith("rows") else 500)
            mine, theirs = (median(values) for values in times.values())
            row(split.name, name, f"{1e6 * mine:,.0f}", f"{1e6 * theirs:,.0f}", f"{theirs / mine:.2f}", f"{first:.2f}")


if __name__ == "__main__":
    main()
