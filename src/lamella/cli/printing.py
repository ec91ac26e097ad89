"""What the commands print. A file's text never reaches the terminal as control codes."""

import json
import math
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

from lamella.ensemble.examples import Examples
from lamella.features.columns import Column, unread_cells
from lamella.features.encoder import TableEncoder
from lamella.model.model import Model
from lamella.model.targets import SCORE_NAMES, Classes
from lamella.table.cells import Text
from lamella.table.table import Table

_MOST_LISTED = 60


def printable(text: object) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def note(text: object) -> None:
    print(printable(text), file=sys.stderr)


def print_json(value: Mapping[str, Any]) -> None:
    print(json.dumps(value, allow_nan=False))


def print_scores(part: str, scores: Mapping[str, float], baseline: Mapping[str, float]) -> None:
    keys = [key for key in ("accuracy", "auc", "loss") if key in scores] if "accuracy" in scores else ["rmse", "r2"]
    shown = {
        key: [f"{side[key]:.5g}" if key == "rmse" else f"{side[key]:.4f}" for side in (scores, baseline)]
        for key in keys
    }
    print(
        f"{part}: " + ", ".join(f"{SCORE_NAMES[key]} {ours} (baseline {naive})" for key, (ours, naive) in shown.items())
    )


def epoch_line(record: Mapping[str, Any], part: str) -> str:
    held_out = "validation_accuracy" if "accuracy" in record else "validation_loss"
    names = {"loss": "loss", "accuracy": "accuracy", held_out: held_out.replace("validation_", f"{part} ")}
    return f"epoch {record['epoch']:>3}" + "".join(
        f"  {name} {record[key]:.4f}" for key, name in names.items() if key in record
    )


def _remark(column: Column, table: Table, position: int) -> str:
    """The model keeps no stray cell that only one row holds, so the examples come from the table."""
    cells = table.column(position)
    if not (column.note.endswith("missing") and isinstance(cells, Text)):
        return column.note
    strays = Counter(unread_cells(cells, column.values(cells, table.style, quiet=True)))
    return f"{column.note} ({', '.join(repr(value[:30]) for value, _ in strays.most_common(3))})"


def describe(model: Model, examples: Examples) -> None:
    """What was understood, before training starts."""
    target, s = model.target, model.settings
    task = target.task
    if isinstance(target, Classes):
        task += f" ({', '.join(str(label)[:20] for label in target.labels[:8])}{', …' * (len(target.labels) > 8)})"
    name = f"Target {model.source.column.name!r}" if model.source else "Task"
    remark = model.source.column.note if model.source else ""
    note(f"{len(examples.y):,} rows. {name}: {task}{f', {remark}' * bool(remark)}.")
    if target.task == "binary" and model.naive.min() < 0.1 and not s.class_weight:
        note(
            f"Only {model.naive.min():.1%} of the rows are of the rarer class, so accuracy says little. Rank rows by "
            "their probability, or give --balanced to have that class predicted more often."
        )
    if model.source and isinstance(target, Classes) and len(target.labels) > 2 and target.labels.dtype.kind == "i":
        note("If these numbers are amounts and not classes, give --task regress.")
    if isinstance(model.encoder, TableEncoder) and isinstance(examples.X, Table):
        from rich.cells import cell_len, set_cell_size

        columns = model.encoder.columns
        listed = columns if len(columns) <= _MOST_LISTED else [c for c in columns if c.note or c.missing][:_MOST_LISTED]
        names = [printable(column.name)[:40] for column in listed]
        width = max(map(cell_len, ["column", *names]))
        note(f"  {'column':<{width}}  kind       missing")
        for name, column in zip(names, listed, strict=True):
            remark = _remark(column, examples.X, columns.index(column))
            note(f"  {set_cell_size(name, width)}  {column.kind:<9}{column.missing:>9,}  {remark}".rstrip())
        if len(listed) < len(columns):
            note(
                "  In all: " + ", ".join(f"{n:,} {kind}" for kind, n in Counter(c.kind for c in columns).items()) + "."
            )
    net = model.members[0].net
    size = sum(math.prod(slot.shape) for slot in net.slots().values() if slot.trainable)
    note(f"The {s.recipe} recipe: {s.n_members} network{'s' * (s.n_members > 1)} of {size:,} parameters.")
