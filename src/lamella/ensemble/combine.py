"""The step of a fit that makes one predictor of its trained bags."""

import functools
from dataclasses import replace

import numpy as np

from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.disclosures import without_disclosures
from lamella.ensemble.encoded import EncodedRows
from lamella.ensemble.plan import Plan, outcomes_of
from lamella.ensemble.rows import Rows
from lamella.model.background import background_of, importance_sample_of
from lamella.model.predictor import Predictor
from lamella.model.specialists import Specialty
from lamella.model.trend import Trend
from lamella.table.frames import take_rows

_OUTPUTS = 8
_SAMPLE = 1000  # rows, on which a trend is checked


def checked_trend(predictor: Predictor, bag: TrainedBag, rows: Rows) -> Trend | None:
    """The predictor's trend, at those edges where this bag takes all the rows the same way."""
    encoder = predictor.encoder
    if predictor.trend is None:
        return None
    some = np.random.default_rng(0).permutation(len(rows))[:_SAMPLE]
    (parsed,) = encoder.parsed_blocks(take_rows(rows.X, some), len(some), None)
    scaled = encoder.scaled(encoder.looked_up(parsed))
    return predictor.trend.borne_out(encoder, scaled, functools.partial(bag.answers, predictor))


def combine(plan: Plan, predictor: Predictor, bags: list[TrainedBag], rows: Rows, is_first_fit: bool) -> Predictor:
    # A later call's rows cannot show what was gained on those of the first.
    encoder = without_disclosures(predictor, bags[0]) if is_first_fit else predictor.encoder
    specialties = {}
    for bag, trained in zip(plan.bags, bags, strict=True):
        if bag.guess is not None:
            gate = bag.guess.gate(encoder, rows)
            assert gate is not None
            if earlier := predictor.specialties.get(bag.setting):  # Rows are later once they follow every call's.
                gate = replace(gate, threshold=max(gate.threshold, earlier.gate.threshold))
            specialties[bag.setting] = Specialty(
                bag.guess.position, gate, trained.data.hidden, bag.by_group, bag.share, bag.inverse_temperature
            )
    sample = predictor.importance_sample
    seen = bags[0].held_out
    data = bags[0].data
    cross_fitted = (
        encoder.features_in(data.rows.inputs) if data.cross_fits and isinstance(data.rows, EncodedRows) else None
    )
    if is_first_fit and seen is not None and seen.rows is rows:
        sample = importance_sample_of(encoder, seen.rows.X, seen.places, seen.predicted, seen.weight, cross_fitted)
    elif is_first_fit and not plan.adapts:  # With none of them held out, the targets say which rows are extreme.
        outcomes = outcomes_of(predictor.head, rows, data.folds).reduced(_OUTPUTS)
        sample = importance_sample_of(encoder, rows.X, np.arange(len(rows)), outcomes.values, rows.weight, cross_fitted)
    return replace(
        predictor,
        importance_sample=sample,
        encoder=encoder,
        members=[member for bag in bags for member in bag.members],
        specialties=specialties,
        trend=checked_trend(predictor, bags[0], rows) if is_first_fit else predictor.trend,
        background=predictor.background or background_of(encoder, rows.X, rows.weight),
        engine=plan.options.engine,
        threads=plan.options.n_jobs,
    )
