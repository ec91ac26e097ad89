"""The part of a report that shows a model's predictions: how good they are, what they rest on, and the worst."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.blend import out_of_bag
from lamella.ensemble.examples import Examples
from lamella.ensemble.folds import Masks
from lamella.features.tables import TableEncoder
from lamella.model.heads import Head
from lamella.model.member import HeldOutPredictions
from lamella.model.model import Model
from lamella.nn.inputs import Inputs, flattened, inputs_in, row_count, row_size, rows_of
from lamella.report import plots
from lamella.report.page import Grid, Page, Plot
from lamella.report.style import shortened
from lamella.table.cells import Floats, as_text
from lamella.table.table import Table

_SHOWN_VALUES = 2**23  # of encoded rows
_SHUFFLED_ROWS = 2000
_MOST_SHUFFLED = 300  # columns
_MISTAKES = 12
_TRUST = "On the dotted line, a probability of 80% comes true 80% of the time."


@dataclass(frozen=True)
class _Sample:
    """Encoded rows, and for each member, which of them it did not train on."""

    model: Model
    y: NDArray[Any]
    x: Inputs
    unseen: Masks

    def predicted(self, x: Inputs) -> Floats:
        """`x` stands for the first so many of the rows."""
        head = self.model.head
        parts = []
        for member, mask in zip(self.model.members, self.unseen, strict=True):
            rows = np.flatnonzero(mask[: row_count(x)])
            output = member.net(rows_of(x, rows)).astype(np.float64)
            parts.append(HeldOutPredictions(rows, head.finish(head.decode(output)), member.weight))
        return out_of_bag(parts, row_count(x), len(self.model.constant_prediction))[1]

    def importance(self, encoder: TableEncoder) -> dict[str, float]:
        """How much the loss rises when each column is shuffled."""
        x = flattened(rows_of(self.x, slice(_SHUFFLED_ROWS)))
        y = self.y[:_SHUFFLED_ROWS]
        order = np.random.default_rng(0).permutation(len(y))
        owners = flattened(encoder.owners())

        def loss(position: int) -> float:
            shuffled = {name: np.where(owners[name] == position, part[order], part) for name, part in x.items()}
            return self.model.head.scores(y, self.predicted(inputs_in(shuffled)))["loss"]

        usual = loss(-1)
        return {column.name: loss(at) - usual for at, column in enumerate(encoder.columns) if column.width}


def _plot(title: str, caption: str, draw: Callable[..., object], *arguments: Any) -> Plot:
    return Plot(title, caption, lambda ax: draw(ax, *arguments))


def _confusion(head: Head, y: NDArray[Any], predicted: Floats) -> Plot:
    caption = "Counts of rows, shaded by their share of the actual class."
    return _plot(
        "Confusion matrix", caption, plots.confusion_matrix, head.labels[head.classes_of(y)], head.decide(predicted)
    )


def _binary_plots(head: Head, y: NDArray[Any], predicted: Floats) -> list[Plot]:
    return [
        _confusion(head, y, predicted),
        _plot("Calibration", _TRUST, plots.calibration, predicted[:, 1], head.classes_of(y)),
    ]


def _multiclass_plots(head: Head, y: NDArray[Any], predicted: Floats) -> list[Plot]:
    right = head.choose(predicted) == head.classes_of(y)
    caption = f"For the likeliest class. {_TRUST}"
    return [
        _confusion(head, y, predicted),
        _plot("Calibration", caption, plots.calibration, predicted.max(axis=1), right),
    ]


def _multilabel_plots(head: Head, y: NDArray[Any], predicted: Floats) -> list[Plot]:
    return [_plot("Calibration", _TRUST, plots.calibration, predicted, head.encode(y))]


def _regression_plots(head: Head, y: NDArray[Any], predicted: Floats) -> list[Plot]:
    actual = y.astype(np.float64).reshape(predicted.shape)
    titles = ["Residuals"] if head.width == 1 else [f"Residuals of output {i + 1}" for i in range(min(head.width, 4))]
    caption = "A level band is what noise looks like."
    return [_plot(title, caption, plots.residuals, actual[:, i], predicted[:, i]) for i, title in enumerate(titles)]


_PLOTS = {
    "binary": _binary_plots,
    "multiclass": _multiclass_plots,
    "multilabel": _multilabel_plots,
    "regression": _regression_plots,
}


def add_predictions(page: Page, model: Model, examples: Examples, held_out: Masks | None) -> None:
    head = model.head
    encoder = model.encoder
    unseen = held_out or [np.ones(len(examples.y), bool)] * len(model.members)
    limit = min(max(100, _SHOWN_VALUES // row_size(encoder.example())), 20_000)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.any(unseen, axis=0)))[:limit]
    examples = examples.take(rows)
    sample = _Sample(model, examples.y, encoder.transform(examples.X), [mask[rows] for mask in unseen])
    predicted = sample.predicted(sample.x)
    page.predictions_note = f"On {len(rows):,} {'validation' if held_out else 'test'} rows."
    if head.task in _PLOTS:
        page.predictions += _PLOTS[head.task](head, examples.y, predicted)

    badness = head.badness(examples.y, predicted)
    decided = head.decide(predicted)
    worst = [row for row in np.argsort(-badness, kind="stable")[:_MISTAKES] if badness[row] > 0]
    pairs = [(_shown(examples.y[row]), _shown(decided[row])) for row in worst]
    if not (isinstance(encoder, TableEncoder) and isinstance(examples.X, Table)):
        if worst:
            draw = functools.partial(plots.images, across=4)
            captions = [" → ".join(pair) for pair in pairs]
            page.predictions.append(_plot("Worst mistakes", "Actual → predicted.", draw, sample.x[worst], captions))
        return
    ranking = sample.importance(encoder) if encoder.column_count <= _MOST_SHUFFLED else {}
    if ranking:
        caption = "Columns that say the same thing can each look unimportant."
        page.predictions.append(_plot("Column importance", caption, plots.importance, ranking))
    if head.task in ("binary", "multiclass"):
        pairs = [
            (actual, f"{said} ({predicted[row].max():.0%})") for row, (actual, said) in zip(worst, pairs, strict=True)
        ]
    if worst:
        page.mistakes = _mistakes(encoder, examples.X.take(worst), pairs, ranking)


def _mistakes(encoder: TableEncoder, table: Table, pairs: list[tuple[str, str]], ranking: dict[str, float]) -> Grid:
    positions = encoder.positions_in(table)
    names = (sorted(ranking, key=lambda name: -ranking[name]) or list(positions))[:6]
    columns = [as_text(table.column(positions[name])).cells() for name in names]
    lines = [(*pair, *map(_shown, cells)) for pair, *cells in zip(pairs, *columns, strict=True)]
    return Grid(("Actual", "Predicted", *map(shortened, names)), lines)


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return shortened(" ".join(map(_shown, value)))
    return f"{value:.6g}" if isinstance(value, float) else shortened(value).removesuffix("T00:00:00.000000")
