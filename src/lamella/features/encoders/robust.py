"""The table recipe's encoding: medians and quartiles, a soft limit, ranks, and categories as codes."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lamella import nn, ops, schema
from lamella.engines import Arrays
from lamella.features.columns.date import Date
from lamella.features.columns.identifiers import MANY_LEVELS
from lamella.features.columns.text import FreeText
from lamella.features.columns.units import DAY
from lamella.features.encoders.encoder import InputStage
from lamella.features.encoders.layout import Mix, lookup_name
from lamella.features.encoders.tables import FARTHEST, LARGEST_FLOAT32, MOST_PLAIN_FEATURES, TableEncoder
from lamella.features.ranks import knots_of
from lamella.features.scale import Scale
from lamella.features.supervised.bag_of_words import BagOfWords
from lamella.features.supervised.group_ranks import GroupRanks, standing
from lamella.features.supervised.keys import GapKey, Key, RangeKey, ValueKey
from lamella.features.supervised.lookup import CrossFit, Disclosure, Features, Lookup
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.supervised.proposals import Extras, proposed_extras
from lamella.features.supervised.target_statistics import TargetStatistics
from lamella.hints import Floats, Mask
from lamella.nn.inputs import Inputs
from lamella.ops import Array
from lamella.ops.functions import bounded, take_columns
from lamella.table.cells import as_text
from lamella.table.frames import Input
from lamella.table.table import Table

_BLOCK = 4000  # rows
_REGRESSED = 5  # blocks, which are enough for a linear model
_ENOUGH = 100_000  # values, for a column's scale and ranks
_REACH = 3.0  # The soft limit flattens scaled values beyond this.
_PENALTY = 10.0
_RECURRING = 0.1  # So many of the rows must share their value with another, for statistics to be of use.
_FEW_VALUES = 10
_MOST_SCREENED = 4  # outputs
_MOST_RANKED = 500  # In a wider table, embeddings cost more than they give.


def _recurs(counts: NDArray[np.intp]) -> bool:
    """From how many rows hold each of a column's values."""
    return bool(len(counts) > 1 and counts[counts > 1].sum() > _RECURRING * counts.sum())


@dataclass
class RobustEncoder(TableEncoder):
    """It gives `nn.TableInput` its named arrays."""

    kind = "robust table"
    STORED: ClassVar = TableEncoder.STORED | {
        "ranked": schema.sequence(schema.WHOLE),
        "knots": schema.sequence(schema.ARRAY),
        "directions": schema.sequence(schema.WHOLE),
    }

    has_statistics = True

    ranked: list[int] = field(default_factory=list)
    knots: list[Floats] = field(default_factory=list)
    directions: list[int] = field(default_factory=list)

    def _learn_number(self, number: int, values: Floats, columns: int) -> Scale:
        if len(values) > 4 * _ENOUGH:  # A sample gives the same ranks, if it has the two ends.
            is_sampled = np.zeros(len(values), bool)
            is_sampled[np.random.default_rng(0).integers(len(values), size=_ENOUGH)] = True
            is_sampled[[values.argmin(), values.argmax()]] = True
            values = values[is_sampled]
        has_inner_values = len(values) and ((values > values.min()) & (values < values.max())).any()
        if has_inner_values and columns <= _MOST_RANKED:
            self.ranked.append(number)
            self.knots.append(knots_of(values))
            # The rank tells the usual values apart, so the scaled value is left to tell those of a long tail.
            return Scale.robust(values, _REACH)
        return Scale.robust(values)

    def _value_keys(self, table: Table) -> dict[int, ValueKey]:
        """For each column of texts that recur, by its position."""
        keys = {}
        for position in (position for position, column in enumerate(self.columns) if column.takes == "text"):
            text = as_text(table.column(position))
            if _recurs(text.counts()):
                keys[position] = ValueKey.fit(position, text, table.style.typed)
        return keys

    @functools.cached_property
    def _rank_places(self) -> dict[int, int]:
        """From the position of a column of numbers to the place of its rank. One with a constraint is left out."""
        owners = self.number_owners[self.ranked].tolist()
        return {at: place for place, at in enumerate(owners) if self._is_a_free_number(at)}

    def _is_a_free_number(self, position: int) -> bool:
        """A step between two values' features could go against a monotonic constraint."""
        return self.columns[position].kind == "numeric" and not (self.directions and self.directions[position])

    def proposed_extras(self, table: Table, outcomes: Outcomes) -> Extras:
        """From a sample of the rows, for an encoder that has no lookups yet."""
        cells_of = functools.cache(self.cells_of(table))
        keys: dict[int, Key] = dict(self._value_keys(table))
        # A model of an array is exported with one input, of numbers, unless a large category needs hashes anyway.
        if not self.named and all(key.count <= MANY_LEVELS for key in keys.values()):
            keys = {}
        gaps = {}
        for position in filter(self._is_a_free_number, range(len(self.columns))):
            values = np.asarray(cells_of(position))
            is_gap = np.isnan(values)
            if _RECURRING < is_gap.mean() < 1 - _RECURRING:
                gaps[position] = is_gap
            values = values[~is_gap]
            counts = np.sort(np.unique(values, return_counts=True)[1])
            if len(counts) > _FEW_VALUES:  # One common value among many, such as 0, names nothing.
                counts = counts[:-1]
            if _recurs(counts) and np.abs(values).max() < RangeKey.LARGEST:
                keys[position] = RangeKey.of_numbers(position, values)
        if not keys:
            return Extras()
        numbers = {position: key.parse(cells_of(position)) for position, key in keys.items()}
        ranks = {at: np.interp(np.asarray(cells_of(at)), *self.knots[place]) for at, place in self._rank_places.items()}
        outcomes = outcomes.reduced(_MOST_SCREENED)
        return proposed_extras(keys, numbers, ranks, gaps, replace(outcomes, values=self._residuals(table, outcomes)))

    def with_lookups(self, table: Table, outcomes: Outcomes, keyed: Collection[int], extras: Extras) -> Self:
        cells_of = self.cells_of(table)
        values = self._value_keys(table)
        lookups: list[Lookup | None] = [
            BagOfWords.fit(position, as_text(table.column(position)), outcomes)
            for position, column in enumerate(self.columns)
            if isinstance(column, FreeText)
        ]
        for group, position in extras.standings:
            if group in values and position in self._rank_places:  # A trial's few rows may lack either.
                knots = self.knots[self._rank_places[position]]
                lookups.append(GroupRanks.fit(values[group], position, knots, cells_of, outcomes))
        keys: dict[int, Key] = dict(values)
        groupings = [*extras.statistics, *((group,) for group, _ in extras.gaps)]
        for position in {at for used in groupings for at in used if self.columns[at].kind == "numeric"}:
            keys[position] = RangeKey.of_numbers(position, np.asarray(cells_of(position)))
        for position in keyed:
            step = DAY if isinstance(self.columns[position], Date) else 1
            keys[position] = RangeKey.fit(position, np.asarray(cells_of(position)), step)
        added = [[keys[position] for position in used] for used in extras.statistics if set(used) <= keys.keys()]
        added += [[keys[group], GapKey(position)] for group, position in extras.gaps if group in keys]
        residuals_of = functools.partial(self._residuals, table)
        lookups.append(
            TargetStatistics.fit([keys[at] for at in (*values, *keyed)], cells_of, outcomes, residuals_of, added)
        )
        return replace(self, lookups=[lookup for lookup in lookups if lookup is not None])

    def _residuals(self, table: Table, outcomes: Outcomes) -> Floats:
        """What a ridge regression on the columns, with no lookups, leaves of the outcomes."""

        def features(rows: NDArray[np.intp]) -> Floats:
            return np.pad(self.plain_features(self.transform(table.take(rows))), [(0, 0), (0, 1)], constant_values=1)

        order = np.random.default_rng(0).permutation(table.shape[0])
        blocks = np.array_split(order, -(-len(order) // _BLOCK))
        sample = [features(rows) for rows in blocks[:_REGRESSED]]
        weight = outcomes.weight / outcomes.weight.mean()
        residuals = outcomes.values - outcomes.mean
        gram = _PENALTY * np.eye(sample[0].shape[1])
        moments = np.zeros((len(gram), residuals.shape[1]))
        for rows, block in zip(blocks, sample, strict=False):
            weighted = block.T * weight[rows]
            gram += weighted @ block
            moments += weighted @ residuals[rows]
        slopes = np.linalg.solve(gram, moments)
        for rows, block in zip(blocks, itertools.chain(sample, map(features, blocks[_REGRESSED:])), strict=True):
            residuals[rows] -= block @ slopes
        return residuals

    @property
    def has_seen_targets(self) -> bool:
        return bool(self.lookups)

    def cross_fit(self, X: Input, outcomes: Outcomes) -> list[CrossFit]:
        return [lookup.cross_fit(self.cells_of(X), outcomes) for lookup in self.lookups]

    def with_targets(self, X: Input, outcomes: Outcomes, earlier_rows: int) -> Self:
        cells_of = self.cells_of(X)
        return replace(self, lookups=[lookup.updated(cells_of, outcomes, earlier_rows) for lookup in self.lookups])

    def _takes_new_values(self, position: int) -> bool:
        """A category's statistics stand for its new values, if it has them. Nor can a network gain a whole column."""
        column = self.columns[position]
        has_statistics = column.kind == "category" and self.count_feature(position) is not None
        return super()._takes_new_values(position) and column.width > 0 and not has_statistics

    @functools.cached_property
    def _lookup_spans(self) -> list[slice]:
        """Where each lookup's features stand among those of all."""
        ends = np.cumsum([0, *(len(lookup.owners) for lookup in self.lookups)]).tolist()
        return [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    def count_feature(self, position: int) -> tuple[int, float] | None:
        for lookup, span in zip(self.lookups, self._lookup_spans, strict=True):
            if found := lookup.count_feature(position):
                return span.start + found[0], found[1]
        return None

    def as_unseen(self, parsed: Arrays, cross_fitted: Features) -> Arrays:
        changed = dict(parsed)
        for number, (lookup, span) in enumerate(zip(self.lookups, self._lookup_spans, strict=True)):
            changed[lookup_name(number)] = lookup.as_unseen(parsed[lookup_name(number)], cross_fitted[:, span])
        return changed

    def disclosures(self, features: Features) -> Iterator[Disclosure]:
        for number, (lookup, span) in enumerate(zip(self.lookups, self._lookup_spans, strict=True)):
            for disclosure in lookup.disclosures(features[:, span]):
                forget = functools.partial(_with_lookup_changed, number=number, change=disclosure.forget)
                yield Disclosure(disclosure.rows, span.start + disclosure.features, forget)

    def features_in(self, inputs: Inputs) -> Features:
        return inputs["numbers"][:, -len(self.lookup_owners) :]

    def statistics_of(self, positions: Collection[int]) -> Mask:
        rests = [lookup.key.position in positions for lookup, _ in self._group_ranks]
        rests += [flag for lookup in self.lookups for flag in lookup.rests_on(positions)]
        return np.array([False] * (len(self.number_owners) + len(self.flagged)) + rests, bool)

    def masks_for(self, numbers: Mask) -> Arrays:
        masks = {"numbers": numbers, "ranks": numbers[self.ranked]}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def with_features(self, inputs: Inputs, features: Features) -> Inputs:
        own = inputs["numbers"][:, : len(self.number_owners) + len(self.flagged)]
        return inputs | {"numbers": np.hstack([own, *self._standings(inputs.get("ranks"), features), features])}

    @functools.cached_property
    def _group_ranks(self) -> list[tuple[GroupRanks, slice]]:
        pairs = zip(self.lookups, self._lookup_spans, strict=True)
        return [(lookup, span) for lookup, span in pairs if isinstance(lookup, GroupRanks)]

    def _standings(self, ranks: Any, features: Array) -> list[Array]:
        """From the numbers' ranks and the lookups' features to where some numbers stand within their groups."""
        places = [(self._rank_places[lookup.position], span) for lookup, span in self._group_ranks]
        return [standing(ranks[:, place : place + 1], features[:, span]) for place, span in places]

    @functools.cached_property
    def constants(self) -> Arrays:
        """The scaled knots and their ranks. Each row repeats its last knot, up to a length that like tables share."""
        if not self.ranked:
            return {}
        length = -(-max(knots.shape[1] for knots in self.knots) // 32) * 32
        values, ranks = np.stack([np.pad(k, [(0, 0), (0, length - k.shape[1])], "edge") for k in self.knots], axis=1)
        scaled = (values - self.scale.centre[self.ranked, None]) * self.scale.factor[self.ranked, None]
        return {"knots": np.clip(scaled, -LARGEST_FLOAT32, LARGEST_FLOAT32), "ranks": ranks}

    def scaled(self, parsed: Mapping[str, Array]) -> dict[str, Array]:
        scaled = super().scaled(parsed)
        if self.ranked:
            is_all = len(self.ranked) == len(self.scale.centre)
            scaled["ranked"] = scaled["numbers"] if is_all else take_columns(scaled["numbers"], np.array(self.ranked))
        return scaled

    def with_number(self, scaled: Arrays, number: int, value: Floats | float) -> Arrays:
        scaled = super().with_number(scaled, number, value)
        return scaled | ({"ranked": scaled["numbers"][:, self.ranked]} if self.ranked else {})

    def scaled_owners(self) -> dict[str, NDArray[np.intp]]:
        return super().scaled_owners() | ({"ranked": self.number_owners[self.ranked]} if self.ranked else {})

    def mixed(self, scaled: Arrays, chosen: Mix, between: Mix) -> Arrays:
        mixed = super().mixed(scaled, chosen, between)
        if self.ranked:
            mixed["numbers"][:, self.ranked] = mixed["ranked"]
        return mixed

    def inputs(self, scaled: Mapping[str, Array], constants: Mapping[str, Array]) -> Inputs:
        inputs = {}
        numbers = []
        if "numbers" in scaled:
            z = bounded(scaled["numbers"], -FARTHEST, FARTHEST)
            numbers.append(z / ops.sqrt(1 + z * z * (1 / 9)))  # It is nearly z where that is small, and never past ±3.
        if "gaps" in scaled:
            numbers.append(scaled["gaps"])
        ranks = ops.interpolate(scaled["ranked"], constants["knots"], constants["ranks"]) if self.ranked else None
        if "lookups" in scaled:
            numbers += [*self._standings(ranks, scaled["lookups"]), scaled["lookups"]]
        if numbers:
            inputs["numbers"] = ops.concatenate(numbers, axis=1) if len(numbers) > 1 else numbers[0]
        if ranks is not None:
            inputs["ranks"] = ranks
        if "codes" in scaled:
            inputs["codes"] = scaled["codes"]
        return inputs

    def plain_features(self, inputs: Inputs) -> Floats:
        parts = [np.clip(inputs["numbers"], -3, 3)] if "numbers" in inputs else []
        if self.ranked:
            parts += [4 * np.maximum(inputs["ranks"] - knot, 0) for knot in (0, 0.25, 0.5, 0.75)]
        for codes, count in zip(inputs["codes"].T if self.level_counts else (), self.level_counts, strict=True):
            parts.append(2.0 * (codes[:, None] == np.arange(min(count, 16))))
        return np.hstack(parts)[:, :MOST_PLAIN_FEATURES].astype(np.float64)

    def owners(self) -> Inputs:
        numbers = self.number_owners
        standings = np.array([lookup.position for lookup, _ in self._group_ranks], np.intp)
        owners = {
            "numbers": np.concatenate([numbers, numbers[self.flagged], standings, self.lookup_owners]),
            "ranks": numbers[self.ranked],
            "codes": self.code_owners,
        }
        return {name: part for name, part in owners.items() if len(part)}

    def first_layers(self, stage: InputStage) -> tuple[list[nn.Layer], int]:
        numbers = len(self.owners().get("numbers", ()))
        settings = (numbers, self.ranked, self.level_counts, stage.embedding_dim, stage.bins, stage.dropout)
        layer = nn.TableInput(*settings)
        if self.directions:
            directions = np.pad(self.number_directions(), (0, numbers - len(self.number_owners)))
            layer = nn.MonotoneInput(*settings, directions.tolist())
        return [layer], layer.out_features


def _with_lookup_changed(encoder: RobustEncoder, number: int, change: Callable[[Lookup], Lookup]) -> RobustEncoder:
    lookups = list(encoder.lookups)
    lookups[number] = change(lookups[number])
    return replace(encoder, lookups=lookups)
