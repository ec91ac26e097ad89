"""Which rows each member holds out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.examples import Examples
from lamella.model.heads import Head
from lamella.recipes.defaults import FEWEST_ROWS
from lamella.recipes.recipe import Recipe

Masks = list[NDArray[np.bool_]]


def folds_for(recipe: Recipe, head: Head, examples: Examples, seed: int) -> Masks:
    """The rows that each member holds out, or an empty list if the recipe or the rows allow none."""
    if not recipe.stopping.held_out or len(examples.y) < FEWEST_ROWS or examples.stream:
        return []
    classes = head.classes_of(examples.y)
    return held_out(len(examples.y), recipe.members, recipe.stopping.held_out, seed, classes, examples.groups)


def held_out(
    rows: int, members: int, fraction: float, seed: int, classes: NDArray[Any] | None = None, groups: Any = None
) -> list[NDArray[np.bool_]]:
    """A mask for each member. Masks do not overlap until every row has had its turn.

    Each class is spread evenly, and a group's rows stay together. A row is not held out if that
    would leave its class with none to train on.
    """
    unit = np.arange(rows) if groups is None else _group_numbers(groups)
    units = int(unit.max()) + 1
    if units < 2:
        raise ValueError("groups must name at least two groups, so that one can be held out.")
    strata = np.zeros(units, np.intp)
    if classes is not None:
        strata[unit] = classes
    order = np.random.default_rng(seed).permutation(units)
    order = order[np.argsort(strata[order], kind="stable")]
    # Deal the units round a circle, like cards, and give each member an arc.
    fraction = max(fraction, 1 / units)
    seats = min(round(1 / fraction), units) if abs(1 / fraction - round(1 / fraction)) < 1e-6 else None
    place = np.empty(units)
    place[order] = (np.arange(units) % seats + 0.5) / seats if seats else (np.arange(units) + 0.5) * 0.6180339887 % 1
    masks = []
    for member in range(members):
        mask = ((place - member * fraction) % 1 < fraction)[unit]
        if classes is not None:
            lost = np.bincount(classes[~mask], minlength=classes.max() + 1)[classes] == 0
            mask &= ~np.isin(unit, unit[lost])
        masks.append(mask & ~mask.all())
    return masks


def _group_numbers(groups: NDArray[Any]) -> NDArray[np.intp]:
    return np.unique(groups.astype(str) if groups.dtype.kind == "O" else groups, return_inverse=True)[1]
