"""What a model's report says."""

from dataclasses import asdict
from pathlib import Path

from lamella.diagnosis.finding import Spelling
from lamella.ensemble.inputs.examples import Examples
from lamella.formats.atomic import writing
from lamella.formats.kinds import PAGE
from lamella.hints import Keywords
from lamella.model.findings import VALIDATIONS, Checked, findings_of
from lamella.model.model import Model
from lamella.nn.inputs import each_input
from lamella.recipes.options import Options, option_values, same
from lamella.report import plots
from lamella.report.drivers import add_drivers
from lamella.report.failures import add_failures
from lamella.report.page import Grid, Page, Plot
from lamella.report.predictions import prediction_plots
from lamella.report.rows import scored_rows
from lamella.report.summary import facts_of, results_of, title_of, verdicts_of
from lamella.version import __version__

_SCORED = "The baseline is one constant guess, learned from the training rows."
_UNSCORED = "There were no rows to score it on, so nothing here shows how it does on new ones."


def write_report(
    model: Model,
    path: str | Path,
    given: Examples | None = None,
    checked: Checked | None = None,
    validation: Examples | None = None,
    spelling: Spelling | None = None,
    command: str | None = None,
) -> None:
    """With no `given` rows, it looks at `validation`: the rows that the model's held-out predictions are of."""
    history = model.training.history
    count = len(model.predictor.members)
    task = model.head.task
    verdicts = verdicts_of(model, checked)
    page = Page(
        title=title_of(model),
        summary=f"{task.capitalize()}; the {model.recipe.name} recipe; {count} network{'s' * (count > 1)}; "
        f"{history[-1]['epoch']} epochs on the {history.engine} engine. Lamella {__version__}.",
        facts=facts_of(model),
        verdicts=verdicts,
        results=results_of(model, checked),
        results_note=_SCORED if verdicts else _UNSCORED,
        findings=findings_of(model, checked, spelling),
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
    scored = scored_rows(model, given, checked, validation)
    add_drivers(page, model, scored)
    if scored is not None:
        sample = f"a sample of {len(scored.numbers):,} of the " if len(scored.numbers) < scored.total else ""
        page.rows_note = f"On {sample}{scored.total:,} {scored.part}. They are numbered from 1."
        page.predictions = prediction_plots(model, scored)
        add_failures(page, model, scored)
    content = page.html().encode(errors="replace")
    with writing(path, PAGE) as file:
        file.write(content)


def _settings(recipe: Keywords, prefix: str = "") -> list[tuple[str, object]]:
    rows: list[tuple[str, object]] = []
    for name, value in recipe.items():
        rows += _settings(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
    return rows


def _add_decisions(page: Page, model: Model) -> None:
    decisions = model.evaluation.decisions
    if decisions is not None and len(decisions.thresholds):
        page.decisions = Grid(decisions.HEADER, decisions.lines())
        page.decisions_note = decisions.caption(model.head.labels.tolist())
        validations = model.evaluation.validations
        if len(validations) > 1:
            worst = next(name for name, each in validations.items() if each is model.evaluation.worst)
            page.decisions_note += f" These figures are for {VALIDATIONS[worst][1]}."


def _constructor(model: Model) -> str:
    usual = option_values(Options())
    given = {
        name: value for name, value in option_values(model.training.options).items() if not same(value, usual[name])
    }
    arguments = ", ".join(
        f"{name}={value!r}" for name, value in (given | {"random_state": model.training.seed}).items()
    )
    return f"lamella.MLP{'Classifier' if model.head.classifies else 'Regressor'}({arguments}).fit(X, y)"
