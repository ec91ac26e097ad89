"""Trends that go on past the edge of the training rows, where a network levels off.

A column has a trend at an edge if the target rises or falls steadily on the way there, with the other columns held
still. The prediction then goes on along that line, but only for a while, so a wild input gives no wild answer.

A date's trend also holds within the training range, and the networks learn what is left. Otherwise they could take
the rise within each year for a season. That changes the whole model, so a fit first tries it on later rows.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lamella import ops, schema
from lamella.engines import Arrays
from lamella.features.columns.date import Date
from lamella.features.columns.units import DAY, YEAR
from lamella.features.encoders.encoder import Encoder
from lamella.hints import Floats, Integers, Selection
from lamella.model.exposure import EXPOSURE, Exposure
from lamella.ops import Array
from lamella.ops.functions import bounded, take_columns
from lamella.table.cells import as_text
from lamella.table.frames import Input, take_rows
from lamella.table.table import Table

Entry = tuple[float, float, float, Floats, float]  # It has a value for each of a trend's fields.

_SEGMENTS = 4  # of equal length, in a column's range
_NEAR = 2  # So many of them lead to an edge.
_DISSENT = 0.005  # All but this share of the rows must follow a trend,
_FOLLOWING = 0.25  # with at least this share of its slope.
_REACH = 0.75  # A trend goes on for this share of the range.
_LONG_ENOUGH = 0.5  # of that reach
_SIGNIFICANT = 4.0  # standard errors
_STEADY = 2.0  # The slopes of neighbouring segments differ by less than this factor.
_SAMPLE = 5000  # rows
_MOST_COLUMNS = 50
_FEWEST_VALUES = 10
_MOST_LEVELS = 16  # of a category, which each get a term of their own
# Errors that are close in time go together, so a date must hold its course all the way. It is judged by pairs of
# neighbouring segments, since half a year's rise cannot be told from a season.
_OF_A_DATE = (np.eye(_SEGMENTS)[:-1] + np.eye(_SEGMENTS)[1:]) / 2


def _seasons(encoder: Encoder, z: Floats) -> list[Floats]:
    """Waves for each cycle that a date goes round more than once. A shorter stretch of a cycle looks like a trend."""
    waves = []
    for number, column in encoder.measured.items():
        if isinstance(column, Date):
            seconds = z[:, number] * encoder.scale.spread[number]
            for cycle in (cycle for cycle in (YEAR, 7 * DAY, DAY) if np.ptp(seconds) > 1.5 * cycle):
                angles = 2 * np.pi / cycle * np.outer(seconds, [1, 2, 3])
                waves += [np.sin(angles), np.cos(angles)]
    return waves


def _large_categories(encoder: Encoder, X: Input) -> list[Integers]:
    """For each, the number of every row's value."""
    if not isinstance(X, Table):
        return []
    texts = (as_text(X.column(at)).in_use() for at, column in enumerate(encoder.columns) if column.kind == "category")
    return [text.codes + 1 for text in texts if _MOST_LEVELS < len(text.values) < len(text) / 2]


def _within_groups(values: Floats, errors: Floats, groups: Integers) -> Floats:
    """The (rows, any) values less their groups' means, as far as a regression's errors differ between the groups.

    This is the transform of a random effects model. Without it, large and small shops would hide a trend as noise does.
    """
    counts = np.bincount(groups)[groups, None]

    def means_of(each: Floats) -> Floats:
        return np.stack([np.bincount(groups, column) for column in each.T], axis=1)[groups] / counts

    within = ((errors - means_of(errors)) ** 2).sum() / (1 - 1 / counts).sum() + 1e-300
    between = max(errors.var(axis=0).sum() - within, 0)
    return values - (1 - np.sqrt(within / (within + counts * between))) * means_of(values)


def _regression(basis: Floats, y: Floats, weight: Floats, groupings: list[Integers]) -> tuple[Floats, Floats, Floats]:
    """The (terms, outputs) coefficients, their covariance under noise of variance 1, and each output's noise."""
    roots = np.sqrt(weight / weight.mean())[:, None]
    basis, y = (part - np.average(part, 0, weight) for part in (basis, y))
    weighted = roots * basis
    inverse = np.linalg.inv(weighted.T @ weighted + 1e-6 * np.eye(basis.shape[1]))
    coefficients = inverse @ (weighted.T @ (roots * y))
    if not groupings:
        return coefficients, inverse, (roots * (y - basis @ coefficients)).var(axis=0)
    for groups in groupings:
        errors = y - basis @ coefficients
        basis, y = (_within_groups(part, errors, groups) for part in (basis, y))
    return _regression(basis, y, weight, [])


def _steady_slope(slopes: Floats, errors: Floats) -> Floats:
    """From the (segments, outputs) slopes that lead to an edge: their mean where they agree, and otherwise 0.

    This is the trend's trial. The rows of the outer segment have no say in the inner one's slope. Carrying that slope
    on suits them better than levelling off just if it has the sign of their own, and is less than twice as steep.
    """
    sizes = np.abs(slopes)
    one_way = (np.sign(slopes) == np.sign(slopes[0])).all(axis=0)
    steady = one_way & (sizes > _SIGNIFICANT * errors).all(axis=0) & (sizes.max(axis=0) < _STEADY * sizes.min(axis=0))
    return np.where(steady, slopes.mean(axis=0), 0)


@dataclass(frozen=True)
class Adjustment:
    """What a trend does to the networks' raw outputs for some rows."""

    added: Array  # (rows, outputs)
    factor: Array | None  # (rows, 1)

    def __call__(self, outputs: Array) -> Array:
        return (outputs if self.factor is None else outputs * self.factor) + self.added

    def undone(self, targets: Floats) -> Floats:
        """The outputs that would give these."""
        return (targets - self.added) / (1 if self.factor is None else self.factor)

    def take(self, rows: Selection) -> "Adjustment":
        return Adjustment(self.added[rows], None if self.factor is None else self.factor[rows])


@dataclass(frozen=True)
class Trend:
    """Each entry is one edge of one column, in scaled units."""

    numbers: Floats  # which of the encoder's numbers
    edges: Floats
    ends: Floats  # where the trend stops: above a top edge, and below a bottom one
    slopes: Floats  # (entries, outputs)
    outer: Floats  # It is 0 for an entry that spans a column's training range, and 1 for the others.
    exposure: Exposure | None = None  # It goes with a straight line, whose column is among the entries.

    @classmethod
    def of(cls, entries: Sequence[Entry], exposure: Exposure | None = None) -> Self:
        numbers, edges, ends, slopes, outer = (np.array(part, np.float64) for part in zip(*entries, strict=True))
        return cls(numbers, edges, ends, slopes, outer, exposure)

    @property
    def entries(self) -> list[Entry]:
        return list(zip(self.numbers, self.edges, self.ends, self.slopes, self.outer, strict=True))

    @classmethod
    def fit(cls, encoder: Encoder, X: Input, outcomes: Floats, weight: Floats, dates: Collection[int]) -> Self | None:
        """By a linear regression on ramps, one for each segment of each column. Only these `dates` may have a trend."""
        if not 0 < len(encoder.measured) <= _MOST_COLUMNS:
            return None
        rows = np.random.default_rng(0).permutation(len(outcomes))[:_SAMPLE]
        sample = take_rows(X, rows)
        (parsed,) = encoder.parsed_blocks(sample, len(rows), None)
        scaled = encoder.scaled(parsed)
        z = scaled["numbers"]
        numbers = list(encoder.measured)
        knots = np.linspace(z[:, numbers].min(axis=0), z[:, numbers].max(axis=0), _SEGMENTS + 1).T
        lengths = np.maximum(knots[:, 1] - knots[:, 0], 1e-12)
        ramps = np.clip((z[:, numbers, None] - knots[:, :-1]) / lengths[:, None], 0, 1).reshape(len(z), -1)
        others = _seasons(encoder, z)
        if encoder.flagged:
            others.append(scaled["gaps"])
        for codes, count in zip(scaled["codes"].T if encoder.level_counts else (), encoder.level_counts, strict=True):
            others.append(codes[:, None] == np.arange(min(count, _MOST_LEVELS)))
        basis = np.hstack([ramps, *others])[:, :400]
        if len(rows) < 3 * basis.shape[1] + 20:
            return None
        rises, inverse, noise = _regression(basis, outcomes[rows], weight[rows], _large_categories(encoder, sample))
        entries: list[Entry] = []
        for place, (number, column) in enumerate(encoder.measured.items()):
            if isinstance(column, Date) and encoder.number_owners[number] not in dates:
                continue
            own = slice(place * _SEGMENTS, (place + 1) * _SEGMENTS)
            for side in (-1, 1):
                means = _OF_A_DATE if isinstance(column, Date) else np.eye(_SEGMENTS)[::side][-_NEAR:]
                errors = np.sqrt(np.outer((means @ inverse[own, own] @ means.T).diagonal(), noise))
                slope = _steady_slope(means @ rises[own], errors) / lengths[place]
                slope[slope * encoder.number_directions()[number] < 0] = 0
                if slope.any() and len(np.unique(z[:, number])) >= _FEWEST_VALUES:
                    edge = side * outermost(side * encoder.in_scaled_units(number, encoder.values_of(X, number)))
                    entries.append((number, edge, edge + side * _REACH * _SEGMENTS * lengths[place], slope, 1))
                    if side > 0 and isinstance(column, Date):
                        entries.append((number, entries[-2][1], edge, slope, 0))
        return cls.of(entries) if entries else None

    def borne_out(self, encoder: Encoder, scaled: Arrays, networks: Callable[[Arrays], Floats]) -> Self:
        """Without the edges at which the model takes some of these rows another way, or hardly moves them.

        A trend is the same for every row. So it would be wrong for a subgroup that falls while the others rise.
        `networks` gives their raw outputs for scaled rows.
        """
        slopes = self.slopes.copy()
        for entry in np.flatnonzero(self.outer).tolist():
            number = int(self.numbers[entry])
            share = 1 if isinstance(encoder.measured[number], Date) else _NEAR / _SEGMENTS
            step = (self.ends[entry] - self.edges[entry]) / _REACH * share
            ends = (encoder.with_number(scaled, number, self.edges[entry] - back) for back in (0, step))
            at_edge, inside = (self(rows["numbers"])(networks(rows)) for rows in ends)
            least = np.quantile((at_edge - inside) / step * np.sign(slopes[entry]), _DISSENT, axis=0)
            slopes[entry] *= least > _FOLLOWING * np.abs(slopes[entry])
        return replace(self, slopes=slopes)

    def carried_on(self, encoder: Encoder, X: Input, outcomes: Floats, weight: Floats) -> Self:
        """With rows of later dates, each date's trend goes on past the old edge as those rows have it, or stops."""
        entries = self.entries
        for place, (number, edge, end, slope, is_outer) in enumerate(entries.copy()):
            if not (is_outer and end > edge and isinstance(encoder.measured[int(number)], Date)):
                continue
            times = encoder.in_scaled_units(int(number), encoder.values_of(X, int(number)))
            later = np.flatnonzero(times > edge)
            if len(later) < _FEWEST_VALUES:
                continue
            last = outermost(times[later])
            if last - edge > _LONG_ENOUGH * (end - edge):  # A shorter stretch cannot overrule the old slope.
                owner = encoder.number_owners[int(number)]
                own = self.fit(encoder, take_rows(X, later), outcomes[later], weight[later], [owner])
                slope = own.slopes[(own.numbers == number) & (own.outer == 0)].sum(axis=0) if own else 0 * slope
            entries[place] = (number, last, last + end - edge, slope, 1)
            entries.append((number, edge, last, slope, 0))
        return self.of(entries, self.exposure)

    def beyond_the_rows(self) -> Self:
        return replace(self, slopes=self.slopes * self.outer[:, None])

    def for_rows(self, encoder: Encoder, X: Input) -> Adjustment:
        z = np.zeros((X.shape[0], int(self.numbers.max()) + 1))
        for number in np.unique(self.numbers).astype(int).tolist():
            z[:, number] = encoder.scaled_values_of(X, number)
        return self(z)

    def __call__(self, numbers: Array) -> Adjustment:
        """For rows with these scaled numbers."""
        z = take_columns(numbers, self.numbers)
        beyond = bounded(z, np.minimum(self.edges, self.ends), np.maximum(self.edges, self.ends)) - self.edges
        added = ops.sum(beyond[:, :, None] * self.slopes, axis=1)
        return Adjustment(added, self.exposure(numbers) if self.exposure else None)


def outermost(values: Floats) -> float:
    """Just past the greatest value, and not that value itself, which may be one row's cell."""
    greatest = np.sort(values[~np.isnan(values)])[-4:]
    return float(greatest[-1] + np.ptp(greatest) / 8)


_ENTRIES = dict.fromkeys(("numbers", "edges", "ends", "slopes", "outer"), schema.ARRAY)
TREND = schema.record(Trend, _ENTRIES | {"exposure": schema.optional(EXPOSURE)})
