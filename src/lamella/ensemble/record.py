"""What a model keeps of how it was trained."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.plan import Plan
from lamella.ensemble.rows import Rows
from lamella.ensemble.sketch import checksums_of, sketch_of
from lamella.ensemble.validation.guess import Guess
from lamella.ensemble.validation.times import Time
from lamella.features.encoders.encoder import Encoder
from lamella.model.model import TrainingRecord
from lamella.model.predictor import Predictor
from lamella.model.provenance import AS_AN_ARGUMENT, Provenance
from lamella.table.frames import take_rows
from lamella.training import History

_SAMPLE = 500  # rows


def _appended(before: History, history: History) -> History:
    """A model that was loaded from a file has a new optimiser, which counts its epochs from 1 again."""
    shift = before[-1]["epoch"] + 1 - history[0]["epoch"] if before.records else 0
    records = before.records + [record | {"epoch": record["epoch"] + shift} for record in history]
    best_epoch = history.best_epoch and history.best_epoch + shift
    return replace(history, records=records, best_epoch=best_epoch, interface="estimator")


def split_checksum(plan: Plan, predictor: Predictor, rows: Rows) -> int:
    """Of some inputs, of the targets, and of which rows are held out."""
    inputs = checksums_of(predictor.encoder, take_rows(rows.X, slice(None, None, 1 + len(rows) // _SAMPLE)))
    masks = plan.folds(plan.bags[0], rows).masks
    return zlib.crc32(b"".join(part.tobytes() for part in (inputs, predictor.head.encode(rows.y), *masks)))


def provenance_of(examples: Examples, rows: Rows, encoder: Encoder, guesses: Sequence[Guess] = ()) -> Provenance:
    period = ""
    for time in (guess for guess in guesses if isinstance(guess, Time) and guess.column.kind == "date"):
        months = time.values(rows).astype("datetime64[s]").astype("datetime64[M]")
        period = f"{months.min()} to {months.max()}"
    places = rows.places[rows.places >= 0]
    given = rows.stream.rows if rows.stream else len(places)
    copies = (
        0 if rows.stream else len(places) - int(np.minimum(np.bincount(places, minlength=len(rows)), rows.count).sum())
    )
    weights = "" if examples.weight is None else AS_AN_ARGUMENT
    positions = {guess.setting: guess.position for guess in guesses}
    return Provenance(examples.name, "", weights, given, copies, period, positions, sketch_of(encoder, rows))


def training_record(
    plan: Plan, rows: Rows, bag: TrainedBag, split: int | None, before: TrainingRecord | None = None
) -> TrainingRecord:
    before = before or TrainingRecord(plan.options, plan.seed, plan.adapts)
    seen = bag.data.count * bag.epochs
    record = with_more_epochs(before, bag.history, len(rows), seen, bag.data.mean_weight)
    return replace(record, options=plan.options, split=split)


def with_more_epochs(before: TrainingRecord, history: History, rows: int, seen: int, weight: float) -> TrainingRecord:
    """They were on so many rows, of this mean weight. A member has `seen` so many in all of them."""
    return replace(
        before,
        history=_appended(before.history, history),
        loss_curve=np.concatenate([before.loss_curve, history["loss"]], dtype=np.float32),
        rows=max(before.rows, rows),
        rows_seen=before.rows_seen + seen,
        mean_weight=weight,
        fidelity=None,
    )
