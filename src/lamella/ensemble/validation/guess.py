"""A guess that one column ties rows together, as a date or a customer does.

A score on random rows flatters a model wherever a held-out row has such a relative among the training rows. So a guess
adds a score. It also proposes changes to the model, of which `plan.py` takes those that held-out rows gain from.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from lamella.engines import Arrays
from lamella.ensemble.inputs.fingerprints import Numbers
from lamella.ensemble.rows import Rows
from lamella.features.columns.column import Column
from lamella.features.encoders.encoder import Encoder
from lamella.features.supervised.outcomes import Outcomes
from lamella.model.specialists import Gate, Setting
from lamella.table.table import Table

Trial = tuple[Numbers, Numbers]  # the rows to train on, and those to score


@dataclass(frozen=True)
class Guess(ABC):
    setting: ClassVar[Setting]

    position: int
    column: Column
    proposes: bool = True  # Otherwise, it only adds a score.

    @abstractmethod
    def units(self, rows: Rows) -> Numbers:
        """The sets of rows that its specialists hold out together."""

    @abstractmethod
    def trials(self, rows: Rows, seed: int) -> list[Trial]:
        """Splits whose scored rows stand to their training rows as this setting's will to the model's."""

    @abstractmethod
    def wants_statistics(self, rows: Rows) -> bool:
        """Whether statistics of the column's values might help, which its kind does not give it."""

    @abstractmethod
    def gate(self, encoder: Encoder, rows: Rows) -> Gate | None:
        """What tells a row of this setting from one like these, if anything does."""

    @abstractmethod
    def hidden(self, encoder: Encoder, rows: Rows, outcomes: Outcomes) -> Arrays:
        """Masks of the inputs that its specialists are not to see."""


def table_of(rows: Rows) -> Table:
    assert isinstance(rows.X, Table)
    return rows.X
