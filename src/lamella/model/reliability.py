"""Whether a classifier's probabilities come true."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lamella import schema
from lamella.features.checks.shares import BEYOND_CHANCE, NOTICEABLE, angle, worth
from lamella.hints import Floats
from lamella.model.heads.head import Head, Targets

_MOST_BINS = 10
_ROWS_A_BIN = 25
_FEWEST_POINTS = 0.03  # A gap in probability that is smaller matters to nobody.


def claims(head: Head, y: Targets, predicted: Floats, focus: int) -> tuple[Floats, Floats]:
    """(rows, claims) twice: the probabilities that are judged, and whether each thing then happened.

    They are those of the class in `focus` among two, of the likeliest among more, or of every label.
    """
    if head.task == "multilabel":
        return predicted, head.encode(y).astype(np.float64)
    chosen = np.full(len(y), focus) if head.task == "binary" else predicted.argmax(axis=1)
    return np.take_along_axis(predicted, chosen[:, None], axis=1), np.equal(np.asarray(head.classes_of(y)), chosen)[
        :, None
    ] * 1.0


def reliability(probability: Floats, happened: Floats, weight: Floats) -> Floats:
    """(3, bins), for bins of like probability: its mean, how often it came true, and the rows that it is worth."""
    bins = np.array_split(
        np.argsort(probability, kind="stable"), int(np.clip(len(weight) // _ROWS_A_BIN, 1, _MOST_BINS))
    )
    bins = [rows for rows in bins if weight[rows].any()]
    means = [[np.average(each[rows], weights=weight[rows]) for rows in bins] for each in (probability, happened)]
    return np.array([*means, [worth(weight[rows]) for rows in bins]])


@dataclass(frozen=True)
class Miscalibration:
    """The probability that is farthest from coming true."""

    claimed: float
    observed: float

    @classmethod
    def of(cls, head: Head, y: Targets, predicted: Floats, weight: Floats, focus: int) -> Self | None:
        """None unless the gap is wide, and beyond chance."""
        if not head.classifies:
            return None
        probability, happened = claims(head, y, predicted, focus)
        claimed, observed, rows = reliability(
            probability.ravel(), happened.ravel(), weight.repeat(probability.shape[1])
        )
        gaps = np.abs(angle(claimed, rows) - angle(observed, rows))
        gaps *= (gaps > np.maximum(NOTICEABLE, BEYOND_CHANCE / np.sqrt(rows))) & (
            np.abs(claimed - observed) > _FEWEST_POINTS
        )
        worst = int(gaps.argmax())
        return cls(float(claimed[worst]), float(observed[worst])) if gaps.any() else None


MISCALIBRATION = schema.record(Miscalibration, dict.fromkeys(("claimed", "observed"), schema.NUMBER))
