"""Which rows each member holds out, and which rows each row's features may learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lamella.ensemble.inputs.fingerprints import Numbers, numbered
from lamella.ensemble.rows import group_numbers
from lamella.features.supervised.outcomes import PARTS, Parts
from lamella.hints import Integers, Labels, Mask, Selection


@dataclass(frozen=True)
class Folds:
    """A *unit* is a set of rows that stay together: a subject's, a stretch of time's, or a row and its copies."""

    masks: list[Mask]  # For each member, the rows that it holds out. There may be none.
    parts: Parts  # A unit's rows share one.

    @classmethod
    def of(cls, units: Numbers, members: int, fraction: float, seed: int, classes: Numbers | None) -> Self:
        units = numbered(units)
        parts = (np.random.default_rng([seed, 1]).permutation(units.max() + 1) % PARTS)[units]
        if not fraction:
            return cls([np.zeros(len(units), bool)] * members, parts)
        return cls(held_out(len(units), members, fraction, seed, classes, units), parts)

    @property
    def trained_on(self) -> Selection:
        """The rows that some member trains on. In a bag, that is all of them."""
        return ~self.masks[0] if len(self.masks) == 1 and self.masks[0].any() else slice(None)


def held_out(
    rows: int, members: int, fraction: float, seed: int, classes: Labels | None = None, groups: Integers | None = None
) -> list[Mask]:
    """A mask for each member. Masks do not overlap until every row has had its turn.

    Each class is spread evenly, and a group's rows stay together. A row is not held out if that
    would leave its class with none to train on.
    """
    unit = np.arange(rows) if groups is None else group_numbers(groups)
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
    slots = min(round(1 / fraction), units) if abs(1 / fraction - round(1 / fraction)) < 1e-6 else None
    place = np.empty(units)
    place[order] = (np.arange(units) % slots + 0.5) / slots if slots else (np.arange(units) + 0.5) * 0.6180339887 % 1
    masks = []
    for member in range(members):
        mask = ((place - member * fraction) % 1 < fraction)[unit]
        if classes is not None:
            lost = np.bincount(classes[~mask], minlength=classes.max() + 1)[classes] == 0
            mask &= ~np.isin(unit, unit[lost])
        masks.append(mask & ~mask.all())
    return masks
