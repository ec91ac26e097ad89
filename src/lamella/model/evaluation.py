"""What a model's held-out rows showed. Every figure that a user sees of them is here."""

from dataclasses import dataclass, field

from lamella.model.conformal import Spread
from lamella.model.heads.head import Scores
from lamella.model.specialists import Setting
from lamella.model.thresholds import Decisions
from lamella.table.cells import Floats


@dataclass(frozen=True)
class Validation:
    """How the model did on the rows that were held out in one setting."""

    rows: int
    scores: Scores
    baseline: Scores  # those of the constant prediction
    column: str = ""  # the date or the subject that set these rows apart


@dataclass(frozen=True)
class OutOfBag:
    """A held-out prediction for each row as it was given, or NaN. It tells of single rows, so nothing stores it."""

    predicted: Floats
    is_for_training_rows: bool  # Otherwise, it is for the validation rows that were given apart.


@dataclass(frozen=True)
class Evaluation:
    constant_prediction: Floats  # It looks at no column, and is the baseline.
    validations: dict[Setting, Validation] = field(default_factory=dict)
    spread: Spread | None = None
    decisions: Decisions | None = None
    out_of_bag: OutOfBag | None = None

    @property
    def worst(self) -> Validation | None:
        return max(self.validations.values(), key=lambda validation: validation.scores["loss"], default=None)
