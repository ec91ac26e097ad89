"""A model before it is trained: its encoder and its head are fitted, and its members have their starting weights."""

from typing import Any

import numpy as np

from lamella.checks import check_int
from lamella.ensemble.examples import Examples
from lamella.features.encoder import Encoder
from lamella.features.images import ImageEncoder
from lamella.features.robust import RobustEncoder
from lamella.features.standard import StandardEncoder
from lamella.model.heads import Head
from lamella.model.member import Member
from lamella.model.model import Model
from lamella.recipes.networks import build_network
from lamella.recipes.options import Options
from lamella.recipes.recipe import Recipe
from lamella.table.frames import Input
from lamella.table.table import Table


def seed_from(random_state: Any) -> int:
    if random_state is None:
        return int(np.random.randint(2**31))  # as in scikit-learn, np.random.seed then fixes it
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return check_int("random_state", random_state, 0)


def _positions(option: str, wanted: Any, table: Table) -> set[int]:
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


def fit_encoder(options: Options, recipe: Recipe, X: Input, rows: Any = slice(None), partial: bool = False) -> Encoder:
    """With `partial`, more rows will come. Only means and spreads can follow those, so the encoding is plain."""
    if isinstance(X, Table) and recipe.name != "image":
        categorical = _positions("categorical_features", options.categorical_features, X)
        ignored = _positions("ignored_features", options.ignored_features, X)
        kind = RobustEncoder if recipe.name == "table" and not partial else StandardEncoder
        return kind.fit(X, categorical, ignored, rows, partial)
    if recipe.name == "table" or options.categorical_features is not None or options.ignored_features is not None:
        raise ValueError("The table recipe, and options that name columns, are for tables. Flatten the images first.")
    return ImageEncoder.fit(X)


def new_model(options: Options, recipe: Recipe, encoder: Encoder, head: Head, examples: Examples, seed: int) -> Model:
    members = []
    for member_seed in np.random.SeedSequence(seed).generate_state(recipe.members).tolist():
        net = build_network(recipe, encoder, head.width).initialize(seed=member_seed)
        members.append(Member(net, recipe, member_seed, weight=1 / recipe.members))
    return Model(options, encoder, head, members, seed, head.constant_prediction(examples.y, examples.weight))
