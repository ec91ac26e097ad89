"""The column that says when each row happened."""

import itertools
import re
from dataclasses import dataclass

import numpy as np

from lamella.engines import Arrays
from lamella.ensemble.columns import time_of
from lamella.ensemble.inputs.fingerprints import Numbers, numbered
from lamella.ensemble.rows import Rows
from lamella.ensemble.validation.guess import Guess, Trial, table_of
from lamella.features.columns.column import Column
from lamella.features.columns.date import Date
from lamella.features.columns.measured import Measured
from lamella.features.columns.units import DAY, YEAR
from lamella.features.encoders.encoder import Encoder
from lamella.features.supervised.outcomes import Outcomes
from lamella.hints import Floats
from lamella.model.specialists import Gate
from lamella.recipes.defaults import FEWEST_ROWS
from lamella.recipes.options import Options

ORIGINS = (0.55, 0.7, 0.85)  # A trial trains on this share of the rows, and is scored up to the next origin.
_FEWEST_DAYS = 20
_MANY_MOMENTS = 500  # With so many, a few days are enough.
_MOST_GAPS = 0.05
_OUT_OF_ORDER = 0.01  # Rows are sorted by a date if no more than this share of their steps go the other way.
_BLOCKS = 24
_ROWS_A_DAY = 2  # With fewer, a day's statistics would be single rows' targets.
_STRETCHES = 24  # in a year
_SURE_YEARS = 3  # Over so many, no drift looks like a season.
_ALIKE = 0.3  # the correlation of two years
_BIRTH = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])")


@dataclass(frozen=True)
class Time(Guess):
    setting = "later"

    def values(self, rows: Rows) -> Floats:
        """Seconds for a date. A gap counts as the earliest time."""
        table = table_of(rows)
        values = self.column.parse(table.column(self.position), table.style, quiet=True)
        return np.nan_to_num(values, nan=np.fmin.reduce(values, initial=0 if np.isnan(values).all() else np.inf))

    def units(self, rows: Rows) -> Numbers:
        """Stretches of time with about equally many rows. Where there are days enough, none is divided."""
        times = self.values(rows)
        if isinstance(self.column, Date) and len(np.unique(times // DAY)) >= _BLOCKS:
            times = times // DAY
        edges = np.unique(np.quantile(times, np.linspace(0, 1, _BLOCKS + 1)[1:-1], method="higher"))
        return numbered(np.searchsorted(edges, times, side="right"))

    def trials(self, rows: Rows, seed: int) -> list[Trial]:
        """The latest comes first. A later copy of a training row is not scored."""
        times = self.values(rows)
        origins = np.unique(np.quantile(times, ORIGINS, method="higher"))
        trials = []
        for start, end in itertools.pairwise([*origins, np.inf]):
            is_new = ~np.isin(rows.units, rows.units[times < start])
            trials.append((np.flatnonzero(times < start), np.flatnonzero(is_new & (times < end))))
        return [trial for trial in reversed(trials) if len(trial[0]) >= FEWEST_ROWS and len(trial[1])]

    def wants_statistics(self, rows: Rows) -> bool:
        days = len(np.unique(self.values(rows) // DAY))
        return isinstance(self.column, Date) and _FEWEST_DAYS <= days <= len(rows) / _ROWS_A_DAY

    def gate(self, encoder: Encoder, rows: Rows) -> Gate | None:
        """It lies a little after the last time, which may be one row's cell."""
        number = encoder.number_owners.tolist().index(self.position)
        times = np.unique(self.values(rows))
        margin = np.ptp(times[-4:]) / 8
        return Gate("numbers", number, float(encoder.in_scaled_units(number, times[-1] + margin)), 1)

    def hidden(self, encoder: Encoder, rows: Rows, outcomes: Outcomes) -> Arrays:
        """What was special about a day says nothing of a later one. Nor may its place in the year."""
        numbers = encoder.statistics_of([self.position])
        if isinstance(self.column, Date) and not repeats_yearly(self.values(rows), outcomes):
            numbers[encoder.number_owners.tolist().index(self.position) + 1] = True
        return encoder.masks_for(numbers)


def named_time(options: Options, rows: Rows, columns: list[Column]) -> Time:
    (position,) = time_of(options, table_of(rows))
    column = columns[position]
    if not isinstance(column, Measured):
        raise ValueError(f"time_feature needs dates or numbers, which have an order. {column.name!r} is {column.kind}.")
    time = Time(position, column)
    if not time.trials(rows, 0):
        raise ValueError(
            f"time_feature needs {FEWEST_ROWS} earlier rows and some later ones, and {column.name!r} has not."
        )
    return time


def guessed_time(rows: Rows, columns: list[Column]) -> Time | None:
    """Of several dates, one that the rows were sorted by. Failing that, the latest: joining comes before ordering."""
    found = {}
    for position, column in enumerate(columns):
        if isinstance(column, Date) and column.missing <= _MOST_GAPS * len(rows) and not _BIRTH.search(column.name):
            seconds = Time(position, column).values(rows)
            has_moments = len(np.unique(seconds)) >= _MANY_MOMENTS and np.ptp(seconds) > 2 * DAY
            if has_moments or len(np.unique(seconds // DAY)) >= _FEWEST_DAYS:
                steps = np.diff(seconds[rows.places[rows.places >= 0]])
                is_sorted = min(np.mean(steps < 0), np.mean(steps > 0)) < _OUT_OF_ORDER
                found[position] = is_sorted, np.median(seconds)
    best = max(found, key=found.__getitem__, default=None)
    return None if best is None else Time(best, columns[best])


def repeats_yearly(seconds: Floats, outcomes: Outcomes) -> bool:
    """Whether the place in the year is worth knowing.

    Over a year or two, a network could take any drift for a season, and expect it again. So the target must be seen to
    do the same at the same time of two years.
    """
    stretches = ((seconds - seconds.min()) / YEAR * _STRETCHES).astype(np.intp)
    if stretches.max() >= _SURE_YEARS * _STRETCHES:
        return True
    weights = np.bincount(stretches, outcomes.weight)
    known = np.flatnonzero(weights)
    first = known[np.isin(known + _STRETCHES, known)]
    if len(first) < _STRETCHES / 4:
        return False
    sums = [np.bincount(stretches, outcomes.weight * column) for column in outcomes.reduced(_STRETCHES).values.T]
    means = np.array(sums).T / np.maximum(weights, 1e-300)[:, None]
    earlier, later = (
        means[at] - np.polyval(np.polyfit(at, means[at], 1), at[:, None]) for at in (first, first + _STRETCHES)
    )
    return bool((earlier * later).sum() > _ALIKE * np.sqrt((earlier**2).sum() * (later**2).sum()))
