"""A 64-bit number for each row, which its exact copies share."""

from collections.abc import Iterable, Sequence

import mmh3
import numpy as np
from numpy.typing import NDArray

from lamella.features.columns.column import Column
from lamella.features.columns.measured import Measured
from lamella.hints import Floats
from lamella.table.cells import Cells, Durations, Text, Times, as_text, folded
from lamella.table.frames import Input
from lamella.table.spellings import in_usual_spellings
from lamella.table.table import Table

Fingerprints = NDArray[np.uint64]
Numbers = NDArray[np.intp]


def mixed(fingerprints: Fingerprints, more: np.ndarray) -> Fingerprints:
    """With one more whole number for each row stirred in, as in SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = fingerprints + more.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ (z >> 31))


def numbered(values: np.ndarray) -> Numbers:
    """Each value's place among the sorted distinct ones."""
    if values.dtype.kind == "i" and len(values) and 0 <= values.min() <= values.max() < 2 * len(values):
        return np.cumsum(np.bincount(values) > 0)[values] - 1  # Small whole numbers need no sorting.
    return np.unique(values, return_inverse=True)[1]


def _bits(values: Floats) -> Fingerprints:
    """Every gap has the same bits, and so have 0 and −0."""
    return np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)


def _as_written(cells: Cells) -> np.ndarray:
    if isinstance(cells, Text):
        return cells.codes
    if isinstance(cells, Times):
        return mixed(_bits(cells.clock), _bits(cells.offsets))
    return _bits(cells.seconds if isinstance(cells, Durations) else cells)


def value_numbers(table: Table, position: int, column: Column) -> Numbers:
    """A number for each row's value, and 0 for a gap. Neither spelling, unit nor the rows' order changes it."""
    cells = table.column(position)
    if isinstance(column, Measured):
        values = column.parse(cells, table.style, quiet=True)
        return np.where(np.isnan(values), 0, 1 + numbered(values))
    text = as_text(cells)
    if column.kind == "category":
        text = text if table.style.typed else in_usual_spellings(text)
        spellings = [(folded(value), value) for value in text.values]
    else:
        spellings = [(value, "") for value in text.values]
    order = sorted(range(len(spellings)), key=spellings.__getitem__)
    return text.spread(1 + np.argsort(order), 0).astype(np.intp)


def _of_columns(columns: Iterable[np.ndarray], rows: int) -> Fingerprints:
    """In most tables the first few columns tell all the rows apart, and the others need not be read."""
    fingerprints = np.zeros(rows, np.uint64)
    for count, codes in enumerate(columns, 1):
        fingerprints = mixed(fingerprints, codes)
        if count.bit_count() == 1 and np.diff(np.sort(fingerprints)).all():
            break
    return fingerprints


def of_cells(X: Input, left_out: Iterable[int] = ()) -> Fingerprints:
    """By the cells as they are written."""
    if not isinstance(X, Table):
        return np.array([mmh3.hash64(np.asarray(row, np.float32).tobytes(), signed=False)[0] for row in X], np.uint64)
    table = X.without(left_out) if left_out else X
    if not table.is_sparse:
        return _of_columns((_as_written(table.column(at)) for at in range(table.shape[1])), table.shape[0])
    matrix = table.matrix
    terms = mixed(mixed(_bits(matrix.data.astype(np.float64)), matrix.indices), matrix.indices) * (matrix.data != 0)
    return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])[matrix.indptr])


def of_content(table: Table, positions: Iterable[int]) -> Fingerprints:
    """By the cells in some columns. Unlike the others, these can be compared between two pieces of a file."""
    fingerprints = np.zeros(table.shape[0], np.uint64)
    for cells in map(table.column, positions):
        if isinstance(cells, Text):
            hashes = np.array([mmh3.hash64(value.encode(errors="replace"))[0] for value in cells.values], np.int64)
            fingerprints = mixed(fingerprints, cells.spread(hashes, 0))
        else:
            fingerprints = mixed(fingerprints, _as_written(cells))
    return fingerprints


def of_values(X: Input, columns: Sequence[Column]) -> Fingerprints:
    """By what the model reads in the cells. Images and wide sparse tables have no columns."""
    if not columns or not isinstance(X, Table):
        return of_cells(X)
    used = (value_numbers(X, at, column) for at, column in enumerate(columns) if column.kind != "ignored")
    return _of_columns(used, X.shape[0])


def of_targets(y: np.ndarray) -> Numbers:
    """A number for each distinct target."""
    outputs = y.reshape(len(y), -1).T
    columns = [_bits(each.astype(np.float64)) if y.dtype.kind in "biuf" else _ranked(each) for each in outputs]
    return numbered(columns[0] if len(columns) == 1 else _of_columns(columns, len(y)))


def _ranked(labels: np.ndarray) -> Numbers:
    text = Text.of(map(repr, labels.tolist()))
    return text.spread(numbered(np.array(text.values)), -1)
