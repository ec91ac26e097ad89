"""The record of held-out rows, from which every figure is computed. It is never stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lamella.ensemble.inputs.fingerprints import Numbers
from lamella.ensemble.rows import Rows
from lamella.hints import Floats
from lamella.model.heads.head import Head, Targets


@dataclass(frozen=True)
class HeldOut:
    """Some rows, each with a prediction by networks that had not trained on it."""

    rows: Rows  # They are among these.
    places: Numbers
    predicted: Floats
    widening: Floats  # (places, 1): how many times wider their intervals would be for lying outside the training range

    @classmethod
    def inside(cls, rows: Rows, places: Numbers, predicted: Floats) -> Self:
        """For rows that lay among the training rows."""
        return cls(rows, places, predicted, np.ones((len(places), 1)))

    @classmethod
    def joined(cls, records: Sequence[Self]) -> Self:
        """A row that several records hold gets the mean of their predictions."""
        places = np.unique(np.concatenate([record.places for record in records]))
        total = np.zeros((len(places), records[0].predicted.shape[1] + 1))
        votes = np.zeros((len(places), 1))
        for record in records:
            at = np.searchsorted(places, record.places)
            total[at] += np.hstack([record.predicted, record.widening])
            votes[at] += 1
        mean = total / votes
        return cls(records[0].rows, places, mean[:, :-1], mean[:, -1:])

    def take(self, chosen: Numbers) -> Self:
        return type(self)(self.rows, self.places[chosen], self.predicted[chosen], self.widening[chosen])

    @property
    def y(self) -> Targets:
        return self.rows.y[self.places]

    @property
    def weight(self) -> Floats:
        return self.rows.weight[self.places]

    def loss(self, head: Head) -> float:
        """With the class weights, as in training."""
        weight = self.rows.loss_weight[self.places]
        return head.mean_loss(self.y, self.predicted, weight if weight.any() else self.weight)

    def for_given_rows(self) -> Floats:
        """The predictions in the places of the rows as the user gave them, with NaN where there is none."""
        predicted = np.full((len(self.rows) + 1, self.predicted.shape[1]), np.nan)
        predicted[self.places] = self.predicted
        return predicted[self.rows.places]
