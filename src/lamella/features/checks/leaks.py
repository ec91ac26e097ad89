"""Columns that all but give the target away."""

import numpy as np

from lamella.features.columns.column import Column
from lamella.table.table import Table

_SAMPLE = 5000
_FEWEST = 50
_EXPLAINED = 0.97


def leaking_columns(columns: list[Column], table: Table, y: np.ndarray, classifies: bool) -> list[str]:
    """Sort the rows by one column. If neighbours then nearly always share a target, that column is enough."""
    rows = np.random.default_rng(0).permutation(len(y))[:_SAMPLE]
    table = table.take(rows)
    y = np.unique(y[rows], return_inverse=True)[1] if classifies else y[rows]

    def disagreement(ordered: np.ndarray) -> float:
        steps = np.diff(ordered)
        return float(np.mean(steps != 0 if classifies else steps**2))

    chance = disagreement(y) if len(y) >= _FEWEST else 0
    found = []
    for position, column in enumerate(columns):
        if column.width and chance:
            key = column.parse(table.column(position), table.style, quiet=True)
            if disagreement(y[np.argsort(key, kind="stable")]) <= max((1 - _EXPLAINED) * chance, classifies / len(y)):
                found.append(column.name)
    return found
