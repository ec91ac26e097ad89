"""Members for rows of a special kind, such as those of a new customer, and the gates that tell such rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lamella import ops, schema
from lamella.engines import Arrays
from lamella.nn.inputs import Inputs
from lamella.ops import Array

Setting = Literal["random", "later", "new_groups"]  # How a row stands to the training rows.

_BLANKS = {"numbers": 0.0, "ranks": 0.5, "codes": -1.0}  # These inputs say nothing.


@dataclass(frozen=True)
class Gate:
    """A row passes if one of its scaled values lies on one side of a threshold."""

    array: str  # "numbers", "codes" or "lookups"
    index: int
    threshold: float
    side: int  # 1 for above, and −1 for below

    def __call__(self, scaled: Mapping[str, Array]) -> Array:
        """(rows, 1): 1 for a row that passes, and otherwise 0."""
        values = scaled[self.array][:, self.index : self.index + 1]
        passes = (values - self.threshold) * self.side > 0
        # A lookup gives exactly 0 for a gap, which is no more known than a new value is.
        return ops.maximum(passes, ops.equal(values, 0)) if self.array == "lookups" else passes


@dataclass(frozen=True)
class Specialty:
    """The members of one setting answer for the rows that pass its gate."""

    column: int  # the position of the subject or the date
    gate: Gate
    hidden: Arrays  # For some of the network's named inputs, a mask of those that would mislead in this setting.
    by_group: bool  # whether its members hold out whole subjects or stretches of time
    share: float  # their say in the answer, beside the usual members
    inverse_temperature: float  # Their logits are multiplied by it.


def blinded(inputs: Inputs, hidden: Arrays) -> Inputs:
    """The network's inputs, with the hidden ones left blank."""
    if not hidden:
        return inputs
    masks = {name: mask.astype(np.float32) for name, mask in hidden.items()}
    return inputs | {name: inputs[name] * (1 - mask) + _BLANKS[name] * mask for name, mask in masks.items()}


GATE = schema.record(
    Gate, {"array": schema.TEXT, "index": schema.WHOLE, "threshold": schema.NUMBER, "side": schema.WHOLE}
)
SPECIALTY = schema.record(
    Specialty,
    {
        "column": schema.WHOLE,
        "gate": GATE,
        "hidden": schema.mapping(schema.TEXT, schema.ARRAY),
        "by_group": schema.FLAG,
        "share": schema.NUMBER,
        "inverse_temperature": schema.NUMBER,
    },
)
