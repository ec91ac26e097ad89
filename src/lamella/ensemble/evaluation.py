"""The last step of a fit: every figure that a user sees, from the record of held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.plan import Plan
from lamella.ensemble.rows import Rows
from lamella.ensemble.validation.guess import Guess
from lamella.ensemble.validation.held_out import HeldOut
from lamella.ensemble.validation.naive import Naive
from lamella.model.conformal import Spread
from lamella.model.drift import profiles_of
from lamella.model.evaluation import Evaluation, OutOfBag, Validation
from lamella.model.heads import Head
from lamella.model.predictor import Predictor
from lamella.model.reliability import Miscalibration
from lamella.model.specialists import Setting
from lamella.model.thresholds import Decisions
from lamella.nn.inputs import inputs_in
from lamella.table.frames import take_rows

_GROWTH_ROWS = 3000
_BLOCKS_A_STRETCH = 2  # A column may move as far as it did between such stretches of time.


@dataclass(frozen=True)
class Backtest:
    """How the plan did on rows of a guess's setting."""

    guess: Guess
    held_out: HeldOut
    naive: Naive | None = None
    worsening: float = 1.0  # Errors grew so many times from each origin in time to the next, and may well go on.


def _sample(held_out: HeldOut, rows: int) -> HeldOut:
    return held_out.take(np.random.default_rng(0).permutation(len(held_out.places))[:rows])


def _validation(head: Head, bare: Evaluation, held_out: HeldOut, backtest: Backtest | None) -> Validation:
    scores, baseline = bare.scores(head, held_out.y, held_out.predicted, held_out.weight)
    validation = Validation(len(held_out.places), scores, baseline, backtest.guess.column.name if backtest else "")
    if backtest is None:
        return validation
    validation = replace(validation, worsening=backtest.worsening)
    if backtest.naive is None:
        return validation
    naive = backtest.naive.held_out
    error = np.average(
        (naive.y.astype(np.float64).reshape(naive.predicted.shape) - naive.predicted) ** 2, 0, naive.weight
    )
    return replace(validation, scores=scores | {"naive_rmse": float(np.sqrt(error.mean()))}, naive=backtest.naive.rule)


def bare_evaluation(predictor: Predictor, rows: Rows, guesses: Sequence[Guess] = ()) -> Evaluation:
    """What is known with no rows held out: the baseline, and how the columns are spread."""
    times = [guess.units(rows) // _BLOCKS_A_STRETCH for guess in guesses if guess.setting == "later"]
    stretches = times[0] if times else np.zeros(len(rows), np.intp)
    profiles = profiles_of(predictor.encoder, rows.X, rows.weight, stretches, [guess.column.name for guess in guesses])
    return Evaluation(predictor.head.constant_prediction(rows.y, rows.weight), rows.class_weights, profiles=profiles)


def _spread(predictor: Predictor, bag: TrainedBag, usual: HeldOut, backtests: Sequence[Backtest]) -> Spread:
    encoder = predictor.encoder
    usual = _sample(usual, Spread.MOST_ROWS)
    features = encoder.plain_features(inputs_in(bag.data.scored_inputs.fetch(usual.places)))
    spread = Spread.fit(usual.y, usual.predicted, features, usual.weight, usual.rows.y)
    growths = []
    for backtest in backtests:
        some = _sample(backtest.held_out, _GROWTH_ROWS)
        (parsed,) = encoder.parsed_blocks(take_rows(some.rows.X, some.places), _GROWTH_ROWS, None)
        scaled = encoder.scaled(encoder.looked_up(encoder.as_unknown(parsed, backtest.guess.position)))
        features = encoder.plain_features(encoder.inputs(scaled, encoder.constants))
        sizes = spread.usual_sizes(some.predicted, features) * some.widening
        growths.append(
            (
                backtest.worsening * spread.growth(some.y, some.predicted, sizes, some.weight),
                backtest.guess.gate(encoder, some.rows),
            )
        )
    for factor, gate in growths:
        spread = spread.grown(factor, gate)
    return spread


def evaluation_of(
    plan: Plan,
    predictor: Predictor,
    rows: Rows,
    bag: TrainedBag,
    bare: Evaluation,
    backtests: Sequence[Backtest] = (),
) -> Evaluation:
    """`bag` is the plan's first."""
    head = predictor.head
    usual = bag.held_out
    records: dict[Setting, HeldOut] = {}
    if usual is not None:
        records["new_groups" if plan.bags[0].by_group and not bag.data.apart else "random"] = usual
    records |= {backtest.guess.setting: backtest.held_out for backtest in backtests}
    by_setting = {backtest.guess.setting: backtest for backtest in backtests}
    validations = {name: _validation(head, bare, each, by_setting.get(name)) for name, each in records.items()}
    if usual is None:
        return replace(bare, validations=validations)
    ranking = sorted(records, key=lambda name: -validations[name].scores["loss"])
    worst = records[ranking[0]]
    decisions = (
        Decisions.of(head.outcomes(worst.y)[:, 0], worst.predicted, worst.weight) if head.task == "binary" else None
    )
    spread = None if head.classifies or len(usual.places) < 2 else _spread(predictor, bag, usual, backtests)
    # Later rows are only some of all, so they cannot stand for the training rows.
    whole = next(records[name] for name in ranking if records[name] is usual or (name != "later" and not rows.stream))
    out_of_bag = OutOfBag(whole.for_given_rows(), whole.rows is rows)
    evaluation = replace(bare, validations=validations, spread=spread, decisions=decisions, out_of_bag=out_of_bag)
    gap = Miscalibration.of(head, worst.y, worst.predicted, worst.weight, evaluation.focus)
    return replace(evaluation, miscalibration=gap)
