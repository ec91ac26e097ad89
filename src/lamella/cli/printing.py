"""What the commands print. A file's text never reaches the terminal as control codes."""

import json
import math
import sys
from collections import Counter
from collections.abc import Mapping

from lamella.ensemble.inputs.from_file import TrainingRows
from lamella.features.columns.column import Column
from lamella.features.columns.measured import unread_cells
from lamella.hints import Record
from lamella.model.heads import Head
from lamella.model.heads.binary import RARE
from lamella.model.model import Model
from lamella.model.predictor import Predictor
from lamella.model.specialists import Setting
from lamella.recipes.options import Options
from lamella.table.cells import Text
from lamella.table.table import Table

_MOST_LISTED = 60
_SERVED: dict[Setting, str] = {"later": "later rows", "new_groups": "new groups"}


def printable(text: object) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def note(text: object) -> None:
    print(printable(text), file=sys.stderr)


def print_json(value: Mapping[str, object]) -> None:
    print(json.dumps(value, allow_nan=False))


def print_scores(model: Model, part: str, scores: Mapping[str, float], baseline: Mapping[str, float]) -> None:
    phrases = []
    for key, name in model.head.shown_scores.items():
        if key in scores:
            form = ".4f" if model.head.classifies or key == "r2" else ".5g"
            form = ".0f" if 1e5 <= baseline[key] < 1e15 else form
            phrases.append(f"{name} {scores[key]:{form}} (baseline {baseline[key]:{form}})")
    print(f"{part}: {', '.join(phrases)}")


def print_decisions(model: Model) -> None:
    """Only for a rare class, where the usual line at 0.5 is seldom the right one."""
    decisions = model.evaluation.decisions
    if decisions is not None and decisions.rate < RARE and len(decisions.thresholds):
        print(
            printable(
                f"Flagging {model.head.labels.tolist()[decisions.sought]!r} with predict --threshold, on held-out rows:"
            )
        )
        for line in (decisions.HEADER, *decisions.lines()):
            print("".join(f"{cell:>11}" for cell in line))


def epoch_line(record: Record, part: str) -> str:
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
    strays = Counter(unread_cells(cells, column.parse(cells, table.style, quiet=True)))
    return f"{column.note} ({', '.join(repr(value[:30]) for value, _ in strays.most_common(3))})"


def _describe_target(head: Head, options: Options, rows: TrainingRows) -> None:
    source = rows.source
    examples = rows.examples
    task = head.task
    if head.classifies:
        shown = [str(label)[:20] for label in head.labels[:8]]
        task += f" ({', '.join(shown)}{', …' if len(head.labels) > 8 else ''})"
    if source and source.numbers and source.numbers.note:
        task += f", {source.numbers.note}"
    note(f"{len(examples.y):,} rows. {f'Target {source.name!r}' if source else 'Task'}: {task}.")
    rarest = head.constant_prediction(examples.y, examples.weight).min()
    if head.task == "binary" and rarest < 0.1 and not options.class_weight:
        note(
            f"Only {rarest:.1%} of the rows are of the rarer class, so accuracy says little. Rank rows by "
            "their probability, or choose where to draw the line with predict --threshold."
        )
    if source and head.task == "multiclass" and head.labels.dtype.kind == "i":
        note("If these numbers are amounts and not classes, give --task regress.")


def _describe_columns(columns: list[Column], table: Table) -> None:
    from rich.cells import cell_len, set_cell_size

    listed = list(enumerate(columns))
    if len(columns) > _MOST_LISTED:
        listed = [(position, column) for position, column in listed if column.note or column.missing][:_MOST_LISTED]
    names = [printable(column.name)[:40] for _, column in listed]
    width = max(map(cell_len, ["column", *names]))
    note(f"  {'column':<{width}}  kind       missing")
    for name, (position, column) in zip(names, listed, strict=True):
        remark = _remark(column, table, position)
        note(f"  {set_cell_size(name, width)}  {column.kind:<9}{column.missing:>9,}  {remark}".rstrip())
    if len(listed) < len(columns):
        counts = Counter(column.kind for column in columns)
        note(f"  In all: {', '.join(f'{count:,} {kind}' for kind, count in counts.items())}.")


def describe(predictor: Predictor, options: Options, rows: TrainingRows) -> None:
    """What was understood, before training starts."""
    _describe_target(predictor.head, options, rows)
    if predictor.encoder.columns and isinstance(rows.examples.X, Table):
        _describe_columns(predictor.encoder.columns, rows.examples.X)
    first, *_ = members = predictor.members
    size = sum(math.prod(slot.shape) for slot in first.net.slots().values() if slot.trainable)
    counts = Counter(member.setting for member in members)
    shares = "".join(f" {counts[setting]} are for {rows}." for setting, rows in _SERVED.items() if counts[setting])
    networks = f"{len(members)} network{'s' * (len(members) > 1)}"
    note(f"The {first.recipe.name} recipe: {networks} of {size:,} parameters.{shares}")
