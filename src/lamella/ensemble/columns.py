"""The second step of a fit: the kind of each column, and what the options say of the columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lamella.checks import check_int
from lamella.features.columns.column import Column
from lamella.features.columns.kinds import infer_columns
from lamella.features.columns.measured import Measured
from lamella.features.encoders.sparse import MOST_DENSE_COLUMNS
from lamella.model.heads import Head
from lamella.recipes.options import Options
from lamella.recipes.recipe import Recipe
from lamella.table.frames import Input
from lamella.table.table import Table


def positions_of(option: str, wanted: Any, table: Table) -> set[int]:
    items = [] if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    if len(items) == table.shape[1] and all(isinstance(item, bool | np.bool_) for item in items):
        return set(np.flatnonzero(items).tolist())
    positions = set()
    for item in items:
        is_position = not isinstance(item, str) and (item in range(table.shape[1]) or not table.names)
        position = item if is_position else table.find(str(item))
        if position not in range(table.shape[1]) or isinstance(position, bool):
            raise ValueError(f"{option} names {item!r}, which is not a column of X.")
        positions.add(int(position or 0))
    return positions


def time_of(options: Options, table: Table) -> set[int]:
    """The position of the column that the option `time_feature` names, if any."""
    wanted = options.time_feature
    if not isinstance(wanted, str | int | np.integer | None):
        raise ValueError(f"time_feature must be the name or the position of one column; got {wanted!r}.")
    return positions_of("time_feature", None if wanted is None else [wanted], table)


def columns_for(options: Options, recipe: str, X: Input, partial: bool = False) -> list[Column]:
    """The kind of each column. Images have none, nor does a wide sparse matrix."""
    named = {name: getattr(options, name) for name in ("categorical_features", "text_features", "ignored_features")}
    naming_columns = (*named.values(), options.monotonic_cst, options.time_feature)
    if isinstance(X, Table) and recipe != "image":
        is_wide = X.is_sparse and X.shape[1] > MOST_DENSE_COLUMNS and recipe == "table" and not partial
        if is_wide and all(wanted is None for wanted in naming_columns):
            return []
        categorical, text, ignored = (positions_of(name, wanted, X) for name, wanted in named.items())
        return infer_columns(X, categorical, text, ignored, partial, time_of(options, X))
    if recipe == "table" or any(wanted is not None for wanted in naming_columns):
        raise ValueError("The table recipe, and options that name columns, are for tables. Flatten the images first.")
    return []


def left_out_of(options: Options, X: Input) -> set[int]:
    """The positions of the columns that the user has left out."""
    return positions_of("ignored_features", options.ignored_features, X) if isinstance(X, Table) else set()


def directions_of(wanted: Any, recipe: Recipe, head: Head, X: Input, columns: list[Column], partial: bool) -> list[int]:
    """From the option `monotonic_cst` to 1, −1 or 0 for each column, or an empty list if there is no constraint."""
    if wanted is None:
        return []
    if not isinstance(wanted, Mapping) and np.shape(wanted) != (len(columns),):
        raise ValueError("monotonic_cst must be a dictionary of 1 or -1 by column, or have an entry for each column.")
    given = wanted.items() if isinstance(wanted, Mapping) else enumerate(wanted)
    items = [(name, direction) for name, direction in given if check_int("A direction", direction, -1, 1)]
    shape = recipe.architecture
    if items and (recipe.name != "table" or partial or shape.normalization != "none" or shape.residual):
        raise ValueError("monotonic_cst needs fit with the table recipe, and no normalization or residual links.")
    if items and head.classifies and head.task != "binary":
        raise ValueError(f"monotonic_cst needs a regression or two classes, and this target has {len(head.labels)}.")
    directions = [0] * len(columns)
    for name, direction in items:
        assert isinstance(X, Table)
        (position,) = positions_of("monotonic_cst", [name], X)
        if not isinstance(column := columns[position], Measured):
            raise ValueError(
                f"monotonic_cst needs numbers or dates, which have an order. {column.name!r} is {column.kind}."
            )
        directions[position] = int(direction)
    return directions if items else []
