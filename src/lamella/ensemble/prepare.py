"""Encode the rows once, and give each member its share of them."""

from dataclasses import dataclass, replace

import numpy as np

from lamella.engines import Arrays
from lamella.ensemble.encoded import EncodedRows, Part, Subset, Watched
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.inputs.fingerprints import Numbers
from lamella.ensemble.inputs.shards import Shards
from lamella.ensemble.plan import Bag, Plan, outcomes_of
from lamella.ensemble.rows import Rows, rows_of
from lamella.ensemble.start import without_trend
from lamella.ensemble.validation.folds import Folds
from lamella.ensemble.validation.held_out import HeldOut
from lamella.features.checks.drift import Drift
from lamella.features.supervised.keys import places_in
from lamella.features.supervised.lookup import CrossFit
from lamella.hints import Floats
from lamella.model.predictor import Predictor
from lamella.model.trend import Adjustment


@dataclass(frozen=True)
class Prepared:
    """The rows as one bag sees them. No feature of a row rests on that row's own target."""

    rows: EncodedRows | Shards
    sample: EncodedRows  # the same, or for a stream, those that are in memory
    folds: Folds
    cross_fits: list[CrossFit]  # They give the lookups' features, where those have seen the targets.
    hidden: Arrays
    scored: Rows  # The held-out rows are among these: the training rows, or validation rows that were given apart.
    apart: EncodedRows | None  # Those, which serve every member.
    trend: Adjustment | None  # for the rows that are scored
    mean_weight: float
    is_weighted: bool

    @property
    def count(self) -> int:
        """How many rows the first member trains on."""
        return self.rows.count - int(self.folds.masks[0].sum())

    @property
    def scored_inputs(self) -> EncodedRows:
        rows = self.apart or self.rows
        assert isinstance(rows, EncodedRows)
        return rows

    def watched_by(self, fold: int) -> Watched | None:
        """The rows that a member holds out."""
        if self.apart:
            return Watched(Subset(self.apart, np.arange(self.apart.count)), None)
        places = np.flatnonzero(self.folds.masks[fold])
        return Watched(Subset(self.scored_inputs, places), self.folds.parts[places]) if len(places) else None

    def trained_on_by(self, fold: int) -> Part:
        """A member's training rows, whose features rest on no target that it holds out."""
        if isinstance(self.rows, Shards):
            return self.rows
        is_used = ~self.folds.masks[fold]
        rows = self.rows
        if self.cross_fits and not is_used.all():
            rows = rows.cross_fitted(self.cross_fits, is_used).blinded(self.hidden)
        return Subset(rows, np.flatnonzero(is_used))

    def held_out(self, predictor: Predictor, places: Numbers, outputs: Floats) -> HeldOut:
        """From a network's raw outputs for some of the rows that are scored."""
        outputs = outputs if self.trend is None else self.trend.take(places)(outputs)
        return HeldOut.inside(self.scored, places, predictor.head.finish(predictor.head.decode(outputs)))


def weight_unit(rows: Rows, mean_weight: float) -> float | None:
    """The weight that is to count as 1, or None if every row has it."""
    weights = rows.cost if rows.stream else rows.loss_weight
    return mean_weight if np.abs(weights - mean_weight).max() > 1e-9 * mean_weight else None


def encoded(predictor: Predictor, rows: Rows, mean_weight: float | None, drift: Drift | None = None) -> EncodedRows:
    """With no `mean_weight`, every row counts the same."""
    weight = None if mean_weight is None else rows.loss_weight / mean_weight
    y = predictor.head.encode(without_trend(predictor, rows).y)
    return EncodedRows.of(predictor.encoder, rows.X, y, weight, drift)


def _hidden_from(bag: Bag, predictor: Predictor, rows: Rows, folds: Folds) -> Arrays:
    encoder = predictor.encoder
    if bag.setting in predictor.specialties:  # Training goes on.
        return predictor.specialties[bag.setting].hidden
    if bag.guess:
        return bag.guess.hidden(encoder, rows, outcomes_of(predictor.head, rows, folds))
    return encoder.masks_for(encoder.statistics_of(bag.blind_to))


def _streamed(predictor: Predictor, sample: Rows, honest: EncodedRows, mean_weight: float | None, seed: int) -> Shards:
    """The lookups have learned from the sample. So its rows get their `honest` features when they come by again."""
    stream = sample.stream
    assert stream is not None
    encoder = predictor.encoder
    if encoder.has_seen_targets:
        checksums = encoded(predictor, sample, None).checksums()
        order = np.argsort(checksums)
        checksums = checksums[order]
        features = encoder.features_in(honest.inputs)[order]

    def arrays(chunk: Examples) -> Arrays:
        rows = encoded(predictor, rows_of(chunk, predictor.head, sample.class_weights), mean_weight)
        if not encoder.has_seen_targets:
            return rows.data
        places = places_in(checksums, rows.checksums())
        return rows.with_features(features[places], where=places >= 0).data

    return Shards((arrays(chunk) for chunk in stream.chunks() if len(chunk.y)), stream.rows, stream.folder, seed)


def prepare(
    plan: Plan,
    predictor: Predictor,
    rows: Rows,
    validation: Rows | None,
    mean_weight: float,
    drift: Drift | None = None,
) -> list[Prepared]:
    """One for each bag. `drift` takes note of training rows that the encoder was not fitted on."""
    if not rows.cost.any():
        raise ValueError("Every row's class has a weight of zero, so there is nothing to learn from.")
    unit = weight_unit(rows, mean_weight)
    is_weighted = unit is not None
    plain = encoded(predictor, rows, unit, drift)
    apart = None
    if validation:
        surprises = Drift()
        apart = encoded(predictor, validation, weight_unit(validation, validation.mean_weight), surprises)
        surprises.warn()
    scored = validation or rows
    trend = predictor.trend.for_rows(predictor.encoder, scored.X) if predictor.trend else None
    left = without_trend(predictor, rows)
    bags = []
    for bag in plan.bags:
        folds = plan.folds(bag, rows)
        hidden = _hidden_from(bag, predictor, left, folds)
        cross_fits = []
        if predictor.encoder.has_seen_targets:
            outcomes = replace(outcomes_of(predictor.head, left, folds), earlier_rows=plan.earlier_rows)
            cross_fits = predictor.encoder.cross_fit(rows.X, outcomes)
        honest = plain.cross_fitted(cross_fits, np.ones(len(rows), bool)).blinded(hidden)
        shared = apart and apart.blinded(hidden)
        bags.append(
            Prepared(honest, honest, folds, cross_fits, hidden, scored, shared, trend, mean_weight, is_weighted)
        )
    if not rows.stream:
        return bags
    if predictor.encoder.has_seen_targets and drift is not None:  # What earlier calls learned may rest on any row.
        outcomes = outcomes_of(predictor.head, left, bags[0].folds)
        predictor = replace(predictor, encoder=predictor.encoder.with_targets(rows.X, outcomes, 0))
    shards = _streamed(predictor, rows, bags[0].sample, unit, plan.seed)
    return [replace(bag, rows=shards.blinded(bag.hidden), cross_fits=[]) for bag in bags]
