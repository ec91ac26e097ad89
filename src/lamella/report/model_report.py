"""What a model's report says."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from lamella.diagnosis.finding import Spelling
from lamella.ensemble.inputs.examples import Examples
from lamella.formats.atomic import writing
from lamella.formats.kinds import PAGE
from lamella.model.findings import VALIDATIONS, findings_of
from lamella.model.heads.head import Scores
from lamella.model.model import Model
from lamella.nn.inputs import each_input
from lamella.recipes.options import Options, option_values, same
from lamella.report import plots
from lamella.report.drivers import add_drivers
from lamella.report.failures import add_failures
from lamella.report.page import Grid, Page, Plot
from lamella.report.predictions import prediction_plots
from lamella.report.rows import scored_rows
from lamella.report.style import shown_number
from lamella.version import __version__

_SCORED = "The baseline is one constant guess. These rows were held out of training."
_UNSCORED = "There were no rows to score it on, so nothing here shows how it does on new ones."


def write_report(
    model: Model,
    path: str | Path,
    test: Examples | None = None,
    validation: Examples | None = None,
    spelling: Spelling | None = None,
    command: str | None = None,
) -> None:
    """With no `test` rows, it looks at `validation`: the rows that the model's held-out predictions are of."""
    history = model.training.history
    count = len(model.predictor.members)
    task = model.head.task
    tested = model.evaluate(test.X, test.y) if test else None
    findings = findings_of(model, tested, len(test.y) if test else 0, spelling)
    parts = [("Test", "the test rows", len(test.y), *tested)] if test and tested else []
    parts += [
        (*VALIDATIONS[name], part.rows, part.scores, part.baseline)
        for name, part in model.evaluation.validations.items()
    ]
    page = Page(
        title=f"A model of {model.source.name}" if model.source else f"A {task} model",
        summary=f"{task.capitalize()}; the {model.recipe.name} recipe; {count} network{'s' * (count > 1)}; "
        f"{history[-1]['epoch']} epochs on the {history.engine} engine. Lamella {__version__}.",
        verdicts=[_verdict(model, *part[1:]) for part in parts],
        results=_results(model, parts),
        results_note=_SCORED if parts else _UNSCORED,
        findings=findings,
        network=model.predictor.members[0].net.summary(
            each_input(lambda part: part.shape[1:], model.encoder.example())
        ),
        repeat=command or _constructor(model),
        settings=Grid(("Setting", "Value"), _settings(asdict(model.recipe))),
    )
    over = " The curves are means over the networks." if count > 1 else ""
    units = "" if model.head.classifies else " The target is standardised here."
    curves = "Validation loss that rises while training loss falls is overfitting." + units + over
    page.learning.append(Plot("Learning curves", curves, lambda ax: plots.learning_curves(ax, history)))
    if history.start:
        flow = "Sizes that differ a thousandfold between layers mean vanishing or exploding gradients."
        page.learning.append(Plot("Gradient flow", flow, lambda ax: plots.gradient_flow(ax, history)))
    if model.encoder.columns:
        rows = [(c.name, c.kind, f"{c.missing:,}", c.note) for c in model.encoder.columns[:1000]]
        page.columns = Grid(("Column", "Kind", "Missing", "Note"), rows)
    _add_decisions(page, model)
    scored = scored_rows(model, test, validation)
    add_drivers(page, model, scored)
    if scored is not None:
        page.rows_note = f"On {len(scored.numbers):,} {scored.part} rows, which are numbered from 1."
        page.predictions = prediction_plots(model.head, scored.examples.y, scored.predicted)
        add_failures(page, model, scored)
    content = page.html().encode(errors="replace")
    with writing(path, PAGE) as file:
        file.write(content)


def _settings(recipe: dict[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    rows = []
    for name, value in recipe.items():
        rows += _settings(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
    return rows


def _verdict(model: Model, which: str, rows: int, scores: Scores, baseline: Scores) -> str:
    key, name = next(iter(model.head.shown_scores.items()))
    if "average_precision" in scores:  # Nearly any model is accurate where a class is rare.
        key, name = "auc", "AUC"
    ours, theirs = (shown_number(side[key], key) for side in (scores, baseline))
    wording = {"accuracy": f"it is right {ours} of the time", "rmse": f"it is typically off by {ours}"}
    claim = wording.get(key, f"its {name} is {ours}")
    return f"For {which}, {claim}, against {theirs} for a constant guess ({rows:,} rows)."


def _results(model: Model, parts: list[tuple[str, str, int, Scores, Scores]]) -> Grid:
    rows = [
        (f"{title}: {name}", *(shown_number(side[key], key) for side in (scores, baseline)))
        for title, _, _, scores, baseline in parts
        for key, name in model.head.shown_scores.items()
        if key in scores
    ]
    unscored = [("Training loss (no rows were held out)", f"{model.training.history[-1]['loss']:.4g}", "")]
    return Grid(("", "Model", "Baseline"), rows or unscored)


def _add_decisions(page: Page, model: Model) -> None:
    decisions = model.evaluation.decisions
    if decisions is not None and len(decisions.thresholds):
        page.decisions = Grid(decisions.HEADER, decisions.lines())
        page.decisions_note = decisions.caption(model.head.labels.tolist())


def _constructor(model: Model) -> str:
    usual = option_values(Options())
    given = {
        name: value for name, value in option_values(model.training.options).items() if not same(value, usual[name])
    }
    arguments = ", ".join(
        f"{name}={value!r}" for name, value in (given | {"random_state": model.training.seed}).items()
    )
    return f"lamella.MLP{'Classifier' if model.head.classifies else 'Regressor'}({arguments}).fit(X, y)"
