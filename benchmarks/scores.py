"""Whether the shown scores and the 90% intervals come true on test rows: python -m benchmarks.scores FOLDER

FOLDER holds tables as for benchmarks.accuracy. An interval's score is its width, plus 20 times any miss (Gneiting and
Raftery, 2007). Its peers are one width for every row, and two LightGBM quantile models.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks.accuracy import measure, ours
from benchmarks.speed.timing import header, row
from benchmarks.tables import splits


def interval_score(y, lower, upper):
    return np.mean(upper - lower + 20 * np.maximum(lower - y, 0) + 20 * np.maximum(y - upper, 0))


def lightgbm_bounds(split):
    from lightgbm import LGBMRegressor

    both = pd.concat([split.X, split.X_test])
    both = both.astype(dict.fromkeys(both.select_dtypes(["datetime", "datetimetz"]), "int64"))
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude=["number", "bool"]), "category"))
    both.columns = [f"x{i}" for i in range(both.shape[1])]
    models = (LGBMRegressor(objective="quantile", alpha=level, verbose=-1) for level in (0.05, 0.95))
    return [model.fit(both[: len(split.y)], split.y).predict(both[len(split.y) :]) for model in models]


def intervals(model, split):
    """The coverage, the coverage in each fifth of the predictions, and the score over each peer's."""
    y = split.y_test
    predicted = model.predict(split.X_test)
    lower, upper = model.predict_interval(split.X_test).T
    is_covered = (lower <= y) & (y <= upper)
    fifths = [part.mean() for part in np.array_split(is_covered[np.argsort(predicted)], 5)]
    errors = np.nanquantile(split.y - model.oob_prediction_, [0.05, 0.95])
    peers = ([predicted + error for error in errors], lightgbm_bounds(split))
    return [is_covered.mean(), *fifths, *(interval_score(y, lower, upper) / interval_score(y, *p) for p in peers)]


def cells(figures):
    return [
        f"{figures[0]:.1%}",
        " ".join(f"{100 * share:.0f}" for share in figures[1:6]),
        *map("{:.2f}".format, figures[6:]),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", help="table names, with commas between them")
    options = parser.parse_args()
    header("Table", "True loss over shown", "Covered", "By fifth, %", "Score over one width's", "Over LightGBM's")
    ratios = []
    found = []
    for split in splits(options.folder, options.only):
        model, result = measure(ours, split)
        ratios.append(result["loss"] / model.validation_["loss" if split.classifies else "rmse"])
        if not split.classifies:
            found.append(intervals(model, split))
        row(split.name, f"{ratios[-1]:.2f}", *([""] * 4 if split.classifies else cells(found[-1])))
    means = [*np.mean(found, axis=0)[:6], *np.exp(np.log(found).mean(axis=0))[6:]] if found else None
    row("Mean", f"{geometric_mean(ratios):.2f}", *(cells(means) if means else [""] * 4))


if __name__ == "__main__":
    main()
