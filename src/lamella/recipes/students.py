"""How students are built and taught. A teacher's answers have no noise, so a student needs little holding back."""

from dataclasses import dataclass, replace

import numpy as np

from lamella.hints import Keywords
from lamella.recipes.options import Options
from lamella.recipes.recipe import Recipe

_SMALL = (64, 64)
_BATCH = 256
_DECAY = 0.1  # of a member's
_EFFORT = 0.25  # A student sees at most this share of the rows that its bag's members may see, over all their epochs.

# These replace the table recipe's defaults where the teacher is another library's, and so lends no weights.
FOR_ANY_TEACHER: Keywords = {
    "n_members": 1,
    "early_stopping": False,
    "max_iter": 12,
    "dropout": 0.0,
    "input_dropout": 0.0,
    "bins": 64,
    "weight_decay": 0.02,
    "average_epochs": 0.0,
}


@dataclass(frozen=True)
class Lesson:
    recipe: Recipe
    rows: int  # that are made up for it


def made_up_rows(real: int) -> int:
    """For any teacher."""
    return int(np.clip(16 * real, 40_000, 300_000))


def lessons_for(member: Recipe, options: Options, rows: int, members: int) -> list[Lesson]:
    """A small student, and then one of a member's size. So many `members` have trained on so many `rows`."""
    seen = members * rows * member.solver.epochs

    def lesson(hidden: tuple[int, ...], count: float, epochs: int, rate: float) -> Lesson:
        inputs = replace(member.architecture.inputs, dropout=0.0)
        shape = replace(member.architecture, inputs=inputs, hidden=hidden, dropout=(0.0,) * len(hidden))
        solver = replace(
            member.solver, epochs=epochs, batch_size=_BATCH, schedule="cosine", shuffle=True, average_epochs=0.0
        )
        solver = replace(solver, rate=rate * solver.rate, weight_decay=_DECAY * solver.weight_decay)
        recipe = replace(member, architecture=shape, solver=solver, stopping=replace(member.stopping, early=False))
        return Lesson(recipe, max(int(min(count, _EFFORT * seen / epochs)), _BATCH))

    small = lesson(_SMALL, np.clip(4 * rows, 10_000, 150_000), 5, 1.0)
    large = lesson(member.architecture.hidden, np.clip(12 * rows, 30_000, 300_000), 4, 0.5)
    return [small, large] if options.hidden_layer_sizes is None else [large]
