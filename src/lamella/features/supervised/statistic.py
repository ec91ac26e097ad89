"""One statistic: for each value of a key, how many rows held it, and how far their mean target lay from the usual.

A mean is kept only as finely as it is known, and not at all if too few rows stand behind it to help a prediction.
So the table tells little of any one row.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lamella import schema
from lamella.features.supervised.keys import Numbers, places_in
from lamella.features.supervised.lookup import Features
from lamella.features.supervised.outcomes import PARTS, Outcomes, Parts, is_convincing
from lamella.hints import Floats, Mask

CROWD = 10  # The mean of so many rows hides each of them.
_FEW = 4  # Values with up to so many rows show whether a single row says anything of another.
_COARSENESS = 0.5  # A mean is rounded to this share of its standard error, which adds 2% to its variance.
_SMOOTHING = (0.5, 100)  # the fewest and the most rows that the overall mean counts for
_CLEARLY = 4.0  # standard errors
_SELDOM = 0.02  # of the rows
_SCATTERED = 1.5  # By chance, the median of squared standard errors is 0.45.
_OUTNUMBERING = 4  # times as many rows
_GROWN = 16  # A value that further training brought gathers up to so many rows, a batch at a time.


def tally(groups: Numbers, length: int, outcomes: Outcomes) -> Floats:
    """(groups, 2 + outputs): each group's rows, their weight, and their weighted sum of each output."""
    columns = [outcomes.count, outcomes.weight, *(outcomes.weight * column for column in outcomes.values.T)]
    return np.stack([np.bincount(groups, column, length) for column in columns], axis=1)


class Others:
    """For each row, the rows of its group that lie in other parts."""

    def __init__(self, groups: Numbers, parts: Parts) -> None:
        self._groups = groups
        self._cells = np.unique(groups * PARTS + parts, return_inverse=True)[1]

    def tally(self, outcomes: Outcomes) -> Floats:
        whole, own = (tally(each, 0, outcomes)[each] for each in (self._groups, self._cells))
        return whole - own


@dataclass(frozen=True)
class Centre:
    """The overall mean of each output, and the form in which a network gets a mean's distance from it."""

    mean: Floats
    are_classes: bool

    def shifts(self, distances: Floats) -> Floats:
        if not self.are_classes:
            return 2 * np.arcsinh(distances)
        usual = np.clip(self.mean, 1e-6, 1 - 1e-6)
        means = np.clip(usual + distances, 0.02 * usual, 1 - 0.02 * (1 - usual))
        return 0.7 * (np.log(means / (1 - means)) - np.log(usual / (1 - usual)))

    def distances(self, shifts: Floats) -> Floats:
        """The reverse of `shifts`."""
        if not self.are_classes:
            return np.sinh(shifts / 2)
        usual = np.clip(self.mean, 1e-6, 1 - 1e-6)
        odds = np.exp(shifts / 0.7) * usual / (1 - usual)
        return odds / (1 + odds) - usual


def _pairs(groups: Numbers, outcomes: Outcomes, centred: Floats) -> tuple[Floats, Floats]:
    """For each group, sums over its pairs of rows, divided by its rows: of their weights, and of their products."""
    totals = tally(groups, 0, replace(outcomes, values=centred))
    squares = tally(groups, 0, replace(outcomes, values=centred**2, weight=outcomes.weight**2))
    sums = (totals[:, 1:] ** 2 - squares[:, 1:]) / np.maximum(totals[:, :1], 1)
    return sums[:, 0], sums[:, 1:].sum(axis=1)


@dataclass(frozen=True)
class Shrinkage:
    """How a tally becomes features."""

    smoothing: float  # how many rows the overall mean counts for
    usual_count: float  # the mean logarithm of a row's count
    noise: Floats  # each output's standard deviation among the rows of one value
    fewest: int  # A value with fewer rows has no mean of its own.

    @classmethod
    def fit(cls, codes: Numbers, outcomes: Outcomes, residuals: Floats) -> Self:
        """`residuals` are what the other columns leave of the outcomes. They show whether small groups say more."""
        groups = np.unique(codes, return_inverse=True)[1]
        weight = outcomes.weight
        centred = outcomes.values - outcomes.mean
        totals = tally(groups, 0, replace(outcomes, values=centred))
        rows = np.maximum(totals[:, 0], 1)
        # Two rows of one group have the variance between groups as their covariance.
        pairs, products = _pairs(groups, outcomes, centred)
        between = products.sum() / max(pairs.sum(), 1e-12)
        # Rows that go against each other, as a design's pairs do, tell as much as those that agree.
        between = max(-between if is_convincing(-products, _CLEARLY) else between, 1e-12)
        smoothing = np.clip(np.average(centred**2, axis=0, weights=weight).sum() / between - 1, *_SMOOTHING)
        within = centred - (totals[:, 2:] / np.maximum(totals[:, 1:2], 1e-300))[groups]
        freedom = max(1 - len(totals) / len(groups), 1e-12)
        noise = np.sqrt(np.average(within**2, axis=0, weights=weight) / freedom)
        gains = _pairs(groups, outcomes, residuals)[1]
        few, all_ = (is_convincing(each * np.sign(each.sum())) for each in (gains[rows <= _FEW], gains))
        fewest = 1 if few else 2 if all_ else CROWD
        return cls(float(smoothing), float(np.average(np.log(rows), weights=rows)), noise, fewest)

    def features(self, totals: Floats, centre: Centre) -> Features:
        """(rows, 1 + outputs): log(1 + count) less its usual value, and the shift of each output's mean."""
        rows = np.round(totals[:, :1])
        weight = np.maximum(totals[:, 1:2], 0)
        distances = (totals[:, 2:] - weight * centre.mean) / (weight + self.smoothing)
        step = _COARSENESS * (self.noise + 1e-9) / np.sqrt(rows + self.smoothing)
        distances = np.round(distances / step) * step * (rows >= self.fewest)
        return np.hstack([0.5 * (np.log1p(rows) - self.usual_count), centre.shifts(distances)]).astype(np.float32)

    def disagree(self, old: Floats, new: Floats) -> bool:
        """Whether two tallies of the same values have other means, beyond chance."""
        old, new = (totals[(old[:, 0] >= max(self.fewest, 2)) & (new[:, 1] > 0)] for totals in (old, new))
        errors = (self.noise + 1e-9) * np.sqrt(1 / old[:, :1] + 1 / new[:, :1])
        z = (new[:, 2:] / new[:, 1:2] - old[:, 2:] / old[:, 1:2]) / errors  # (values, outputs)
        if len(z) < CROWD:
            return False
        have_shifted = np.abs(z.sum(axis=0)).max() > _CLEARLY * np.sqrt(len(z))
        return bool(have_shifted or np.median(z**2) > _SCATTERED)

    def counts(self, features: Features) -> Floats:
        """The rows behind each line of features."""
        return np.asarray(np.round(np.expm1(2 * features[:, 0].astype(np.float64) + self.usual_count)))

    def totals(self, features: Features, centre: Centre) -> Floats:
        """The tally that would give these features."""
        rows = self.counts(features)[:, None]
        sums = centre.distances(features[:, 1:].astype(np.float64)) * (rows + self.smoothing) + rows * centre.mean
        return np.hstack([rows, rows, sums])


@dataclass(frozen=True)
class Statistic:
    """The features of each value of one key, or of each combination of the values of several."""

    keys: list[int]
    shrinkage: Shrinkage
    codes: Numbers  # sorted
    table: Features  # (codes + 1, 1 + outputs). The last row is for an unknown code.
    late: Numbers  # the codes that further training has brought

    def __post_init__(self) -> None:
        if len(self.table) != len(self.codes) + 1:
            raise ValueError("a category's tables differ in length")

    @classmethod
    def fit(cls, keys: list[int], codes: Numbers, outcomes: Outcomes, centre: Centre, shrinkage: Shrinkage) -> Self:
        """From each row's code, which is −1 where it has none."""
        distinct, groups = np.unique(codes, return_inverse=True)
        totals = tally(groups, len(distinct) + 1, outcomes.only(codes >= 0))
        return cls(keys, shrinkage, distinct, shrinkage.features(totals, centre), distinct[:0])

    def updated(self, codes: Numbers, outcomes: Outcomes, centre: Centre) -> Self:
        """With these rows too, which it may or may not have seen before.

        So counts are not added up, and a few rows do not outvote many. Only a value that came late gathers rows.
        """
        known = np.union1d(self.codes, codes)
        table = self.shrinkage.features(np.zeros((len(known) + 1, self.table.shape[1] + 1)), centre)
        table[np.append(np.searchsorted(known, self.codes), -1)] = self.table
        given, groups = np.unique(codes, return_inverse=True)
        places = np.searchsorted(known, given)
        old = self.shrinkage.totals(table[places], centre)
        new = tally(groups, len(given), outcomes.only(codes >= 0))
        late = np.union1d(self.late, given[old[:, 0] == 0])
        is_growing = np.isin(given, late) & (old[:, 0] < _GROWN)
        say = 1 / 2
        if self.shrinkage.disagree(old, new):  # The targets have moved, so a blend would be true of neither time.
            say = 1 / _OUTNUMBERING
            old = old * (new[:, :1] < say * old[:, :1])
        both = old + new
        rows = np.maximum(np.maximum(old[:, 0], new[:, 0]), is_growing * np.minimum(both[:, 0], _GROWN))
        features = self.shrinkage.features(both * (rows / np.maximum(both[:, 0], 1))[:, None], centre)
        has_a_say = is_growing | (new[:, 0] >= say * old[:, 0])
        table[places[has_a_say]] = features[has_a_say]
        return replace(self, codes=known, table=table, late=late)

    def beyond(self, codes: Numbers, outcomes: Outcomes, centre: Centre) -> Floats:
        """For each row, the tally of its value's rows that the table rests on, and that are not among these.

        A small batch needs them, or all its values would look new. These rows may or may not be in the table, so
        taking them out is only roughly right. It is done where they are too few to matter.
        """
        given, groups = np.unique(codes, return_inverse=True)
        places = places_in(self.codes, given)
        stored = self.shrinkage.totals(self.table[places], centre)
        own = tally(groups, len(given), outcomes)
        is_outnumbered = (places >= 0) & (given >= 0) & (stored[:, 0] >= _OUTNUMBERING * own[:, 0])
        return np.asarray((stored - own) * is_outnumbered[:, None])[groups]

    def silent_on_new_codes(self) -> Self:
        """If training rows seldom have a code to themselves, a network has not learned what a count of 0 means."""
        counts = self.shrinkage.counts(self.table[:-1])
        if (counts == 1).sum() > _SELDOM * counts.sum():
            return self
        return replace(self, table=np.vstack([self.table[:-1], np.zeros_like(self.table[-1:])]))

    def is_sparse(self, features: Features, fewest: int) -> Mask:
        """For each line of features, whether it has a mean of fewer than so many rows."""
        return (self.shrinkage.counts(features) < fewest) & features[:, 1:].any(axis=1)

    def without_means_below(self, fewest: int) -> Self:
        table = self.table.copy()
        table[self.is_sparse(table, fewest), 1:] = 0
        shrinkage = replace(self.shrinkage, fewest=max(fewest, self.shrinkage.fewest))
        return replace(self, table=table, shrinkage=shrinkage)

    def without_lone_codes(self) -> Self:
        """A code that one row holds becomes an unknown one, unless it has a mean. It would show that row's cell."""
        is_kept = (self.shrinkage.counts(self.table) > 1) | self.table[:, 1:].any(axis=1)
        is_kept[-1] = True
        return replace(self, codes=self.codes[is_kept[:-1]], table=self.table[is_kept])


CENTRE = schema.record(Centre, {"mean": schema.ARRAY, "are_classes": schema.FLAG})
_SHRINKAGE = {"smoothing": schema.NUMBER, "usual_count": schema.NUMBER, "noise": schema.ARRAY, "fewest": schema.WHOLE}
STATISTIC = schema.record(
    Statistic,
    {
        "keys": schema.sequence(schema.WHOLE),
        "shrinkage": schema.record(Shrinkage, _SHRINKAGE),
        **dict.fromkeys(("codes", "table", "late"), schema.ARRAY),
    },
)
