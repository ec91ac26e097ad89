"""What a model was trained on, as far as a reviewer needs to know."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lamella import schema
from lamella.model.specialists import Setting

AS_AN_ARGUMENT = "sample_weight"  # It stands for the name of weights that were no column.


@dataclass(frozen=True)
class Sketch:
    """Enough to tell whether some rows are the training rows. It holds nothing of any target."""

    least: NDArray[np.uint32]  # the smallest few checksums of single rows' inputs, sorted
    bound: int  # No training row with a checksum up to this one is missing from them.
    recurring: float  # This share of new rows would have a training row's inputs by chance.
    whole: int  # a checksum of all the rows' inputs, in the order given


@dataclass(frozen=True)
class Provenance:
    target: str = ""  # the names that the user's data gave, if any
    data: str = ""
    weights: str = ""  # It is a column's name, "sample_weight", or "" for none.
    rows: int = 0  # as they were given
    copies: int = 0  # among those
    period: str = ""  # the first and the last month of the rows' time
    guesses: dict[Setting, int] = field(default_factory=dict)  # the positions of the time and of the subject
    sketch: Sketch | None = field(default=None, repr=False)


_SKETCH = {"least": schema.ARRAY, "bound": schema.WHOLE, "recurring": schema.NUMBER, "whole": schema.WHOLE}
PROVENANCE = schema.record(
    Provenance,
    {
        **dict.fromkeys(("target", "data", "weights", "period"), schema.TEXT),
        **dict.fromkeys(("rows", "copies"), schema.WHOLE),
        "guesses": schema.mapping(schema.TEXT, schema.WHOLE),
        "sketch": schema.optional(schema.record(Sketch, _SKETCH)),
    },
)
