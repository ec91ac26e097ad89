"""Training rows from a table file: all of them in memory, or a sample and a stream."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lamella.ensemble.inputs.copies import Tally, as_read, chance_of_agreeing
from lamella.ensemble.inputs.examples import Examples, Stream
from lamella.ensemble.inputs.fingerprints import of_values
from lamella.features.columns.kinds import infer_columns
from lamella.features.columns.numeric import Numeric
from lamella.features.columns.target_column import TargetColumn, position_of
from lamella.model.heads.multiclass import MOST_CLASSES
from lamella.model.model import Model
from lamella.readers.table_file import TableFile
from lamella.readers.totals import summed_rows, sums_left_out
from lamella.table.frames import take_rows
from lamella.table.table import Table

Note = Callable[[str], None]

SAMPLE_CELLS = 2**21
_HASH_RANGE = 2**30


@dataclass(frozen=True)
class TrainingRows:
    examples: Examples
    test: Examples | None
    classifies: bool
    source: TargetColumn | None = None
    validation: Examples | None = None
    weights: str = ""  # the name of their column


def target_of(model: Model, name: str | None) -> TargetColumn:
    """Where a file holds the true values for this model: under this name, or by default as in training."""
    if name is not None and model.source is not None:
        return replace(model.source, name=name)
    if name is not None:
        return TargetColumn(name, model.encoder.column_count, None if model.head.classifies else Numeric(name))
    if model.source is None:
        raise ValueError("This model does not know its target's column. Give that column's name.")
    return model.source


def split_off_target(table: Table, source: TargetColumn, known: Any) -> Examples:
    y, present = source.read(table, known)
    features = table.without([table.find(source.name) or 0])
    return Examples(features if present.all() else features.take(present), y)


def report_missing_targets(source: TargetColumn, kept: int, rows: int, note: Note) -> None:
    if not kept:
        raise ValueError(f"No row has a value of {source.name!r}.")
    if kept < rows:
        lacking = f"{rows - kept:,} of {rows:,} rows have no {source.name!r}"
        note(f"{lacking} (it is empty, or a word like NA), and are left out.")


def _without_sums(table: Table, note: Note) -> Table:
    """A text file has lost its totals as it was read. A typed one, such as Parquet, has not."""
    if not table.style.typed or not (is_sum := summed_rows(table)).any():
        return table
    note(sums_left_out(is_sum))
    return table.take(~is_sum)


def with_targets(table: Table, source: TargetColumn, known: Any, note: Note) -> Examples:
    table = _without_sums(table, note)
    examples = split_off_target(table, source, known)
    report_missing_targets(source, len(examples.y), table.shape[0], note)
    return Examples.of(examples.X, examples.y)


def training_rows(
    file: TableFile,
    target: str,
    classifies: bool | None,
    seed: int,
    note: Note,
    test_share: float = 0.0,
    validation_share: float | None = None,
) -> TrainingRows:
    """The shares apply to a stream alone, which cannot be split later."""
    if len(file.columns) < 2:
        raise ValueError("The file has only one column. Its cells must be split by , ; | tabs or spaces.")
    if file.on_disk:
        return _streamed(
            file, target, classifies, seed, note, (test_share, 0.1 if validation_share is None else validation_share)
        )
    table = _without_sums(file.read(), note)
    source = TargetColumn.of(table, target, classifies)
    source.second_header = file.second_header
    source.first_index = file.first_index
    return TrainingRows(with_targets(table, source, None, note), None, source.classifies, source)


def _cells_of_copies(file: TableFile, target: str, classifies: bool | None, share: float, size: int) -> str | None:
    """If the rows that the file repeats are mostly copies, SQL for the cells that copies have in common."""
    sample = file.read(f"hash(rowid) % {_HASH_RANGE} < {share * _HASH_RANGE}", size)
    source = TargetColumn.of(sample, target, classifies)
    columns = infer_columns(sample.without([source.position]))
    inputs = [file.columns[column.name] for column in columns if column.kind != "ignored"]
    # This sample holds all the rows of the inputs that it has. Past twice its size, a few inputs are simply popular.
    where = f"hash({', '.join(inputs or ['rowid'])}) % {_HASH_RANGE} < {share * _HASH_RANGE}"
    if not 0 < file.ask(f"SELECT count(*) FROM cells WHERE {where}")[0] <= 2 * size:
        return None
    rows = split_off_target(file.read(where, size), source, None)
    if not len(rows.y):
        return None
    tally = Tally.of(of_values(rows.X, columns), rows.y)
    used = as_read(columns)
    observed = tally.observations(
        source.classifies, lambda: chance_of_agreeing(take_rows(rows.X, tally.firsts), used) / share
    )
    has_copies = (tally.counts - observed).sum() > (observed - 1).sum()
    return ", ".join([*inputs, file.columns[source.name]]) if has_copies else None


def _streamed(
    file: TableFile, target: str, classifies: bool | None, seed: int, note: Note, shares: tuple[float, float]
) -> TrainingRows:
    """A row goes to training, validation or the test by a hash of its number, or with copies, of its cells."""
    size = max(SAMPLE_CELLS // len(file.columns), 1000)
    share = min(size / max(file.rows, 1), 1.0)
    test, validation = (min(wanted, share) for wanted in shares)

    column = list(file.columns.values())[position_of(file.read("false"), target, "The target")]
    key = _cells_of_copies(file, target, classifies, share, size) or "rowid"

    def between(low: float, high: float) -> str:
        first = int(low * _HASH_RANGE)
        stop = int(high * _HASH_RANGE)
        return f"hash({key}, {seed % _HASH_RANGE}) % {_HASH_RANGE} BETWEEN {first} AND {stop - 1}"

    trains = between(test + validation, 1)
    sampled = between(test + validation, test + validation + share)
    if file.ask(f"SELECT approx_count_distinct({column}) FROM cells")[0] < (MOST_CLASSES if classifies else 1000):
        rarest = f"SELECT min(rowid) FROM cells GROUP BY {column}"  # so that no class is missing
        sampled = f"({sampled} OR rowid IN ({file.ask(f'SELECT string_agg(r) FROM ({rarest}) t(r)')[0] or -1}))"
    source = TargetColumn.of(table := file.read(sampled, size), target, classifies)
    source.second_header = file.second_header
    sample = with_targets(table, source, None, lambda text: None)
    known = np.unique(sample.y) if source.classifies else np.zeros(0)
    held = [
        split_off_target(file.read(between(*span), size), source, known)
        for span in ((0, test), (test, test + validation))
    ]

    def chunks() -> Iterator[Examples]:
        kept = 0
        for piece in file.pieces():
            chunk = split_off_target(file.read(f"{piece} AND {trains}", file.piece_rows), source, known)
            kept += len(chunk.y)
            yield chunk
        file.close()
        stream.rows = kept
        report_missing_targets(source, kept + sum(len(part.y) for part in held), file.rows, note)

    stream = Stream(int(file.rows * (1 - test - validation)), chunks, file.folder, validation > 0)
    test_rows, validation_rows = (part if len(part.y) else None for part in held)
    return TrainingRows(replace(sample, stream=stream), test_rows, source.classifies, source, validation_rows)
