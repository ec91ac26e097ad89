"""A bag after training: its members, and their predictions for the rows that they held out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lamella.engines import Arrays
from lamella.ensemble.members import Trained
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.validation.held_out import HeldOut
from lamella.hints import Floats
from lamella.model.member import Member
from lamella.model.predictor import Predictor
from lamella.model.specialists import blinded
from lamella.training import History


@dataclass(frozen=True)
class TrainedBag:
    members: list[Member]
    folds: list[int]  # the one that each member held out
    data: Prepared
    history: History  # the mean over the members
    epochs: int  # of the first
    held_out: HeldOut | None

    @classmethod
    def of(cls, predictor: Predictor, data: Prepared, trained: list[Trained]) -> Self:
        records = []
        folds = [number % len(data.folds.masks) for number in range(len(trained))]
        for fold, each in zip(folds, trained, strict=True):
            if (watched := data.watched_by(fold)) is not None and each.outputs is not None:
                records.append(data.held_out(predictor, watched.subset.numbers, each.outputs))
        members = [each.member for each in trained]
        history = History.mean([each.history for each in trained])
        held_out = HeldOut.joined(records) if records else None
        return cls(members, folds, data, history, len(trained[0].history), held_out)

    def answers(self, predictor: Predictor, scaled: Arrays) -> Floats:
        """Its blended answers for some scaled rows, before any trend. A few rows do not repay compiling."""
        encoder = predictor.encoder
        inputs = encoder.inputs({name: part.astype(np.float32) for name, part in scaled.items()}, encoder.constants)
        outputs = [member.net(blinded(inputs, self.data.hidden)).astype(np.float64) for member in self.members]
        return predictor.head.blend(outputs, [member.weight for member in self.members])
