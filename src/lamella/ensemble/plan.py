"""A plan says what is to be trained: the recipe, the features, and who holds out which rows."""

from dataclasses import dataclass, field

from lamella.ensemble.rows import Rows
from lamella.ensemble.validation.folds import Folds
from lamella.ensemble.validation.guess import Guess
from lamella.features.columns.column import Column
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.supervised.proposals import Extras
from lamella.model.heads import Head
from lamella.model.specialists import Setting
from lamella.recipes.defaults import FEWEST_ROWS
from lamella.recipes.options import Options
from lamella.recipes.recipe import Recipe

SPECIALISTS = 4  # There are at most so many for a setting, and each holds out one of so many folds.


@dataclass(frozen=True)
class Bag:
    """Members that train alike, each on a fold of its own."""

    size: int
    held_out: float  # the share of the rows in each fold
    guess: Guess | None = None  # for specialists in its setting
    by_group: bool = False  # It holds out the user's groups, or with a guess, that guess's units.
    share: float = 1.0  # the specialists' say in their setting, beside the usual members
    inverse_temperature: float = 1.0  # It is below 1 where later rows find the specialists too sure.
    blind_to: tuple[int, ...] = ()  # It does without the statistics of these columns.

    @property
    def setting(self) -> Setting:
        return self.guess.setting if self.guess else "random"


@dataclass(frozen=True)
class Plan:
    options: Options
    recipe: Recipe
    head: Head
    columns: list[Column]
    seed: int
    bags: tuple[Bag, ...]  # The first answers for every row that no other takes.
    keyed: tuple[int, ...] = ()  # the columns of numbers or dates that also get statistics
    extras: Extras = field(default_factory=Extras)  # further features that held-out rows have gained from
    trending: tuple[int, ...] = ()  # the dates whose trends later rows have gained from
    proportional: int | None = None  # a long-tailed column whose straight line held-out rows have gained from
    adapts: bool = False  # More rows will come. Only means and spreads can follow those, so the encoding is plain.
    earlier_rows: int = 0  # that the model has learned from, where training goes on

    def folds(self, bag: Bag, rows: Rows) -> Folds:
        units = rows.units
        if bag.by_group and bag.guess and (guessed := bag.guess.units(rows)).any():
            units = guessed
        elif bag.by_group and rows.groups is not None:
            units = rows.groups
        has_enough = len(rows) >= FEWEST_ROWS and not rows.stream and (rows.groups is not None or units.any())
        return Folds.of(units, bag.size, bag.held_out if has_enough else 0, self.seed, self.head.classes_of(rows.y))


def outcomes_of(head: Head, rows: Rows, folds: Folds) -> Outcomes:
    weight = rows.weight * (rows.count.sum() / rows.weight.sum())
    values = head.outcomes(rows.y) if rows.probabilities is None else rows.probabilities
    return Outcomes(values, rows.count, weight, head.classifies, folds.parts)
