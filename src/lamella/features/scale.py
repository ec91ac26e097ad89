"""Centres and spreads of columns of numbers."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from lamella import schema
from lamella.features.privacy import concealed
from lamella.hints import Floats

LARGEST = 1e150  # its square is finite
_NEARLY_ALL = 0.995
_FENCE = 10  # A value is wild if it lies this many times the width of the bulk outside it.


@dataclass(frozen=True)
class Scale:
    count: Floats
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, x: Floats) -> "Scale":
        """The mean and standard deviation of each column, apart from its NaNs."""
        present = ~np.isnan(x)
        if len(x) and present.all():  # This usual case takes a third of the time.
            offsets = x - x[0]
            mean = offsets.sum(axis=0) / len(x)
            offsets = offsets - mean
            return cls(
                np.full(x.shape[1], float(len(x))), x[0] + mean, np.sqrt((offsets * offsets).sum(axis=0) / len(x))
            )
        count = present.sum(axis=0).astype(np.float64)
        share = present / np.maximum(count, 1)
        first = np.nan_to_num(np.fmin.reduce(x, axis=0, initial=np.nan))  # so that a constant has no spread
        offsets = np.where(present, x - first, 0)
        mean = (share * offsets).sum(axis=0)
        return cls(count, first + mean, np.sqrt((share * (offsets - mean) ** 2).sum(axis=0)))

    @classmethod
    def robust(cls, values: Floats, reach: float = math.inf) -> "Scale":
        """One column's median and interquartile range, or half its range where the quartiles meet.

        The spread grows until nearly all values lie within `reach` spreads of the median.
        """
        if not len(values):
            return cls(*np.zeros((3, 1)))
        places = np.arange(5) * (len(values) - 1) / 4  # np.quantile would take five times as long on a short column.
        low, lower, median, upper, high = np.interp(places, np.arange(len(values)), np.sort(values)).tolist()
        distinct, counts = np.unique(values, return_counts=True)
        spread = upper - lower or (high - low) / 2
        centre, spread = (concealed(statistic, distinct, counts, spread) for statistic in (median, spread))
        if reach < math.inf:
            far = np.sort(np.abs(values - median))[round(_NEARLY_ALL * (len(values) - 1))] / reach
            spread = max(spread, float(f"{far:.2g}"))  # It is rounded, since it rests on one cell.
        return cls(*np.array([[len(values)], [centre], [spread]], np.float64))

    @classmethod
    def without_outliers(cls, x: Floats) -> "Scale":
        """As `of`, but a few values that lie very far from all the rest have no say."""
        x = x.copy()
        for values in x.T:
            distinct = np.unique(values)
            low = np.quantile(distinct, 0.05, method="higher")
            high = np.quantile(distinct, 0.95, method="lower")
            wild = (values < low - _FENCE * (high - low)) | (values > high + _FENCE * (high - low))
            if high > low and wild.mean() <= 0.1:
                values[wild] = np.nan
        return cls.of(x)

    @classmethod
    def joined(cls, parts: list["Scale"]) -> "Scale":
        return cls(*(np.concatenate([[], *(getattr(p, name) for p in parts)]) for name in cls.__match_args__))

    def merged(self, other: "Scale") -> "Scale":
        """The means and standard deviations of both sets of rows together."""
        share = other.count / np.maximum(self.count + other.count, 1)
        shift = other.centre - self.centre
        variance = self.spread**2 + share * (other.spread**2 - self.spread**2) + share * (1 - share) * shift**2
        return Scale(self.count + other.count, self.centre + share * shift, np.sqrt(variance))

    def without_lone_cells(self) -> "Scale":
        """The mean of a single value is that row's cell. With no spread, no prediction depends on it."""
        is_lone = self.count == 1
        return Scale(np.where(is_lone, 0, self.count), np.where(is_lone, 0, self.centre), self.spread)

    @functools.cached_property
    def factor(self) -> Floats:
        """1 / spread. A column that never varied gets 0: nothing was learned about it."""
        return np.divide(1, self.spread, out=np.zeros_like(self.spread), where=self.spread > 1 / LARGEST)


SCALE = schema.record(Scale, {"count": schema.ARRAY, "centre": schema.ARRAY, "spread": schema.ARRAY})
COLUMN_SCALE = schema.Field(lambda scale: SCALE.dump(scale.without_lone_cells()), SCALE.load)
