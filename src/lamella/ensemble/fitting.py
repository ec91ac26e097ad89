"""From options and rows to a fitted model. Each step gives a value that no later step changes."""

import time
from dataclasses import replace

import numpy as np

from lamella.checks import check_int
from lamella.ensemble.clock import affordable
from lamella.ensemble.columns import columns_for, left_out_of
from lamella.ensemble.combine import combine
from lamella.ensemble.distillation import distilled, distils
from lamella.ensemble.evaluation import bare_evaluation, evaluation_of
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.inputs.validation_weights import weighted_like
from lamella.ensemble.parallel import Hooks
from lamella.ensemble.plan import Plan
from lamella.ensemble.planning import Changes, choose_plan, guesses_about, summary_of, usual_bag
from lamella.ensemble.prepare import prepare
from lamella.ensemble.record import provenance_of, split_checksum, training_record
from lamella.ensemble.refit import has_time_to_refit, refits, refitted
from lamella.ensemble.rows import (
    Rows,
    distinct_rows,
    rows_of,
    settled_rows,
    training_rows,
    with_copies_together,
    with_near_copies_together,
)
from lamella.ensemble.sketch import can_be_scored
from lamella.ensemble.start import untrained
from lamella.ensemble.train import train_members
from lamella.features.columns.column import Column
from lamella.hints import Keywords
from lamella.model.heads import Head, Request, head_for
from lamella.model.model import Model
from lamella.recipes.options import Options, kept_options
from lamella.recipes.resolve import recipe_name, resolve
from lamella.resources import serial_blas
from lamella.table.cells import Text
from lamella.table.frames import Input
from lamella.table.table import Table

_REHEARSED_COLUMNS = 100
_NO_NAMED_COLUMNS: Keywords = dict.fromkeys(
    ("categorical_features", "text_features", "ignored_features", "monotonic_cst", "time_feature")
)


def fit(
    options: Options,
    classifies: bool,
    examples: Examples,
    validation: Examples | None = None,
    hooks: Hooks | None = None,
    changes: Changes = None,
    deadline: float | None = None,
) -> Model:
    options = kept_options(options)
    hooks = hooks or Hooks()
    seed = seed_from(options.random_state)
    head = head_for(Request(examples.y, classifies, options.loss, quantile=options.quantile))
    rows = training_rows(examples, head, options.class_weight)
    apart = rows_of(weighted_like(examples, validation, head), head, rows.class_weights) if validation else None
    with serial_blas():
        rows = affordable(rows, deadline, lambda some: _rehearse(options, head, some, changes))
        rows, columns = rows_and_columns(options, head, rows)
        plan, backtests = choose_plan(options, head, rows, columns, seed, apart, changes, deadline)
        start = untrained(plan, rows)
        hooks.on_start(start)
        data = prepare(plan, start, rows, apart, rows.mean_weight)
    began = time.monotonic()
    may_grow = plan.recipe.name == "table" and options.n_members is None
    bags = train_members(plan, start, data, hooks, deadline, may_grow)
    took = time.monotonic() - began
    with serial_blas():
        predictor = combine(plan, start, bags, rows, is_first_fit=True)
        guesses = [backtest.guess for backtest in backtests]
        provenance = provenance_of(examples, rows, predictor.encoder, guesses)
        evaluation = bare_evaluation(predictor, rows, guesses)
        if apart is None or rows.stream or can_be_scored(predictor.encoder, provenance, apart):
            evaluation = evaluation_of(plan, predictor, rows, bags[0], evaluation, backtests)
    record = training_record(plan, rows, bags[0], split_checksum(plan, start, rows))
    if refits(plan, bags[0]) and has_time_to_refit(bags[0], took, deadline):
        predictor = refitted(plan, predictor, bags)
        record = replace(record, refitted=True)
    if distils(plan, predictor, took, deadline):
        times = [guess.position for guess in guesses if guess.setting == "later"]
        predictor, fidelity = distilled(plan, predictor, bags, rows, times)
        record = replace(record, fidelity=fidelity)
    return Model(predictor, evaluation, record, provenance)


def seed_from(random_state: int | np.random.RandomState | np.random.Generator | None) -> int:
    if random_state is None:
        return int(np.random.randint(2**31))  # as in scikit-learn, np.random.seed then fixes it
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    return check_int("random_state", random_state, 0)


def rows_and_columns(
    options: Options, head: Head, rows: Rows, name: str | None = None, known: list[Column] | None = None
) -> tuple[Rows, list[Column]]:
    """The rows in their one form, and each column's kind unless those are `known`. `name` is the recipe's.

    The plain recipe's epoch is one pass over the rows as they were given, as in scikit-learn.
    """
    name = name or recipe_name(options, summary_of(rows, head))

    def kinds_of(X: Input) -> list[Column]:
        return columns_for(options, name, X) if known is None else known

    if name != "plain":
        rows = distinct_rows(rows, head, left_out_of(options, rows.X), kinds_of)
    columns = kinds_of(rows.X)
    if known is None and columns and isinstance(X := rows.X, Table) and X.matrix is None:
        cells = [
            column.typed(each, X.style) if isinstance(each, Text) else each
            for column, each in zip(columns, X.columns, strict=True)
        ]
        rows = replace(rows, X=replace(X, columns=cells))
    keeps_order = name == "plain" or not options.shuffle
    rows = (with_copies_together if keeps_order else settled_rows)(rows, head, columns)
    return with_near_copies_together(rows, head, columns), columns


def _rehearse(options: Options, head: Head, rows: Rows, changes: Changes) -> float:
    """All that comes before training, so that it can be timed. It returns the share of the columns that it took.

    Each column takes some time however few the rows are, so of very many columns of numbers it takes a sample.
    """
    share = 1.0
    if isinstance(X := rows.X, Table) and X.is_all_numbers and (stride := X.shape[1] // _REHEARSED_COLUMNS) > 1:
        share = 1 / stride
        rows = replace(rows, X=X.without(at for at in range(X.shape[1]) if at % stride))
        options = replace(options, **_NO_NAMED_COLUMNS)
    rows, columns = rows_and_columns(options, head, rows)
    recipe = resolve(options, summary_of(rows, head, columns), changes=changes)
    plan = Plan(options, recipe, head, columns, 0, (replace(usual_bag(recipe, rows, columns, None), size=1),))
    trials = 2 * len(guesses_about(plan, rows))
    for _ in range(1 + trials):
        prepare(plan, untrained(plan, rows), rows, None, rows.mean_weight)
    return share
