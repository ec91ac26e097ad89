"""Rows as a reader returns them."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Dataset:
    X: np.ndarray
    y: Any = None
    X_test: np.ndarray | None = None
    y_test: np.ndarray | None = None

    def __post_init__(self) -> None:
        for part, X, y in (("training", self.X, self.y), ("test", self.X_test, self.y_test)):
            if X is None or y is None:
                continue
            if X.ndim < 2 or y.ndim < 1 or not X.size:
                raise ValueError(
                    f"The {part} part needs inputs and targets in rows; got shapes {X.shape} and {y.shape}."
                )
            if len(X) != len(y):
                raise ValueError(f"The {part} part has {len(X):,} inputs but {len(y):,} labels.")
            if X.shape[1:] != self.X.shape[1:]:
                raise ValueError(f"Training inputs have shape {self.X.shape[1:]}, but test inputs {X.shape[1:]}.")
