"""The forecast that needs no model: each series' last value before the origin, or its last season's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lamella.ensemble.inputs.fingerprints import Numbers, numbered, value_numbers
from lamella.ensemble.rows import Rows
from lamella.ensemble.validation.guess import Trial, table_of
from lamella.ensemble.validation.held_out import HeldOut
from lamella.ensemble.validation.times import Time
from lamella.features.columns.column import Column
from lamella.features.columns.date import Date
from lamella.features.columns.units import DAY
from lamella.hints import Floats

_HOUR = 3600
_PERIODS = (4, 7, 12, 24, 52)  # for a time that counts quarters, days, months, hours or weeks
_MOST_CANDIDATES = 20  # columns that may tell the series apart
_MOST_KEYS = 3
_ROWS_A_MOMENT = 1.1  # The series are told apart once each has about one row at a time.
_SHORTEST_SERIES = 5  # rows, on average


@dataclass(frozen=True)
class Naive:
    held_out: HeldOut
    rule: str  # in words


def _paired(a: Numbers, b: Numbers) -> Numbers:
    return numbered(a * (b.max() + 1) + b)


def _seasons(times: Floats, is_date: bool) -> dict[str, Numbers]:
    """By its name, each row's place in a season."""
    if not is_date:
        return {f"the value {period} steps before": numbered(times % period) for period in _PERIODS}
    hours = times // _HOUR
    moments = times.astype("datetime64[s]")
    months = moments.astype("datetime64[M]")
    in_month = (moments - months).astype(np.int64) // _HOUR
    places = {
        "the last day's value at that hour": hours % 24,
        "the last week's value": hours % (7 * 24),
        "the value 52 weeks before": hours % (364 * DAY / _HOUR),
        "the last year's value": months.astype(np.int64) % 12 * 31 * 24 + in_month,
    }
    return {name: numbered(place) for name, place in places.items()}


class _Forecaster:
    def __init__(self, rows: Rows, times: Floats, is_date: bool) -> None:
        self.seasons = _seasons(times, is_date)
        self.y = rows.y.astype(np.float64).reshape(len(rows), -1)
        self.weight = rows.weight
        self.moments = numbered(times)

    def __call__(self, keys: Sequence[Numbers], trial: Trial) -> Floats:
        """The last value under each row's finest key that the earlier rows have. The keys go from coarse to fine."""
        earlier, later = trial
        predicted = np.zeros((len(later), self.y.shape[1]))
        for key in (np.zeros(len(self.y), np.intp), *keys):
            last = np.full(key.max() + 1, -1)
            np.maximum.at(last, key[earlier], self.moments[earlier])
            rows = earlier[self.moments[earlier] == last[key[earlier]]]
            total = np.bincount(key[rows], self.weight[rows], len(last))[key[later]]
            for output, values in enumerate(self.y.T):
                sums = np.bincount(key[rows], self.weight[rows] * values[rows], len(last))[key[later]]
                np.divide(sums, total, out=predicted[:, output], where=total > 0)
        return predicted

    def best_rule(self, series: Numbers, trials: Sequence[Trial]) -> tuple[float, str, list[Numbers]]:
        """The least squared error for these series, with its rule's name and keys."""
        rules = {"the last value": [series]}
        rules |= {name: [series, _paired(series, place)] for name, place in self.seasons.items()}
        errors = {name: sum(self._error(keys, trial) for trial in trials) for name, keys in rules.items()}
        best = min(errors, key=errors.__getitem__)
        return errors[best], best, rules[best]

    def _error(self, keys: Sequence[Numbers], trial: Trial) -> float:
        return float(self.weight[trial[1]] @ ((self(keys, trial) - self.y[trial[1]]) ** 2).sum(axis=1))


def _series(rows: Rows, columns: list[Column], forecast: _Forecaster, trial: Trial) -> tuple[Numbers, list[str]]:
    """Each row's series, and the columns that tell them apart: of those that part a moment's rows, the most telling."""
    candidates: dict[str, Numbers] = {}
    for position, column in enumerate(columns):
        if column.kind in ("category", "numeric") and len(candidates) < _MOST_CANDIDATES:
            numbers = value_numbers(table_of(rows), position, column)
            if 0 < numbers.max() <= len(rows) / _SHORTEST_SERIES:
                candidates[column.name] = numbers
    series = np.zeros(len(rows), np.intp)
    names: list[str] = []
    while len(names) < _MOST_KEYS:
        cells = _paired(series, forecast.moments).max() + 1
        finer = {
            name: _paired(series, numbers) for name, numbers in candidates.items() if len(rows) > _ROWS_A_MOMENT * cells
        }
        errors = {
            name: forecast.best_rule(key, [trial])[0]
            for name, key in finer.items()
            if _paired(key, forecast.moments).max() + 1 > _ROWS_A_MOMENT * cells
        }
        best = min(errors, key=errors.__getitem__, default=None)
        if best is None or errors[best] >= forecast.best_rule(series, [trial])[0]:
            break
        series = finer[best]
        names.append(best)
    return series, names


def naive_forecast(time: Time, rows: Rows, columns: list[Column], trials: Sequence[Trial]) -> Naive:
    """By whichever rule does best on these trials."""
    forecast = _Forecaster(rows, time.values(rows), isinstance(time.column, Date))
    series, names = _series(rows, columns, forecast, trials[0])
    _, best, keys = forecast.best_rule(series, trials)
    held_out = HeldOut.joined([HeldOut.inside(rows, trial[1], forecast(keys, trial)) for trial in trials])
    return Naive(held_out, best + (f" for each {' and '.join(map(repr, names))}" if names else ""))
