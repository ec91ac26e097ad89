"""A file of rows to predict or to score, read as the training file was."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lamella.features.columns.column import Column
from lamella.features.columns.target_column import TargetColumn
from lamella.readers.grid import Known
from lamella.readers.reading import Purpose, Reading
from lamella.table.cells import folded
from lamella.table.names import match_names
from lamella.table.spellings import is_gap_word
from lamella.table.table import Table


def as_in_training(
    reading: Reading,
    columns: Sequence[Column],
    target: TargetColumn | None,
    purpose: Purpose,
    labels: Iterable[object] = (),
) -> Reading:
    """`labels` are the target's classes."""
    names = [column.name for column in columns] + ([target.name] if target else [])
    levels = {folded(level) for column in columns for level in column.spellings() or () if level}
    worded = {
        column.name for column in columns if any(level and is_gap_word(level) for level in column.spellings() or ())
    }
    if target and any(isinstance(label, str) and is_gap_word(label) for label in labels):
        worded.add(target.name)
    known = Known(names, levels, (), worded)
    if target:
        known = replace(known, second_header=target.second_header, target=target.name, first_index=target.first_index)
    return replace(
        reading, na_values=[*reading.na_values, *(target.na_values if target else ())], known=known, purpose=purpose
    )


def with_known_names(table: Table, source: str, columns: Sequence[Column], target: TargetColumn | None) -> Table:
    """Where the file or the model has no names, the columns must stand as they did in training."""
    names = [column.name for column in columns]
    if table.style.has_header and (
        match_names(names, table.names or []) or names[0] not in ("column1", "column2", "x0")
    ):
        return table  # The encoder will say which columns it lacks.
    if table.shape[1] not in (len(names), len(names) + 1):
        raise ValueError(
            f"{source} has {table.shape[1]} columns, and no names to find them by. "
            f"The model takes {len(names)} columns, or {len(names) + 1} with the target."
        )
    if table.shape[1] > len(names):
        names.insert(target.position if target else len(names), target.name if target else "target")
    return replace(table, names=names)
