"""The table recipe's encoding: medians and quartiles, a soft limit, ranks, and categories as codes."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from lamella import nn, ops, schema
from lamella.engines import Arrays
from lamella.features.columns.text import FreeText
from lamella.features.encoders.encoder import InputStage
from lamella.features.encoders.tables import FARTHEST, LARGEST_FLOAT32, MOST_PLAIN_FEATURES, TableEncoder
from lamella.features.privacy import shared_points
from lamella.features.scale import Scale
from lamella.features.supervised.bag_of_words import BagOfWords
from lamella.features.supervised.keys import DayKey, ValueKey
from lamella.features.supervised.lookup import CrossFit, Features, Lookup, Outcomes
from lamella.features.supervised.target_statistics import Key, TargetStatistics
from lamella.nn.inputs import Inputs
from lamella.ops import Array
from lamella.ops.functions import take_columns
from lamella.table.cells import Floats, as_text
from lamella.table.frames import Input
from lamella.table.table import Table

_KNOTS = 128
_MOST_RANKED = 500  # In a wider table, embeddings cost more than they give.


def _knots(values: Floats) -> Floats:
    """A quantile transform, as (2, knots): values and their ranks in [0, 1].

    A value is as wide as the square root of its count.
    """
    distinct, counts = np.unique(values, return_counts=True)
    middles = np.cumsum(np.sqrt(counts)) - np.sqrt(counts) / 2
    ranks = (middles - middles[0]) / (middles[-1] - middles[0])
    points = shared_points(distinct, counts)
    ranks = np.interp(points, distinct, ranks)
    wanted = np.minimum(np.searchsorted(ranks, np.linspace(0, 1, _KNOTS)), len(ranks) - 1)
    kept = np.unique(wanted) if len(ranks) > _KNOTS else slice(None)
    return np.stack([points[kept], ranks[kept]])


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

    ranked: list[int] = field(default_factory=list)  # the numbers that also get a rank
    knots: list[Floats] = field(default_factory=list)
    directions: list[int] = field(default_factory=list)  # for each column, if any has a monotonic constraint

    def _learn_number(self, number: int, values: Floats, columns: int) -> Scale:
        has_inner_values = len(values) and ((values > values.min()) & (values < values.max())).any()
        if has_inner_values and columns <= _MOST_RANKED:
            self.ranked.append(number)
            self.knots.append(_knots(values))
        return Scale.robust(values)

    def with_lookups(self, table: Table, outcomes: Outcomes, time: int | None) -> Self:
        keys: list[Key] = []
        lookups: list[Lookup | None] = []
        for position, column in enumerate(self.columns):
            if column.takes != "text":
                continue
            text = as_text(table.column(position))
            counts = text.counts()
            if counts[counts > 1].sum() > len(text) / 10 and len(text.values) > 1:
                keys.append(ValueKey.fit(position, text, table.style.typed))
            if isinstance(column, FreeText):
                lookups.append(BagOfWords.fit(position, text, outcomes))
        cells_of = self.cells_of(table)
        if time is not None:
            keys.append(DayKey.fit(time, np.asarray(cells_of(time))))
        lookups.append(TargetStatistics.fit(keys, cells_of, outcomes))
        return replace(self, lookups=[lookup for lookup in lookups if lookup is not None])

    @property
    def has_seen_targets(self) -> bool:
        return bool(self.lookups)

    def cross_fit(self, X: Input, outcomes: Outcomes) -> list[CrossFit]:
        return [lookup.cross_fit(self.cells_of(X), outcomes) for lookup in self.lookups]

    def with_features(self, inputs: Inputs, features: Features) -> Inputs:
        return inputs | {"numbers": np.hstack([inputs["numbers"][:, : -features.shape[1]], features])}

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

    def inputs(self, scaled: Mapping[str, Array], constants: Mapping[str, Array]) -> Inputs:
        inputs = {}
        numbers = [scaled[name] for name in ("gaps", "lookups") if name in scaled]
        if "numbers" in scaled:
            z = ops.clip(scaled["numbers"], -FARTHEST, FARTHEST)
            z = z / ops.sqrt(1 + z * z * (1 / 9))  # It is nearly z where that is small, and never past ±3.
            numbers.insert(0, z)
        if numbers:
            inputs["numbers"] = ops.concatenate(numbers, axis=1) if len(numbers) > 1 else numbers[0]
        if self.ranked:
            inputs["ranks"] = ops.interpolate(scaled["ranked"], constants["knots"], constants["ranks"])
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
        owners = {
            "numbers": np.concatenate([numbers, numbers[self.flagged], self.lookup_owners]),
            "ranks": numbers[self.ranked],
            "codes": self.code_owners,
        }
        return {name: part for name, part in owners.items() if len(part)}

    def number_directions(self) -> Floats:
        """For each number, the direction of its column's constraint.

        A date's place in a cycle has none, and gets NaN.
        """
        directions = np.array(self.directions or [0] * len(self.columns), np.float64)[self.number_owners]
        is_first = np.diff(self.number_owners, prepend=-1) > 0
        return np.where(is_first | (directions == 0), directions, np.nan)

    def first_layers(self, stage: InputStage) -> tuple[list[nn.Layer], int]:
        numbers = len(self.owners().get("numbers", ()))
        settings = (numbers, self.ranked, self.level_counts, stage.embedding_dim, stage.bins, stage.dropout)
        layer = nn.TableInput(*settings)
        if self.directions:
            directions = np.pad(self.number_directions(), (0, numbers - len(self.number_owners)))
            layer = nn.MonotoneInput(*settings, directions.tolist())
        return [layer], layer.out_features
