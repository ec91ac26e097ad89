"""The step of a fit that tries what the guesses propose, on small bags that are trained only to be scored."""

import math
import time
from dataclasses import replace

import numpy as np

from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.clock import share_of
from lamella.ensemble.combine import checked_trend
from lamella.ensemble.evaluation import Backtest
from lamella.ensemble.parallel import Hooks, progress_for
from lamella.ensemble.plan import SPECIALISTS, Bag, Plan
from lamella.ensemble.prepare import prepare
from lamella.ensemble.rows import Rows
from lamella.ensemble.start import proposed_extras, proposed_proportion, proposed_trends, untrained
from lamella.ensemble.train import train_members
from lamella.ensemble.validation.guess import Guess, Trial
from lamella.ensemble.validation.held_out import HeldOut
from lamella.ensemble.validation.naive import naive_forecast
from lamella.ensemble.validation.times import Time
from lamella.features.columns.date import Date
from lamella.features.supervised.outcomes import is_convincing
from lamella.model.conformal import widening
from lamella.model.predictor import Predictor
from lamella.table.frames import take_rows

_GAIN = 0.01  # Statistics must lower the loss by this share, since two like bags differ by about so much.
_SPECIALISTS_GAIN = 0.02  # They slow every prediction, so they must do more.
_LINES_GAIN = 0.25  # A straight line may gain so much on a few rows alone.
_LOTS = 32  # The gain must also show, beyond chance, in so many lots of the rows.
_HELD_OUT = 0.2  # by a member of a trial
_COMPARED = 1 / 3  # The same in a trial of features, whose gain may lie in few rows.
_HURRIED = 0.5  # Such a trial has at most this share of the epochs.
_FEW_ROWS = 5000  # With fewer, a trial costs little, and it takes two members to compare features.
_FULL_TRIAL = 16  # members. For a smaller bag, a trial has fewer epochs, so that it costs less than the bag does.
_SHORTEST_TRIAL = 0.2  # of the epochs
_WORSENING = 1.25  # Errors that are so many times the usual ones, or the last origin's, have grown beyond chance.
_INVERSE_TEMPERATURES = (0.4, 0.5, 0.6, 0.7, 0.8)  # factors for logits
_COMPILING = 1.5  # seconds, which a trial of other features needs before its first step
_MOST_SCREENED = 500  # columns
_BLOCK = 8192  # rows


def _trained(plan: Plan, rows: Rows, deadline: float | None, longest: float = 1) -> tuple[Predictor, list[TrainedBag]]:
    """For no more than the `longest` share of the epochs."""
    share = np.clip(max(plan.recipe.members / _FULL_TRIAL, _FEW_ROWS / len(rows)), _SHORTEST_TRIAL, longest)
    epochs = math.ceil(share * plan.recipe.solver.epochs)
    plan = replace(plan, recipe=replace(plan.recipe, solver=replace(plan.recipe.solver, epochs=epochs)))
    predictor = untrained(plan, rows)
    bags = prepare(plan, predictor, rows, None, rows.mean_weight)
    return predictor, train_members(
        plan,
        predictor,
        bags,
        Hooks(progress=progress_for(plan.options.verbose), title="Trying a guess", diagnoses=False),
        deadline,
    )


def _small(bag: Bag, size: int = 1) -> Bag:
    return replace(bag, size=size, held_out=bag.held_out and _HELD_OUT)


def _gains(plan: Plan, proposed: HeldOut | None, usual: HeldOut | None, least: float = _GAIN) -> bool:
    if proposed is None or usual is None:
        return False
    lots = np.array_split(np.random.default_rng(0).permutation(len(usual.places)), min(_LOTS, len(usual.places)))
    before, after = (np.array([each.take(lot).loss(plan.head) for lot in lots]) for each in (usual, proposed))
    gains = (before - after) / (before + after + 1e-300)  # As shares, so that a few wild rows do not decide.
    return proposed.loss(plan.head) < (1 - least) * usual.loss(plan.head) and is_convincing(gains)


def _always_gains(plan: Plan, results: list[list[HeldOut]], bag: int) -> bool:
    """Whether this bag beats the first in every trial. One network's luck would show in only one."""
    return all(result[bag].loss(plan.head) < result[0].loss(plan.head) for result in results)


def _useful_keys(plan: Plan, rows: Rows, proposed: list[int], deadline: float | None) -> tuple[tuple[int, ...], float]:
    """Those of the proposed columns whose statistics a bag does worse without, and its loss with them all."""
    seeing = _small(plan.bags[0], 2 if len(rows) < _FEW_ROWS else 1)
    bags = (seeing, *(replace(seeing, blind_to=(position,)) for position in proposed))
    _, (first, *blind) = _trained(replace(plan, bags=bags, keyed=tuple(proposed)), rows, deadline)
    useful = (at for at, bag in zip(proposed, blind, strict=True) if _gains(plan, first.held_out, bag.held_out))
    return tuple(useful), first.held_out.loss(plan.head) if first.held_out else math.inf


def _scored(plan: Plan, rows: Rows, trial: Trial, deadline: float | None) -> list[HeldOut]:
    """Each bag's predictions for the trial's scored rows."""
    training = rows.take(trial[0])
    predictor, bags = _trained(plan, training, deadline)
    encoder = predictor.encoder
    trend = checked_trend(predictor, bags[0], training)
    blocks = encoder.parsed_blocks(take_rows(rows.X, trial[1]), _BLOCK, None)
    predicted = []  # for each block, each bag's
    widths = []
    for scaled in (encoder.scaled(encoder.looked_up(parsed)) for parsed in blocks):
        answers = [bag.answers(predictor, scaled) for bag in bags]
        adjusted = map(trend(scaled["numbers"]), answers) if trend else answers
        predicted.append(list(map(predictor.head.finish, adjusted)))
        widths.append(widening(encoder, scaled))
    return [HeldOut(rows, trial[1], np.vstack(each), np.vstack(widths)) for each in zip(*predicted, strict=True)]


def with_useful_trends(plan: Plan, rows: Rows, deadline: float | None) -> Plan:
    """The plan with the trends of those dates whose latest rows gain from one that earlier rows show."""
    dates = tuple(position for position, column in enumerate(plan.columns) if isinstance(column, Date))
    small = replace(plan, bags=(_small(plan.bags[0]),))
    for position in proposed_trends(replace(plan, trending=dates), rows):
        for trial in Time(position, plan.columns[position]).trials(rows, plan.seed)[:1]:
            with_it = replace(small, trending=(*small.trending, position))
            (usual,), (proposed,) = (_scored(each, rows, trial, share_of(deadline, 0.5)) for each in (small, with_it))
            if proposed.loss(plan.head) < usual.loss(plan.head):
                small = with_it
    return replace(plan, trending=small.trending)


def with_useful_extras(plan: Plan, rows: Rows, guesses: list[Guess], deadline: float | None) -> Plan:
    """The plan with those proposed features that pass their trial."""
    is_hurried = deadline is not None and deadline - time.monotonic() < _COMPILING
    if is_hurried or len(plan.columns) > _MOST_SCREENED:
        return plan
    if (position := proposed_proportion(plan, rows)) is not None:
        plan = _better(plan, replace(plan, proportional=position), rows, guesses, share_of(deadline, 0.5))
    if extras := proposed_extras(plan, rows):
        plan = _better(plan, replace(plan, extras=extras), rows, guesses, deadline)
    return plan


def _better(plan: Plan, other: Plan, rows: Rows, guesses: list[Guess], deadline: float | None) -> Plan:
    """The other plan, if random rows clearly gain from it and later rows do not lose.

    A line is for the few largest rows, which often come last. So its gain may lie in few rows, or in later ones.
    """
    bag = replace(plan.bags[0], size=2 if len(rows) < _FEW_ROWS else 1, held_out=_COMPARED)
    plans = [replace(each, bags=(bag,)) for each in (plan, other)]
    later = [trial for guess in guesses if isinstance(guess, Time) for trial in guess.trials(rows, plan.seed)[:1]]
    steps = 2 * (1 + len(later))
    usual, proposed = (
        _trained(each, rows, share_of(deadline, 1 / (steps - done)), _HURRIED)[1][0].held_out
        for done, each in enumerate(plans)
    )
    if proposed is None or usual is None or proposed.loss(plan.head) >= usual.loss(plan.head):
        return plan
    adds_a_line = other.proportional != plan.proportional
    is_far_better = proposed.loss(plan.head) < (1 - _LINES_GAIN) * usual.loss(plan.head)
    gains = _gains(plan, proposed, usual) or (adds_a_line and is_far_better)
    if not (gains or adds_a_line):  # On later rows, two like networks can differ by several per cent.
        return plan
    for trial in later:
        (usual,), (proposed,) = (_scored(each, rows, trial, share_of(deadline, 0.5)) for each in plans)
        if _gains(plan, usual, proposed):
            return plan
        gains |= _gains(plan, proposed, usual)
    return other if gains else plan


def _of_a_forecast(plan: Plan, time_: Time, held_out: HeldOut, trials: list[Trial]) -> Backtest:
    """Where the errors have grown fast at every origin, the earlier ones would flatter. Only the latest then counts."""
    windows = [held_out.take(np.searchsorted(held_out.places, scored)) for _, scored in trials]  # the latest first
    scores = [plan.head.scores(window.y, window.predicted, window.weight) for window in windows]
    errors = np.array([each.get("rmse", each["loss"]) for each in scores]) + 1e-300
    steps = errors[:-1] / errors[1:]
    worsening = float(steps.prod() ** (1 / len(steps))) if len(steps) > 1 and steps.min() > _WORSENING else 1.0
    if worsening > 1:
        held_out = windows[0]
        trials = trials[:1]
    naive = None if plan.head.classifies else naive_forecast(time_, held_out.rows, plan.columns, trials)
    return Backtest(time_, held_out, naive, worsening)


def _tempered(later: HeldOut, factor: float) -> HeldOut:
    """As if its logits had been multiplied by the factor."""
    if factor == 1:
        return later
    powers = later.predicted**factor
    return replace(later, predicted=powers / powers.sum(axis=1, keepdims=True))


def _inverse_temperature(plan: Plan, bag: Bag, later: HeldOut) -> float:
    """The world drifts, so networks are often too sure of later rows. Those then choose a temperature for them."""
    if bag.setting != "later" or plan.head.task not in ("binary", "multiclass"):
        return 1.0
    best = min(_INVERSE_TEMPERATURES, key=lambda factor: _tempered(later, factor).loss(plan.head))
    return best if _gains(plan, _tempered(later, best), later) else 1.0


def _backtest(plan: Plan, rows: Rows, guess: Guess, deadline: float | None) -> tuple[Bag | None, Backtest] | None:
    """The specialists that do best in the guess's setting, if any beat the usual members; and how they did."""
    usual = plan.bags[0]
    size = min(SPECIALISTS, usual.size)
    proposed = [Bag(size, 1 / SPECIALISTS, guess, by_group=True)] if guess.proposes else []
    if proposed and guess.setting == "later" and guess.position in plan.keyed:  # The days' statistics alone may harm.
        proposed.append(replace(proposed[0], by_group=False))
    small = replace(plan, bags=tuple(map(_small, [usual, *proposed])))
    trials = guess.trials(rows, plan.seed)
    results: list[list[HeldOut]] = []
    took = 0.0
    for number, trial in enumerate(trials):
        began = time.monotonic()
        if results and deadline is not None and deadline - began < took:
            break
        results.append(_scored(small, rows, trial, share_of(deadline, 1 / (len(trials) - number))))
        took = time.monotonic() - began
    if not results:
        return None
    for number, bag in enumerate(proposed, 1):
        factor = _inverse_temperature(plan, bag, HeldOut.joined([result[number] for result in results]))
        proposed[number - 1] = replace(bag, inverse_temperature=factor)
        for result in results:
            result[number] = _tempered(result[number], factor)
    first, *others = (HeldOut.joined(records) for records in zip(*results, strict=True))
    better = [
        (bag, each)
        for number, (bag, each) in enumerate(zip(proposed, others, strict=True), 1)
        if _always_gains(plan, results, number) and _gains(plan, each, first, _SPECIALISTS_GAIN)
    ]
    for bag, each in list(better):  # Two bags that are nearly as good often do better together.
        better.append((replace(bag, share=0.5), HeldOut.joined([first, each])))
    best, held_out = min(better, key=lambda pair: pair[1].loss(plan.head), default=(None, first))
    if not isinstance(guess, Time):
        return best, Backtest(guess, held_out)
    return best, _of_a_forecast(plan, guess, held_out, trials[: len(results)])


def tested_plan(plan: Plan, rows: Rows, guesses: list[Guess], deadline: float | None) -> tuple[Plan, list[Backtest]]:
    """The plan with those proposals that held-out rows gain from, and its backtest in each guess's setting."""
    proposed = [guess.position for guess in guesses if guess.proposes and guess.wants_statistics(rows)]
    usual = math.inf
    if proposed:
        keyed, usual = _useful_keys(plan, rows, proposed, share_of(deadline, 1 / (1 + 2 * len(guesses))))
        plan = replace(plan, keyed=keyed)
    chosen = plan
    backtests = []
    for number, guess in enumerate(guesses):
        if found := _backtest(plan, rows, guess, share_of(deadline, 1 / (len(guesses) - number))):
            bag, backtest = found
            backtests.append(backtest)
            if bag is not None:
                chosen = replace(chosen, bags=(*chosen.bags, bag))
            # Only its statistics can tell a subject's number from a new one, whose interval may have to be wider.
            differs = bag is not None or backtest.held_out.loss(plan.head) > _WORSENING * usual
            if guess.setting == "new_groups" and guess.position in proposed and differs:
                chosen = replace(chosen, keyed=tuple(sorted({*chosen.keyed, guess.position})))
    return chosen, backtests
