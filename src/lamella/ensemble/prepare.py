"""Encode the rows once, and give each member its share of them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from lamella.engines import Arrays
from lamella.ensemble.encoded import EncodedRows, HeldOut, Part, Subset
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.inputs.shards import Shards
from lamella.ensemble.validation.folds import Split
from lamella.features.checks.drift import Drift
from lamella.features.supervised.keys import places_in
from lamella.features.supervised.lookup import CrossFit, Features, Outcomes, Parts
from lamella.model.heads import Head
from lamella.model.model import Model
from lamella.nn.inputs import Inputs, inputs_in
from lamella.table.cells import Floats

_KNOWN_SUBJECTS = 0.1  # It is their say in the choice of an epoch. They gain from training long after strangers do not.


def outcomes_of(head: Head, examples: Examples, split: Split) -> Outcomes:
    weight = np.ones(len(examples.y)) if examples.weight is None else examples.weight / examples.mean_weight
    return Outcomes(head.outcomes(examples.y), weight, head.classifies, split.unit_parts)


@dataclass(frozen=True)
class _Honest:
    """Features for rows whose targets the lookups have seen, which never rest on a row's own target."""

    cross_fits: list[CrossFit]

    def __call__(self, parts: Parts, usable: NDArray[np.bool_]) -> Features:
        return np.hstack([cross_fit(parts, usable) for cross_fit in self.cross_fits])


@dataclass(frozen=True)
class Prepared:
    rows: EncodedRows | Shards
    split: Split
    shared: HeldOut | None  # Validation rows that were given apart serve every member.
    scored: Examples  # The held-out rows are among these.
    weighted: bool
    trend: Floats | None  # what is added to the raw outputs of the rows that are scored
    honest: _Honest | None = None
    views: dict[str, Features] | None = None  # the lookups' features for held-out rows

    @property
    def count(self) -> int:
        """How many rows the first member trains on."""
        return self.rows.count - (int(self.split.folds[0].sum()) if self.split.folds else 0)

    def held_out_inputs(self, numbers: NDArray[np.int64]) -> Inputs:
        """The network's inputs for some of the rows that are scored."""
        rows = self.shared.subset.rows if self.shared else self.rows
        assert isinstance(rows, EncodedRows)
        taken = rows.taken(numbers)
        if self.views and not self.shared:
            taken = taken.with_features(list(self.views.values())[-1][numbers])
        return inputs_in(taken.data)

    def for_member(self, number: int) -> tuple[Part, HeldOut | None]:
        """Its training rows, whose features rest on no target that it holds out; and the rows that it holds out."""
        if isinstance(self.rows, Shards):
            return self.rows, self.shared
        split = self.split
        held = split.folds[number] if split.folds else np.zeros(self.rows.count, bool)
        rows = self.rows.with_features(self.honest(split.training_parts, ~held)) if self.honest else self.rows
        training = Subset(rows, np.flatnonzero(~held))
        if not held.any():
            return training, self.shared
        numbers = np.flatnonzero(held)
        if self.views is None:
            return training, HeldOut(
                Subset(self.rows, numbers), numbers, split.unit_parts[numbers], [list(split.views)]
            )
        repeated = np.tile(numbers, len(self.views))
        features = np.vstack([view[numbers] for view in self.views.values()])
        rows = self.rows.taken(repeated).with_features(features)
        if len(self.views) > 1 and "new_groups" in self.views:
            shares = np.repeat(np.array([_KNOWN_SUBJECTS, 1], np.float32), len(numbers))
            rows.data["weight"] = rows.data.get("weight", 1) * shares
        subset = Subset(rows, np.arange(len(repeated)))
        return training, HeldOut(subset, numbers, split.unit_parts[repeated], [[name] for name in self.views])


def _detrended(model: Model, examples: Examples) -> Examples:
    added = model.trend_for(examples.X)
    if added is None:
        return examples
    return replace(examples, y=examples.y.astype(np.float64).reshape(len(added), -1) - added * model.head.unit)


def _encoded(model: Model, examples: Examples, drift: Drift | None) -> EncodedRows:
    weight = None if examples.weight is None else examples.weight / model.mean_weight
    return EncodedRows.of(model.encoder, examples.X, model.head.encode(_detrended(model, examples).y), weight, drift)


def _new_to_the_encoder(model: Model, examples: Examples) -> EncodedRows:
    """The encoder was not fitted on these rows, so they may be worth a warning."""
    drift = Drift()
    rows = _encoded(model, examples, drift)
    drift.warn()
    return rows


def _honest_features(model: Model, examples: Examples, split: Split) -> _Honest:
    return _Honest(model.encoder.cross_fit(examples.X, outcomes_of(model.head, _detrended(model, examples), split)))


def _streamed(model: Model, sample: Examples, split: Split) -> Shards:
    """The lookups have learned from a sample. Those rows are known by their checksums when they come by again."""
    stream = sample.stream
    assert stream is not None
    if model.encoder.has_seen_targets:
        checksums = _encoded(model, sample, None).checksums()
        order = np.argsort(checksums)
        model.seen = checksums[order]
        features = _honest_features(model, sample, split)(split.training_parts, np.ones(len(order), bool))[order]

    def encoded(chunk: Examples) -> Arrays:
        rows = _encoded(model, chunk, None)
        if not model.encoder.has_seen_targets:
            return rows.data
        places = places_in(model.seen, rows.checksums())
        return rows.with_features(features[places], where=places >= 0).data

    return Shards((encoded(chunk) for chunk in stream.chunks() if len(chunk.y)), stream.rows, stream.folder, model.seed)


def prepare(model: Model, examples: Examples, validation: Examples | None, split: Split) -> Prepared:
    shared = None
    if validation:
        numbers = np.arange(len(validation.y))
        shared = HeldOut(Subset(_new_to_the_encoder(model, validation), numbers), numbers, None, [["random"]])
    is_weighted = examples.weight is not None
    scored = validation or examples
    trend = model.trend_for(scored.X)
    if examples.stream:
        return Prepared(_streamed(model, examples, split), split, shared, scored, is_weighted, trend)
    rows = _new_to_the_encoder(model, examples) if model.rows_seen else _encoded(model, examples, None)
    data = Prepared(rows, split, shared, scored, is_weighted, trend)
    if not model.encoder.has_seen_targets:
        return data
    checksums = rows.checksums()
    if not model.rows_seen:
        model.seen = np.sort(checksums)
    is_seen = places_in(model.seen, checksums) >= 0
    if is_seen.sum() < len(model.seen) / 2:  # Training goes on with too few of the old rows to cross-fit them.
        unknown = np.zeros((rows.count, model.encoder.lookup_width), np.float32)
        return replace(data, rows=rows.with_features(unknown, where=is_seen))
    honest = _honest_features(model, examples, split)
    everything = np.ones(rows.count, bool)
    return replace(data, honest=honest, views={name: honest(parts, everything) for name, parts in split.views.items()})
