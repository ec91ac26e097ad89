"""Categories of any size.

For a value, or for a combination of values, the network gets its mean target and its count.
"""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lamella import schema
from lamella.features.columns.identifiers import MANY_LEVELS
from lamella.features.supervised.combinations import MOST_COMBINED, useful_combinations
from lamella.features.supervised.keys import GapKey, Key, Numbers, RangeKey, ValueKey, combined, places_in, strides_of
from lamella.features.supervised.lookup import CellsOf, CrossFit, Disclosure, Features, Lookup
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.supervised.statistic import CENTRE, CROWD, STATISTIC, Centre, Others, Shrinkage, Statistic
from lamella.hints import Floats, Integers, Mask

_MOST_OUTPUTS = 32
_FEW_ROWS = 100
_MOST_LISTED = 2**22  # codes
_WORTH_LISTING = 64  # Listing a code is so many times quicker than searching for one.


@dataclass(frozen=True)
class _Joined:
    """All the statistics end to end, so that one search finds a row's features."""

    strides: Numbers  # (keys, statistics)
    starts: Numbers  # what is added to each statistic's codes, to keep them apart
    codes: Numbers
    table: Features  # a row for each code, and then one of zeros
    unknown: Numbers  # each statistic's row for a code that it does not know
    uses: Mask  # (keys, statistics)

    @functools.cached_property
    def terms(self) -> list[list[tuple[int, int]]]:
        """For each statistic, its keys and their strides. NumPy is slow at a product of matrices of whole numbers."""
        return [[(key, stride) for key, stride in enumerate(strides) if stride] for strides in self.strides.T.tolist()]

    @functools.cached_property
    def _every_place(self) -> NDArray[np.int32]:
        """For each code that there could be."""
        places = np.repeat(self.unknown.astype(np.int32), np.diff(self.codes[self.unknown] + 1, prepend=0))
        places[self.codes] = np.arange(len(self.codes))
        return places

    def places_of(self, codes: Numbers) -> Integers:
        """The rows of the table. For many codes, a list of all that there could be is quicker than a search."""
        if self.codes[-1] < min(_MOST_LISTED, _WORTH_LISTING * codes.size):
            return self._every_place.take(codes, mode="clip")
        places = places_in(self.codes, codes)
        return np.where(places < 0, self.unknown, places)


@dataclass(frozen=True)
class TargetStatistics(Lookup):
    kind = "target statistics"
    STORED: ClassVar = {
        "keys": schema.sequence(schema.one_of([ValueKey, RangeKey, GapKey])),
        "statistics": schema.sequence(STATISTIC),
        "centre": CENTRE,
        "mixes": schema.FLAG,
    }

    keys: list[Key]
    statistics: list[Statistic]
    centre: Centre
    mixes: bool = True  # as for `Outcomes.reduced`

    @classmethod
    def fit(
        cls,
        keys: list[Key],
        cells_of: CellsOf,
        outcomes: Outcomes,
        residuals_of: Callable[[Outcomes], Floats],
        extras: Sequence[Sequence[Key]] = (),
    ) -> Self | None:
        """Each of the `extras` gets a statistic too. None if no key needs one, as a small category does not."""
        singles = [key for key in keys if isinstance(key, RangeKey) or key.count > MANY_LEVELS]
        if not (singles or extras):
            return None
        keys = sorted(keys, key=lambda key: (all(key is not single for single in singles), -key.count))
        keys = keys[: max(len(singles), MOST_COMBINED) if singles else 0]
        # A column of numbers may have two keys: one for its values, and one for its gaps.
        distinct = {id(key): key for key in itertools.chain(keys, *extras)}
        outcomes = outcomes.reduced(_MOST_OUTPUTS)
        lookup = cls(list(distinct.values()), [], Centre(outcomes.mean, outcomes.are_classes))
        numbers = lookup.parse(cells_of)
        chosen = [[key] for key in range(len(singles))]
        if singles:
            chosen += useful_combinations(numbers[:, : len(keys)], lookup.counts[: len(keys)], outcomes, len(singles))
        added = [sorted(list(distinct).index(id(key)) for key in extra) for extra in extras]
        residuals = residuals_of(outcomes)
        fitted = []
        for used in [*chosen, *(used for used in added if used not in chosen)]:
            codes = combined(numbers, lookup.counts, used)
            statistic = Statistic.fit(used, codes, outcomes, lookup.centre, Shrinkage.fit(codes, outcomes, residuals))
            fitted.append(statistic if used in chosen else statistic.silent_on_new_codes())
        return replace(lookup, statistics=fitted).without_lone_numbers()

    def without_lone_numbers(self) -> Self:
        """A category's values are hashed, but a day or a subject's number can be read from its code."""
        is_readable = [any(isinstance(self.keys[key], RangeKey) for key in each.keys) for each in self.statistics]
        pairs = zip(self.statistics, is_readable, strict=True)
        return replace(self, statistics=[each.without_lone_codes() if readable else each for each, readable in pairs])

    def _reduced(self, outcomes: Outcomes) -> Outcomes:
        return outcomes.reduced(len(self.centre.mean), self.mixes)

    def updated(self, cells_of: CellsOf, outcomes: Outcomes, earlier_rows: int) -> Self:
        outcomes = self._reduced(outcomes)
        keys, moves = zip(*(key.extended(cells_of(key.position)) for key in self.keys), strict=True)
        grown = replace(self, keys=list(keys))
        numbers = grown.parse(cells_of)

        def recoded(codes: Numbers, used: list[int]) -> Numbers:
            """Codes are made of the keys' counts, and those have grown."""
            digits = codes[:, None] // np.maximum(strides_of(self.counts, used), 1) % self.counts + moves
            return np.where(codes < 0, -1, combined(digits, grown.counts, used))

        statistics = []
        for old in self.statistics:
            codes = combined(numbers, grown.counts, old.keys)
            if earlier_rows:
                moved = replace(old, codes=recoded(old.codes, old.keys), late=recoded(old.late, old.keys))
                statistics.append(moved.updated(codes, outcomes, self.centre))
            else:
                statistics.append(Statistic.fit(old.keys, codes, outcomes, self.centre, old.shrinkage))
        return replace(grown, statistics=statistics)

    def renumbered(self, parsed: np.ndarray, earlier: Self) -> np.ndarray:
        pairs = zip(earlier.keys, self.keys, strict=True)
        moves = [
            round(old.first - new.first) if isinstance(old, RangeKey) and isinstance(new, RangeKey) else 0
            for old, new in pairs
        ]
        return np.where(parsed < 0, parsed, parsed + moves)

    @functools.cached_property
    def counts(self) -> list[int]:
        return [key.count for key in self.keys]

    @functools.cached_property
    def _joined(self) -> _Joined:
        strides = np.stack([strides_of(self.counts, statistic.keys) for statistic in self.statistics], axis=1)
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
        )

    @property
    def positions(self) -> list[int]:
        return [key.position for key in self.keys]

    @property
    def owners(self) -> list[int]:
        return [self.keys[s.keys[0]].position for s in self.statistics for _ in range(s.table.shape[1])]

    def rests_on(self, positions: Collection[int]) -> list[bool]:
        uses = [any(self.keys[key].position in positions for key in s.keys) for s in self.statistics]
        return np.repeat(uses, 1 + len(self.centre.mean)).tolist()

    def count_feature(self, position: int) -> tuple[int, float] | None:
        for number, statistic in enumerate(self.statistics):
            if [self.keys[key].position for key in statistic.keys] == [position] and self.keys[
                statistic.keys[0]
            ].is_a_name:
                return number * statistic.table.shape[1], float(statistic.table[-1, 0])
        return None

    def parse(self, cells_of: CellsOf) -> Numbers:
        return np.stack([key.parse(cells_of(key.position)) for key in self.keys]).T

    def parse_plain(self, cells: list[object]) -> np.ndarray | None:
        numbers = [key.parse_plain(cell) for key, cell in zip(self.keys, cells, strict=True)]
        if None not in numbers:
            return np.array([numbers], np.int64)
        return super().parse_plain(cells) if all(isinstance(key, ValueKey) for key in self.keys) else None

    def features(self, parsed: np.ndarray) -> Features:
        joined = self._joined
        by_key = np.ascontiguousarray(parsed.T)  # NumPy is quick along long lines, and slow across short ones.
        codes = (
            np.array([sum(by_key[key] * stride for key, stride in terms) for terms in joined.terms]).T
            if len(parsed) > _FEW_ROWS
            else parsed @ joined.strides
        )
        places = joined.places_of(codes + joined.starts)  # (rows, statistics)
        # An unknown value makes each of its statistics unknown. A gap that training never had silences them.
        lowest = by_key.min(axis=1, initial=1).tolist()
        for key in (key for key, number in enumerate(lowest) if number < 0):
            np.copyto(places, joined.unknown, where=(by_key[key, :, None] < 0) & joined.uses[key])
        for key in (key for key, number in enumerate(lowest) if number <= 0 and not self.keys[key].had_gaps):
            places[(by_key[key, :, None] == 0) & joined.uses[key]] = -1
        return joined.table.take(places, axis=0).reshape(len(parsed), places.shape[1] * joined.table.shape[1])

    def cross_fit(self, cells_of: CellsOf, outcomes: Outcomes) -> CrossFit:
        outcomes = self._reduced(outcomes)
        numbers = self.parse(cells_of)
        codes = [combined(numbers, self.counts, statistic.keys) for statistic in self.statistics]
        others = [Others(np.unique(each, return_inverse=True)[1], outcomes.parts) for each in codes]

        absent = [s.beyond(each, outcomes, self.centre) for s, each in zip(self.statistics, codes, strict=True)]

        def features(usable: Mask) -> Features:
            found = []
            for statistic, rows, each, earlier in zip(self.statistics, others, codes, absent, strict=True):
                totals = earlier + rows.tally(outcomes.only(usable & (each >= 0)))
                is_new = totals[:, :1] < 0.5
                found.append(np.where(is_new, statistic.table[-1], statistic.shrinkage.features(totals, self.centre)))
            return np.hstack(found)

        return features

    def as_unseen(self, parsed: np.ndarray, cross_fitted: Features) -> np.ndarray:
        """A value that no other row held becomes an unknown one."""
        parsed = parsed.copy()
        blocks = np.split(cross_fitted, len(self.statistics), axis=1)
        for statistic, features in zip(self.statistics, blocks, strict=True):
            if len(statistic.keys) == 1:
                parsed[statistic.shrinkage.counts(features) < 1, statistic.keys[0]] = -1
        return parsed

    def disclosures(self, features: Features) -> Iterator[Disclosure]:
        """For each statistic, the means of single rows; and then those of any few rows."""
        width = 1 + len(self.centre.mean)
        for number, statistic in enumerate(self.statistics):
            start = number * width
            for fewest in (2, CROWD):
                if statistic.is_sparse(statistic.table, fewest).any():
                    rows = statistic.is_sparse(features[:, start : start + width], fewest)
                    forget = functools.partial(_without_means_below, number=number, fewest=fewest)
                    yield Disclosure(rows, np.arange(start + 1, start + width), forget)


def _without_means_below(lookup: TargetStatistics, number: int, fewest: int) -> TargetStatistics:
    statistics = list(lookup.statistics)
    statistics[number] = statistics[number].without_means_below(fewest)
    return replace(lookup, statistics=statistics).without_lone_numbers()
