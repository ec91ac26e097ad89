"""The part of a report that says where a model fails: in which segments, and on which rows."""

import functools

import numpy as np

from lamella.features.columns.identifiers import names_a_subject
from lamella.features.columns.ignored import AS_ASKED
from lamella.model.explain import cells_of
from lamella.model.model import Model
from lamella.report import plots
from lamella.report.page import Grid, Page, Plot
from lamella.report.rows import Scored
from lamella.report.segments import weakest_segments
from lamella.report.style import shortened, shown_number
from lamella.table.cells import as_text
from lamella.table.table import Table

_MISTAKES = 12


def _shown(value: object) -> str:
    if isinstance(value, np.ndarray):
        return shortened(" ".join(map(_shown, value)))
    return ("" if np.isnan(value) else shown_number(value)) if isinstance(value, float) else shortened(value, 60)


def _worst_rows(model: Model, table: Table, pairs: list[tuple[str, ...]], names: list[str]) -> Grid:
    encoder = model.encoder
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
    if encoder.takes_pictures and worst:
        files = scored.examples.files
        titles = [f"No. {scored.numbers[row] + 1}" if files is None else str(files[row]) for row in worst]
        lines = zip(titles, map(_shown, y[worst]), (f"→ {_shown(value)}" for value in decided[worst]), strict=True)
        captions = ["\n".join(each) for each in lines]
        draw = functools.partial(plots.images, pictures=encoder.transform(X)[worst], captions=captions, across=4)
        page.failure_plots.append(
            Plot("Worst mistakes", "Under each picture stand its name, its class and the prediction.", draw)
        )
    if not (encoder.columns and isinstance(X, Table)):
        return
    names = page.ranking or [encoder.columns[position].name for position in encoder.used_columns]
    page.segments = weakest_segments(model, X, scored, names)
    pairs: list[tuple[str, ...]] = []
    for row in worst:
        sureness = f" ({scored.predicted[row].max():.0%})" if head.task in ("binary", "multiclass") else ""
        pairs.append((str(scored.numbers[row] + 1), _shown(y[row]), _shown(decided[row]) + sureness))
    if worst:
        page.mistakes = _worst_rows(model, X.take(worst), pairs, names)
