"""Two columns and a target from a user's table, read as the estimators would read them."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import lamella
from lamella import nn
from lamella.checks import check_choice
from lamella.features.columns.kinds import infer_columns
from lamella.features.columns.numeric import Numeric
from lamella.table.cells import Text, as_text
from lamella.table.spellings import usual_spellings

MOST_CLASSES = 6
MOST_COLUMNS = 500
_FEWEST_ROWS = 8
_LARGEST = 1e100  # The squares of larger numbers could overflow.


@dataclass(frozen=True)
class Columns:
    """A gap is NaN. A column of classes holds each row's place among its `classes`."""

    numbers: dict[str, np.ndarray]  # These can be inputs.
    targets: dict[str, np.ndarray]
    classes: dict[str, list[str]]

    @classmethod
    def read(cls, path: str | Path) -> "Columns":
        table = lamella.read_table(path)
        if table.shape[1] > MOST_COLUMNS:
            raise ValueError(f"The playground opens up to {MOST_COLUMNS} columns; this table has {table.shape[1]:,}.")
        found = cls({}, {}, {})
        for position, column in enumerate(infer_columns(table)):
            if isinstance(column, Numeric):
                found._add_numbers(column.name, column.parse(table.column(position), table.style, quiet=True))
            elif column.kind == "category":
                found._add_texts(column.name, as_text(table.column(position)))
        if len(found.numbers) < 2 or len(found.targets) < 3:
            raise ValueError(
                f"The playground needs two columns of numbers, and a third with numbers or up to {MOST_CLASSES} "
                f"classes. The columns of numbers here are {list(found.numbers)}."
            )
        return found

    def _add_numbers(self, name: str, values: np.ndarray) -> None:
        distinct = np.unique(values[np.isfinite(values)])
        if len(distinct) > 1 and np.abs(distinct).max() < _LARGEST:
            self.numbers[name] = self.targets[name] = values
        if 1 < len(distinct) <= MOST_CLASSES and (distinct % 1 == 0).all():
            self.targets[name] = np.where(np.isfinite(values), np.searchsorted(distinct, values), np.nan)
            self.classes[name] = [f"{value:.0f}" for value in distinct]

    def _add_texts(self, name: str, text: Text) -> None:
        usual = usual_spellings(dict(zip(text.values, text.counts().tolist(), strict=True)))
        classes = sorted(set(usual.values()))
        if 1 < len(classes) <= MOST_CLASSES:
            self.targets[name] = np.array([*(classes.index(usual[value]) for value in text.values), np.nan])[text.codes]
            self.classes[name] = classes

    def rows(self, first: str, second: str, target: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """X and y in a random order, without the rows that have a gap."""
        if len({first, second, target}) < 3:
            raise ValueError("Choose three different columns.")
        X = np.column_stack([check_choice("An input", name, self.numbers) for name in (first, second)])
        y = check_choice("The target", target, self.targets)
        whole = rng.permutation(np.flatnonzero(np.isfinite(X).all(axis=1) & np.isfinite(y)))
        if len(whole) < _FEWEST_ROWS:
            raise ValueError(f"Only {len(whole)} rows have all three of these columns, and {_FEWEST_ROWS} are needed.")
        return X[whole], y[whole]


class Standardizer:
    """To a mean of 0 and a spread of 1, as in the rows that it is made from."""

    def __init__(self, values: np.ndarray) -> None:
        self.mean = np.atleast_1d(values.mean(axis=0))
        spread = np.atleast_1d(values.std(axis=0))
        self.spread = np.where(spread > 0, spread, 1)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values - self.mean) / self.spread)

    def layer(self, backwards: bool = False) -> nn.Linear:
        """The same as a layer, so that a model file takes and gives the table's own units."""
        layer = nn.Linear(len(self.mean), len(self.mean)).astype(np.float64)
        layer.weight = np.diag(self.spread if backwards else 1 / self.spread)
        layer.bias = self.mean if backwards else -self.mean / self.spread
        return layer


def in_own_units(net: nn.Layer, inputs: Standardizer, target: Standardizer | None = None) -> nn.Sequential:
    """It is in float64, since a column's spread may be tiny beside its mean."""
    last = [target.layer(backwards=True)] if target else []
    return nn.Sequential(inputs.layer(), copy.deepcopy(net), *last).astype(np.float64)
