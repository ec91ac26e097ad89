"""A folder of Parquet tables, each with a `target` column and a boolean `is_test` column."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Split:
    name: str
    classifies: bool  # a target of text is a class
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


def splits(folder: Path, only: str | None = None) -> Iterator[Split]:
    for path in sorted(folder.glob("*.parquet")):
        if only is None or path.stem in only.split(","):
            X = pd.read_parquet(path)
            y, test = X.pop("target"), X.pop("is_test").to_numpy()
            classifies = not pd.api.types.is_numeric_dtype(y)
            y = np.unique(y, return_inverse=True)[1] if classifies else y.to_numpy()
            yield Split(path.stem, classifies, X[~test], y[~test], X[test], y[test])
