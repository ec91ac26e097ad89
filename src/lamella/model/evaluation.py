"""What a model's held-out rows showed. Every figure that a user sees of them is here."""

from dataclasses import dataclass, field

import numpy as np

from lamella.features.checks.profile import Profile
from lamella.hints import Floats
from lamella.model.conformal import Spread
from lamella.model.heads.binary import RARE
from lamella.model.heads.head import Head, Scores, Targets, Weights
from lamella.model.reliability import Miscalibration
from lamella.model.specialists import Setting
from lamella.model.thresholds import Decisions


@dataclass(frozen=True)
class Validation:
    """How the model did on the rows that were held out in one setting."""

    rows: int
    scores: Scores
    baseline: Scores  # those of the constant prediction
    column: str = ""  # the date or the subject that set these rows apart
    naive: str = ""  # For a forecast, the rule in words that gave the score "naive_rmse".
    worsening: float = 1.0  # how many times larger a forecast's errors grew from each origin to the next, if steadily


@dataclass(frozen=True)
class OutOfBag:
    """A held-out prediction for each row as it was given, or NaN. It tells of single rows, so nothing stores it."""

    predicted: Floats
    is_for_training_rows: bool  # Otherwise, it is for the validation rows that were given apart.


@dataclass(frozen=True)
class Evaluation:
    constant_prediction: Floats  # It looks at no column, and is the baseline.
    class_weights: Floats | None = None
    validations: dict[Setting, Validation] = field(default_factory=dict)
    spread: Spread | None = None
    decisions: Decisions | None = None
    miscalibration: Miscalibration | None = None
    profiles: list[Profile] = field(default_factory=list)
    out_of_bag: OutOfBag | None = None

    @property
    def focus(self) -> int:
        """Of two classes, the one that thresholds and effects are for: the second, unless the first is rare."""
        return self.decisions.sought if self.decisions else int(self.constant_prediction[0] >= RARE)

    def costs(self, head: Head, y: Targets, weight: Floats) -> Floats:
        """The rows' weights in the loss. If all their classes weigh nothing, class weights are left out."""
        costs = weight if self.class_weights is None else weight * self.class_weights[head.classes_of(y)]
        return costs if costs.any() else weight

    def scores(self, head: Head, y: Targets, predicted: Floats, weight: Weights = None) -> tuple[Scores, Scores]:
        """Of these predictions, and of the constant one. Class weights count in the loss alone."""
        if not len(y):
            raise ValueError("There are no rows to score.")
        constant = np.broadcast_to(self.constant_prediction, predicted.shape)
        scores, baseline = (head.scores(y, each, weight) for each in (predicted, constant))
        if self.class_weights is not None:
            costs = self.costs(head, y, np.ones(len(y)) if weight is None else weight)
            cheapest = constant * self.class_weights / (self.constant_prediction @ self.class_weights)
            for found, each in ((scores, predicted), (baseline, cheapest)):
                found["loss"] = head.mean_loss(y, each, costs)
        return scores, baseline

    @property
    def worst(self) -> Validation | None:
        return max(self.validations.values(), key=lambda validation: validation.scores["loss"], default=None)
