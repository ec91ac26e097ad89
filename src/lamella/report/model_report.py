"""What a model's report says."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from lamella.diagnosis import Finding
from lamella.ensemble.examples import Examples
from lamella.ensemble.folds import Masks
from lamella.formats.atomic import writing
from lamella.formats.kinds import PAGE
from lamella.model.model import Model
from lamella.nn.inputs import each_input
from lamella.recipes.options import Options, option_values, same
from lamella.report import plots
from lamella.report.page import Grid, Page, Plot
from lamella.report.predictions import add_predictions
from lamella.version import __version__


def write_report(
    model: Model,
    path: str | Path,
    findings: list[Finding],
    examples: Examples | None = None,
    held_out: Masks | None = None,
    command: str | None = None,
) -> None:
    """`examples` are test rows; or with `held_out`, the training rows and each member's share of them."""
    history = model.history
    count = len(model.members)
    task = model.head.task
    page = Page(
        title=f"A model of {model.source.name}" if model.source else f"A {task} model",
        summary=f"{task.capitalize()}; the {model.recipe.name} recipe; {count} network{'s' * (count > 1)}; "
        f"{history[-1]['epoch']} epochs on the {history.engine} engine. Lamella {__version__}.",
        results=_results(model, None if held_out is not None else examples),
        results_note="The baseline ignores every column, and always predicts the training rows' average. "
        "Validation rows were held out of training, but may have chosen when it stopped.",
        findings=findings,
        network=model.members[0].net.summary(each_input(lambda part: part.shape[1:], model.encoder.example())),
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
    if examples is not None and (held_out is None or any(mask.any() for mask in held_out)):
        add_predictions(page, model, examples, held_out)
    content = page.html().encode(errors="replace")
    with writing(path, PAGE) as file:
        file.write(content)


def _settings(recipe: dict[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    rows = []
    for name, value in recipe.items():
        rows += _settings(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
    return rows


def _results(model: Model, test: Examples | None) -> Grid:
    parts = {"Test": model.evaluate(test.X, test.y)} if test else {}
    if model.validation:
        parts["Validation"] = model.validation.scores, model.validation.baseline
    rows = [
        (f"{part} {name}", *(f"{side[key]:.1%}" if key == "accuracy" else f"{side[key]:.4g}" for side in pair))
        for part, pair in parts.items()
        for key, name in model.head.shown_scores.items()
        if key in pair[0]
    ]
    unscored = [("Training loss (no rows were held out)", f"{model.history[-1]['loss']:.4g}", "")]
    return Grid(("", "Model", "Baseline"), rows or unscored)


def _constructor(model: Model) -> str:
    usual = option_values(Options())
    given = {name: value for name, value in option_values(model.options).items() if not same(value, usual[name])}
    arguments = ", ".join(f"{name}={value!r}" for name, value in (given | {"random_state": model.seed}).items())
    return f"lamella.MLP{'Classifier' if model.head.classifies else 'Regressor'}({arguments}).fit(X, y)"
