"""The rows that a report looks at: test rows, or training rows with their held-out predictions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.inputs.examples import Examples
from lamella.model.model import Model
from lamella.table.cells import Floats

_MOST_ROWS = 20_000
_MOST_VALUES = 2**23


@dataclass(frozen=True)
class Scored:
    examples: Examples
    predicted: Floats
    numbers: NDArray[np.intp]  # each row's place among those that were given, from 0
    part: str  # "test" or "validation"


def scored_rows(model: Model, test: Examples | None, validation: Examples | None) -> Scored | None:
    """`validation` holds the rows that the model's held-out predictions are of."""
    limit = min(
        _MOST_ROWS, max(100, _MOST_VALUES // (model.encoder.column_count + len(model.evaluation.constant_prediction)))
    )
    rng = np.random.default_rng(0)
    if test is not None:
        rows = rng.permutation(len(test.y))[:limit]
        examples = test.take(rows)
        return Scored(examples, np.concatenate(list(model.predictor.predicted_blocks(examples.X, None))), rows, "test")
    held_out = model.evaluation.out_of_bag
    if validation is None or held_out is None:
        return None
    rows = rng.permutation(np.flatnonzero(~np.isnan(held_out.predicted[:, 0])))[:limit]
    return Scored(validation.take(rows), held_out.predicted[rows], rows, "validation")
