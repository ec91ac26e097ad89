"""Which rows each member holds out, and which rows each row's features may learn from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.validation.structure import Numbers, Structure
from lamella.features.columns.units import DAY
from lamella.features.supervised.lookup import PARTS, Parts
from lamella.model.heads import Head
from lamella.recipes.defaults import FEWEST_ROWS
from lamella.recipes.recipe import Recipe
from lamella.table.cells import Floats, Text
from lamella.table.spellings import in_usual_spellings

Masks = list[NDArray[np.bool_]]

NEW_DAYS = "new days"  # This view helps to choose the epoch. Its score is not shown, since "later" says more.
_BLOCKS_IN_A_FOLD = 4
_STRANGERS = {"new_groups": 0.6, NEW_DAYS: 0.25}  # These shares of the units train as if they had never been seen.


@dataclass(frozen=True)
class Split:
    """A *unit* is a set of rows that stay together: a subject's, a block of time's, or a row's copies.

    A *view* is a way to meet the held-out rows: with the other rows of their units known, or as strangers.
    """

    folds: Masks  # for each member, or empty if no rows are held out
    units: Numbers
    training_parts: Parts
    unit_parts: Parts
    views: dict[str, Parts]
    structure: Structure = field(default_factory=Structure)

    @property
    def trained_on(self) -> Any:
        """The rows that some member trains on. In a bag, that is all of them."""
        return ~self.folds[0] if len(self.folds) == 1 else slice(None)


def _blocks(seconds: Floats, count: int) -> Numbers:
    """Stretches of time with about equally many rows. Where there are days enough, none is divided."""
    days = seconds // DAY
    times = days if len(np.unique(days)) >= count else seconds
    edges = np.unique(np.quantile(times, np.linspace(0, 1, count + 1)[1:-1], method="higher"))
    return _group_numbers(np.searchsorted(edges, times, side="right"))


def _units(recipe: Recipe, examples: Examples, structure: Structure) -> tuple[Numbers, list[str]]:
    """Each row's unit, and the names of the views: first with the units known, and then with them new."""
    rows = len(examples.y)
    if examples.groups is not None:
        return _group_numbers(examples.groups), ["", "new_groups"]
    if structure.subjects is not None:
        return _group_numbers(structure.subjects), ["random", "new_groups"]
    if structure.seconds is not None:
        blocks = _blocks(structure.seconds, round(_BLOCKS_IN_A_FOLD / min(recipe.stopping.held_out or 0.1, 1 / 6)))
        if blocks.max() >= 9:
            return blocks, ["random", NEW_DAYS]
    if structure.copies is not None and np.mean(np.bincount(structure.copies)[structure.copies] > 1) > 0.5:
        return structure.copies, ["", "random"]
    return np.arange(rows), ["random", ""]


def split_for(
    recipe: Recipe, head: Head, examples: Examples, seed: int, structure: Structure, holds_out: bool = True
) -> Split:
    rows = len(examples.y)
    units, (known, new) = _units(recipe, examples, structure)
    rng = np.random.default_rng([seed, 1])
    count = int(units.max()) + 1
    row_parts = rng.permutation(rows) % PARTS
    unit_parts = (rng.permutation(count) % PARTS)[units]
    is_stranger = (rng.permutation(count) < _STRANGERS.get(new, 0) * count)[units] if known else True
    views = {name: parts for name, parts in ((known, row_parts), (new, unit_parts)) if name}
    folds: Masks = []
    if holds_out and recipe.stopping.held_out and rows >= FEWEST_ROWS and not examples.stream:
        folds = held_out(rows, recipe.members, recipe.stopping.held_out, seed, head.classes_of(examples.y), units)
    return Split(folds, units, np.where(is_stranger, unit_parts, row_parts), unit_parts, views, structure)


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
    """A customer is the same in any letter case."""
    if groups.dtype.kind in "OU":
        text = in_usual_spellings(Text.of(groups.astype(str).tolist()))
        groups = text.spread(np.argsort(np.argsort(text.values)), -1)
    return np.unique(groups, return_inverse=True)[1]
