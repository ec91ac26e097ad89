"""Weights for validation rows that were given none, beside training rows that have them."""

import warnings
from dataclasses import replace

import numpy as np

from lamella.ensemble.inputs.examples import Examples
from lamella.model.heads import Head

_STRATA = 5  # of an amount
_SHIFT = 0.03  # Weights that move a smaller share of the rows between the strata change little.


def weighted_like(training: Examples, validation: Examples, head: Head) -> Examples:
    """A survey that oversamples a class does so in its validation rows too. Unweighted, they would undo the weights.

    So if their targets are spread more like the unweighted training rows', each gets the mean weight of its stratum.
    """
    if training.weight is None or validation.weight is not None:
        return validation
    strata, theirs = (head.classes_of(each.y) for each in (training, validation))
    if strata is None or theirs is None:
        amounts = [head.outcomes(each.y)[:, 0] for each in (training, validation)]
        edges = np.quantile(amounts[0], np.linspace(0, 1, _STRATA + 1)[1:-1])
        strata, theirs = (edges.searchsorted(each) for each in amounts)
    count = max(strata.max(), theirs.max()) + 1
    plain = np.bincount(strata, training.weight > 0, count) / np.count_nonzero(training.weight)
    weighted = np.bincount(strata, training.weight, count) / training.weight.sum()
    given = np.bincount(theirs, minlength=count) / len(theirs)
    if np.abs(given - weighted).sum() / 2 < np.abs(given - plain).sum() / 2 + _SHIFT:
        return validation
    warnings.warn(
        "X_val has no weights, and its targets are spread like the unweighted training rows'. So each of its rows "
        "gets the mean training weight for its target. Give their own with sample_weight_val.",
        stacklevel=2,
    )
    return replace(validation, weight=np.divide(weighted, plain, out=np.ones(count), where=plain > 0)[theirs])
