"""A predictor before training: its encoder and its head are fitted, and its members have their starting weights."""

from dataclasses import replace

import numpy as np

from lamella.ensemble.columns import directions_of
from lamella.ensemble.plan import Bag, Plan, outcomes_of
from lamella.ensemble.rows import Rows
from lamella.ensemble.validation.folds import Folds
from lamella.ensemble.validation.guess import table_of
from lamella.features.encoders.encoder import Encoder
from lamella.features.encoders.images import ImageEncoder
from lamella.features.encoders.robust import RobustEncoder
from lamella.features.encoders.sparse import SparseEncoder
from lamella.features.encoders.standard import StandardEncoder
from lamella.features.encoders.tables import TableEncoder
from lamella.features.supervised.proposals import Extras
from lamella.model.heads import Head
from lamella.model.member import Member
from lamella.model.predictor import Predictor
from lamella.model.proportion import has_a_long_tail, line_along, proposed_column
from lamella.model.trend import Trend
from lamella.recipes.networks import build_network
from lamella.recipes.recipe import Recipe
from lamella.table.table import Table

_SCREENED = 10_000  # rows


def without_trend(predictor: Predictor, rows: Rows) -> Rows:
    """The rows with the targets that the networks and the lookups are to learn."""
    if predictor.trend is None:
        return rows
    head = predictor.head
    adjustment = predictor.trend.for_rows(predictor.encoder, rows.X)
    y = rows.y.astype(np.float64).reshape(adjustment.added.shape)
    left = replace(adjustment, added=adjustment.added * head.unit).undone(y - head.origin)
    return replace(rows, y=head.origin + left)


def _is_robust(plan: Plan) -> bool:
    return plan.recipe.name == "table" and not plan.adapts


def _robust(plan: Plan, rows: Rows, folds: Folds, head: Head) -> tuple[RobustEncoder, Head, Trend | None]:
    """The table recipe's encoder before it has lookups, and what goes with it."""
    table = table_of(rows)
    columns = [column.unlearned() for column in plan.columns]
    directions = directions_of(plan.options.monotonic_cst, plan.recipe, head, table, columns, False)
    encoder = replace(RobustEncoder.fit(table, columns, folds.trained_on), directions=directions)
    head = head.bounded_by(rows.y)
    if head.output_activation != "identity":
        return encoder, head, None
    outcomes = head.outcomes(rows.y)
    trend = Trend.fit(encoder, table, outcomes, rows.weight, plan.trending)
    if plan.proportional is not None:
        own = folds.trained_on
        line = line_along(encoder, table.take(own), outcomes[own], rows.weight[own], plan.proportional)
        trend = Trend.of(line.entries + (trend.entries if trend else []), line.exposure)
    return encoder, head, trend


def _standard(plan: Plan, rows: Rows, folds: Folds, head: Head) -> tuple[TableEncoder, Head, None]:
    table = table_of(rows)
    columns = [column.unlearned() for column in plan.columns]
    directions_of(plan.options.monotonic_cst, plan.recipe, head, table, columns, plan.adapts)  # It refuses any.
    return StandardEncoder.fit(table, columns, folds.trained_on, plan.adapts), head, None


def _rescaled(encoder: Encoder, head: Head, trend: Trend, rows: Rows, folds: Folds) -> tuple[Head, Trend]:
    """The head's origin and unit become those of what the trend leaves."""
    left = without_trend(Predictor(encoder, head, [], trend=trend), rows)
    scaled = head.scaled_to(left.y[folds.trained_on])
    return scaled, replace(trend, slopes=trend.slopes * head.unit / np.maximum(scaled.unit, 1e-300))


def _for_a_table(plan: Plan, rows: Rows, folds: Folds, head: Head) -> Predictor:
    fitted = _robust if _is_robust(plan) else _standard
    encoder, head, trend = fitted(plan, rows, folds, head)
    if trend is not None:  # An exposure multiplies about the head's origin, so that must first be the line's own.
        head, line = _rescaled(encoder, head, replace(trend, exposure=None), rows, folds)
        head, trend = _rescaled(encoder, head, replace(line, exposure=trend.exposure), rows, folds)
    predictor = Predictor(encoder, head, [], trend=trend)
    outcomes = outcomes_of(head, without_trend(predictor, rows), folds)
    return replace(predictor, encoder=encoder.with_lookups(table_of(rows), outcomes, plan.keyed, plan.extras))


def proposed_trends(plan: Plan, rows: Rows) -> list[int]:
    """Those of the plan's trending dates in which these rows show a trend."""
    if not (plan.trending and _is_robust(plan)) or plan.head.classifies:
        return []
    encoder, _, trend = _robust(plan, rows, plan.folds(plan.bags[0], rows), plan.head.scaled_to(rows.y))
    if trend is None:
        return []
    owners = encoder.number_owners[trend.numbers.astype(int)]
    return [position for position in plan.trending if position in owners]


def _screened(rows: Rows) -> Rows:
    if len(rows) <= _SCREENED:
        return rows
    return rows.take(np.sort(np.random.default_rng(0).permutation(len(rows))[:_SCREENED]))


def proposed_proportion(plan: Plan, rows: Rows) -> int | None:
    """A long-tailed column that a long-tailed target follows, on a sample of the rows."""
    if plan.head.classifies or plan.head.output_activation != "identity":
        return None
    rows = _screened(rows)
    if not has_a_long_tail(rows.y.astype(np.float64), rows.weight):
        return None
    encoder, head, _ = _robust(plan, rows, plan.folds(plan.bags[0], rows), plan.head.scaled_to(rows.y))
    return proposed_column(encoder, rows.X, head.outcomes(rows.y), rows.weight)


def proposed_extras(plan: Plan, rows: Rows) -> Extras:
    """Those that a linear model gains from, on a sample of the rows."""
    rows = _screened(rows)
    folds = plan.folds(plan.bags[0], rows)
    encoder, head, _ = _robust(plan, rows, folds, plan.head.scaled_to(rows.y))
    return encoder.proposed_extras(table_of(rows), outcomes_of(head, rows, folds))


def new_members(recipe: Recipe, bag: Bag, encoder: Encoder, head: Head, seed: int | list[int]) -> list[Member]:
    members = []
    for member_seed in np.random.SeedSequence(seed).generate_state(bag.size).tolist():
        net = build_network(recipe, encoder, head.width).initialize(seed=member_seed)
        members.append(Member(net, recipe, member_seed, 1 / bag.size, bag.setting))
    return members


def untrained(plan: Plan, rows: Rows) -> Predictor:
    """Its members stand in the order of the plan's bags."""
    folds = plan.folds(plan.bags[0], rows)
    head = plan.head.scaled_to(rows.y[folds.trained_on])
    if plan.columns:
        predictor = _for_a_table(plan, rows, folds, head)
    elif isinstance(rows.X, Table) and plan.recipe.name != "image":
        predictor = Predictor(SparseEncoder.fit(rows.X, outcomes_of(head, rows, folds)), head, [])
    else:
        predictor = Predictor(ImageEncoder.fit(rows.X), head, [])
    bags = [new_members(plan.recipe, bag, predictor.encoder, predictor.head, plan.seed) for bag in plan.bags]
    return replace(predictor, members=[member for bag in bags for member in bag])
