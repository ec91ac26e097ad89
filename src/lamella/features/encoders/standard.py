"""The plain encoding: one array of standardised numbers, flags for their gaps, and one-hot categories."""

import copy
import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lamella import nn, ops
from lamella.features.columns.numeric import Numeric
from lamella.features.columns.text import FreeText
from lamella.features.encoders.encoder import InputStage
from lamella.features.encoders.tables import FARTHEST, MOST_PLAIN_FEATURES, TableEncoder
from lamella.features.scale import Scale
from lamella.features.supervised.bag_of_words import HashedWords
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.supervised.proposals import Extras
from lamella.hints import Floats
from lamella.ops import Array
from lamella.ops.functions import bounded, take_columns
from lamella.table.frames import Input
from lamella.table.table import Table


@dataclass
class StandardEncoder(TableEncoder):
    kind = "standard table"

    def _learn_number(self, number: int, values: Floats, columns: int) -> Scale:
        return Scale.of(values[:, None])

    def with_lookups(self, table: Table, outcomes: Outcomes, keyed: Collection[int], extras: Extras) -> Self:
        texts = [position for position, column in enumerate(self.columns) if isinstance(column, FreeText)]
        return replace(self, lookups=[HashedWords(position) for position in texts])

    def inputs(self, scaled: Mapping[str, Array], constants: Mapping[str, Array]) -> Array:
        parts = []
        if "numbers" in scaled:
            parts.append(bounded(scaled["numbers"], -FARTHEST, FARTHEST))
        parts += [scaled[name] for name in ("gaps", "lookups") if name in scaled]
        if "codes" in scaled:
            repeated = take_columns(scaled["codes"], np.repeat(np.arange(len(self.level_counts)), self.level_counts))
            parts.append(ops.equal(repeated, np.concatenate([np.arange(count) for count in self.level_counts])))
        return ops.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]

    def plain_features(self, inputs: Array) -> Floats:
        values = np.clip(inputs[:, : MOST_PLAIN_FEATURES // 2], -3, 3).astype(np.float64)
        return np.hstack([values, np.abs(values)])

    def owners(self) -> NDArray[np.intp]:
        one_hot = np.repeat(self.code_owners, np.array(self.level_counts, np.intp))
        return np.concatenate([self.number_owners, self.number_owners[self.flagged], self.lookup_owners, one_hot])

    def first_layers(self, stage: InputStage) -> tuple[list[nn.Layer], int]:
        return [nn.Dropout(stage.dropout)] if stage.dropout else [], len(self.owners())

    def unscale(self, weight: Floats, bias: Floats) -> None:
        numbers = weight[: len(self.number_owners)]
        numbers *= self.scale.factor[:, None]
        bias -= self.scale.centre @ numbers

    def adapted(self, X: Input) -> Self:
        scale = self.scale
        outgrown: list[int] = []  # the columns whose values pass their extent
        for parsed in self.parsed_blocks(X, self.block_rows(), None) if len(self.number_owners) else ():
            scale = scale.merged(Scale.of(self.features(parsed)["numbers"]))
            if (values := parsed.get(Numeric.kind)) is not None:
                positions, low, high = self._extents
                outgrown += positions[((values < low) | (values > high)).any(axis=0)].tolist()
        return self._having_seen(X, sorted({*outgrown, *self._open_columns}))._with_scale(scale)

    @functools.cached_property
    def _extents(self) -> tuple[NDArray[np.intp], Floats, Floats]:
        """The positions of the columns of numbers, and the ends of each. One with no value so far covers none."""
        (group,) = (group for group in self.groups if group.kind is Numeric)
        extents = [column.extent if isinstance(column, Numeric) else None for column in group.columns]
        low, high = np.array([(each.low, each.high) if each else (np.inf, -np.inf) for each in extents]).T
        return np.array(group.positions), low, high

    def _with_scale(self, scale: Scale) -> Self:
        """It keeps the layout that has been worked out, which would take longer than a step on a small batch."""
        if ((scale.spread > 0) != (self.scale.spread > 0)).any():
            return replace(self, scale=scale)
        encoder = copy.copy(self)
        encoder.scale = scale
        for name in ("_centre", "ranges"):  # Only these rest on the scale's values.
            vars(encoder).pop(name, None)
        return encoder
