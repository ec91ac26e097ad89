"""The table recipe's encoding: medians and quartiles, a soft limit, ranks, and categories as codes."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from lamella import nn, ops, schema
from lamella.engines import Arrays
from lamella.features.blurring import shared_points
from lamella.features.encoder import InputStage
from lamella.features.scale import Scale
from lamella.features.tables import FARTHEST, LARGEST_FLOAT32, TableEncoder
from lamella.nn.inputs import Inputs
from lamella.ops import Array
from lamella.ops.functions import take_columns
from lamella.table.cells import Floats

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
    }

    ranked: list[int] = field(default_factory=list)  # the numbers that also get a rank
    knots: list[Floats] = field(default_factory=list)

    def _learn_number(self, number: int, values: Floats, columns: int) -> Scale:
        has_inner_values = len(values) and ((values > values.min()) & (values < values.max())).any()
        if has_inner_values and columns <= _MOST_RANKED:
            self.ranked.append(number)
            self.knots.append(_knots(values))
        return Scale.robust(values)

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
        if "numbers" in scaled:
            z = ops.clip(scaled["numbers"], -FARTHEST, FARTHEST)
            z = z / ops.sqrt(1 + z * z * (1 / 9))  # It is nearly z where that is small, and never past ±3.
            inputs["numbers"] = ops.concatenate([z, scaled["gaps"]], axis=1) if self.flagged else z
        if self.ranked:
            inputs["ranks"] = ops.interpolate(scaled["ranked"], constants["knots"], constants["ranks"])
        if "codes" in scaled:
            inputs["codes"] = scaled["codes"]
        return inputs

    def owners(self) -> Inputs:
        numbers = self.number_owners
        owners = {
            "numbers": np.concatenate([numbers, numbers[self.flagged]]),
            "ranks": numbers[self.ranked],
            "codes": self.code_owners,
        }
        return {name: part for name, part in owners.items() if len(part)}

    def first_layers(self, stage: InputStage) -> tuple[list[nn.Layer], int]:
        numbers = len(self.owners().get("numbers", ()))
        layer = nn.TableInput(numbers, self.ranked, self.level_counts, stage.embedding_dim, stage.bins, stage.dropout)
        return [layer], layer.out_features
