"""Rows with their targets, weights and groups, checked against each other."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.checks import check_float, warn_if_misaligned
from lamella.losses.base import sample_weights
from lamella.model.heads import Head
from lamella.model.targets import as_targets
from lamella.readers.table_file import LeftOutWarning
from lamella.readers.totals import summed_rows, sums_left_out
from lamella.table.frames import Input, as_input, take_rows, unmasked
from lamella.table.table import Table


@dataclass(frozen=True)
class Examples:
    X: Input
    y: NDArray[Any]
    weight: NDArray[np.float64] | None = None
    groups: NDArray[Any] | None = None
    stream: "Stream | None" = None  # all the rows, where these are only a sample of them
    files: NDArray[np.str_] | None = None  # the name of each picture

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

    @property
    def mean_weight(self) -> float:
        return 1.0 if self.weight is None else float(self.weight.mean())

    def take(self, rows: Any) -> "Examples":
        weight, groups, files = (
            None if part is None else part[rows] for part in (self.weight, self.groups, self.files)
        )
        return Examples(take_rows(self.X, rows), self.y[rows], weight, groups, self.stream, files)


@dataclass
class Stream:
    """More rows than memory holds."""

    rows: int  # about so many; exact once the chunks have been read
    chunks: Callable[[], Iterator[Examples]]
    folder: Path  # for scratch files
    holds_out: bool  # whether random rows were set aside for validation


def without_sums(examples: Examples) -> tuple[Examples, NDArray[np.bool_]]:
    """A frame that came from a spreadsheet may still hold its totals. Also says which rows those were."""
    X = examples.X
    if not isinstance(X, Table) or X.names is None or not X.style.typed or examples.stream:
        return examples, np.zeros(len(examples.y), bool)
    is_sum = summed_rows(X, examples.y)
    if not is_sum.any():
        return examples, is_sum
    warnings.warn(sums_left_out(is_sum), LeftOutWarning, stacklevel=5)
    return examples.take(~is_sum), is_sum


def class_weights(wanted: Any, head: Head, examples: Examples) -> NDArray[np.float64] | None:
    """A weight for each of the head's labels, from the option `class_weight`."""
    if wanted is None or not head.classifies:
        return None
    if head.classes_of(examples.y) is None:
        raise ValueError("class_weight needs one label a row. For multilabel targets, use sample_weight.")
    labels = head.labels.tolist()
    # A fold may lack a class. So, as in scikit-learn, other keys are allowed once every class has one.
    if isinstance(wanted, dict) and (set(wanted) <= set(labels) or set(wanted) >= set(labels)):
        return np.array([check_float("A class weight", wanted.get(label, 1.0)) for label in labels])
    if wanted == "balanced":
        shares = head.constant_prediction(examples.y, examples.weight)
        return np.divide(1 / len(labels), shares, out=np.zeros_like(shares), where=shares > 0)
    raise ValueError(
        f"class_weight must be 'balanced', or a dictionary whose keys are among {labels[:20]}; got {wanted!r}."
    )


def weighted(examples: Examples, head: Head, by_class: NDArray[np.float64] | None) -> Examples:
    """Class weights go into the rows' weights, and rows that weigh nothing go."""
    weight = examples.weight
    stream = examples.stream
    if by_class is not None:
        weight = by_class[head.classes_of(examples.y)] * (1 if weight is None else weight)
    if stream is not None:
        chunks = stream.chunks
        stream = replace(stream, chunks=lambda: (weighted(chunk, head, by_class) for chunk in chunks()))
    examples = replace(examples, weight=weight, stream=stream)
    return examples if weight is None or weight.all() else examples.take(weight > 0)
