"""The sentences that open a report: what is predicted, from which rows, how it was validated, and how well it does."""

from collections import Counter

from lamella.model.evaluation import Validation
from lamella.model.findings import VALIDATIONS, Checked
from lamella.model.heads.head import Scores
from lamella.model.model import Model
from lamella.model.specialists import Setting
from lamella.report.page import Grid
from lamella.report.style import shortened, shown_number
from lamella.table.cells import label

_LISTED = 6  # classes or columns
_KINDS = {"numeric": "of numbers", "date": "of dates", "category": "of categories", "text": "of free text"}
_GIVEN = {
    "test": ("Test", "the test rows"),
    "training": ("Training rows", "rows that it was trained on, which is no test"),
    "given": ("Given rows", "the given rows, of which some may have been trained on"),
}


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(repr(shortened(name)) for name in names[:_LISTED]) + more


def title_of(model: Model) -> str:
    target, data = model.provenance.target, model.provenance.data
    what = f"A model of {target}" if target else f"A {model.head.task} model"
    return f"{what}, from {data}" if data else what


def _what(model: Model) -> str:
    head = model.head
    target = repr(model.provenance.target) if model.provenance.target else "the target"
    if head.task == "multilabel":
        what = f"which of {head.width} labels a row has"
    elif head.classifies:
        what = f"{target} as one of {_some([label(each) for each in head.labels.tolist()])}"
    else:
        aims = {"quantile": f"{model.recipe.quantile:g} quantile", "absolute_error": "median", "huber": "typical value"}
        outputs = f" for each of {head.width} outputs" if head.width > 1 else ""
        what = f"the {aims.get(model.recipe.loss or '', 'mean')} of {target}{outputs}"
    kinds = Counter(
        _KINDS.get(column.kind, column.kind) for column in model.encoder.columns if column.kind != "ignored"
    )
    counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    inputs = f"{kinds.total():,} column{'s' * (kinds.total() > 1)} ({counts})" if kinds else ""
    left_out = [column.name for column in model.encoder.columns if column.kind == "ignored"]
    sentence = f"It predicts {what}, from {inputs or f'{model.encoder.column_count:,} values a row'}."
    return f"{sentence} It leaves out {_some(left_out)}." if left_out else sentence


def _rows(model: Model) -> str:
    facts = model.provenance
    if not facts.rows:
        return "Its file does not say which rows it was trained on."
    period = f", dated from {facts.period}" if facts.period else ""
    further = ", and then further" if model.training.split is None else ""
    sentences = [f"It was trained on {facts.rows:,} rows{period}{further}."]
    if facts.copies:
        sentences.append(f"Copies of other rows, which were held out with them, make {facts.copies:,} of those.")
    if facts.weights:
        sentences.append(f"The rows were weighted by {facts.weights!r}, which counts in every validation figure.")
    if model.evaluation.class_weights is not None:
        sentences.append("Class weights count in the log loss, and in no other figure.")
    return " ".join(sentences)


def _method(setting: Setting, validation: Validation) -> str:
    if not validation.column:
        how = "networks that had not trained on them" + (", nor on their groups" if setting == "new_groups" else "")
    elif setting == "later":
        how = f"smaller models that had seen only earlier rows, by {validation.column!r}"
    else:
        how = f"smaller models that had seen no row with the same {validation.column!r}"
    return f"{VALIDATIONS[setting][0]}: {validation.rows:,} rows were predicted by {how}."


def facts_of(model: Model) -> list[str]:
    methods = [_method(*item) for item in model.evaluation.validations.items()]
    return [_what(model), _rows(model), " ".join(methods) or "No rows were held out, so it has not been validated."]


def _verdict(model: Model, which: str, scores: Scores, baseline: Scores) -> str:
    key, name = next(iter(model.head.shown_scores.items()))
    if "average_precision" in scores:  # Nearly any model is accurate where a class is rare.
        key, name = "auc", "AUC"
    ours, theirs = (shown_number(side[key], key) for side in (scores, baseline))
    wording = {"accuracy": f"it is right {ours} of the time", "rmse": f"its root mean squared error (RMSE) is {ours}"}
    return f"For {which}, {wording.get(key, f'its {name} is {ours}')}, against {theirs} for a constant guess."


def verdicts_of(model: Model, checked: Checked | None) -> list[str]:
    verdicts = []
    if checked:
        which = f"{_GIVEN[checked.origin][1]} ({len(checked.predicted):,} rows)"
        verdicts.append(_verdict(model, which, checked.scores, checked.baseline))
    for setting, validation in model.evaluation.validations.items():
        which = VALIDATIONS[setting][1]
        if setting == "new_groups" and validation.column:
            which = f"a {validation.column!r} that training never saw"
        verdict = _verdict(model, which, validation.scores, validation.baseline)
        if validation.naive:
            verdict += (
                f" Repeating {validation.naive} gives an RMSE of {shown_number(validation.scores['naive_rmse'])}."
            )
        verdicts.append(verdict)
    return verdicts


def results_of(model: Model, checked: Checked | None) -> Grid:
    parts = [(_GIVEN[checked.origin][0], checked.scores, checked.baseline)] if checked else []
    parts += [(VALIDATIONS[name][0], each.scores, each.baseline) for name, each in model.evaluation.validations.items()]
    names = model.head.shown_scores
    if model.head.task == "binary":
        rare = shortened(label(model.head.labels[model.evaluation.focus]))
        names = names | {"average_precision": f"average precision for {rare!r}"}
    rows = [
        (f"{title}: {name}", *(shown_number(side[key], key) for side in (scores, baseline)))
        for title, scores, baseline in parts
        for key, name in names.items()
        if key in scores
    ]
    unscored = [("Training loss (no rows were held out)", f"{model.training.history[-1]['loss']:.4g}", "")]
    return Grid(("", "Model", "Baseline"), rows or unscored)
