"""For two classes: what comes of drawing the line at each probability, on the held-out rows."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from lamella import schema
from lamella.hints import Floats
from lamella.model.heads.binary import RARE, precision_and_recall

_THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.1)
_SHARES = (0.002, 0.01, 0.05, 0.2)  # Thresholds that flag these shares of the rows are added for a rare class.


@dataclass(frozen=True)
class Decisions:
    """A threshold is always on the second class's probability. A row at it or above gets that class."""

    HEADER: ClassVar = ("Threshold", "Flagged", "Precision", "Recall", "Lift")

    sought: int  # The class that is flagged: the second, unless the first is rare.
    rate: float  # its share of the rows
    thresholds: Floats
    flagged: Floats  # the share of the rows
    precision: Floats
    recall: Floats

    @classmethod
    def of(cls, is_second: Floats, predicted: Floats, weight: Floats) -> Self | None:
        sought = int(np.average(is_second, weights=weight) < 1 - RARE)
        is_sought = is_second == sought
        if not is_sought.any():
            return None
        score = predicted[:, sought]
        cuts = set(_THRESHOLDS)
        rate = float(np.average(is_sought, weights=weight))
        if rate < RARE:
            highest = np.quantile(score, 1 - np.array(_SHARES), weights=weight, method="inverted_cdf")
            cuts |= {float(f"{cut:.2g}") for cut in highest}
        precision, recall, scores = precision_and_recall(is_sought, score, weight)
        lines = [(cut, int((scores >= cut).sum()) - 1) for cut in sorted(cuts, reverse=True) if 0 < cut <= scores[0]]
        found = np.array([cut for cut, _ in lines])
        places = np.array([place for _, place in lines], np.intp)
        flagged = np.array([np.average(score >= cut, weights=weight) for cut in found])
        thresholds = found if sought else np.round(1 - found, 12)
        return cls(sought, rate, thresholds, flagged, precision[places], recall[places])

    def table(self) -> dict[str, Floats]:
        columns = {"threshold": self.thresholds, "flagged": self.flagged, "precision": self.precision}
        return columns | {"recall": self.recall, "lift": self.precision / self.rate}

    def lines(self) -> list[tuple[str, ...]]:
        rows = zip(*self.table().values(), strict=True)
        return [(f"{cut:g}", *(f"{share:.1%}" for share in shares), f"{lift:.1f}") for cut, *shares, lift in rows]

    def caption(self, labels: list[object]) -> str:
        side = "is at least" if self.sought else "is below"
        return (
            f"A held-out row is flagged as {labels[self.sought]!r} if its probability of {labels[1]!r} {side} the "
            "threshold. Precision is the share of the flagged rows that are right, recall is the share of such rows "
            "that are found, and lift is the precision over that of a random pick."
        )

    def why_none_is_flagged(self, label: object) -> str | None:
        """If the usual line at 0.5 would miss nearly all of a rare class: what to say of that."""
        usual = self.recall[self.thresholds == 0.5]
        if self.rate >= RARE or not len(self.recall) or (len(usual) and usual[0] > 0.05):
            return None
        best = int(np.argmax(self.precision * self.recall / (self.precision + self.recall + 1e-300)))
        return (
            f"No row is predicted as {label!r}. Only {self.rate:.1%} of the training rows were, so hardly any row "
            "is more "
            f"likely to be than not. On held-out rows, a threshold of {self.thresholds[best]:g} found "
            f"{self.recall[best]:.0%} of them, and was right {self.precision[best]:.0%} of the time."
        )


DECISIONS = schema.record(
    Decisions,
    {
        "sought": schema.WHOLE,
        "rate": schema.NUMBER,
        **dict.fromkeys(("thresholds", "flagged", "precision", "recall"), schema.ARRAY),
    },
)
