"""One form for arrays, sparse matrices, frames and files: named columns of numbers, dates or text."""

import datetime
import decimal
import functools
import numbers
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_COLUMNS = 100_000
_STRAIGHT = str.maketrans("‘’“”–—", "''\"\"--")


@dataclass(frozen=True)
class Text:
    """A column of strings. Row i holds `values[codes[i]]`, and a code of −1 is a gap."""

    codes: NDArray[np.int32]
    values: Sequence[str]
    categorical: bool = False  # its source calls it a category, whatever it looks like

    @classmethod
    def of(cls, cells: Iterable[str | None], categorical: bool = False) -> "Text":
        known: dict[str, int] = {}
        codes = np.fromiter((known.setdefault(cell, len(known)) if cell else -1 for cell in cells), np.int32)
        return cls(codes, list(known), categorical)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Text":
        """Some rows, and only the values that they use."""
        used, codes = np.unique(np.append(self.codes[rows], np.int32(-1)), return_inverse=True)
        return replace(self, codes=(codes[:-1] - 1).astype(np.int32), values=[self.values[i] for i in used[1:]])

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def spread(self, per_value: Any, gap: Any) -> NDArray[Any]:
        """From something for each distinct value to something for each row."""
        return np.concatenate([per_value, [gap]])[self.codes]

    def cells(self) -> list[str]:
        return self.spread(np.array(self.values, object), "").tolist()


Cells = NDArray[Any] | Text  # floats with NaN for a gap, datetime64 with NaT, or text


@dataclass(frozen=True)
class Style:
    """How a source writes its cells, as far as is known."""

    typed: bool = True  # False for a file in which every cell is text
    decimal: str | None = None  # "." or ","; "?" where "1,234" could be either
    decimal_given: bool = False  # by the user, and not guessed from other columns
    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    has_header: bool = True
    workbook: bool = False  # where a cell that shows 25% holds 0.25


@dataclass(frozen=True)
class Table:
    """Its cells are in `columns`, or if they are all numbers, perhaps in a dense or CSR `matrix`."""

    names: list[str] | None
    columns: Sequence[Cells] = ()
    matrix: Any = None
    style: Style = field(default_factory=Style)

    @property
    def shape(self) -> tuple[int, int]:
        if self.matrix is not None:
            return self.matrix.shape
        return len(self.columns[0]) if self.columns else 0, len(self.columns)

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.matrix, "toarray")

    @functools.cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()

    def column(self, position: int) -> Cells:
        if self.is_sparse:
            matrix, cells = self._by_column, np.zeros(self.shape[0])
            span = slice(*matrix.indptr[position : position + 2])
            np.add.at(cells, matrix.indices[span], matrix.data[span])
            return cells
        return self.columns[position] if self.matrix is None else self.matrix[:, position].astype(np.float64)

    def take(self, rows: Any) -> "Table":
        if self.matrix is not None:
            return replace(self, matrix=self.matrix[rows])
        return replace(self, columns=[column[rows] for column in self.columns])

    def without(self, positions: Iterable[int]) -> "Table":
        kept = sorted(set(range(self.shape[1])) - set(positions))
        return replace(
            self, names=self.names and [self.names[i] for i in kept], columns=[self.columns[i] for i in kept]
        )

    def find(self, name: str) -> int | None:
        """The position of the column with this name or, failing that, the one with it in another case."""
        exact, loose = self._positions
        return exact.get(name, loose.get(folded(name)))

    @functools.cached_property
    def _positions(self) -> tuple[dict[str, int], dict[str, int | None]]:
        loose: dict[str, int | None] = {}
        for position, name in enumerate(self.names or ()):
            loose[folded(name)] = None if folded(name) in loose else position
        return {name: position for position, name in enumerate(self.names or ())}, loose


def folded(text: str) -> str:
    """Without the differences that come from typing: letter case, spacing, curly quotes, wide letters."""
    plain = text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_STRAIGHT)
    return " ".join(plain.casefold().split())


def label(value: Any) -> str:
    """One spelling for a value, so that 3, 3.0 and "3" name the same category."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 2**63:
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_gap(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA has no truth value
        return True


def as_text(cells: Cells) -> Text:
    if isinstance(cells, Text):
        return cells
    gaps = np.isnan(cells)
    values, codes = np.unique(cells[~gaps], return_inverse=True)
    full = np.full(len(cells), -1, np.int32)
    full[~gaps] = codes
    return Text(full, [label(value) for value in values])


def _from_objects(name: Any, values: list[Any], categorical: bool = False) -> Cells:
    kinds = set(map(type, values))
    if not kinds <= {str, type(None)}:
        values = [None if is_gap(value) else value for value in values]
        kinds = set(map(type, values))
    kinds.discard(type(None))
    if nested := [kind for kind in kinds if issubclass(kind, dict | list | set | tuple | np.ndarray | complex)]:
        raise TypeError(
            f"Column {name!r} holds a {nested[0].__name__}. Each argument must be a string or a real number, or a date."
        )
    if not categorical and all(issubclass(kind, numbers.Real | decimal.Decimal | np.bool_) for kind in kinds):
        return np.array(values, np.float64)
    if not categorical and all(issubclass(kind, datetime.date | np.datetime64) for kind in kinds):
        aware = [v.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(v, "tzinfo", None) else v for v in values]
        return np.array(aware, "datetime64[us]")
    return Text.of(values if kinds == {str} else (v if v is None else label(v) for v in values), categorical)


def _from_frame(frame: Any) -> Table:
    import narwhals as nw

    columns: list[Cells] = []
    for series in frame.iter_columns():
        dtype = series.dtype
        if dtype.is_integer() and (series.cast(nw.Float64).abs() > 2**53).any():  # a float would merge such ids
            columns.append(Text.of(None if is_gap(value) else str(value) for value in series.to_list()))
        elif (dtype.is_numeric() or dtype == nw.Boolean) and dtype != nw.Decimal:
            columns.append(np.asarray(series.cast(nw.Float64).to_numpy(), np.float64))
        elif dtype == nw.Duration:
            columns.append(series.to_numpy() / np.timedelta64(1, "s"))
        elif dtype == nw.Datetime:
            naive = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if dtype.time_zone else series
            moments = np.full(len(series), np.datetime64("NaT", "us"))
            moments[~series.is_null().to_numpy().astype(bool)] = naive.drop_nulls().to_numpy().astype("datetime64[us]")
            columns.append(moments)
        else:
            columns.append(_from_objects(series.name, series.to_list(), dtype in (nw.Categorical, nw.Enum)))
    named = any(isinstance(name, str) for name in frame.columns)
    return Table([str(name) for name in frame.columns] if named else None, columns)


def _from_array(array: NDArray[Any]) -> Table:
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns; got shape {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if array.dtype.kind in "biuf":
        return Table(None, matrix=array)
    if array.dtype.kind == "M":
        return Table(None, list(array.astype("datetime64[us]").T))
    return Table(
        None, [_from_objects(i, column.tolist()) for i, column in enumerate(array.T)], None if array.size else array
    )


def as_input(X: Any) -> Table | NDArray[Any]:
    """A table, or a stack of images. The caller's data is never changed."""
    if isinstance(X, Table):
        table = X
    elif hasattr(X, "tocsr"):
        table = Table(None, matrix=X.tocsr()) if X.ndim == 2 else _from_array(X.toarray())
    elif hasattr(type(X), "columns") or hasattr(X, "column_names"):
        import narwhals as nw

        frame = nw.from_native(X)
        table = _from_frame(frame.collect() if isinstance(frame, nw.LazyFrame) else frame)
    else:
        array = np.ma.filled(X.astype(float), np.nan) if np.ma.is_masked(X) else np.asarray(X)
        if array.ndim > 2:
            return array
        mixed = array.dtype.kind == "U" and isinstance(X, list | tuple)  # NumPy made its numbers text
        table = _from_array(np.array(X, object) if mixed else array)
    if not table.shape[1]:
        raise ValueError(f"Found X with 0 feature(s) (shape={table.shape}) while a minimum of 1 is required.")
    if table.shape[1] > MOST_COLUMNS:
        raise ValueError(f"X has {table.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}.")
    return table
