"""The segments of the rows in which a model is weak."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lamella.features.columns.category import Category
from lamella.features.columns.column import Column
from lamella.features.columns.measured import Measured
from lamella.hints import Floats, Mask
from lamella.model.model import Model
from lamella.report.page import Grid
from lamella.report.rows import Scored
from lamella.report.style import shortened, shown_number
from lamella.table.cells import as_text
from lamella.table.spellings import in_usual_spellings
from lamella.table.table import Table

_LISTED = 6
_MOST_COLUMNS = 50
_FEWEST_ROWS = 30
_SMALLEST_SHARE = 0.02
_NOTICEABLE = 1.1  # times the loss of all rows
_WILD = 0.002  # of the rows. A wild amount or two must neither make a segment weak nor hide one that is.
_LOTS = 24  # A segment is cut into so many, to see how far chance moves its loss.
_STANDARD_ERRORS = np.array([3.0, 2.0])  # The first test picks from many segments, and the second from few.


def _segments_of(column: Column, table: Table, position: int) -> Iterator[tuple[str, Mask]]:
    """A category's commonest values, or the quarters of a column of numbers or of dates."""
    if isinstance(column, Category):
        text = as_text(table.column(position))
        text = text if table.style.typed else in_usual_spellings(text)
        for code in np.argsort(-text.counts(), kind="stable")[:12].tolist():
            yield shortened(text.values[code]), text.codes == code
        yield "a gap", text.codes < 0
    elif isinstance(column, Measured):
        values = column.parse(table.column(position), table.style, quiet=True)
        present = values[~np.isnan(values)]
        edges = np.unique(np.quantile(present, [0.25, 0.5, 0.75], method="lower")) if len(present) else present
        quarters = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
        for quarter in np.unique(quarters).tolist():
            inside = values[quarters == quarter]
            ends = [inside.min(), inside.max()]
            words = [
                str(np.datetime64(int(end), "s"))[:10] if column.kind == "date" else shown_number(end)
                for end in ends
                if quarter >= 0
            ]
            yield " to ".join(dict.fromkeys(words)) or "a gap", quarters == quarter


def _loss(model: Model, scored: Scored, rows: NDArray[np.intp] | Mask, predicted: Floats) -> float:
    y = scored.examples.y[rows]
    return model.head.mean_loss(y, predicted[rows], model.evaluation.costs(model.head, y, scored.weight[rows]))


def _own_baselines(model: Model, scored: Scored, segments: list[Mask]) -> Floats:
    """For each row, the best constant guess for its segment. The rows that are in none make one more."""
    guesses = np.empty_like(scored.predicted)
    for rows in (*segments, ~np.any(segments, axis=0)):
        if rows.any():
            guesses[rows] = model.head.constant_prediction(scored.examples.y[rows], scored.weight[rows])
    return guesses


def _is_weak(model: Model, scored: Scored, inside: Mask, outside: Mask, baselines: Floats) -> bool:
    """Whether its loss is higher than elsewhere, and it also gains less over its own baseline, both beyond chance.

    A high base rate raises the loss, but the baseline's too.
    """
    if min(inside.sum(), outside.sum()) < _LOTS:
        return False
    lots = np.array_split(np.flatnonzero(inside), _LOTS)
    losses, own = (
        np.array([_loss(model, scored, lot, each) for lot in lots]) for each in (scored.predicted, baselines)
    )
    usual, usual_baseline = (_loss(model, scored, outside, each) for each in (scored.predicted, baselines))
    excesses = np.array([losses - usual, losses - _NOTICEABLE * own * min(usual / (usual_baseline or 1), 1)])
    return bool((excesses.mean(axis=1) > _STANDARD_ERRORS * excesses.std(axis=1) / np.sqrt(_LOTS)).all())


def weakest_segments(model: Model, table: Table, scored: Scored, names: list[str]) -> Grid | None:
    """At most one for each of the columns with these `names`."""
    y = scored.examples.y
    key, title = next(iter(model.head.shown_scores.items()))
    overall, _ = model.scores(y, scored.predicted, scored.weight)
    badness = model.head.badness(y, scored.predicted)
    is_tame = (badness <= np.quantile(badness, 1 - _WILD, method="lower")) | model.head.classifies
    positions = model.encoder.positions_in(table)
    columns = {column.name: column for column in model.encoder.columns}
    found = []
    for name in names[:_MOST_COLUMNS]:
        segments = dict(_segments_of(columns[name], table, positions[name]))
        segments = {
            words: rows for words, rows in segments.items() if rows.sum() >= max(_FEWEST_ROWS, _SMALLEST_SHARE * len(y))
        }
        scores = {
            words: model.scores(y[rows], scored.predicted[rows], scored.weight[rows])[0]
            for words, rows in segments.items()
        }
        ratios = {words: each["loss"] / (overall["loss"] or 1) for words, each in scores.items()}
        for words in sorted(
            (words for words in ratios if ratios[words] > _NOTICEABLE), key=lambda words: -ratios[words]
        ):
            rows = segments[words]
            baselines = _own_baselines(model, scored, [each & is_tame for each in segments.values()])
            if _is_weak(model, scored, rows & is_tame, ~rows & is_tame, baselines):
                found.append((ratios[words], name, words, int(rows.sum()), scores[words][key]))
                break
    lines = [
        (shortened(name), words, f"{count:,}", f"{ratio:.1f} ×", *(shown_number(v, key) for v in (score, overall[key])))
        for ratio, name, words, count, score in sorted(found, reverse=True)[:_LISTED]
    ]
    header = ("Column", "Segment", "Rows", "Loss, against all rows", title[0].upper() + title[1:], "In all rows")
    return Grid(header, lines) if lines else None
