"""Rows with their targets, weights and groups, checked against each other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.checks import check_float, warn_if_misaligned
from lamella.ensemble.rows import Input, take
from lamella.losses.base import sample_weights
from lamella.model.targets import Classes, Target, as_targets
from lamella.table.frames import as_input, unmasked


@dataclass(frozen=True)
class Examples:
    X: Input
    y: NDArray[Any]
    weight: NDArray[np.float64] | None = None
    groups: NDArray[Any] | None = None
    stream: "Stream | None" = None  # all the rows, where these are only a sample of them

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Examples":
        warn_if_misaligned(X, y=y, sample_weight=sample_weight, groups=groups)
        X = as_input(X)
        rows = X.shape[0]
        if not rows:
            raise ValueError(f"X has no rows (shape={X.shape}).")
        if isinstance(sample_weight, int | float):
            sample_weight = np.full(rows, sample_weight)
        weight = None if sample_weight is None else sample_weights(sample_weight, rows, np.dtype("d"))
        if weight is not None and not weight.any():
            raise ValueError("Every sample weight is zero, so there is nothing to learn from.")
        if groups is not None and np.shape(groups := unmasked(groups)) != (rows,):
            raise ValueError(f"groups must have one entry for each of the {rows:,} rows; got shape {groups.shape}.")
        return cls(X, as_targets(y, rows), weight, groups)

    def take(self, rows: Any) -> "Examples":
        others = (None if part is None else part[rows] for part in (self.weight, self.groups))
        weight, groups = others
        return Examples(take(self.X, rows), self.y[rows], weight, groups, self.stream)


@dataclass
class Stream:
    """More rows than memory holds."""

    rows: int  # about so many; exact once the chunks have been read
    chunks: Callable[[], Iterator[Examples]]
    folder: Path  # for scratch files


def class_weights(wanted: Any, target: Target, examples: Examples, incremental: bool) -> NDArray[np.float64] | None:
    if wanted is None or not isinstance(target, Classes):
        return None
    if target.multilabel:
        raise ValueError("class_weight needs one label a row. For multilabel targets, use sample_weight.")
    labels = target.labels.tolist()
    # A fold may lack a class. So, as in scikit-learn, other keys are allowed once every class has one.
    if isinstance(wanted, dict) and (set(wanted) <= set(labels) or set(wanted) >= set(labels)):
        return np.array([check_float("A class weight", wanted.get(label, 1.0)) for label in labels])
    if wanted == "balanced" and not incremental:
        shares = target.naive(examples.y, examples.weight)
        return np.divide(1 / len(labels), shares, out=np.zeros_like(shares), where=shares > 0)
    allowed = "a dictionary" if incremental else "'balanced', or a dictionary"
    raise ValueError(f"class_weight must be {allowed} whose keys are among {labels[:20]}; got {wanted!r}.")


def weighted(examples: Examples, target: Target, by_class: NDArray[np.float64] | None) -> Examples:
    """Class weights go into the rows' weights, and rows that weigh nothing go."""
    weight = examples.weight
    if by_class is not None and isinstance(target, Classes):
        weight = by_class[target.codes(examples.y)] * (1 if weight is None else weight)
    examples = replace(examples, weight=weight)
    return examples if weight is None or weight.all() else examples.take(weight > 0)
