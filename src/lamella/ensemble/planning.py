"""The step of a fit that chooses its plan: the recipe, and what comes of the guesses about the rows."""

from collections.abc import Sequence
from dataclasses import replace

from lamella.ensemble.backtest import tested_plan, with_useful_extras, with_useful_trends
from lamella.ensemble.clock import share_of
from lamella.ensemble.columns import directions_of
from lamella.ensemble.evaluation import Backtest
from lamella.ensemble.plan import Bag, Plan
from lamella.ensemble.rows import Rows
from lamella.ensemble.validation.guess import Guess
from lamella.ensemble.validation.subjects import guessed_subject, subject_of_groups
from lamella.ensemble.validation.times import guessed_time, named_time
from lamella.features.columns.column import Column
from lamella.hints import Keywords
from lamella.model.heads import Head
from lamella.recipes.defaults import DataSummary
from lamella.recipes.options import Options
from lamella.recipes.recipe import Recipe
from lamella.recipes.resolve import resolve

Changes = Keywords | None  # They replace some of a recipe's defaults.

_FEWEST_GUESSED = 100  # rows
_TRYING = 0.3  # of the time left, for what the guesses propose


def summary_of(rows: Rows, head: Head, columns: Sequence[Column] = ()) -> DataSummary:
    learns_quickly = any(column.is_looked_up for column in columns)
    return DataSummary(
        rows.stream.rows if rows.stream else len(rows), rows.X.shape[1:], head.classifies, learns_quickly
    )


def usual_bag(recipe: Recipe, rows: Rows, columns: list[Column], validation: Rows | None) -> Bag:
    """It holds out the user's groups, unless they are a column's values: new ones can then be told from known ones."""
    held_out = 0.0 if validation else recipe.stopping.held_out
    has_groups = rows.groups is not None
    is_a_column = has_groups and recipe.name == "table" and held_out and columns and subject_of_groups(rows, columns)
    return Bag(recipe.members, held_out, by_group=has_groups and not is_a_column)


def _may_change(plan: Plan, rows: Rows) -> bool:
    """Validation rows of the user's own say what the model is for, so nothing is then tried on others."""
    holds_out = rows.stream.holds_out if rows.stream else plan.bags[0].held_out > 0
    return plan.recipe.name == "table" and bool(plan.columns) and holds_out


def _may_guess(plan: Plan, rows: Rows) -> bool:
    return _may_change(plan, rows) and not getattr(rows.X, "is_sparse", False) and len(rows) >= _FEWEST_GUESSED


def guesses_about(plan: Plan, rows: Rows) -> list[Guess]:
    options = plan.options
    may_change = _may_change(plan, rows)
    may_guess = _may_guess(plan, rows)
    found: list[Guess | None] = []
    if options.time_feature is not None:
        found.append(named_time(options, rows, plan.columns))
    elif may_guess:
        found.append(guessed_time(rows, plan.columns))
    if rows.groups is not None and may_change and not plan.bags[0].by_group:
        found.append(subject_of_groups(rows, plan.columns))
    elif rows.groups is None and may_guess:
        found.append(guessed_subject(rows, plan.columns))
    # A step between two sets of members, or between two values' statistics, could go against a constraint.
    directions = directions_of(options.monotonic_cst, plan.recipe, plan.head, rows.X, plan.columns, False)
    is_free = [may_change and not direction for direction in directions or [0] * len(plan.columns)]
    return [replace(guess, proposes=guess.proposes and is_free[guess.position]) for guess in found if guess]


def choose_plan(
    options: Options,
    head: Head,
    rows: Rows,
    columns: list[Column],
    seed: int,
    validation: Rows | None,
    changes: Changes,
    deadline: float | None,
) -> tuple[Plan, list[Backtest]]:
    recipe = resolve(options, summary_of(rows, head, columns), changes=changes)
    plan = Plan(options, recipe, head, columns, seed, (usual_bag(recipe, rows, columns, validation),))
    guesses = guesses_about(plan, rows)
    may_guess = _may_guess(plan, rows)
    if not (may_guess or guesses or any(column.kind == "date" for column in columns)):
        return plan, []
    sample = replace(rows, stream=None) if rows.stream else rows  # A stream's guesses are tried on its sample.
    small = resolve(options, summary_of(sample, head, columns), recipe.name, changes) if rows.stream else recipe
    bag = replace(plan.bags[0], held_out=small.stopping.held_out)
    deadline = share_of(deadline, _TRYING)
    tested = with_useful_trends(replace(plan, recipe=small, bags=(bag,)), sample, share_of(deadline, 0.25))
    if may_guess:
        tested = with_useful_extras(tested, sample, guesses, share_of(deadline, 0.4 if guesses else 1))
    tested, backtests = tested_plan(tested, sample, guesses, deadline)
    return replace(tested, recipe=recipe, bags=(plan.bags[0], *tested.bags[1:])), backtests
