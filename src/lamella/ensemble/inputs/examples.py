"""Rows with their targets, weights and groups, checked against each other."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.checks import warn_if_misaligned
from lamella.hints import Floats, Given, Labels, Mask
from lamella.losses.base import sample_weights
from lamella.model.targets import as_targets
from lamella.readers.reading import LeftOutWarning
from lamella.readers.totals import in_words, summed_rows
from lamella.table.frames import Input, as_input, take_rows, unmasked
from lamella.table.table import Table


@dataclass(frozen=True)
class Examples:
    X: Input
    y: Labels
    weight: Floats | None = None
    groups: Labels | None = None
    stream: "Stream | None" = None  # all the rows, where these are only a sample of them
    files: NDArray[np.str_] | None = None  # the name of each picture
    name: str = ""  # the target's

    @classmethod
    def of(cls, X: Given, y: Given, sample_weight: ArrayLike | None = None, groups: Any = None) -> "Examples":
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
        name = getattr(y, "name", None)
        return cls(X, as_targets(y, rows), weight, groups, name=name if isinstance(name, str) else "")

    def take(self, rows: Any) -> "Examples":
        weight, groups, files = (
            None if part is None else part[rows] for part in (self.weight, self.groups, self.files)
        )
        return Examples(take_rows(self.X, rows), self.y[rows], weight, groups, self.stream, files, self.name)


@dataclass
class Stream:
    """More rows than memory holds."""

    rows: int  # about so many; exact once the chunks have been read
    chunks: Callable[[], Iterator[Examples]]
    folder: Path  # for scratch files
    holds_out: bool  # whether random rows were set aside for validation


def sums_among(examples: Examples) -> Mask:
    """A frame that came from a spreadsheet may still hold its totals. These rows are to be left out."""
    X = examples.X
    if not isinstance(X, Table) or X.names is None or not X.style.typed or examples.stream:
        return np.zeros(len(examples.y), bool)
    y = examples.y
    is_sum = summed_rows(X, y.astype(np.float64) if y.ndim == 1 and y.dtype.kind in "iuf" else None)
    if is_sum.any():
        warnings.warn(f"Of the table, these are left out: {in_words(is_sum)}.", LeftOutWarning, stacklevel=6)
    return is_sum
