"""Categories of any size.

For a value, or for a combination of values, the network gets its mean target and its count.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lamella import schema
from lamella.features.columns.identifiers import MANY_LEVELS
from lamella.features.supervised.keys import DayKey, Numbers, ValueKey, places_in
from lamella.features.supervised.lookup import PARTS, CellsOf, CrossFit, Features, Lookup, Outcomes, Parts
from lamella.table.cells import Floats

Key = ValueKey | DayKey

_MOST_COMBINED = 8  # columns
_MOST_COMBINATIONS = 16
_RECHECKED = 8
_MOST_OUTPUTS = 16
_MOST_FEATURES = 64  # Combinations are added only up to here.
_MOST_ENTRIES = 2**23  # in the tables of combinations
_SIGNIFICANT = 8.0
_SAMPLE = 40_000  # rows, for choosing the combinations


def _sums(groups: Numbers, count: int, values: Floats, weight: Floats) -> Floats:
    """(groups, 1 + outputs): the weight of each group, and its weighted sum of each output."""
    columns = [weight, *(weight * column for column in values.T)]
    return np.stack([np.bincount(groups, column, count) for column in columns], axis=1)


def _sums_of_others(groups: Numbers, parts: Parts, values: Floats, weight: Floats) -> Floats:
    """For each row, the same over the rows of its group that lie in other parts."""
    count = int(groups.max()) + 1
    cells = groups * PARTS + parts
    by_cell = _sums(cells, count * PARTS, values, weight)
    return _sums(groups, count, values, weight)[groups] - by_cell[cells]


def _smoothing(groups: Numbers, values: Floats) -> float:
    """How many rows the overall mean counts for: the variance within groups, over the variance between them."""
    sums = _sums(groups, int(groups.max()) + 1, values - values.mean(axis=0), np.ones(len(groups)))
    counts = np.maximum(sums[:, 0], 1)
    variance = values.var(axis=0).sum()
    squares = np.bincount(groups, ((values - values.mean(axis=0)) ** 2).sum(axis=1))
    # Two rows of one group have the variance between groups as their covariance.
    between = (((sums[:, 1:] ** 2).sum(axis=1) - squares) / counts).sum() / max((counts - 1).sum(), 1)
    return float(np.clip(variance / max(between, 1e-12) - 1, 0.5, 100))


def _dense(codes: Numbers) -> tuple[Numbers, Numbers]:
    distinct, groups = np.unique(codes, return_inverse=True)
    return distinct, groups


@dataclass
class Statistic:
    """The features of each value of one key, or of each combination of the values of several."""

    keys: list[int]
    smoothing: float
    codes: Numbers  # sorted
    table: Features  # (codes + 1, 1 + outputs). The last row is for an unknown code.

    def __post_init__(self) -> None:
        if len(self.table) != len(self.codes) + 1:
            raise ValueError("a category's tables differ in length")


@dataclass(frozen=True)
class _Joined:
    """All the statistics end to end, so that one search finds a row's features."""

    strides: Numbers  # (keys, statistics)
    starts: Numbers  # what is added to each statistic's codes, to keep them apart
    codes: Numbers
    table: Features  # a row for each code, and then one of zeros
    unknown: Numbers  # each statistic's row for a code that it does not know
    uses: NDArray[np.bool_]  # (keys, statistics)
    silenced_by: NDArray[np.bool_]  # the same, for the keys in which a gap says nothing


_STATISTIC = {
    "keys": schema.sequence(schema.WHOLE),
    "smoothing": schema.NUMBER,
    "codes": schema.ARRAY,
    "table": schema.ARRAY,
}


def _features(sums: Floats, smoothing: float, usual_count: float, outcomes: Outcomes) -> Features:
    """From each row of sums to log(1 + count), less its usual value, and how far the mean lies from the overall one."""
    prior = outcomes.weight @ outcomes.values / outcomes.weight.sum()
    counts = np.maximum(sums[:, :1], 0)
    means = (sums[:, 1:] + smoothing * prior) / (counts + smoothing)
    if outcomes.are_classes:
        prior = np.clip(prior, 1e-6, 1 - 1e-6)
        means = np.clip(means, 0.02 * prior, 1 - 0.02 * (1 - prior))
        shifts = 0.7 * (np.log(means / (1 - means)) - np.log(prior / (1 - prior)))
    else:
        shifts = 2 * np.arcsinh(means - prior)
    return np.hstack([0.5 * (np.log1p(counts) - usual_count), shifts]).astype(np.float32)


def _usual_count(groups: Numbers) -> float:
    return float(np.log(np.bincount(groups)[groups]).mean())


@dataclass
class TargetStatistics(Lookup):
    kind = "target statistics"
    STORED: ClassVar = {
        "keys": schema.sequence(schema.one_of([ValueKey, DayKey])),
        "statistics": schema.sequence(schema.record(Statistic, _STATISTIC)),
    }

    keys: list[Key]
    statistics: list[Statistic]

    @classmethod
    def fit(cls, keys: list[Key], cells_of: CellsOf, outcomes: Outcomes) -> Self | None:
        """None if no key has many values."""
        lookup = cls(sorted(keys, key=lambda key: -key.count), [])
        chosen = [[number] for number, key in enumerate(lookup.keys) if key.count > MANY_LEVELS]
        if not chosen:
            return None
        del lookup.keys[max(len(chosen), _MOST_COMBINED) :]
        outcomes = _few_outputs(outcomes)
        numbers = lookup.parse(cells_of)
        for used in chosen + lookup._useful_combinations(numbers, outcomes, len(chosen)):
            codes, groups = _dense(lookup._codes(numbers, used))
            smoothing = _smoothing(groups, outcomes.values)
            sums = _sums(groups, len(codes) + 1, outcomes.values, outcomes.weight * (codes[groups] >= 0))
            table = _features(sums, smoothing, _usual_count(groups), outcomes)
            lookup.statistics.append(Statistic(used, smoothing, codes, table))
        return lookup

    def _useful_combinations(self, numbers: Numbers, outcomes: Outcomes, singles: int) -> list[list[int]]:
        """By forward selection in a linear model. A combination that has been chosen may grow by another key."""
        rows = np.random.default_rng(0).permutation(len(numbers))[:_SAMPLE]
        numbers = numbers[rows]
        parts = np.arange(len(rows)) % PARTS
        values = outcomes.values[rows] - outcomes.values[rows].mean(axis=0)
        keys = range(min(len(self.keys), _MOST_COMBINED))
        room = min(_MOST_COMBINATIONS, _MOST_FEATURES // (1 + values.shape[1]) - singles)
        room = min(room, _MOST_ENTRIES // len(outcomes.values))

        @functools.cache
        def features(used: tuple[int, ...]) -> Features:
            sums = _sums_of_others(_dense(self._codes(numbers, list(used)))[1], parts, values, np.ones(len(rows)))
            found = np.hstack([np.log1p(sums[:, :1]), sums[:, 1:] / (sums[:, :1] + 2)])
            return (found - found.mean(axis=0)).astype(np.float32)

        basis = np.linalg.qr(np.hstack([features((key,)) for key in keys]))[0]
        left = (values - basis @ (basis.T @ values)).astype(np.float32)

        def gain(used: tuple[int, ...]) -> float:
            """The share of the unexplained variance that it would explain, times the rows: a χ² statistic."""
            new = features(used)
            known = basis.T @ new
            gram = new.T @ new
            agreement = new.T @ left
            gram = gram - known.T @ known + 1e-3 * np.diag(gram.diagonal() + 1e-6)
            return float((agreement * np.linalg.solve(gram, agreement)).sum() / (left.var() + 1e-12))

        chosen: list[tuple[int, ...]] = []
        threshold = _SIGNIFICANT + 3 * values.shape[1] * (1 + values.shape[1])
        gains: dict[tuple[int, ...], float] = {}
        stems: list[tuple[int, ...]] = [(key,) for key in keys if key < singles]
        while len(chosen) < room:
            grown = {tuple(sorted({*stem, key})) for stem in stems for key in keys if key not in stem}
            fitting = (used for used in sorted(grown) if math.prod(self.counts[key] for key in used) < 2**57)
            gains |= {used: gain(used) for used in fitting if used not in chosen}
            # A gain seldom grows as others are chosen, so only the likeliest few are worked out again.
            likeliest = sorted(gains, key=lambda used: -gains[used])[:_RECHECKED]
            gains |= {used: gain(used) for used in likeliest}
            best = max(likeliest, key=gains.__getitem__, default=None)
            if best is None or gains.pop(best) < threshold:
                break
            chosen.append(best)
            stems = [best]
            new = np.linalg.qr(features(best) - basis @ (basis.T @ features(best)))[0]
            left -= new @ (new.T @ left)
            basis = np.hstack([basis, new])
        return [list(used) for used in chosen]

    @functools.cached_property
    def counts(self) -> list[int]:
        return [key.count for key in self.keys]

    def _strides(self, used: list[int]) -> Numbers:
        """What each key's number is multiplied by in a code, as a digit is by its place."""
        strides = np.zeros(len(self.keys), np.int64)
        strides[used] = [math.prod(self.counts[key] for key in used[at + 1 :]) for at in range(len(used))]
        return strides

    def _codes(self, numbers: Numbers, used: list[int]) -> Numbers:
        """One number for a value or a combination. It is −1 if any part is unknown."""
        codes = sum(numbers[:, key] * stride for key, stride in zip(used, self._strides(used)[used], strict=True))
        return np.where(functools.reduce(np.minimum, (numbers[:, key] for key in used)) < 0, -1, codes)

    @functools.cached_property
    def _joined(self) -> "_Joined":
        strides = np.stack([self._strides(statistic.keys) for statistic in self.statistics], axis=1)
        spans = [math.prod(self.counts[key] for key in statistic.keys) for statistic in self.statistics]
        starts = np.cumsum([1, *(span + 2 for span in spans[:-1])])
        codes = [
            start + np.append(s.codes, span) for s, start, span in zip(self.statistics, starts, spans, strict=True)
        ]
        tables = [statistic.table for statistic in self.statistics]
        return _Joined(
            strides=strides,
            starts=starts,
            codes=np.concatenate(codes),
            table=np.vstack([*tables, np.zeros_like(tables[0][:1])]),
            unknown=np.cumsum([len(table) for table in tables]) - 1,
            uses=strides > 0,
            silenced_by=(strides > 0) & [[not key.had_gaps] for key in self.keys],
        )

    @property
    def positions(self) -> list[int]:
        return [key.position for key in self.keys]

    @property
    def owners(self) -> list[int]:
        return [self.keys[s.keys[0]].position for s in self.statistics for _ in range(s.table.shape[1])]

    def count_feature(self, position: int) -> tuple[int, float] | None:
        """Which feature counts the rows of this column's value, and what it is for a value that is new."""
        place = 0
        for statistic in self.statistics:
            if [self.keys[key].position for key in statistic.keys] == [position]:
                return place, float(statistic.table[-1, 0])
            place += statistic.table.shape[1]
        return None

    def parse(self, cells_of: CellsOf) -> Numbers:
        return np.stack([key.parse(cells_of(key.position)) for key in self.keys]).T

    def parse_plain(self, cells: list[Any]) -> NDArray[Any] | None:
        numbers = [key.parse_plain(cell) for key, cell in zip(self.keys, cells, strict=True)]
        return super().parse_plain(cells) if None in numbers else np.array([numbers], np.int64)

    def features(self, parsed: NDArray[Any]) -> Features:
        joined = self._joined
        places = places_in(joined.codes, parsed @ joined.strides + joined.starts)  # (rows, statistics)
        places = np.where((places < 0) | ((parsed < 0) @ joined.uses), joined.unknown, places)
        places[(parsed == 0) @ joined.silenced_by] = -1
        return joined.table.take(places, axis=0).reshape(len(parsed), places.shape[1] * joined.table.shape[1])

    def cross_fit(self, cells_of: CellsOf, outcomes: Outcomes) -> CrossFit:
        numbers = self.parse(cells_of)
        codes = [self._codes(numbers, statistic.keys) for statistic in self.statistics]
        groups = [_dense(each)[1] for each in codes]
        smoothings = [statistic.smoothing for statistic in self.statistics]
        usual_counts = [-2 * float(statistic.table[-1, 0]) for statistic in self.statistics]
        tasks = list(zip(groups, [each >= 0 for each in codes], smoothings, usual_counts, strict=True))
        return functools.partial(_cross_fitted, tasks, _few_outputs(outcomes))


def _few_outputs(outcomes: Outcomes) -> Outcomes:
    return Outcomes(outcomes.values[:, :_MOST_OUTPUTS], outcomes.weight, outcomes.are_classes, outcomes.parts)


def _cross_fitted(
    tasks: list[tuple[Numbers, NDArray[np.bool_], float, float]],
    outcomes: Outcomes,
    parts: Parts,
    usable: NDArray[np.bool_],
) -> Features:
    found = []
    for groups, is_known, smoothing, usual_count in tasks:
        sums = _sums_of_others(groups, parts, outcomes.values, outcomes.weight * (usable & is_known))
        found.append(_features(sums, smoothing, usual_count, outcomes))
    return np.hstack(found)
