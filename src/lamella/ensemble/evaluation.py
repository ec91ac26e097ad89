"""The last step of a fit: every figure that a user sees, from the record of held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lamella.ensemble.plan import Plan
from lamella.ensemble.rows import Rows
from lamella.ensemble.teams import TrainedTeam
from lamella.ensemble.validation.guess import Guess
from lamella.ensemble.validation.held_out import HeldOut
from lamella.features.encoders.tables import TableEncoder
from lamella.model.conformal import Spread
from lamella.model.evaluation import Evaluation, OutOfBag, Validation
from lamella.model.predictor import Predictor
from lamella.model.specialists import Setting
from lamella.model.thresholds import Decisions
from lamella.nn.inputs import inputs_in
from lamella.table.cells import Floats
from lamella.table.frames import take_rows

_GROWTH_ROWS = 3000


@dataclass(frozen=True)
class Backtest:
    """How the plan did on rows of a guess's setting."""

    guess: Guess
    held_out: HeldOut


def _sample(held_out: HeldOut, rows: int) -> HeldOut:
    return held_out.take(np.random.default_rng(0).permutation(len(held_out.places))[:rows])


def _validation(predictor: Predictor, held_out: HeldOut, constant: Floats, column: str = "") -> Validation:
    baseline = replace(held_out, predicted=np.broadcast_to(constant, held_out.predicted.shape))
    return Validation(len(held_out.places), held_out.scores(predictor.head), baseline.scores(predictor.head), column)


def _spread(predictor: Predictor, team: TrainedTeam, usual: HeldOut, backtests: Sequence[Backtest]) -> Spread:
    encoder = predictor.encoder
    usual = _sample(usual, Spread.MOST_ROWS)
    features = encoder.plain_features(inputs_in(team.data.scored_inputs.fetch(usual.places)))
    spread = Spread.fit(usual.y, usual.predicted, features, usual.weight, usual.rows.y)
    growths = []
    for backtest in backtests:
        assert isinstance(encoder, TableEncoder)
        some = _sample(backtest.held_out, _GROWTH_ROWS)
        (parsed,) = encoder.parsed_blocks(take_rows(some.rows.X, some.places), _GROWTH_ROWS, None)
        scaled = encoder.scaled(encoder.looked_up(encoder.as_unknown(parsed, backtest.guess.position)))
        features = encoder.plain_features(encoder.inputs(scaled, encoder.constants))
        sizes = spread.usual_sizes(some.predicted, features) * some.widening
        growths.append(
            (spread.growth(some.y, some.predicted, sizes, some.weight), backtest.guess.gate(encoder, some.rows))
        )
    for factor, gate in growths:
        spread = spread.grown(factor, gate)
    return spread


def evaluation_of(
    plan: Plan, predictor: Predictor, rows: Rows, team: TrainedTeam, backtests: Sequence[Backtest] = ()
) -> Evaluation:
    """`team` is the plan's first."""
    head = predictor.head
    constant = head.constant_prediction(rows.y, rows.loss_weight)
    usual = team.held_out
    records: dict[Setting, HeldOut] = {}
    if usual is not None:
        records["new_groups" if plan.teams[0].by_group and not team.data.apart else "random"] = usual
    records |= {backtest.guess.setting: backtest.held_out for backtest in backtests}
    columns = {backtest.guess.setting: backtest.guess.column.name for backtest in backtests}
    validations = {
        name: _validation(predictor, each, constant, columns.get(name, "")) for name, each in records.items()
    }
    if usual is None:
        return Evaluation(constant, validations)
    ranking = sorted(records, key=lambda name: -validations[name].scores["loss"])
    worst = records[ranking[0]]
    decisions = (
        Decisions.of(head.outcomes(worst.y)[:, 0], worst.predicted, worst.weight) if head.task == "binary" else None
    )
    spread = None if head.classifies or len(usual.places) < 2 else _spread(predictor, team, usual, backtests)
    # Later rows are only some of all, so they cannot stand for the training rows.
    whole = next(records[name] for name in ranking if records[name] is usual or (name != "later" and not rows.stream))
    return Evaluation(constant, validations, spread, decisions, OutOfBag(whole.for_given_rows(), whole.rows is rows))
