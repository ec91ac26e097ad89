"""`lamella predict`."""

import csv
import io
import itertools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, TextIO

import numpy as np

from lamella import datasets
from lamella.checks import check_float, check_int
from lamella.cli import inputs
from lamella.cli import options as shared
from lamella.cli.printing import note
from lamella.cli.signatures import Option
from lamella.datasets.picture_folders import holds_pictures, pictures_in
from lamella.diagnosis import Finding
from lamella.features.checks.drift import Drift
from lamella.features.encoders.new_files import with_known_names
from lamella.formats.atomic import require_writable, writing
from lamella.formats.kinds import PREDICTIONS
from lamella.hints import Floats
from lamella.model.drift import drift_in
from lamella.model.explain import explain
from lamella.model.model import Model
from lamella.model.storage import read_model
from lamella.readers.reading import Reading
from lamella.table.cells import is_gap, label
from lamella.table.frames import Input, as_input, take_rows

Line = Sequence[str]

_EXPLAINED_ROWS = 2000
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\n]")
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


def _inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula.

    A carriage return becomes a line feed, which CSV quotes. Left bare, it would start a new row.
    """
    text = re.sub(r"\r\n?", "\n", text) if "\r" in text else text
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class _Writer:
    """Turns rows into lines of CSV, a block at a time."""

    def __init__(self, model: Model, coverage: float | None, threshold: float | None, reasons: int | None) -> None:
        self._head = head = model.head
        self._levels = None if coverage is None else model.levels_around(coverage)
        self._threshold = threshold if threshold is None else check_float("--threshold", threshold, "[0, 1]")
        if threshold is not None and head.task not in ("binary", "multilabel"):
            raise ValueError(f"--threshold is for two classes, and this model is {head.task}.")
        self._reasons = 0 if reasons is None else check_int("--explain", reasons, most=1000)
        self.drift = Drift()
        self.findings: list[Finding] = []
        self.count = 0
        self.chosen: set[int] = set()  # the classes that some row was given
        if head.classifies:
            self._labels = np.array([label(value) for value in head.labels], object)
            self._inert_labels = np.array(list(map(_inert, self._labels)), object)
            self.header = ["prediction", *(f"probability_{name}" for name in self._labels)]
        else:
            parts = ["prediction"] if coverage is None else ["prediction", "lower", "upper"]
            endings = [f"_{i + 1}" for i in range(head.width)] if head.width > 1 else [""]
            self.header = [part + ending for part in parts for ending in endings]
        self._reasons = min(self._reasons, model.encoder.column_count)
        self.header += [f"{part}_{i + 1}" for i in range(self._reasons) for part in ("reason", "effect")]
        self.header += ["effects_on"] if self._reasons and head.classifies else []

    def _cells(self, predicted: Floats) -> Iterator[Line]:
        if not self._head.classifies:
            return zip(*(map("%.10g".__mod__, column) for column in predicted.T.tolist()), strict=True)
        chosen = self._head.choose(predicted)
        if self._threshold is not None:
            chosen = (predicted[:, 1] if chosen.ndim == 1 else predicted) >= self._threshold
        if chosen.ndim == 1:
            names = self._inert_labels[chosen.astype(int)].tolist()
            self.chosen.update(np.unique(chosen).astype(int).tolist())
        else:
            names = [_inert(" ".join(self._labels[row])) for row in chosen]
        return zip(names, *(map("%.7g".__mod__, column) for column in predicted.T.tolist()), strict=True)

    def _predictions(self, model: Model, X: Input) -> Iterator[Line]:
        blocks = (
            model.predictor.predicted_blocks(X, self.drift)
            if self._levels is None
            else (
                np.hstack([predicted, bounds[..., 0], bounds[..., 1]])
                for predicted, bounds in model.quantile_blocks(X, self._levels, self.drift)
            )
        )
        return itertools.chain.from_iterable(map(self._cells, blocks))

    def _chief_reasons(self, model: Model, X: Input) -> Iterator[Line]:
        """Each row's strongest effects: on the class that thresholds flag, or among more, on the likeliest."""
        for start in range(0, X.shape[0], _EXPLAINED_ROWS):
            why = explain(model, take_rows(X, slice(start, start + _EXPLAINED_ROWS)))
            for effects, base, cells in zip(why.values, why.base_values, why.data, strict=True):
                output = model.evaluation.focus if self._head.task == "binary" else 0
                if effects.ndim > 1:
                    output = int((base + effects.sum(axis=0)).argmax()) if self._head.classifies else 0
                    effects = effects[:, output]
                elif self._head.classifies and output == 0:
                    effects = 0 - effects
                line = []
                for at in np.argsort(-np.abs(effects), kind="stable")[: self._reasons]:
                    value = "" if is_gap(cells[at]) else label(cells[at])[:60]
                    line += [_inert(f"{why.feature_names[at]} = {value or '(gap)'}"), f"{effects[at]:.4g}"]
                yield [*line, _inert(self._labels[output])] if self._head.classifies else line

    def lines(self, model: Model, X: Input) -> Iterator[Line]:
        self.count += X.shape[0]
        if not self._reasons:
            return self._predictions(model, X)
        return ([*a, *b] for a, b in zip(self._predictions(model, X), self._chief_reasons(model, X), strict=True))


def _lines_of_file(writer: _Writer, rows: inputs.NewRows, keep: str | None) -> Iterator[Line]:
    """The header comes first, and then a line for each row."""
    kept: Iterator[tuple[str, ...]] = itertools.repeat(())
    for number, table in enumerate(rows.pieces()):
        if number == 0:
            positions = inputs.columns_named(table, keep, "--keep")
            kept = rows.file.as_written(positions) if positions else kept
            yield [_inert(table.labels[at]) for at in positions] + writer.header
        lines = writer.lines(rows.model, rows.model.features_of(table))
        yield from ([*map(_inert, next(kept)), *line] for line in lines) if positions else lines
    model = rows.model
    sample = (
        with_known_names(rows.file.sample(), rows.name, model.file_columns, rows.target) if rows.file.on_disk else table
    )
    writer.findings = drift_in(model.predictor, model.evaluation.profiles, model.features_of(sample))


def _lines_of_pictures(writer: _Writer, model: Model, source: str) -> Iterator[Line]:
    paths = pictures_in(source, note)
    X = model.encoder.from_pictures(paths, note)
    yield ["file", *writer.header]
    for path, line in zip(paths, writer.lines(model, X), strict=True):
        yield [_inert(os.fsencode(path).decode(errors="replace")), *line]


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
    out: Annotated[Path | None, Option("Where to write the CSV, in place of standard output.")] = None,
    keep: Annotated[str | None, Option("Columns to carry along, such as an id.")] = None,
    interval: Annotated[float | None, Option("Add bounds that hold this share of targets, such as 0.9.")] = None,
    threshold: Annotated[float | None, Option("Predict the second class from this probability on.")] = None,
    reasons: Annotated[int | None, Option("Add so many chief reasons for each row.", "--explain")] = None,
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
    writer = _Writer(model, interval, threshold, reasons)
    with ExitStack() as stack:
        lines: Iterator[Line]
        if keep and datasets.holds_arrays(source):
            raise ValueError("--keep is for table files.")
        if holds_pictures(source):
            lines = _lines_of_pictures(writer, model, source)
        elif datasets.holds_arrays(source):
            arrays = datasets.load(source, need_targets=False)
            X = as_input(arrays.X if arrays.X_test is None else arrays.X_test)
            lines = itertools.chain([writer.header], writer.lines(model, X))
        else:
            reading = Reading(encoding, sheet, shared.listed(na_values), header, decimal, date_order)
            rows = stack.enter_context(inputs.new_rows(source, reading, model, model.source, stream, "predict"))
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
    for finding in writer.findings:
        note(finding)
    decisions = model.evaluation.decisions
    flags_none = decisions and threshold is None and writer.count and decisions.sought not in writer.chosen
    if (
        decisions
        and flags_none
        and (why := decisions.why_none_is_flagged(model.head.labels.tolist()[decisions.sought]))
    ):
        note(f"{why} Set one with --threshold.")
    if out is not None:
        note(f"Wrote {writer.count:,} rows to {out}")
