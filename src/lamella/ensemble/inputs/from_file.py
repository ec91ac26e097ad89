"""Training rows from a table file: all of them in memory, or a sample and a stream."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.inputs.copies import Tally, as_read, chance_of_agreeing
from lamella.ensemble.inputs.examples import Examples, Stream
from lamella.ensemble.inputs.fingerprints import mixed, of_content, of_values
from lamella.features.columns.column import Source
from lamella.features.columns.kinds import infer_columns
from lamella.features.columns.numeric import Numeric
from lamella.features.columns.target_column import TargetColumn, position_of
from lamella.hints import Floats, Labels, Mask
from lamella.losses.base import sample_weights
from lamella.model.heads.multiclass import MOST_CLASSES
from lamella.model.model import Model
from lamella.model.provenance import AS_AN_ARGUMENT
from lamella.table.cells import as_text
from lamella.table.frames import take_rows
from lamella.table.table import Table

if TYPE_CHECKING:
    from lamella.readers.table_file import TableFile

Note = Callable[[str], None]

SAMPLE_CELLS = 2**21
_READING = 0.25  # of the time left
_MOMENT = 0.3  # seconds. No row is left out to save less.
_FEW_AMOUNTS = 1000  # A target with more values is no class, unless the user says so.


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


def split_off_target(table: Table, source: TargetColumn, known: Labels | None) -> Examples:
    y, present = source.read(table, known)
    features = table.without([table.find(source.name) or 0])
    return Examples(features if present.all() else features.take(present), y)


def report_missing_targets(source: TargetColumn, kept: int, rows: int, note: Note) -> None:
    if not kept:
        raise ValueError(f"No row has a value of {source.name!r}.")
    if kept < rows:
        lacking = f"{rows - kept:,} of {rows:,} rows have no {source.name!r}"
        example = repr(source.numbers.strays[0]) if source.numbers and source.numbers.strays else "NA or a dash"
        note(f"{lacking} (it is empty, or holds a text like {example}), and are left out.")


def with_targets(table: Table, source: TargetColumn, known: Labels | None, note: Note) -> Examples:
    examples = split_off_target(table, source, known)
    report_missing_targets(source, len(examples.y), table.shape[0], note)
    return Examples.of(examples.X, examples.y)


def weights_in(table: Table, name: str) -> Floats:
    position = position_of(table, name, "--weights")
    found = Numeric.with_values(Source(name, table.column(position), table.style))
    if table.shape[0] and (found is None or np.isnan(found[1]).any() or not found[1].any()):
        raise ValueError(f"The weights need a number in every row of {name!r}, and not only zeros.")
    return sample_weights(found[1], table.shape[0], np.dtype(np.float64)) if found and table.shape[0] else np.zeros(0)


def weighted_as_in_training(examples: Examples, name: str, note: Note) -> Examples:
    """With the weights of the column that training used, if it used one and these rows have no others."""
    if name in ("", AS_AN_ARGUMENT) or examples.weight is not None or not isinstance(examples.X, Table):
        return examples
    if examples.X.find(name) is None:
        note(f"Training was weighted by {name!r}. These rows lack that column, so they all count alike.")
        return examples
    if examples.stream:
        raise ValueError(f"The model was trained with the weights in {name!r}, which a stream cannot have.")
    return replace(examples, weight=weights_in(examples.X, name))


def training_rows(
    file: "TableFile",
    target: str,
    classifies: bool | None,
    seed: int,
    note: Note,
    test_share: float = 0.0,
    validation_share: float | None = None,
    deadline: float | None = None,
) -> TrainingRows:
    """The shares apply to a stream alone, which cannot be split later."""
    if len(file.names) < 2:
        raise ValueError("The file has only one column. Its cells must be split by , ; | tabs or spaces.")
    if file.on_disk:
        _thin(file, deadline, note)
        return _streamed(
            file, target, classifies, seed, note, (test_share, 0.1 if validation_share is None else validation_share)
        )
    table = file.read()
    source = TargetColumn.of(table, target, classifies)
    source.second_header = file.second_header
    source.first_index = file.first_index
    return TrainingRows(with_targets(table, source, None, note), None, source.classifies, source)


def _thin(file: "TableFile", deadline: float | None, note: Note) -> None:
    """A stream makes three more passes over its file. Under a time limit, they may have to skip some of it."""
    if deadline is None:
        return
    began = time.monotonic()
    piece = next(file.pieces())
    of_content(piece, range(piece.shape[1]))
    needed = 3 * (time.monotonic() - began) * file.rows / max(piece.shape[0], 1)
    share = max(_READING * (deadline - time.monotonic()), _MOMENT) / needed
    if share < 1:
        note(f"time_limit leaves time to read {share:.1%} of the file's {file.rows:,} rows, from all over it.")
        file.thin(share)


def _draws(table: Table, rows: NDArray[np.intp], positions: list[int], seed: int) -> Floats:
    """A number from 0 to 1 for each row. It follows from its cells at these positions, or else from its number."""
    keys = of_content(table, positions) if positions else rows.astype(np.uint64)
    return mixed(mixed(keys, np.full(len(rows), seed % 2**63)), np.zeros(len(rows))) / 2.0**64


def _cells_of_copies(file: "TableFile", target: str, classifies: bool | None, share: float, size: int) -> list[int]:
    """If the rows that the file repeats are mostly copies, the columns that copies have in common."""
    first = next(file.pieces())
    position = position_of(first, target, "The target")
    columns = infer_columns(first.without([position]))
    inputs = [at + (at >= position) for at, column in enumerate(columns) if column.kind != "ignored"]
    count = 0

    def choose(piece: Table, rows: NDArray[np.intp]) -> Mask:
        """The sample holds all the rows of its inputs. Past twice its size, a few inputs are simply popular."""
        nonlocal count
        is_chosen = _draws(piece, rows, inputs, 0) < share
        count += int(is_chosen.sum())
        return is_chosen & (count <= 2 * size)

    sample = file.read(choose)
    if not 0 < count <= 2 * size:
        return []
    source = TargetColumn.of(sample, target, classifies)
    rows = split_off_target(sample, source, None)
    if not len(rows.y):
        return []
    tally = Tally.of(of_values(rows.X, columns), rows.y)
    used = as_read(columns)
    observed = tally.observations(
        source.classifies, lambda: chance_of_agreeing(take_rows(rows.X, tally.firsts), used) / share
    )
    has_copies = (tally.counts - observed).sum() > (observed - 1).sum()
    return [*inputs, position] if has_copies else []


def _streamed(
    file: "TableFile", target: str, classifies: bool | None, seed: int, note: Note, shares: tuple[float, float]
) -> TrainingRows:
    """A row goes to training, validation or the test by a hash of its number, or with copies, of its cells."""
    size = max(SAMPLE_CELLS // len(file.names), 1000)
    share = min(size / max(file.rows, 1), 1.0)
    test, validation = (min(wanted, share) for wanted in shares)
    held = test + validation
    key = _cells_of_copies(file, target, classifies, share, size)
    position = position_of(next(file.pieces()), target, "The target")
    most_labels = {True: MOST_CLASSES, None: _FEW_AMOUNTS, False: 0}[classifies]
    labels: set[str] = set()
    drawn = []

    def choose(piece: Table, rows: NDArray[np.intp]) -> Mask:
        """The held-out rows, the sample, and the first row of each label."""
        draws = _draws(piece, rows, key, seed)
        is_chosen = draws < held + share
        if len(labels) < most_labels:
            text = as_text(piece.column(position))
            codes, firsts = np.unique(text.codes, return_index=True)
            is_new = np.array([code >= 0 and text.values[code] not in labels for code in codes.tolist()], bool)
            labels.update(text.values)
            is_chosen[firsts[is_new][:most_labels]] = True
        drawn.append(draws[is_chosen])
        return is_chosen

    table = file.read(choose)
    draws = np.concatenate(drawn)
    is_sampled = (draws >= held) & (draws < held + share)
    if len(labels) < most_labels:  # No class may be missing from the sample.
        codes = as_text(table.column(position)).codes
        is_sampled |= ~np.isin(codes, codes[is_sampled])
    source = TargetColumn.of(table.take(is_sampled), target, classifies)
    source.second_header = file.second_header
    sample = with_targets(table.take(is_sampled), source, None, lambda text: None)
    known = np.unique(sample.y) if source.classifies else np.zeros(0)
    parts = [
        split_off_target(table.take(rows), source, known) for rows in (draws < test, (draws >= test) & (draws < held))
    ]

    def chunks() -> Iterator[Examples]:
        start = kept = 0
        for piece in file.pieces():
            rows = np.arange(start, start + piece.shape[0])
            start += len(rows)
            chunk = split_off_target(piece.take(_draws(piece, rows, key, seed) >= held), source, known)
            kept += len(chunk.y)
            yield chunk
        stream.rows = kept
        report_missing_targets(source, kept + sum(len(part.y) for part in parts), start, note)

    stream = Stream(int(file.rows * (1 - held)), chunks, file.folder, validation > 0)
    test_rows, validation_rows = (part if len(part.y) else None for part in parts)
    return TrainingRows(replace(sample, stream=stream), test_rows, source.classifies, source, validation_rows)
