"""`lamella predict`."""

import csv
import io
import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, TextIO

import numpy as np
from typer import Option

from lamella import datasets
from lamella.cli import inputs
from lamella.cli import options as shared
from lamella.cli.printing import note
from lamella.features.drift import Drift
from lamella.formats.atomic import require_writable, writing
from lamella.formats.kinds import PREDICTIONS
from lamella.model.model import Model
from lamella.model.storage import read_model
from lamella.readers.files import Reading
from lamella.table.cells import Floats, label
from lamella.table.frames import Input, as_input

Line = list[str]

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


def _inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class _Writer:
    """Turns rows into lines of CSV, a block at a time."""

    def __init__(self, model: Model, coverage: float | None) -> None:
        self._head = head = model.head
        self._interval_of = None if coverage is None else model.interval_of(coverage)
        self.drift = Drift()
        self.count = 0
        if head.classifies:
            self._labels = np.array([label(value) for value in head.labels], object)
            self.header = ["prediction", *(f"probability_{name}" for name in self._labels)]
        else:
            parts = ["prediction"] if coverage is None else ["prediction", "lower", "upper"]
            endings = [f"_{i + 1}" for i in range(head.width)] if head.width > 1 else [""]
            self.header = [part + ending for part in parts for ending in endings]

    def _cells(self, predicted: Floats) -> Iterator[Line]:
        if self._head.classifies:
            chosen = self._head.choose(predicted)
            names = (
                self._labels[chosen.astype(int)]
                if chosen.ndim == 1
                else [" ".join(self._labels[row]) for row in chosen]
            )
            return (
                [_inert(name), *map("{:.7g}".format, row)] for name, row in zip(names, predicted.tolist(), strict=True)
            )
        if self._interval_of is not None:
            bounds = self._interval_of(predicted)
            predicted = np.hstack([predicted, bounds[..., 0], bounds[..., 1]])
        return (list(map("{:.10g}".format, row)) for row in predicted.tolist())

    def lines(self, model: Model, X: Input) -> Iterator[Line]:
        self.count += X.shape[0]
        for predicted in model.predicted_blocks(X, self.drift):
            yield from self._cells(predicted)


def _lines_of_file(writer: _Writer, rows: inputs.NewRows, keep: str | None) -> Iterator[Line]:
    """The header comes first, and then a line for each row."""
    for number, piece in enumerate(rows.file.pieces()):
        table = rows.table(piece)
        positions = inputs.columns_named(table, keep, "--keep")
        if number == 0:
            yield [_inert(table.labels[at]) for at in positions] + writer.header
        kept = [rows.file.as_written(at, piece) for at in positions]
        for line, *cells in zip(writer.lines(rows.model, rows.model.features_of(table)), *kept, strict=True):
            yield [*map(_inert, cells), *line]


def _require_no_columns_lost(out: Path, header: Line) -> None:
    """A table of the user's own may end in a column called "prediction", and so look like an earlier output."""
    if not out.is_file():
        return
    with out.open(encoding="utf-8", errors="replace", newline="") as file:
        names = next(csv.reader(file), [])
    others = itertools.takewhile(lambda name: name not in ("prediction", "prediction_1"), names)
    if lost := [name for name in others if name not in header]:
        raise FileExistsError(
            f"Writing {out} would lose its column {lost[0]!r}. Choose another name, or remove it first."
        )


def _write(stream: TextIO, lines: Iterator[Line]) -> None:
    start = list(itertools.islice(lines, 2))  # A table that the model cannot take then raises before any output.
    csv.writer(stream, lineterminator="\n").writerows(itertools.chain(start, lines))
    stream.flush()


def predict(
    model_file: shared.ModelFile,
    source: shared.Data,
    out: Annotated[Path | None, Option(help="Where to write the CSV, in place of standard output.")] = None,
    keep: Annotated[str | None, Option(help="Columns to carry along, such as an id.")] = None,
    interval: Annotated[float | None, Option(help="Add bounds that hold this share of targets, such as 0.9.")] = None,
    na_values: shared.NaValues = "",
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    header: shared.Header = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    stream: shared.Stream = None,
) -> None:
    """Write a CSV with a row for each row of DATA: the prediction, then each class's probability."""
    if out is not None:
        if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
            raise ValueError(f"Predictions are written as CSV, which Excel opens. Name the file {out.stem}.csv.")
        require_writable(out, PREDICTIONS, inputs.files_of(model_file, source))
    model = read_model(model_file)
    writer = _Writer(model, interval)
    with ExitStack() as stack:
        lines: Iterator[Line]
        if datasets.holds_arrays(source):
            if keep:
                raise ValueError("--keep is for table files.")
            arrays = datasets.load(source, need_targets=False)
            X = as_input(arrays.X if arrays.X_test is None else arrays.X_test)
            lines = itertools.chain([writer.header], writer.lines(model, X))
        else:
            reading = Reading(encoding, sheet, shared.listed(na_values), header, decimal, date_order)
            rows = stack.enter_context(inputs.new_rows(source, reading, model, model.source, stream))
            lines = _lines_of_file(writer, rows, keep)
        if out is None:
            _write(sys.stdout, lines)
        else:
            names = next(lines)
            _require_no_columns_lost(out, names)
            lines = itertools.chain([names], lines)
            text = io.TextIOWrapper(stack.enter_context(writing(out, PREDICTIONS)), encoding="utf-8", newline="")
            stack.callback(text.detach)
            _write(text, lines)
    writer.drift.warn()
    if out is not None:
        note(f"Wrote {writer.count:,} rows to {out}")
