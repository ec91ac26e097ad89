"""The part of a report that says where a model fails: in which segments, and on which rows."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.features.columns.category import Category
from lamella.features.columns.column import Column
from lamella.features.columns.identifiers import names_a_subject
from lamella.features.columns.ignored import AS_ASKED
from lamella.features.columns.measured import Measured
from lamella.features.encoders.images import ImageEncoder
from lamella.features.encoders.tables import TableEncoder
from lamella.model.explain import cells_of
from lamella.model.model import Model
from lamella.report import plots
from lamella.report.page import Grid, Page, Plot
from lamella.report.rows import Scored
from lamella.report.style import shortened, shown_number
from lamella.table.cells import as_text
from lamella.table.spellings import in_usual_spellings
from lamella.table.table import Table

_MISTAKES = 12
_SEGMENTS = 6
_MOST_COLUMNS = 50
_FEWEST_ROWS = 30


def _segments_of(column: Column, table: Table, position: int) -> Iterator[tuple[str, NDArray[np.bool_]]]:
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


def _worst_segments(model: Model, encoder: TableEncoder, table: Table, scored: Scored, names: list[str]) -> Grid | None:
    y = scored.examples.y
    key, title = next(iter(model.head.shown_scores.items()))
    overall = model.head.scores(y, scored.predicted)
    positions = encoder.positions_in(table)
    columns = {column.name: column for column in encoder.columns}
    found = []
    for name in names[:_MOST_COLUMNS]:
        segments = [
            (model.head.scores(y[rows], scored.predicted[rows]), words, int(rows.sum()))
            for words, rows in _segments_of(columns[name], table, positions[name])
            if rows.sum() >= max(_FEWEST_ROWS, len(y) / 50)
        ]
        if segments:
            scores, words, count = max(segments, key=lambda segment: segment[0]["loss"])
            found.append((scores["loss"] / (overall["loss"] or 1), name, words, count, scores[key]))
    lines = [
        (shortened(name), words, f"{count:,}", f"{ratio:.1f} ×", *(shown_number(v, key) for v in (score, overall[key])))
        for ratio, name, words, count, score in sorted(found, reverse=True)[:_SEGMENTS]
        if ratio > 1.1
    ]
    header = ("Column", "Segment", "Rows", "Loss, against all rows", title[0].upper() + title[1:], "In all rows")
    return Grid(header, lines) if lines else None


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return shortened(" ".join(map(_shown, value)))
    return ("" if np.isnan(value) else shown_number(value)) if isinstance(value, float) else shortened(value, 60)


def _worst_rows(
    model: Model, encoder: TableEncoder, table: Table, pairs: list[tuple[str, ...]], names: list[str]
) -> Grid:
    found = encoder.positions_in(table)
    identifiers = [
        column.name
        for column in encoder.columns
        if column.name in found
        and (names_a_subject(column.name) or (column.kind == "ignored" and column.note != AS_ASKED))
    ][:2]
    names = [name for name in names if name not in identifiers][:5]
    cells = cells_of(model, table)
    columns = [as_text(table.column(found[name])).cells() for name in identifiers]
    columns += [cells[:, list(model.encoder.column_kinds).index(name)].tolist() for name in names]
    lines = [
        (row, *map(_shown, others[: len(identifiers)]), actual, said, *map(_shown, others[len(identifiers) :]))
        for (row, actual, said), *others in zip(pairs, *columns, strict=True)
    ]
    return Grid(("Row", *map(shortened, identifiers), "Actual", "Predicted", *map(shortened, names)), lines)


def add_failures(page: Page, model: Model, scored: Scored) -> None:
    head = model.head
    encoder = model.encoder
    X = scored.examples.X
    y = scored.examples.y
    badness = head.badness(y, scored.predicted)
    decided = head.decide(scored.predicted)
    worst = [row for row in np.argsort(-badness, kind="stable")[:_MISTAKES].tolist() if badness[row] > 0]
    if isinstance(encoder, ImageEncoder) and worst:
        files = scored.examples.files
        titles = [f"No. {scored.numbers[row] + 1}" if files is None else str(files[row]) for row in worst]
        lines = zip(titles, map(_shown, y[worst]), (f"→ {_shown(value)}" for value in decided[worst]), strict=True)
        captions = ["\n".join(each) for each in lines]
        draw = functools.partial(plots.images, pictures=encoder.transform(X)[worst], captions=captions, across=4)
        page.failure_plots.append(
            Plot("Worst mistakes", "Under each picture stand its name, its class and the prediction.", draw)
        )
    if not (isinstance(encoder, TableEncoder) and isinstance(X, Table)):
        return
    names = page.ranking or [encoder.columns[position].name for position in encoder.used]
    page.segments = _worst_segments(model, encoder, X, scored, names)
    pairs: list[tuple[str, ...]] = []
    for row in worst:
        sureness = f" ({scored.predicted[row].max():.0%})" if head.task in ("binary", "multiclass") else ""
        pairs.append((str(scored.numbers[row] + 1), _shown(y[row]), _shown(decided[row]) + sureness))
    if worst:
        page.mistakes = _worst_rows(model, encoder, X.take(worst), pairs, names)
