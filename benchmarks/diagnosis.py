"""Plant faults, and see whether the diagnosis names them and its advice helps: python -m benchmarks.diagnosis FOLDER"""

import argparse
import math
from collections import Counter
from pathlib import Path

import numpy as np

import lamella
from benchmarks.speed.timing import header, row
from benchmarks.tables import splits

SOUND = {
    "recipe": "plain",
    "hidden_layer_sizes": (64, 64),
    "max_iter": 20,
    "batch_size": 64,
    "n_iter_no_change": math.inf,
}
SGD = {"solver": "sgd", "learning_rate_init": 0.02}
ROWS = 3000
FAULTS = [
    ("underfitting", "one hidden unit", {"hidden_layer_sizes": 1}),
    ("underfitting", "3 epochs at a rate of 0.0001", {"max_iter": 3, "learning_rate_init": 1e-4}),
    ("underfitting", "alpha=30", {"alpha": 30}),
    (
        "overfitting",
        "200 rows, 2 × 256 units, 300 epochs",
        {"rows": 200, "hidden_layer_sizes": (256, 256), "max_iter": 300},
    ),
    ("vanishing_gradients", "10 sigmoid layers", SGD | {"hidden_layer_sizes": (32,) * 10, "activation": "sigmoid"}),
    (
        "vanishing_gradients",
        "6 layers from N(0, 0.01²)",
        SGD | {"hidden_layer_sizes": (32,) * 6, "init": "normal:0.01"},
    ),
    ("exploding_gradients", "6 layers from N(0, 1)", SGD | {"hidden_layer_sizes": (32,) * 6, "init": "normal:1"}),
    ("exploding_gradients", "SGD at a rate of 20", SGD | {"learning_rate_init": 20}),
    ("dead_units", "Adam at a rate of 0.3", {"learning_rate_init": 0.3}),
    ("saturated_units", "tanh from N(0, 3²)", {"activation": "tanh", "init": "normal:3"}),
    ("symmetric_units", "a constant start", {"init": "constant:0.05"}),
    ("no_better_than_baseline", "shuffled targets", {"shuffled": True}),
]


def run(split, rows=ROWS, shuffled=False, **options):
    """The findings, and the loss on the table's test part, which serves as validation rows."""
    model = (lamella.MLPClassifier if split.classifies else lamella.MLPRegressor)(random_state=0, **SOUND | options)
    order = np.random.default_rng(0).permutation(len(split.y))[:rows]
    y = np.sort(split.y[order]) if shuffled else split.y[order]
    known = np.isin(split.y_test, y) | (not split.classifies)
    try:
        model.fit(split.X.iloc[order], y, X_val=split.X_test[known], y_val=split.y_test[known])
    except lamella.DivergenceError as error:
        return error.findings, math.inf
    return model.diagnose(), model.validation_["loss"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", help="table names, with commas between them")
    options = parser.parse_args()
    tables, totals = list(splits(options.folder, options.only)), Counter()
    header("Fault", "Planted by", "Named", "Advice helped", "Missed on")
    for kind, how, settings in FAULTS:
        counts, missed = Counter(), []
        for split in tables:
            findings, loss = run(split, **settings)
            counts["named"] += (named := kind in [finding.kind for finding in findings])
            missed += [] if named else [split.name]
            if "shuffled" not in settings:  # no option mends wrong targets
                advice = findings[0].options if findings else {}  # the first, as a user would
                counts.update(advised=1, helped=bool(advice) and run(split, **settings | advice)[1] < loss)
        totals.update(counts, planted=len(tables))
        helped = f"{counts['helped']} of {len(tables)}" if counts["advised"] else ""
        row(f"`{kind}`", how, f"{counts['named']} of {len(tables)}", helped, ", ".join(missed))
    print(
        f"\nNamed: {totals['named']} of {totals['planted']}. Advice helped: {totals['helped']} of {totals['advised']}."
    )


if __name__ == "__main__":
    main()
