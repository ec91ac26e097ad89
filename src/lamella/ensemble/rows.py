"""The first step of a fit: weights, repeats and the order of the rows are brought to one form.

A whole-number weight then means the same as so many copies, and no later step needs to know which it was given.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lamella.checks import check_float
from lamella.ensemble.inputs import fingerprints
from lamella.ensemble.inputs.copies import (
    Tally,
    as_read,
    chance_of_agreeing,
    has_two_cases,
    with_groups,
    without_serial_numbers,
)
from lamella.ensemble.inputs.examples import Examples, Stream, sums_among
from lamella.ensemble.inputs.fingerprints import Numbers
from lamella.features.columns.column import Column
from lamella.hints import Floats, Labels
from lamella.model.heads import Head
from lamella.recipes.options import ClassWeight
from lamella.table.cells import Text
from lamella.table.frames import Input, take_rows
from lamella.table.spellings import in_usual_spellings
from lamella.table.table import Table

_MOST_PIECES = 2**14  # Large counts are cut into about so many rows, or into four for each distinct row.
_FEWEST_LOTS = 32  # for one input, so that every fold gets some
_LISTED = 0.9
_SHARES = 16  # A share of the mean size is taken for so many observations.
_ROUNDING = 1e-9  # Weights that differ by less than this share of the greatest are the same.


@dataclass(frozen=True)
class Rows:
    X: Input
    y: Labels
    weight: Floats  # how common each row is; never 0
    cost: Floats  # what a mistake on it costs, by its class
    count: Floats  # how many observations it stands for
    repeats: Floats  # the same with its copies, and with a weight that is a count
    units: Numbers  # Rows that share one are held out together, such as copies that have not been merged.
    groups: Numbers | None  # the user's
    places: Numbers  # For each row that the user gave, the row here that stands for it, or −1.
    class_weights: Floats | None = None
    stream: Stream | None = None  # all the rows, where these are only a sample of them
    probabilities: Floats | None = None  # A teacher's, which say more than its labels do.

    def __len__(self) -> int:
        return len(self.y)

    @property
    def loss_weight(self) -> Floats:
        return self.weight * self.cost

    @property
    def mean_weight(self) -> float:
        """In the loss. A stream's rows come as they are, so its sample's merged copies count singly."""
        return float(self.loss_weight.sum() / (self.weight.sum() if self.stream else len(self)))

    def take(self, rows: Numbers) -> Self:
        moved = np.full(len(self) + 1, -1)
        moved[rows] = np.arange(len(rows))
        arrays = {name: getattr(self, name)[rows] for name in ("y", "weight", "cost", "count", "repeats", "units")}
        groups = None if self.groups is None else self.groups[rows]
        arrays["probabilities"] = None if self.probabilities is None else self.probabilities[rows]
        return replace(self, X=take_rows(self.X, rows), groups=groups, places=moved[self.places], **arrays)


def _as_counts(weight: Floats) -> Floats:
    """Whole numbers are counts, and so are multiples of one fraction, as when counts are divided by their sum."""
    steps = np.diff(np.unique(np.append(weight, 0)))
    for unit in (1, steps[steps > _ROUNDING * weight.max()].min()):
        counts = np.round(weight / unit)
        if counts.max() < 2**53 and (np.abs(weight / unit - counts) < 1e-3).all() and counts[weight > 0].all():
            return np.asarray(counts)
    return np.ones(len(weight))


def rows_of(examples: Examples, head: Head, class_weights: Floats | None) -> Rows:
    """As they were given, but for those that weigh nothing."""
    numbers = np.arange(len(examples.y))
    weight = np.ones(len(numbers)) if examples.weight is None else examples.weight
    cost = np.ones(len(numbers)) if class_weights is None else class_weights[head.classes_of(examples.y)]
    groups = None if examples.groups is None else group_numbers(examples.groups)
    counts = np.ones(len(numbers)), weight if examples.weight is None else _as_counts(weight)
    rows = Rows(examples.X, examples.y, weight, cost, *counts, numbers, groups, numbers, class_weights, examples.stream)
    return rows if weight.all() else rows.take(np.flatnonzero(weight))


def training_rows(examples: Examples, head: Head, class_weight: ClassWeight) -> Rows:
    """The same without a spreadsheet's totals, and with the costs that the option `class_weight` asks for."""
    if (is_sum := sums_among(examples)).any():
        examples = replace(examples, weight=np.where(is_sum, 0.0, 1.0 if examples.weight is None else examples.weight))
    return rows_of(examples, head, _class_weights(class_weight, head, examples))


def _class_weights(wanted: ClassWeight, head: Head, examples: Examples) -> Floats | None:
    """A weight for each of the head's labels."""
    if wanted is None or not head.classifies:
        return None
    if head.classes_of(examples.y) is None:
        raise ValueError("class_weight needs one label a row. For multilabel targets, use sample_weight.")
    labels = head.labels.tolist()
    # A fold may lack a class. So, as in scikit-learn, other keys are allowed once every class has one.
    if isinstance(wanted, dict) and (set(wanted) <= set(labels) or set(wanted) >= set(labels)):
        return np.array([check_float("A class weight", wanted.get(label, 1.0)) for label in labels])
    if wanted == "balanced":
        shares = head.constant_prediction(examples.y, examples.weight)
        return np.divide(1 / len(labels), shares, out=np.zeros_like(shares), where=shares > 0)
    raise ValueError(
        f"class_weight must be 'balanced', or a dictionary whose keys are among {labels[:20]}; got {wanted!r}."
    )


def group_numbers(groups: Labels) -> Numbers:
    """A customer is the same in any letter case."""
    if groups.dtype.kind in "OU":
        text = in_usual_spellings(Text.of(groups.astype(str).tolist()))
        groups = text.spread(np.argsort(np.argsort(text.values)), -1)
    return fingerprints.numbered(groups)


def _tally(rows: Rows, head: Head, inputs: fingerprints.Fingerprints) -> Tally:
    """Nearly every input may be given once with each class, under weights that are no counts. Those are shares."""
    tally = Tally.of(with_groups(inputs, rows.groups), rows.y, rows.repeats)
    is_listed = np.mean(np.bincount(tally.inputs)[tally.inputs] > 1) > _LISTED and (tally.counts == 1).all()
    if not (head.classifies and is_listed and np.ptp(rows.weight)):
        return tally
    return replace(tally, counts=np.ceil(_SHARES * rows.weight[tally.firsts] / rows.weight.mean()))


def _pieces(inputs: Numbers, observations: Floats) -> tuple[Numbers, Floats, Numbers]:
    """Each piece's distinct row, its observations and its unit. A piece is one observation, unless there are too many.

    Those of one input are then dealt into lots at random. A lot's pieces stay together, whatever their targets:
    otherwise the size of the piece that a statistic lacks would tell the target.
    """
    size = max(observations.sum() / max(_MOST_PIECES, 4 * len(inputs)), 1)
    totals = np.bincount(inputs, observations)[inputs]
    lots = np.exp2(np.round(np.log2(np.maximum(totals / size, _FEWEST_LOTS)))).astype(np.intp)
    is_dealt = totals > lots
    owners = [np.repeat(np.arange(len(inputs)), np.where(is_dealt, 0, observations).astype(np.intp))]
    sizes = [np.ones(len(owners[0]))]
    units = [-1 - np.arange(len(owners[0]))]
    rng = np.random.default_rng(0)
    for count in np.unique(lots[is_dealt]).tolist():
        dealt = np.flatnonzero(is_dealt & (lots == count))
        hands = rng.multinomial(observations[dealt].astype(np.int64), np.full(count, 1 / count))
        row, lot = np.nonzero(hands)
        owners.append(dealt[row])
        sizes.append(hands[row, lot].astype(np.float64))
        units.append(inputs[dealt[row]] * lots.max() + lot)
    return np.concatenate(owners), np.concatenate(sizes), np.concatenate(units)


def _merged(rows: Rows, tally: Tally, observations: Floats, ranks: Numbers) -> Rows:
    """The distinct rows, sorted by their `ranks`. Copies become one row, and observations one or more each."""
    owners, sizes, units = _pieces(tally.inputs, observations)
    order = np.argsort(ranks[owners], kind="stable")
    owners = owners[order]
    shares = sizes[order] / observations[owners]
    _, starts, pieces = np.unique(owners, return_index=True, return_counts=True)
    turns = np.empty(len(rows), np.intp)  # Of a distinct row's given copies, each goes to the next of its pieces.
    turns[np.argsort(tally.of_row, kind="stable")] = np.arange(len(rows))
    places = starts[tally.of_row] + turns % pieces[tally.of_row]
    return replace(
        rows.take(tally.firsts[owners]),
        weight=np.bincount(tally.of_row, rows.weight)[owners] * shares,
        count=sizes[order],
        repeats=np.where(observations > 1, observations, tally.counts)[owners] * shares,
        units=fingerprints.numbered(-units[order]),
        places=np.append(places, -1)[rows.places],
    )


def distinct_rows(rows: Rows, head: Head, left_out: set[int], kinds_of: Callable[[Input], list[Column]]) -> Rows:
    """Merged by their cells as they are written, so that no column's kind rests on copies. They keep their order."""
    tally = _tally(rows, head, fingerprints.of_cells(rows.X, left_out))
    if tally.has_survey_weights(head.classifies):
        tally = replace(tally, counts=np.bincount(tally.of_row).astype(np.float64))
    if (tally.counts == 1).all() and len(tally.firsts) == len(rows):
        return rows
    X = take_rows(rows.X, np.sort(tally.firsts))
    observations = tally.observations(head.classifies, lambda: chance_of_agreeing(X, kinds_of(X)))
    return _merged(rows, tally, observations, tally.firsts)


def _observed(rows: Rows, head: Head, columns: Sequence[Column]) -> tuple[Tally, Floats]:
    tally = _tally(rows, head, fingerprints.of_values(rows.X, columns))
    used = as_read(columns)
    return tally, tally.observations(head.classifies, lambda: chance_of_agreeing(take_rows(rows.X, tally.firsts), used))


def with_near_copies_together(rows: Rows, head: Head, columns: Sequence[Column]) -> Rows:
    """Rows that differ only in a serial number or in letter case are copies, unless chance could make them agree."""
    if not (isinstance(rows.X, Table) and columns) or rows.X.is_sparse:
        return rows
    others = without_serial_numbers(rows.X, columns)
    if all(map(operator.is_, others, columns)) and not has_two_cases(rows.X, columns):
        return rows
    X = replace(rows.X, style=replace(rows.X.style, typed=False))  # As in a text file, "PARIS" is then "Paris".
    _, firsts, counts = np.unique(fingerprints.of_values(X, others), return_index=True, return_counts=True)
    # Orders from a catalogue mostly repeat, and as unevenly as random draws do. New rows will then repeat them too.
    if (counts == 1).sum() < len(rows) / 2 and counts.var() > counts.mean() / 2:
        return rows
    if len(firsts) in (1, len(rows)) or len(rows) * chance_of_agreeing(X.take(firsts), as_read(others)) > 1:
        return rows
    return replace(rows, units=with_copies_together(replace(rows, X=X), head, others).units)


def settled_rows(rows: Rows, head: Head, columns: Sequence[Column]) -> Rows:
    """Merged by what the model reads in them, and put in an order that follows from that alone."""
    tally, observations = _observed(rows, head, columns)
    rows = _merged(rows, tally, observations, np.arange(len(observations)))
    if not isinstance(rows.X, Table) or rows.X.matrix is not None:
        return rows
    cells = [each.in_order_of_use() if isinstance(each, Text) else each for each in rows.X.columns]
    return replace(rows, X=replace(rows.X, columns=cells))


def with_copies_together(rows: Rows, head: Head, columns: Sequence[Column]) -> Rows:
    """For a run that must take the rows as they are. Copies are only kept from both sides of a fold."""
    tally, observations = _observed(rows, head, columns)
    is_whole = observations[tally.of_row] == 1
    return replace(rows, units=np.where(is_whole, rows.units[tally.firsts[tally.of_row]], rows.units))
