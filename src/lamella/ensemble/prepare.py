"""Encode the rows once, and give each member its share of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lamella.ensemble.examples import Examples
from lamella.ensemble.folds import Masks
from lamella.ensemble.rows import EncodedRows, Part, Subset
from lamella.ensemble.shards import Shards
from lamella.features.drift import Drift
from lamella.model.model import Model


@dataclass(frozen=True)
class Prepared:
    training: Sequence[Part]  # for each member
    held_out: Sequence[Subset | None]
    scored: Examples  # The held-out rows are among these.
    weighted: bool


def _encoded(model: Model, examples: Examples, drift: Drift | None) -> EncodedRows:
    weight = None if examples.weight is None else examples.weight / model.mean_weight
    return EncodedRows(model.encoder, examples.X, model.head.encode(examples.y), weight, drift)


def _new_to_the_encoder(model: Model, examples: Examples) -> EncodedRows:
    """The encoder was not fitted on these rows, so they may be worth a warning."""
    drift = Drift()
    rows = _encoded(model, examples, drift)
    drift.warn()
    return rows


def prepare(model: Model, examples: Examples, validation: Examples | None, folds: Masks) -> Prepared:
    count = len(model.members)
    shared = Subset(_new_to_the_encoder(model, validation), np.arange(len(validation.y))) if validation else None
    held_out = [shared] * count
    training: list[Part]
    if stream := examples.stream:
        chunks = (_encoded(model, chunk, None).data for chunk in stream.chunks() if len(chunk.y))
        training = [Shards(chunks, stream.rows, stream.folder, model.seed)] * count
    else:
        rows = _new_to_the_encoder(model, examples) if model.rows_seen else _encoded(model, examples, None)
        training = [Subset(rows, np.arange(rows.count))] * count
        if folds:
            training = [Subset(rows, np.flatnonzero(~mask)) for mask in folds]
            held_out = [Subset(rows, np.flatnonzero(mask)) if mask.any() else None for mask in folds]
    return Prepared(training, held_out, validation or examples, weighted=examples.weight is not None)
