"""Ways to hold one table: each takes a frame, and gives what `fit` and `predict` take."""

import openpyxl
import pandas as pd
import polars
import pyarrow
import pyarrow.parquet


def _saved(name, save):
    def hold(frame, folder):
        save(frame, path := folder / name)
        return path

    return hold


def _as_shown(frame):
    """A spreadsheet has no zones or periods."""
    shown = frame.copy()
    for name, column in frame.items():
        if isinstance(column.dtype, pd.DatetimeTZDtype | pd.PeriodDtype) or (
            column.dtype.kind == "i" and column.abs().max() > 2**53
        ):
            shown[name] = column.astype(str)
    return shown


def save_workbook(frame, path, formats=()):
    book = openpyxl.Workbook()
    for row in [list(frame.columns), *_as_shown(frame).astype(object).where(frame.notna(), None).to_numpy().tolist()]:
        book.active.append([cell.to_pytimedelta() if isinstance(cell, pd.Timedelta) else cell for cell in row])
    for name, number_format in dict(formats).items():
        for row in range(2, len(frame) + 2):
            book.active.cell(row, list(frame.columns).index(name) + 1).number_format = number_format
    book.save(path)


def _without_pandas(frame):
    periods = [name for name, column in frame.items() if isinstance(column.dtype, pd.PeriodDtype)]
    return pyarrow.Table.from_pandas(frame.astype(dict.fromkeys(periods, str))).replace_schema_metadata()


CONTAINERS = {
    "pandas": lambda frame, folder: frame,
    "objects": lambda frame, folder: frame.astype(object),
    "Arrow": lambda frame, folder: _without_pandas(frame),
    "Polars": lambda frame, folder: polars.from_arrow(_without_pandas(frame)),
    "CSV": _saved("a.csv", lambda frame, path: frame.to_csv(path, index=False)),
    "workbook": _saved("a.xlsx", save_workbook),
    "Parquet from pandas": _saved("a.parquet", lambda frame, path: frame.to_parquet(path)),
    "Parquet from Arrow": _saved("b.parquet", lambda f, path: pyarrow.parquet.write_table(_without_pandas(f), path)),
    "Parquet from Polars": _saved(
        "c.parquet", lambda f, path: polars.from_arrow(_without_pandas(f)).write_parquet(path)
    ),
}
