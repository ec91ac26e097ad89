"""What a model keeps of how it was trained."""

import zlib
from dataclasses import replace

import numpy as np

from lamella.ensemble.plan import Plan
from lamella.ensemble.rows import Rows
from lamella.ensemble.teams import TrainedTeam
from lamella.model.heads import Head
from lamella.model.model import TrainingRecord
from lamella.training import History


def _appended(before: History, history: History) -> History:
    """A model that was loaded from a file has a new optimiser, which counts its epochs from 1 again."""
    shift = before[-1]["epoch"] + 1 - history[0]["epoch"] if before.records else 0
    records = before.records + [record | {"epoch": record["epoch"] + shift} for record in history]
    best_epoch = history.best_epoch and history.best_epoch + shift
    return replace(history, records=records, best_epoch=best_epoch, interface="estimator")


def split_checksum(plan: Plan, head: Head, rows: Rows) -> int:
    """Of the targets, and of which rows are held out."""
    masks = plan.folds(plan.teams[0], rows).masks
    return zlib.crc32(b"".join(part.tobytes() for part in (head.encode(rows.y), *masks)))


def training_record(
    plan: Plan, rows: Rows, team: TrainedTeam, split: int | None, before: TrainingRecord | None = None
) -> TrainingRecord:
    before = before or TrainingRecord(plan.options, plan.seed, plan.adapts)
    return replace(
        before,
        options=plan.options,
        history=_appended(before.history, team.history),
        loss_curve=np.concatenate([before.loss_curve, team.history["loss"]]).astype(np.float32),
        rows=max(before.rows, len(rows)),
        rows_seen=before.rows_seen + team.data.count * team.epochs,
        mean_weight=team.data.mean_weight,
        split=split,
    )
