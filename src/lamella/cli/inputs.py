"""From the files that a command names to rows for a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lamella import datasets
from lamella.cli.options import listed
from lamella.cli.printing import note
from lamella.ensemble.examples import Examples
from lamella.ensemble.from_file import Training, training_rows, with_targets
from lamella.features.columns import Column
from lamella.features.new_files import as_in_training, with_known_names
from lamella.features.target_column import TargetColumn, look_like_classes, position_of, require_clear_task
from lamella.model.model import Model
from lamella.model.targets import Classes
from lamella.readers.files import Reading, TableFile, opened
from lamella.table.table import Table

_SLOW_BYTES = 2**24


def files_of(*sources: str | Path | None) -> list[Path]:
    """Everything that these inputs are read from."""
    paths = [Path(source) for source in sources if source is not None]
    return [
        file
        for path in paths
        for file in ([*path.glob("*ubyte*"), *path.rglob("*.parquet")] if path.is_dir() else [path])
    ]


@contextmanager
def open_table(source: str, reading: Reading, stream: bool | None) -> Iterator[TableFile]:
    if sum(path.stat().st_size for path in files_of(source)) > _SLOW_BYTES:
        note(f"Reading {source} ...")
    with opened(Path(source), reading, stream) as file:
        left_out = f" Left out: {', '.join(file.left_out)}." if file.left_out else ""
        note(f"{Path(source).name}: {file.description}.{left_out}")
        yield file


def columns_named(table: Table, text: str | None, option: str) -> list[int]:
    """A name may itself hold a comma."""
    names = [text] if text and table.find(text) is not None else listed(text)
    return [position_of(table, name, option) for name in names]


@contextmanager
def for_training(
    source: str,
    target: str | None,
    classifies: bool | None,
    reading: Reading,
    stream: bool | None,
    seed: int,
    test_share: float,
) -> Iterator[Training]:
    if datasets.holds_arrays(source):
        if target is not None or stream or replace(reading, na_values=tuple(reading.na_values)) != Reading():
            raise ValueError(f"{source} brings its own targets. --target and the reading options are for tables.")
        yield _arrays(datasets.load(source), classifies)
        return
    with open_table(source, replace(reading, expected=[target] if target else []), stream) as file:
        if target is None:
            raise ValueError(f"Say which column to predict with --target: {', '.join(list(file.columns)[:40])}.")
        rows = training_rows(file, target, classifies, seed, note, test_share)
        assert rows.source is not None
        rows.source.na_values = list(reading.na_values)
        if file.on_disk:
            note(f"Streaming {file.rows:,} rows from disk. What follows is about a sample of them.")
            yield rows
            return
    yield rows  # with the database closed, and its memory free


def _arrays(rows: datasets.Dataset, classifies: bool | None) -> Training:
    test = None if rows.X_test is None else Examples.of(rows.X_test, rows.y_test)
    if classifies is None:
        classifies = look_like_classes(rows.y.ravel()) or (rows.X.ndim > 2 and rows.y.dtype.kind != "f")
        if classifies and rows.X.ndim == 2 and rows.y.ndim == 1:
            require_clear_task("y", rows.y)
    return Training(Examples.of(rows.X, rows.y), test, classifies)


def for_scoring(
    source: str, reading: Reading, column: TargetColumn | None, columns: list[Column], labels: Any
) -> Examples:
    """Rows with their targets. Of a set of images, its test part."""
    if datasets.holds_arrays(source):
        rows = datasets.load(source)
        return Examples.of(rows.X, rows.y) if rows.X_test is None else Examples.of(rows.X_test, rows.y_test)
    if column is None or not columns:
        raise ValueError("This model does not know its target's column. Name it with --target.")
    with open_table(source, as_in_training(reading, columns, column), stream=False) as file:
        table = with_known_names(file.read(), source, columns, column)
    return with_targets(table, column, np.zeros(0) if labels is None else labels, note)


def labels_of(model: Model) -> Any:
    return model.target.labels if isinstance(model.target, Classes) else None
