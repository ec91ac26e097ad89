"""The part of a report that says what drives the predictions, and in which direction."""

import functools
import re
from collections import defaultdict

import numpy as np

from lamella.ensemble.sketch import checksums_of
from lamella.features.columns.column import Column
from lamella.features.columns.measured import Measured
from lamella.features.supervised.lookup import Features
from lamella.features.supervised.outcomes import PARTS, Outcomes
from lamella.hints import Floats
from lamella.model.background import telling_sample
from lamella.model.explain import Explainer, cells_of
from lamella.model.model import Model
from lamella.report import plots
from lamella.report.page import Grid, Page, Plot
from lamella.report.rows import Scored
from lamella.report.style import shortened, shown_number
from lamella.table.cells import Text, label
from lamella.table.frames import take_rows
from lamella.table.spellings import in_usual_spellings
from lamella.table.table import Table

_MOST_COLUMNS = 300
_ROWS = 400
_LISTED = 8
_PLOTTED = 3
_MOSTLY = 0.5  # the correlation of a column's ranks with its effects
_STEADILY = 0.85
_FEWEST = 4  # A value or a word must be in so many rows to be named.


def _mean_effects(
    column: Column, cells: np.ndarray, effects: Floats, weight: Floats, is_typed: bool
) -> dict[str, float]:
    """For each value of a category, or each word of a text, the mean effect of the rows that hold it."""
    found = defaultdict(list)
    texts = cells.tolist() if is_typed else in_usual_spellings(Text.of(cells.tolist())).cells()
    for row, cell in enumerate(texts):
        words = (
            re.findall(r"[\u2e80-\u9fff]|[^\W\d_]{3,}", cell.lower()) if column.kind == "text" else [cell or "(gap)"]
        )
        for key in set(words):
            found[key].append(row)
    # A word that few rows hold must stand out all the more.
    pull = 5 if column.kind == "text" else 0
    means = {
        key: float(np.average(effects[rows], weights=weight[rows])) * len(rows) / (len(rows) + pull)
        for key, rows in found.items()
        if len(rows) >= _FEWEST
    }
    return dict(sorted(means.items(), key=lambda item: (-item[1], item[0])))


def _direction(column: Column, values: Floats, effects: Floats, weight: Floats) -> str:
    present = ~np.isnan(values)
    if present.sum() < _FEWEST or not (np.ptp(values[present]) and np.ptp(effects[present])):
        return ""
    ranks = np.unique(values[present], return_inverse=True)[1]
    shares = np.bincount(ranks, weight[present])
    percentiles = (np.cumsum(shares) - shares / 2)[ranks]
    covariance = np.cov(percentiles, effects[present], aweights=weight[present], bias=True)
    agreement = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    if abs(agreement) < _MOSTLY:
        return "Now up, now down"
    which = "Later" if column.kind == "date" else "Higher"
    how = "mostly " if abs(agreement) < _STEADILY else ""
    return f"{which} values {how}{'raise' if agreement > 0 else 'lower'} it"


def _extremes(means: dict[str, float], count: int) -> str:
    rising = [repr(shortened(key, 20)) for key, mean in means.items() if mean > 0][:count]
    falling = [repr(shortened(key, 20)) for key, mean in reversed(means.items()) if mean < 0][:count]
    parts = [f"{how} by {', '.join(keys)}" for how, keys in (("raised", rising), ("lowered", falling)) if keys]
    sentence = "; ".join(parts)
    return sentence[:1].upper() + sentence[1:]


def _subject(model: Model, output: int) -> str:
    if not model.head.classifies:
        return "the prediction" if model.head.width == 1 else f"output {output + 1}"
    which = model.evaluation.focus if model.head.task == "binary" else output
    return f"the chance of {shortened(label(model.head.labels[which]), 20)!r}"


def _add_pixels(page: Page, model: Model, scored: Scored) -> None:
    encoder = model.encoder
    sizes = np.abs(Explainer(model).values_of(take_rows(scored.examples.X, slice(24)), None)).mean(axis=(0, 2))
    sizes = sizes.reshape(encoder.row_shape)
    sizes = sizes.sum(axis=int(np.argmin(sizes.shape))) if sizes.ndim == 3 else sizes  # The channels add up.
    draw = functools.partial(plots.images, pictures=sizes[None], captions=[""], across=1)
    page.driver_plots.append(Plot("Pixels that count", "The darker a pixel, the more it moves the predictions.", draw))


def _cross_fitted(model: Model, scored: Scored) -> Features:
    """The lookups' features of each row, from the other rows' targets. Copies share a part."""
    X = scored.examples.X
    parts = checksums_of(model.encoder, X).astype(np.intp) % PARTS
    weight = scored.weight / scored.weight.mean()
    outcomes = Outcomes(
        model.head.outcomes(scored.examples.y), np.ones(len(parts)), weight, model.head.classifies, parts
    )
    return np.hstack([cross_fit(np.ones(len(parts), bool)) for cross_fit in model.encoder.cross_fit(X, outcomes)])


def add_drivers(page: Page, model: Model, scored: Scored | None) -> None:
    encoder = model.encoder
    if encoder.takes_pictures and scored:
        _add_pixels(page, model, scored)
    if not 0 < len(encoder.used_columns) <= _MOST_COLUMNS:
        return
    explainer = Explainer(model)
    if scored is None:
        shares = dict(zip(model.encoder.column_kinds, explainer.importances().tolist(), strict=True))
        draw = functools.partial(plots.importance, by_column=shares, label="Share of all the effects")
        page.driver_plots.append(Plot("What counts most", "Given rows, a report also shows the directions.", draw))
        return
    rows, weight = telling_sample(scored.predicted, scored.weight, min(_ROWS, 8000 // len(encoder.used_columns)))
    X = take_rows(scored.examples.X, rows)
    (parsed,) = encoder.parsed_blocks(X, len(rows), None)
    if scored.were_trained_on and encoder.has_seen_targets:
        parsed = encoder.as_unseen(parsed, _cross_fitted(model, scored)[rows])
    values = explainer.values_of_parsed(parsed, len(rows))  # (rows, columns, outputs)
    if model.head.task == "binary" and model.evaluation.focus == 0:
        values = -values
    cells = cells_of(model, X)
    by_output = np.average(np.abs(values), axis=0, weights=weight)
    sizes = by_output.max(axis=1)  # A column is shown with the output that it moves most.
    ranking = sorted(encoder.used_columns, key=lambda position: -sizes[position])
    page.ranking = [encoder.columns[position].name for position in ranking]
    usual = {encoder.columns[position].name: float(sizes[position]) for position in ranking}
    draw = functools.partial(plots.importance, by_column=usual, label="Usual effect on a prediction")
    page.driver_plots.append(Plot("What counts most", "Columns that say the same thing share their effect.", draw))
    lines = []
    for rank, position in enumerate(ranking[:_LISTED]):
        column = encoder.columns[position]
        output = int(by_output[position].argmax())
        effects = values[:, position, output]
        if isinstance(column, Measured):
            numbers = np.asarray(encoder.cells_of(X)(position) if column.kind == "date" else cells[:, position], float)
            direction = _direction(column, numbers, effects, weight)
            ends = np.quantile(np.nan_to_num(numbers), [0.01, 0.99])  # One wild value would squash all the others.
            usual_rows = (numbers >= ends[0]) & (numbers <= ends[1])
            shown = numbers[usual_rows].astype("datetime64[s]" if column.kind == "date" else float)
            draw = functools.partial(
                plots.effects, values=shown, effect=effects[usual_rows], name=column.name, weight=weight[usual_rows]
            )
        else:
            means = _mean_effects(column, cells[:, position], effects, weight, isinstance(X, Table) and X.style.typed)
            direction = _extremes(means, 3 if column.kind == "text" else 1)
            draw = functools.partial(plots.importance, by_column=means, most=12, label="Mean effect of its rows")
        subject = _subject(model, output)
        lines.append((shortened(column.name), shown_number(float(f"{sizes[position]:.3g}")), subject, direction))
        if rank < _PLOTTED and direction:
            page.driver_plots.append(Plot(shortened(column.name, 50), f"Its effect on {subject}.", draw))
    page.drivers = Grid(("Column", "Usual effect", "On", "Direction"), lines)
