"""`lamella predict`."""

import csv
import io
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TextIO

import numpy as np
from typer import Option

from lamella import datasets
from lamella.cli import inputs
from lamella.cli import options as shared
from lamella.cli.printing import note
from lamella.features.new_files import as_in_training, with_known_names
from lamella.formats.atomic import require_writable, writing
from lamella.formats.kinds import PREDICTIONS
from lamella.model.model import Model
from lamella.model.storage import read_model
from lamella.model.targets import Classes
from lamella.readers.files import Reading
from lamella.table.cells import label

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


def _inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _columns(model: Model, X: Any, coverage: float | None) -> list[tuple[str, Iterable[Any]]]:
    target, outputs = model.target, model.outputs(X)
    if isinstance(target, Classes):
        if coverage is not None:
            raise ValueError("--interval is for regression. A classifier gives probabilities.")
        names = np.array([label(value) for value in target.labels], object)
        chosen = [" ".join(names[row > 0.5]) for row in outputs] if target.multilabel else names[outputs.argmax(axis=1)]
        shares = [(f"probability_{name}", map("{:.7g}".format, p)) for name, p in zip(names, outputs.T, strict=True)]
        return [("prediction", map(_inert, chosen)), *shares]
    parts = {"prediction": outputs}
    if coverage is not None:
        bounds = model.interval(X, coverage).reshape(*outputs.shape, 2)
        parts |= {"lower": bounds[..., 0], "upper": bounds[..., 1]}
    endings = [f"_{i + 1}" for i in range(target.outputs)] if target.outputs > 1 else [""]
    return [
        (name + end, map("{:.10g}".format, part[:, i])) for name, part in parts.items() for i, end in enumerate(endings)
    ]


def _write(stream: TextIO, columns: list[tuple[str, Iterable[Any]]]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(_inert(name) for name, _ in columns)
    writer.writerows(zip(*(cells for _, cells in columns), strict=True))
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
) -> None:
    """Write a CSV with a row for each row of DATA: the prediction, then each class's probability."""
    if out is not None:
        if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz"):
            raise ValueError(f"Predictions are written as CSV, which Excel opens. Name the file {out.stem}.csv.")
        require_writable(out, PREDICTIONS, inputs.files_of(model_file, source))
    model = read_model(model_file)
    kept: list[tuple[str, Iterable[Any]]] = []
    X: Any
    if datasets.holds_arrays(source):
        if keep:
            raise ValueError("--keep is for table files.")
        rows = datasets.load(source, need_targets=False)
        X = rows.X if rows.X_test is None else rows.X_test
    else:
        reading = Reading(encoding, sheet, shared.listed(na_values), header, decimal, date_order)
        with inputs.open_table(
            source, as_in_training(reading, model.columns, model.source), stream=False
        ) as table_file:
            X = with_known_names(table_file.read(), source, model.columns, model.source)
            for position in inputs.columns_named(X, keep, "--keep"):
                kept.append((X.names[position], map(_inert, table_file.as_written(position))))
        X = model.features_of(X)
    columns = kept + _columns(model, X, interval)
    if out is None:
        return _write(sys.stdout, columns)
    with writing(out, PREDICTIONS) as file:
        _write(text := io.TextIOWrapper(file, encoding="utf-8", newline=""), columns)
        text.detach()
    return note(f"Wrote {X.shape[0]:,} rows to {out}")
