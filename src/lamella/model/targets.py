"""Checks on the targets that a user gives."""

import numpy as np

from lamella.hints import Given, Labels
from lamella.table.cells import is_gap
from lamella.table.frames import unmasked


def as_targets(y: Given, rows: int) -> Labels:
    """(rows,), or (rows, outputs) for several. One column counts as a vector."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    values = unmasked(y.toarray() if hasattr(y, "toarray") else y)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if values.ndim not in (1, 2) or len(values) != rows or 0 in values.shape[1:]:
        raise ValueError(f"y must have one entry, or one row, for each of X's {rows:,} rows; got shape {values.shape}.")
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.dtype.kind in "fO":
        gaps = np.vectorize(is_gap, [bool])(values) if values.dtype.kind == "O" else ~np.isfinite(values)
        if gaps.any():
            raise ValueError(
                f"y is missing (NaN or masked) or infinite in row {np.argwhere(gaps)[0, 0]}. Leave such rows out."
            )
    return values
