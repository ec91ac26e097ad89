"""What a model's scores say of it, in words: which score applies when, and what is wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from lamella.diagnosis import Finding
from lamella.diagnosis.finding import Spelling
from lamella.hints import Floats
from lamella.model.heads.head import Scores
from lamella.model.model import Model
from lamella.model.reliability import Miscalibration

Origin = Literal["test", "training", "given"]  # The last is for rows of which some may have been trained on.

VALIDATIONS = {  # Each has a title, and says when it is the one to expect.
    "random": ("Validation", "rows like the training rows, from the same period and the same sources"),
    "later": ("Validation on later rows", "rows dated after the training rows, as in a forecast"),
    "new_groups": ("Validation on new groups", "customers, patients or other groups that training never saw"),
}
_WORSE = 1.5  # A test loss of so many times the validation loss is no mere bad luck.
_FEWEST_ROWS = 100
_NAIVE_MARGIN = 1.02


@dataclass(frozen=True)
class Checked:
    """How a model did on rows that a user gave it afterwards."""

    origin: Origin
    is_whole: bool  # They are the very rows of its training, in their order.
    predicted: Floats
    scores: Scores
    baseline: Scores
    miscalibration: Miscalibration | None
    drift: list[Finding]


def _learns_what_is_left(model: Model) -> bool:
    """Beside a trend, the networks may rightly have nothing to learn. So their history cannot judge the model."""
    trend = model.predictor.trend
    return trend is not None and not trend.outer.all()


def _against_the_baseline(model: Model, test: Checked | None) -> Iterator[Finding]:
    parts = {f"On the {test.origin} rows": (test.scores, test.baseline)} if test else {}
    for name, validation in model.evaluation.validations.items():
        if name != "random" or _learns_what_is_left(model):
            parts[f"In the {VALIDATIONS[name][0].lower()}"] = validation.scores, validation.baseline
    for part, (scores, baseline) in parts.items():
        if scores["loss"] > baseline["loss"]:
            evidence = f"{part}, the loss is {scores['loss']:.3g}, and a constant guess gives {baseline['loss']:.3g}."
            advice = "What was learned does not carry over to such rows. Look for columns that would."
            yield Finding("no_better_than_baseline", evidence, advice, {})
            return


def _against_the_naive_forecast(model: Model) -> Iterator[Finding]:
    later = model.evaluation.validations.get("later")
    aims_at_the_middle = model.recipe.loss != "quantile"
    if (
        later
        and later.naive
        and aims_at_the_middle
        and later.scores["rmse"] > _NAIVE_MARGIN * later.scores["naive_rmse"]
    ):
        evidence = (
            f"On later rows, the RMSE is {later.scores['rmse']:.4g}. Simply repeating {later.naive} gives "
            f"{later.scores['naive_rmse']:.4g}."
        )
        advice = (
            "Add a column with that value as it will be known when you forecast, or predict the change from it. "
            "Until then, use the naive forecast."
        )
        yield Finding("worse_than_naive_forecast", evidence, advice, {})


def _over_time(model: Model) -> Iterator[Finding]:
    later = model.evaluation.validations.get("later")
    if later and later.worsening > 1:
        evidence = (
            f"The errors on later rows grew about {later.worsening:.1f} times from each origin to the next. "
            "The score shown is the latest one's, and the next may be worse again."
        )
        advice = "Train again often. If the target grows by a factor, predict its logarithm."
        yield Finding("errors_grow_with_time", evidence, advice, {})


def _against_the_validation(model: Model, test: Checked | None) -> Iterator[Finding]:
    expected = model.evaluation.worst
    if test and expected and len(test.predicted) >= _FEWEST_ROWS:
        loss = expected.scores["loss"]
        if test.scores["loss"] > _WORSE * loss + 0.03 * test.baseline["loss"]:
            evidence = (
                f"On the {test.origin} rows the loss is {test.scores['loss']:.3g}, and in validation it was {loss:.3g}."
            )
            advice = "Trust these rows. They may be later or from another source, or a column may leak the target."
            yield Finding("worse_on_test_rows", evidence, advice, {})


def _calibration(model: Model, test: Checked | None) -> Iterator[Finding]:
    gap = (test and test.miscalibration) or model.evaluation.miscalibration
    if gap is None:
        return
    rows = f"the {test.origin} rows" if test and test.miscalibration else "held-out rows"
    what = {"multiclass": "the likeliest class", "multilabel": "a label"}.get(model.head.task)
    what = what or repr(model.head.labels.tolist()[model.evaluation.focus])
    evidence = (
        f"On {rows}, a probability of about {gap.claimed:.0%} for {what} came true {gap.observed:.0%} of the time."
    )
    advice = "Use the probabilities to rank rows, and not as chances. To mend them, train on more rows like these."
    if model.evaluation.class_weights is not None:
        advice = (
            "Class weights shift the probabilities on purpose. For true chances, leave them out and set a threshold."
        )
    yield Finding("miscalibrated", evidence, advice, {})


def findings_of(model: Model, checked: Checked | None = None, spelling: Spelling | None = None) -> list[Finding]:
    """Causes come before their effects."""
    findings = model.training.history.diagnose(spelling) + (checked.drift if checked else [])
    if _learns_what_is_left(model):
        findings = [each for each in findings if each.kind not in ("no_better_than_baseline", "underfitting")]
    if all(finding.kind != "no_better_than_baseline" for finding in findings):
        findings += _against_the_baseline(model, checked)
    findings += _against_the_naive_forecast(model)
    findings += _over_time(model)
    findings += _against_the_validation(model, checked)
    # Networks are too sure of their own training rows, which says nothing of new ones.
    return [*findings, *_calibration(model, checked if checked and checked.origin != "training" else None)]
