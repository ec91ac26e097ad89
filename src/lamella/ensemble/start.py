"""A model before it is trained: its encoder and its head are fitted, and its members have their starting weights."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lamella.checks import check_int
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.prepare import outcomes_of
from lamella.ensemble.validation.folds import NEW_DAYS, Masks, Split, split_for
from lamella.ensemble.validation.structure import Structure, repeats_yearly, structure_of
from lamella.features.columns.column import Column
from lamella.features.columns.date import Date
from lamella.features.columns.kinds import infer_columns
from lamella.features.columns.measured import Measured
from lamella.features.encoders.encoder import Encoder
from lamella.features.encoders.images import ImageEncoder
from lamella.features.encoders.robust import RobustEncoder
from lamella.features.encoders.sparse import MOST_DENSE_COLUMNS, SparseEncoder
from lamella.features.encoders.standard import StandardEncoder
from lamella.model.heads import Head
from lamella.model.member import Member
from lamella.model.model import Model
from lamella.model.trend import Trend
from lamella.recipes.networks import build_network
from lamella.recipes.options import Options
from lamella.recipes.recipe import Recipe
from lamella.resources import serial_blas
from lamella.table.frames import Input
from lamella.table.table import Table


def seed_from(random_state: Any) -> int:
    if random_state is None:
        return int(np.random.randint(2**31))  # as in scikit-learn, np.random.seed then fixes it
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return check_int("random_state", random_state, 0)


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


def columns_for(options: Options, recipe: str, X: Input, partial: bool = False) -> list[Column]:
    """The kind of each column. Images have none, nor does a wide sparse matrix."""
    named = {name: getattr(options, name) for name in ("categorical_features", "text_features", "ignored_features")}
    if isinstance(X, Table) and recipe != "image":
        is_wide = X.is_sparse and X.shape[1] > MOST_DENSE_COLUMNS and recipe == "table" and not partial
        if is_wide and all(wanted is None for wanted in (*named.values(), options.monotonic_cst)):
            return []
        categorical, text, ignored = (positions_of(name, wanted, X) for name, wanted in named.items())
        return infer_columns(X, categorical, text, ignored, partial)
    if recipe == "table" or any(wanted is not None for wanted in (*named.values(), options.monotonic_cst)):
        raise ValueError("The table recipe, and options that name columns, are for tables. Flatten the images first.")
    return []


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


def _table_encoder(
    options: Options, recipe: Recipe, head: Head, examples: Examples, columns: list[Column], split: Split, partial: bool
) -> tuple[Encoder, Head, Trend | None]:
    table = examples.X
    assert isinstance(table, Table)
    directions = directions_of(options.monotonic_cst, recipe, head, table, columns, partial)
    kind = RobustEncoder if recipe.name == "table" and not partial else StandardEncoder
    encoder = kind.fit(table, columns, split.trained_on, partial)
    trend = None
    if isinstance(encoder, RobustEncoder):
        encoder.directions = directions
        head = head.bounded_by(examples.y)
        trend = Trend.fit(encoder, table, head.outcomes(examples.y)) if head.output_activation == "identity" else None
    if trend is not None:  # The networks and the lookups learn what it leaves.
        added = trend.for_rows(encoder, table) * head.unit
        examples = replace(examples, y=examples.y.astype(np.float64).reshape(added.shape) - added)
        unit = head.unit
        head = head.scaled_to(examples.y[split.trained_on])
        trend = replace(trend, slopes=trend.slopes * unit / np.maximum(head.unit, 1e-300))
    outcomes = outcomes_of(head, examples, split)
    time = split.structure.time if NEW_DAYS in split.views else None
    if time is not None and isinstance(date := columns[time], Date):
        date.yearly = repeats_yearly(np.asarray(split.structure.seconds), outcomes.values)
    if time is not None and directions and directions[time]:  # What is special about a day follows no direction.
        time = None
    return encoder.with_lookups(table, outcomes, time), head, trend


def new_members(recipe: Recipe, encoder: Encoder, head: Head, seed: int | list[int]) -> list[Member]:
    members = []
    for member_seed in np.random.SeedSequence(seed).generate_state(recipe.members).tolist():
        net = build_network(recipe, encoder, head.width).initialize(seed=member_seed)
        members.append(Member(net, recipe, member_seed, weight=1 / recipe.members))
    return members


def new_model(
    options: Options,
    recipe: Recipe,
    head: Head,
    examples: Examples,
    columns: list[Column],
    split: Split,
    seed: int,
    partial: bool = False,
) -> Model:
    """With `partial`, more rows will come. Only means and spreads can follow those, so the encoding is plain."""
    X = examples.X
    head = head.scaled_to(examples.y[split.trained_on])
    encoder: Encoder
    trend = None
    if columns:
        encoder, head, trend = _table_encoder(options, recipe, head, examples, columns, split, partial)
    elif isinstance(X, Table) and recipe.name != "image":
        encoder = SparseEncoder.fit(X, outcomes_of(head, examples, split))
    else:
        encoder = ImageEncoder.fit(X)
    members = new_members(recipe, encoder, head, seed)
    constant = head.constant_prediction(examples.y, examples.weight)
    return Model(options, encoder, head, members, seed, constant, adapts=partial, trend=trend)


def split_of(
    recipe: Recipe, head: Head, examples: Examples, columns: list[Column], seed: int, validation: Examples | None
) -> Split:
    """Validation rows of the user's own say what the model is for, so the rows are then taken as they are."""
    looks_closer = recipe.name == "table" and recipe.stopping.held_out and not examples.stream and not validation
    structure = structure_of(examples, columns) if looks_closer else Structure()
    return split_for(recipe, head, examples, seed, structure, holds_out=not validation)


@serial_blas()
def untrained(
    options: Options,
    recipe: Recipe,
    head: Head,
    examples: Examples,
    columns: list[Column],
    seed: int,
    validation: Examples | None = None,
) -> tuple[Model, Split]:
    split = split_of(recipe, head, examples, columns, seed, validation)
    model = new_model(options, recipe, head, examples, columns, split, seed)
    model.mean_weight = examples.mean_weight
    model.split = split_checksum(model, examples, split.folds)
    return model, split


def split_checksum(model: Model, examples: Examples, folds: Masks) -> int:
    return zlib.crc32(b"".join(part.tobytes() for part in (model.head.encode(examples.y), *folds)))
