"""Shapley values: how much each column adds to a prediction, on average over the orders in which they could be learned.

A column that is not yet known takes its value from a row of the background. Every step of an order changes one column,
so the steps add up to the prediction less the background's, exactly.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lamella.engines import Arrays
from lamella.features.checks.drift import Drift
from lamella.features.columns.date import Date
from lamella.features.columns.numeric import Numeric
from lamella.hints import Floats, Mask
from lamella.model.background import MOST_EXPLAINED
from lamella.model.model import Model
from lamella.resources import side_by_side
from lamella.table.cells import as_text, label
from lamella.table.frames import Input
from lamella.table.table import Table

if TYPE_CHECKING:
    from scipy import sparse

_MOST_EXACT = 6  # columns; up to here, every subset is tried
_FEWEST_ORDERS = 8
_SCATTERED = 16  # rows
_BLOCK_VALUES = 2**19
_WORTH_SKIPPING = 0.85  # With a greater share of new trials, picking them out costs more than it saves.


@dataclass(frozen=True)
class Explanation:
    """A row's values and its base value add up to its prediction. SHAP's class of this name has the same fields."""

    values: Floats  # (rows, columns), with a last axis if there are several outputs
    base_values: Floats  # (rows,), likewise
    data: np.ndarray  # (rows, columns): the cells
    feature_names: list[str]
    output_names: str | list[str] | None = (
        None  # For a classifier, the class whose probability they add up to, or each.
    )


@dataclass(frozen=True)
class _Plan:
    """Which predictions to make for a row, and how they add up to its values."""

    known: Mask  # (trials, players): the columns that keep the row's own value
    backgrounds: NDArray[np.intp]  # (trials,): the row that gives the others
    turns: NDArray[np.intp]  # (trials,): the one column by which each differs from the trial before, or −1
    weights: "sparse.csr_matrix"  # a sparse (players, trials) matrix


def _exact_plan(players: int, backgrounds: int) -> _Plan:
    from scipy.sparse import csr_array

    known = np.array(list(itertools.product([False, True], repeat=players)))
    others = known.sum(axis=1, keepdims=True) - known  # (subsets, players)
    shares = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)])[others]
    weights = np.tile(np.where(known, shares, -shares).T, backgrounds) / backgrounds
    used = np.arange(backgrounds).repeat(len(known))
    return _Plan(np.tile(known, (backgrounds, 1)), used, np.full(len(used), -1), csr_array(weights))


def _sampled_plan(players: int, backgrounds: int) -> _Plan:
    """Each background row gets a random order, and that order reversed. That is exact where only pairs interact."""
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    count = max(backgrounds, _FEWEST_ORDERS if players < 200 else 1)
    orders = [rng.permutation(players) for _ in range(count)]
    turns = np.array([turn for order in orders for turn in (order, players - 1 - order)])
    known = (turns[:, None, :] < np.arange(players + 1)[:, None]).reshape(-1, players)
    before = (turns + (players + 1) * np.arange(len(turns))[:, None]).ravel()  # the trial before each player's turn
    places = np.tile(np.arange(players), 2 * len(turns)), np.concatenate([before + 1, before])
    weights = csr_array((np.repeat([1, -1], len(before)) / len(turns), places), (players, len(known)))
    return _Plan(
        known,
        (np.arange(count) % backgrounds).repeat(2 * (players + 1)),
        np.pad(np.argsort(turns), [(0, 0), (1, 0)], constant_values=-1).ravel(),
        weights,
    )


class Explainer:
    def __init__(self, model: Model) -> None:
        encoder = model.encoder
        self._model = model
        found = encoder.players()
        if found is None or found.of_columns.max() >= MOST_EXPLAINED:
            raise ValueError(f"Explanations are for up to {MOST_EXPLAINED:,} columns, not {encoder.column_count:,}.")
        self._used = found.columns
        self._players = found.of_columns
        self.background = model.predictor.background or encoder.typical_row()
        self._sizes = np.bincount(self._players)  # The columns of one player share its value equally.
        planner = _exact_plan if len(self._sizes) <= _MOST_EXACT else _sampled_plan
        self._plan = plan = planner(len(self._sizes), len(next(iter(self.background.values()))))
        self._owners = owners = found.of_values
        self._own = {name: np.ascontiguousarray(plan.known[:, players]) for name, players in owners.items()}
        self._background = self._mixable(self.background)
        self._others = {name: part[plan.backgrounds] for name, part in self._background.items()}
        # For two classes, the second one's probability says all.
        self._outputs = slice(1, 2) if model.head.task == "binary" else slice(None)
        row_values = sum(part[0].size for part in self.background.values()) + len(model.evaluation.constant_prediction)
        self.block_rows = max(1, _BLOCK_VALUES // (len(plan.known) * row_values))

    @functools.cached_property
    def base_value(self) -> Floats:
        return self._model.predictor.predicted_for_parsed(self.background)[:, self._outputs].mean(axis=0)

    def _mixable(self, parsed: Arrays) -> Arrays:
        """Values that each follow from one cell. Scaling a row once spares scaling it in each of its trials."""
        encoder = self._model.encoder
        both = parsed | encoder.scaled(encoder.looked_up(parsed))
        return {name: both[name] for name in self._own}

    def _news(self, rows: Arrays) -> Mask:
        """(rows, trials). A trial repeats the one before if the row's cell is the same as the background's."""
        count = len(next(iter(rows.values())))
        differs = np.zeros((len(self._sizes) + 1, count, len(next(iter(self._background.values())))), bool)
        differs[-1] = True
        for name, part in rows.items():
            unequal = (part[:, None] != self._background[name]).reshape(*differs.shape[1:], self._owners[name].size)
            for place, player in enumerate(self._owners[name].ravel().tolist()):
                differs[player] |= unequal[:, :, place]
        return differs[self._plan.turns, :, self._plan.backgrounds].T

    def _predicted(self, rows: Arrays) -> Floats:
        """(rows × trials, outputs)"""
        is_new = self._news(rows)
        if is_new.sum() > _WORTH_SKIPPING * is_new.size:
            is_new[...] = True
            mixed = {name: np.where(self._own[name], part[:, None], self._others[name]) for name, part in rows.items()}
            mixed = {name: part.reshape(-1, *part.shape[2:]) for name, part in mixed.items()}
        else:
            row, trial = np.nonzero(is_new)
            mixed = {
                name: np.where(self._own[name].take(trial, 0), part.take(row, 0), self._others[name].take(trial, 0))
                for name, part in rows.items()
            }
        predicted = self._model.predictor.predicted_for_scaled(self._model.encoder.looked_up(mixed))
        return predicted[np.cumsum(is_new) - 1, self._outputs]

    def _values(self, rows: Arrays) -> Floats:
        """(rows, columns, outputs), from mixable rows."""
        encoder = self._model.encoder
        trials = len(self._plan.known)
        predicted = self._predicted(rows)
        outputs = predicted.shape[1]
        count = len(predicted) // trials
        by_trial = predicted.reshape(count, trials, outputs).swapaxes(0, 1).reshape(trials, count * outputs)
        by_player = (self._plan.weights @ by_trial / self._sizes[:, None]).reshape(len(self._sizes), count, outputs)
        values = np.zeros((count, encoder.column_count, outputs))
        values[:, self._used] = by_player[self._players].swapaxes(0, 1)
        return values

    def values_of(self, X: Input, drift: Drift | None) -> Floats:
        blocks = self._model.encoder.parsed_blocks(X, 1024, drift)
        return np.concatenate([self.values_of_parsed(parsed, X.shape[0]) for parsed in blocks])

    def values_of_parsed(self, parsed: Arrays, rows: int = 0) -> Floats:
        count = len(next(iter(parsed.values())))
        threads = self._model.predictor.expect(max(rows, count) * len(self._plan.known))
        mixable = {name: np.ascontiguousarray(part) for name, part in self._mixable(parsed).items()}
        starts = range(0, count or 1, self.block_rows)
        blocks = ({name: part[at : at + self.block_rows] for name, part in mixable.items()} for at in starts)
        return np.concatenate(list(side_by_side(self._values, blocks, threads)))

    def importances(self) -> Floats:
        """Each column's mean absolute value over made-up rows, as a share of all."""
        encoder = self._model.encoder
        sample = self._model.predictor.importance_sample
        rows = sample.rows if sample else not encoder.takes_pictures and self._model.predictor.background
        values = np.abs(
            self.values_of_parsed(rows or encoder.scattered_rows(_SCATTERED, np.random.default_rng(0)))
        ).mean(axis=2)
        sizes = values.mean(axis=0)
        if sample:
            sizes[self._used] = (values[:, self._used] * sample.weights).sum(axis=0)
        return sizes / (sizes.sum() or 1)


def cells_of(model: Model, X: Input) -> np.ndarray:
    """(rows, the model's columns): numbers as numbers, and all else as text. It has one type if it can."""
    encoder = model.encoder
    if not (encoder.columns and isinstance(X, Table)):
        return np.asarray(encoder.transform(X), np.float64).reshape(X.shape[0], -1)
    found = encoder.positions_in(X)
    are_numbers = all(isinstance(column, Numeric) for column in encoder.columns)
    cells = np.full((X.shape[0], len(encoder.columns)), np.nan, np.float64 if are_numbers else object)
    for position, column in enumerate(encoder.columns):
        if column.name in found:
            values = X.column(found[column.name])
            if isinstance(column, Numeric):
                cells[:, position] = column.parse(values, X.style, quiet=True)
            else:
                texts = as_text(values).cells()
                is_date = isinstance(column, Date)
                cells[:, position] = [
                    t.removesuffix(".000000").removesuffix("T00:00:00") if is_date else t for t in texts
                ]
    return cells


def explain(model: Model, X: Input, drift: Drift | None = None) -> Explanation:
    explainer = Explainer(model)
    values = explainer.values_of(X, drift)
    base_values = np.tile(explainer.base_value, (len(values), 1))
    if values.shape[2] == 1:
        values = values[:, :, 0]
        base_values = base_values[:, 0]
    names = [column.name for column in model.file_columns]
    if model.encoder.takes_pictures and len(model.encoder.row_shape) > 1:
        names = [f"pixel {list(place)}" for place in np.ndindex(model.encoder.row_shape)]
    labels = [label(value) for value in model.head.labels.tolist()] if model.head.classifies else None
    outputs = labels[1] if labels and model.head.task == "binary" else labels
    return Explanation(values, base_values, cells_of(model, X), names, outputs)
