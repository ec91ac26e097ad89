"""From the files that a command names to rows for a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lamella import datasets
from lamella.cli.options import listed
from lamella.cli.printing import note
from lamella.datasets.picture_folders import holds_pictures
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.inputs.from_file import TrainingRows, training_rows, with_targets
from lamella.ensemble.inputs.from_pictures import test_pictures, training_pictures
from lamella.features.columns.ignored import Ignored
from lamella.features.columns.target_column import TargetColumn, look_like_classes, position_of
from lamella.features.encoders.images import ImageEncoder
from lamella.features.encoders.new_files import as_in_training, with_known_names
from lamella.hints import Labels
from lamella.model.model import Model
from lamella.readers.files import opened
from lamella.readers.reading import Purpose, Reading
from lamella.table.table import Table

if TYPE_CHECKING:
    from lamella.readers.table_file import TableFile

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
def open_table(source: str, reading: Reading, stream: bool | None) -> Iterator["TableFile"]:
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
    deadline: float | None,
) -> Iterator[TrainingRows]:
    if datasets.holds_arrays(source):
        if target is not None or stream or replace(reading, na_values=tuple(reading.na_values)) != Reading():
            raise ValueError(f"{source} brings its own targets. --target and the reading options are for tables.")
        if holds_pictures(source):
            yield replace(training_pictures(source, note), classifies=classifies is not False)
            return
        yield _arrays(datasets.load(source), classifies)
        return
    with open_table(source, replace(reading, expected=[target] if target else [], purpose="learn"), stream) as file:
        target = target or file.usual_target
        if target is None:
            raise ValueError(f"Say which column to predict with --target: {', '.join(file.names[:40])}.")
        rows = training_rows(file, target, classifies, seed, note, test_share, deadline=deadline)
        assert rows.source is not None
        if classifies is None and rows.classifies:
            _require_clear_task(rows.source.name, rows.examples.y)
        rows.source.na_values = list(reading.na_values)
        if file.on_disk:
            note(f"Streaming {file.rows:,} rows from disk. What follows is about a sample of them.")
            yield rows
            return
    yield rows  # with the file closed, and its scratch files gone


def _require_clear_task(name: str, values: Labels) -> None:
    """A classifier of counts that are mostly zero predicts zero for every row. So the user must say what is meant."""
    if values.dtype.kind not in "iuf":
        return
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    falling = len(distinct) > 2 and counts[1] >= counts[2:].max()
    if falling and distinct[0] == 0 and counts[0] > counts.sum() / 2:
        raise ValueError(
            f"The target {name!r} holds whole numbers from 0 to {distinct[-1]:g}, mostly 0. If they are counts, give "
            "--task regress, or --loss poisson. If they are classes, give --task classify."
        )


def _arrays(rows: datasets.Dataset, classifies: bool | None) -> TrainingRows:
    test = None if rows.X_test is None else Examples.of(rows.X_test, rows.y_test)
    if classifies is None:
        classifies = look_like_classes(rows.y.ravel()) or (rows.X.ndim > 2 and rows.y.dtype.kind != "f")
        if classifies and rows.X.ndim == 2 and rows.y.ndim == 1:
            _require_clear_task("y", rows.y)
    return TrainingRows(Examples.of(rows.X, rows.y), test, classifies)


@dataclass(frozen=True)
class NewRows:
    """A table file of rows to predict, which may be too large for memory."""

    file: "TableFile"
    model: Model  # It reads each piece as it would read the whole file.
    name: str
    target: TargetColumn | None

    def pieces(self) -> Iterator[Table]:
        return (
            with_known_names(piece, self.name, self.model.file_columns, self.target) for piece in self.file.pieces()
        )


@contextmanager
def new_rows(
    source: str, reading: Reading, model: Model, target: TargetColumn | None, stream: bool | None, purpose: Purpose
) -> Iterator[NewRows]:
    with open_table(source, as_in_training(reading, model.file_columns, target, purpose, model.labels), stream) as file:
        if file.on_disk and model.encoder.columns:
            sample = model.features_of(with_known_names(file.sample(), source, model.file_columns, target))
            model = replace(model, predictor=replace(model.predictor, encoder=model.encoder.adapted_to(sample)))
        yield NewRows(file, model, source, target)


def test_part(source: str) -> Examples:
    """Of a data set that brings its own targets. If it has no test part, this is all of it."""
    rows = datasets.load(source)
    return Examples.of(rows.X, rows.y) if rows.X_test is None else Examples.of(rows.X_test, rows.y_test)


def test_rows(source: str, reading: Reading, training: TrainingRows) -> Examples:
    if holds_pictures(source):
        if isinstance(training.examples.X, Table):
            raise ValueError("The training rows are a table, so the test rows cannot be pictures.")
        return test_pictures(source, ImageEncoder.fit(training.examples.X), np.unique(training.examples.y), note)
    if datasets.holds_arrays(source):
        return test_part(source)
    table = training.examples.X
    target = training.source
    if target is None or not isinstance(table, Table):
        raise ValueError("The training rows are not from a table file, so the test rows cannot be either.")
    columns = [Ignored(name) for name in table.labels]  # No model has said yet what they hold.
    labels = np.unique(training.examples.y) if training.classifies else np.zeros(0)
    with open_table(source, as_in_training(reading, columns, target, "learn", labels), stream=False) as file:
        table = with_known_names(file.read(), source, columns, target)
    return with_targets(table, target, labels, note)
