"""What each part of the table recipe is worth, found by taking it out: python -m benchmarks.parts FOLDER

FOLDER holds tables as for benchmarks.accuracy. Each figure is a geometric mean, relative to the whole recipe.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

from benchmarks.accuracy import measure, ours
from benchmarks.speed.timing import header, row
from benchmarks.tables import splits
from lamella.recipes import defaults


def recipe_with(**changes):
    return patch.dict(defaults.RECIPES, table=lambda data: defaults.table(data) | changes)


PARTS = {
    "All members but one": recipe_with(n_members=1, validation_fraction=0.125),
    "Embeddings of the ranks": patch("lamella.features.encoders.robust._MOST_RANKED", 0),
    "Muon, for AdamW": recipe_with(solver="adamw", learning_rate_init=0.003),
    "Weight decay": recipe_with(weight_decay=0.0),
    "Column dropout": recipe_with(input_dropout=0.0),
    "Averaging of the weights": recipe_with(average_epochs=0.0),
    "Calibration": recipe_with(metric="loss"),
    "bfloat16": recipe_with(precision="float32"),
    "Statistics of large categories": patch("lamella.features.encoders.robust.TargetStatistics.fit", return_value=None),
    "The words of a text": patch("lamella.features.encoders.robust.BagOfWords.fit", return_value=None),
    "Guesses at dates and subjects": patch("lamella.ensemble.planning.guesses_about", return_value=[]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", help="table names, with commas between them")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    tables = list(splits(options.folder, options.only))
    whole = [measure(ours, split)[1]["loss"] for split in tables]
    header("Taken out", "Test loss")
    for name in options.parts:
        with PARTS[name]:
            ratios = [measure(ours, split)[1]["loss"] / loss for split, loss in zip(tables, whole, strict=True)]
        row(name, f"{geometric_mean(ratios) - 1:+.1%}")


if __name__ == "__main__":
    main()
