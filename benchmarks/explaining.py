"""`explain` beside SHAP's permutation explainer round `predict_proba`: python -m benchmarks.explaining FOLDER

FOLDER holds tables as for benchmarks.accuracy. Each method's error is its distance from a run of its own with 16 times
as many orders, relative to the size of the values. SHAP gets as many orders as it needs to match our error.
"""

import argparse
import functools
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import shap

from benchmarks.accuracy import ours
from benchmarks.speed.timing import header, row, seconds
from benchmarks.tables import splits

ROWS = 1000
COMPARED = 20  # SHAP is timed on these rows alone, and its time is scaled up.


def error(values, better):
    return np.sqrt(np.mean((values - better) ** 2) / np.mean(better**2))


def permutation_explainer(model, split):
    """SHAP masks numbers, so each category travels as its code. Its background has as many rows as ours."""
    both = pd.concat([split.X_test[:COMPARED], split.X.sample(32, random_state=0)])
    codes, values = zip(*(pd.factorize(both[name], use_na_sentinel=False) for name in both), strict=True)
    codes = np.column_stack(codes).astype(float)

    def predict(rows):
        frame = pd.DataFrame({name: values[at].take(rows[:, at].astype(int)) for at, name in enumerate(both)})
        return model.predict_proba(frame)[:, 1] if split.classifies else model.predict(frame)

    explainer = shap.PermutationExplainer(predict, codes[COMPARED:], seed=0)
    return lambda orders: explainer(codes[:COMPARED], max_evals=orders * (2 * both.shape[1] + 1), silent=True).values


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="adult", help="table names, with commas between them")
    options = parser.parse_args()
    header("Table", f"Seconds for {ROWS:,} rows", "Error", "SHAP's seconds", "SHAP's error", "Times faster")
    for split in splits(options.folder, options.only):
        model, X = ours(split)
        values = model.explain(X[:ROWS]).values[:COMPARED]
        mine = seconds(functools.partial(model.explain, X[:ROWS]))
        with patch("lamella.model.explain._FEWEST_ORDERS", 16 * 32):
            my_error = error(values, model.explain(X[:COMPARED]).values)
        peer = permutation_explainer(model, split)
        better = peer(16 * 32)
        orders = next((count for count in (1, 2, 4, 8, 16, 32) if error(peer(count), better) <= my_error), 64)
        theirs = seconds(functools.partial(peer, orders)) * ROWS / COMPARED
        their_error = error(peer(orders), better)
        row(split.name, f"{mine:.1f}", f"{my_error:.1%}", f"{theirs:.0f}", f"{their_error:.1%}", f"{theirs / mine:.0f}")


if __name__ == "__main__":
    main()
