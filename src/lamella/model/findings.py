"""What a model's scores say of it, in words: which score applies when, and what the test rows add to the findings."""

from lamella.diagnosis import Finding
from lamella.diagnosis.finding import Spelling
from lamella.model.heads.head import Scores
from lamella.model.model import Model

VALIDATIONS = {  # Each has a title, and says when it is the one to expect.
    "random": ("Validation", "rows like the training rows, from the same period and the same sources"),
    "later": ("Validation on later rows", "rows dated after the training rows, as in a forecast"),
    "new_groups": ("Validation on new groups", "customers, patients or other groups that training never saw"),
}
_WORSE = 1.5  # A test loss of so many times the validation loss is no mere bad luck.
_FEWEST_ROWS = 100


def findings_of(
    model: Model, test: tuple[Scores, Scores] | None, rows: int, spelling: Spelling | None = None
) -> list[Finding]:
    """`test` has the model's and the baseline's scores on so many test rows."""
    findings = model.training.history.diagnose(spelling)
    parts = {"test": test} if test else {}
    parts |= {
        VALIDATIONS[name][0].lower(): (v.scores, v.baseline)
        for name, v in model.evaluation.validations.items()
        if name != "random"
    }
    is_known = any(finding.kind == "no_better_than_baseline" for finding in findings)
    for part, (scores, baseline) in parts.items():
        if scores["loss"] > baseline["loss"] and not is_known:
            evidence = (
                f"In the {part}, the loss is {scores['loss']:.3g}, and a constant guess gives {baseline['loss']:.3g}."
            )
            advice = "What was learned does not carry over to such rows. Look for columns that would."
            findings.append(Finding("no_better_than_baseline", evidence, advice, {}))
            is_known = True
    expected = model.evaluation.worst
    if test and expected and rows >= _FEWEST_ROWS:
        (scores, baseline) = test
        loss = expected.scores["loss"]
        if scores["loss"] > _WORSE * loss + 0.03 * baseline["loss"]:
            evidence = f"The test loss is {scores['loss']:.3g}, where the validation loss was {loss:.3g}."
            advice = "Trust the test. Its rows may be later or from another source, or a column may leak the target."
            findings.append(Finding("worse_on_test_rows", evidence, advice, {}))
    return findings
