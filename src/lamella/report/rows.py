"""The rows that a report looks at: test rows, or training rows with their held-out predictions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.inputs.examples import Examples
from lamella.hints import Floats
from lamella.model.findings import Checked, Origin
from lamella.model.model import Model

_MOST_ROWS = 20_000
_MOST_VALUES = 2**23


@dataclass(frozen=True)
class Scored:
    examples: Examples
    predicted: Floats
    numbers: NDArray[np.intp]  # each row's place among those that were given, from 0
    part: str  # which rows they are, in words
    total: int  # They may be a sample of so many.
    were_trained_on: bool

    @property
    def weight(self) -> Floats:
        return np.ones(len(self.numbers)) if self.examples.weight is None else self.examples.weight

    @property
    def dot_sizes(self) -> str:
        """The end of a scatter plot's caption."""
        return " A dot's area shows its row's weight." if np.ptp(self.weight) else ""


_PARTS: dict[Origin, str] = {
    "test": "test rows",
    "training": "training rows, on which the model does better than it will on new ones",
    "given": "given rows, of which some may have been trained on",
}


def scored_rows(
    model: Model, given: Examples | None, checked: Checked | None, validation: Examples | None
) -> Scored | None:
    """`validation` holds the rows that the model's held-out predictions are of. So may those that were `given`."""
    held_out = model.evaluation.out_of_bag
    covers_them = held_out and held_out.is_for_training_rows and np.isnan(held_out.predicted[:, 0]).mean() < 0.1
    if given and checked and not (checked.is_whole and covers_them):
        examples, predicted, part = given, checked.predicted, _PARTS[checked.origin]
        were_trained_on = checked.origin == "training"
    elif held_out and (rows := given or validation):
        examples, predicted, part = rows, held_out.predicted, "rows, each as predicted by networks that held it out"
        were_trained_on = held_out.is_for_training_rows
    else:
        return None
    has_weight = True if examples.weight is None else examples.weight > 0
    usable = np.flatnonzero(~np.isnan(predicted[:, 0]) & has_weight)
    limit = min(_MOST_ROWS, max(100, _MOST_VALUES // (model.encoder.column_count + predicted.shape[1])))
    some = np.random.default_rng(0).permutation(usable)[:limit]
    return Scored(examples.take(some), predicted[some], some, part, len(usable), were_trained_on)
