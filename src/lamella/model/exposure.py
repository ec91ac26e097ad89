"""A factor on the networks' outputs that grows with one column, as claims grow with the years that are insured.

Where a target is that column times a rate, the networks then learn the rate. Every row teaches them that equally well,
so the many small rows tell them about the few large ones.
"""

from dataclasses import dataclass

import numpy as np

from lamella import ops, schema
from lamella.ops import Array
from lamella.ops.functions import bounded, take_columns


@dataclass(frozen=True)
class Exposure:
    """factor = 1 + growth |z|, where z is the column's scaled value, held within its training range"""

    number: int  # which of the encoder's numbers
    low: float
    high: float
    growth: float

    def __call__(self, numbers: Array) -> Array:
        """From the scaled numbers to the (rows, 1) factors."""
        z = bounded(take_columns(numbers, np.array([self.number])), self.low, self.high)
        return 1 + self.growth * ops.abs(z)


EXPOSURE = schema.record(Exposure, {"number": schema.WHOLE} | dict.fromkeys(("low", "high", "growth"), schema.NUMBER))
