"""What a model's report says."""

import functools
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella import __version__, nn
from lamella.ensemble.examples import Examples
from lamella.features.encoder import TableEncoder
from lamella.formats.atomic import writing
from lamella.formats.kinds import PAGE
from lamella.model.model import Floats, Model
from lamella.model.targets import SCORE_NAMES, Classes
from lamella.recipes.options import Options, same
from lamella.report import plots
from lamella.report.page import Grid, Page, Plot
from lamella.report.style import shortened
from lamella.table.cells import as_text
from lamella.table.table import Table

_SHOWN_VALUES = 2**23  # of encoded rows
_SHUFFLED_ROWS, _MOST_SHUFFLED = 2000, 300
_MISTAKES = 12


@dataclass(frozen=True)
class _Sample:
    """Rows, and for each group of them, the networks that did not train on it."""

    model: Model
    examples: Examples
    x: NDArray[Any]
    judges: list[tuple[list[nn.Layer], NDArray[np.bool_]]]

    def predicted(self, x: NDArray[Any]) -> Floats:
        total, votes = np.zeros((len(x), len(self.model.naive))), np.zeros((len(x), 1))
        for nets, mask in self.judges:
            rows = np.flatnonzero(mask[: len(x)])
            total[rows] += self.model.mean_over(nets, x[rows])
            votes[rows] += 1
        return total / votes

    def importance(self, encoder: TableEncoder) -> dict[str, float]:
        x, y = self.x[:_SHUFFLED_ROWS], self.examples.y[:_SHUFFLED_ROWS]
        order, owners = np.random.default_rng(0).permutation(len(x)), encoder.owners()

        def loss(shuffled: int) -> float:
            return self.model.target.scores(y, self.predicted(np.where(owners == shuffled, x[order], x)))["loss"]

        usual = loss(-1)
        return {encoder.columns[owner].name: loss(owner) - usual for owner in np.unique(owners)}


def write_report(
    model: Model,
    path: str | Path,
    examples: Examples | None = None,
    held_out: list[NDArray[np.bool_]] | None = None,
    command: str | None = None,
) -> None:
    """`examples` are test rows; or with `held_out`, the training rows and each member's share of them."""
    s, history, count = model.settings, model.history, len(model.members)
    name = model.source.column.name if model.source else "the target"
    page = Page(
        title=f"A model of {name}" if model.source else f"A {model.target.task} model",
        summary=f"{model.target.task.capitalize()}; the {s.recipe} recipe; {count} network{'s' * (count > 1)}; "
        f"{history[-1]['epoch']} epochs on the {history.engine} engine. Lamella {__version__}.",
        results=_results(model, None if held_out is not None else examples),
        results_note="The baseline ignores every column, and always predicts the training rows' average. "
        "Validation rows were held out of training, but may have chosen when it stopped.",
        findings=history.diagnose("command" if command else "estimator"),
        network=model.members[0].net.summary(model.encoder.row_shape),
        repeat=command or _constructor(model),
        settings=Grid(("Setting", "Value"), [(f.name, getattr(s, f.name)) for f in fields(s)]),
    )
    over = " The curves are means over the networks." if count > 1 else ""
    units = "" if isinstance(model.target, Classes) else " The target is standardised here."
    curves = "Validation loss that rises while training loss falls is overfitting." + units + over
    page.learning.append(Plot("Learning curves", curves, lambda ax: plots.learning_curves(ax, history)))
    if history.start:
        flow = "Sizes that differ a thousandfold between layers mean vanishing or exploding gradients."
        page.learning.append(Plot("Gradient flow", flow, lambda ax: plots.gradient_flow(ax, history)))
    if isinstance(model.encoder, TableEncoder):
        rows = [(c.name, c.kind, f"{c.missing:,}", c.note) for c in model.encoder.columns[:1000]]
        page.columns = Grid(("Column", "Kind", "Missing", "Note"), rows)
    if examples is not None and (held_out is None or any(mask.any() for mask in held_out)):
        _add_predictions(page, model, examples, held_out)
    content = page.html().encode(errors="replace")
    with writing(path, PAGE) as file:
        file.write(content)


def _results(model: Model, test: Examples | None) -> Grid:
    parts = {"Test": model.evaluate(test.X, test.y)} if test else {}
    if model.validation and model.baseline:
        parts["Validation"] = model.validation, model.baseline
    rows = [
        (
            f"{part} {SCORE_NAMES[key]}",
            *(f"{side[key]:.1%}" if key == "accuracy" else f"{side[key]:.4g}" for side in pair),
        )
        for part, pair in parts.items()
        for key in (("accuracy", "auc", "loss") if isinstance(model.target, Classes) else ("r2", "rmse"))
        if key in pair[0]
    ]
    return Grid(
        ("", "Model", "Baseline"),
        rows or [("Training loss (no rows were held out)", f"{model.history[-1]['loss']:.4g}", "")],
    )


def _constructor(model: Model) -> str:
    usual = Options()._values()
    given = {k: v for k, v in model.options._values().items() if not same(v, usual[k])}
    arguments = ", ".join(f"{name}={value!r}" for name, value in (given | {"random_state": model.seed}).items())
    return f"lamella.MLP{'Classifier' if isinstance(model.target, Classes) else 'Regressor'}({arguments}).fit(X, y)"


def _add_predictions(page: Page, model: Model, examples: Examples, held_out: list[NDArray[np.bool_]] | None) -> None:
    usable = np.flatnonzero(np.any(held_out, axis=0)) if held_out else np.arange(len(examples.y))
    limit = max(100, _SHOWN_VALUES // int(np.prod(model.encoder.row_shape)))
    rows = np.random.default_rng(0).permutation(usable)[: min(limit, 20_000)]
    examples, nets = examples.take(rows), [member.net for member in model.members]
    judges: Any = (
        [([n], mask[rows]) for n, mask in zip(nets, held_out, strict=True)] if held_out else [(nets, rows >= 0)]
    )
    sample = _Sample(model, examples, model.encoder.transform(examples.X, quiet=True), judges)
    target, predicted = model.target, sample.predicted(sample.x)
    page.predictions_note = f"On {len(rows):,} {'validation' if held_out else 'test'} rows."
    actual, decided = examples.y, target.decide(predicted)

    def add(title: str, caption: str, function: Any, *arguments: Any) -> None:
        page.predictions.append(Plot(title, caption, lambda ax: function(ax, *arguments)))

    if isinstance(target, Classes):
        codes, trust = (target.codes(actual), "On the dotted line, a probability of 80% comes true 80% of the time.")
        if target.multilabel:
            badness = np.abs(predicted - codes).sum(axis=1)
        else:
            badness = (predicted.argmax(axis=1) != codes) * (1 - predicted[np.arange(len(codes)), codes])
            shading = "Counts of rows, shaded by their share of the actual class."
            add("Confusion matrix", shading, plots.confusion_matrix, target.labels[codes], decided)
        if target.task == "multiclass":
            add(
                "Calibration",
                f"For the likeliest class. {trust}",
                plots.calibration,
                predicted.max(axis=1),
                badness == 0,
            )
        else:
            add("Calibration", trust, plots.calibration, predicted if target.multilabel else predicted[:, 1], codes)
    else:
        values = target.matrix(actual)
        badness = (np.abs(values - predicted) * target.moments.factor).sum(axis=1)
        for output in range(min(target.outputs, 4)):
            title = "Residuals" + f" of output {output + 1}" * (target.outputs > 1)
            add(
                title,
                "A level band is what noise looks like.",
                plots.residuals,
                values[:, output],
                predicted[:, output],
            )
    worst = [row for row in np.argsort(-badness, kind="stable")[:_MISTAKES] if badness[row] > 0]
    if not isinstance(model.encoder, TableEncoder):
        captions = [f"{_shown(actual[row])} → {_shown(decided[row])}" for row in worst]
        if worst:
            add(
                "Worst mistakes",
                "Actual → predicted.",
                functools.partial(plots.images, across=4),
                sample.x[worst],
                captions,
            )
        return
    ranking = sample.importance(model.encoder) if len(model.encoder.columns) <= _MOST_SHUFFLED else {}
    if ranking:
        add(
            "Column importance", "Columns that say the same thing can each look unimportant.", plots.importance, ranking
        )
    assert isinstance(examples.X, Table)
    table, names = examples.X.take(worst), [column.name for column in model.encoder.columns]
    shown = sorted(ranking, key=lambda name: -ranking[name])[:6] or names[:6]
    positions = model.encoder.positions_in(table)
    shown = [name for name in shown if name in positions]
    cells = [as_text(table.column(positions[name])).cells() for name in shown]
    sure = [f" ({predicted[row].max():.0%})" if target.task in ("binary", "multiclass") else "" for row in worst]
    lines = [
        (_shown(actual[row]), _shown(decided[row]) + sure[i], *(_shown(column[i]) for column in cells))
        for i, row in enumerate(worst)
    ]
    page.mistakes = Grid(("Actual", "Predicted", *map(shortened, shown)), lines) if worst else None


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return shortened(" ".join(map(_shown, value)))
    return f"{value:.6g}" if isinstance(value, float) else shortened(value).removesuffix("T00:00:00.000000")
