"""Features that a tree finds and a network misses, proposed where a linear model's held-out rows gain from them.

A network takes a number for an amount. But a number may also name a thing, as a household's number or a district's
income does, and then rows that share it share much else. So may a combination of values.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from lamella.features.columns.identifiers import MANY_LEVELS
from lamella.features.supervised.combinations import MOST_CODES
from lamella.features.supervised.group_ranks import centres_and_spreads, moments, standing
from lamella.features.supervised.keys import Key, Numbers, ValueKey
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.supervised.statistic import Others
from lamella.hints import Floats, Mask

Positions = tuple[int, ...]  # of columns

_MOST_PAIRED = 8  # columns
_MOST_GROUPINGS = 3  # large categories, within which numbers are tried
_MOST_RANKED = 12  # numbers, for each of those
_MOST_CHOSEN = 4
_RECHECKED = 6
_SHARE = 0.02  # A feature must explain so much of what is left,
_SIGNIFICANT = 20.0  # with a χ² statistic of so much.
_FEW_EACH = 6  # rows for each value. With more, a network learns a combination from its parts.
_NARROW = -0.17  # A number's usual spread within groups must be under half of its spread over all.


@dataclass(frozen=True)
class Extras:
    statistics: tuple[Positions, ...] = ()  # Each value or combination of these columns gets target statistics.
    standings: tuple[Positions, ...] = ()  # pairs of a large category, and a number that is ranked within it
    gaps: tuple[Positions, ...] = ()  # pairs of a large category, and a number whose gaps split its statistics

    def __bool__(self) -> bool:
        return bool(self.statistics or self.standings or self.gaps)


def _groups(numbers: Mapping[int, Numbers], used: Positions) -> Numbers:
    groups = np.zeros(len(numbers[used[0]]), np.int64)
    for position in used:
        groups = np.unique(groups * (numbers[position].max() + 1) + numbers[position], return_inverse=True)[1]
    return groups


def _combinations(numbers: Mapping[int, Numbers]) -> Iterator[Positions]:
    """Single columns, pairs, and the small columns together, as the cells of an experiment's design are."""
    by_size = sorted(numbers, key=lambda position: -numbers[position].max())
    small = [position for position in by_size if numbers[position].max() < MANY_LEVELS][:_MOST_PAIRED]
    yield from ((position,) for position in by_size[: 4 * _MOST_PAIRED])
    yield from itertools.combinations(by_size[:_MOST_PAIRED], 2)
    for size in range(max(len(small) - 1, 3), len(small) + 1):
        yield from itertools.combinations(small, size)


def proposed_extras(
    keys: Mapping[int, Key],
    numbers: Mapping[int, Numbers],
    ranks: Mapping[int, Floats],
    gaps: Mapping[int, Mask],
    residuals: Outcomes,
) -> Extras:
    """By forward selection. The mappings go by a column's position, and `numbers` has each row's value of a key."""
    numbers = {position: np.unique(each, return_inverse=True)[1] for position, each in numbers.items()}
    roots = np.sqrt(residuals.weight)[:, None]
    large = [at for at, key in keys.items() if isinstance(key, ValueKey) and key.count > MANY_LEVELS]
    # A site's number is a category too, if it has many values.
    named = large + [at for at in keys if at not in large and numbers[at].max() > MANY_LEVELS]

    def mean_of_others(groups: Numbers) -> Floats:
        totals = Others(groups, residuals.parts).tally(residuals)
        return totals[:, 2:] / (totals[:, 1:2] + 2)

    candidates: dict[Extras, Floats] = {}
    for used in _combinations(numbers):
        groups = _groups(numbers, used)
        is_fine = len(groups) < _FEW_EACH * groups.max() or (len(used) == 1 and groups.max() > MANY_LEVELS)
        is_new = len(used) > 1 or used[0] not in large
        if is_fine and is_new and math.prod(keys[at].count for at in used) < MOST_CODES:
            candidates[Extras(statistics=(used,))] = mean_of_others(groups)
    for group, position in itertools.product(large[:_MOST_GROUPINGS], list(ranks)[:_MOST_RANKED]):
        totals = Others(numbers[group], residuals.parts).tally(moments(ranks[position], residuals))
        features = centres_and_spreads(totals, 3)
        if np.median(features[:, 1]) < _NARROW:
            z = np.nan_to_num(standing(ranks[position][:, None], features))
            candidates[Extras(standings=((group, position),))] = np.hstack([z, np.abs(z)])
    for group, position in itertools.product(named[:_MOST_GROUPINGS], list(gaps)[:_MOST_RANKED]):
        if group != position:
            candidates[Extras(gaps=((group, position),))] = mean_of_others(2 * numbers[group] + gaps[position])

    # A large category has its statistics anyway, so a candidate must add to those.
    known = [np.ones((len(roots), 1)), *(mean_of_others(numbers[position]) for position in large[:_MOST_PAIRED])]
    basis = np.linalg.qr(roots * np.hstack(known))[0]
    left = roots * residuals.values
    left = left - basis @ (basis.T @ left)

    def novel(extra: Extras) -> Floats:
        """Orthonormal columns for what a candidate adds to the basis."""
        features = roots * candidates[extra]
        new = features - basis @ (basis.T @ features)
        sizes, directions = np.linalg.eigh(new.T @ new)
        is_real = sizes > 1e-4 * (features**2).sum() + 1e-12
        return new @ (directions[:, is_real] / np.sqrt(sizes[is_real]))

    def share(extra: Extras) -> float:
        """Of what is left, the share that it explains. It is 0 if a few wild rows could give as much by chance."""
        new = novel(extra)
        agreement = (new.T @ left) ** 2
        significance = (agreement / (new.T**2 @ left**2 + 1e-300)).sum() - agreement.size
        return float(agreement.sum() / (left**2).sum()) if significance > _SIGNIFICANT else 0.0

    chosen = Extras()
    likeliest = list(candidates)
    for _ in range(_MOST_CHOSEN):
        # A smaller combination that does nearly as well is known for more of the rows to come.
        shares = {extra: share(extra) * 0.95 ** sum(map(len, extra.statistics)) for extra in likeliest}
        likeliest = sorted(shares, key=lambda extra: -shares[extra])[: _RECHECKED * _MOST_CHOSEN]
        if not likeliest or shares[likeliest[0]] < _SHARE:
            break
        best = likeliest.pop(0)
        chosen = Extras(chosen.statistics + best.statistics, chosen.standings + best.standings, chosen.gaps + best.gaps)
        new = novel(best)
        left = left - new @ (new.T @ left)
        basis = np.hstack([basis, new])
    return chosen
