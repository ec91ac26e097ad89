"""From what Python programs hold to a table: arrays, sparse matrices, and pandas, Polars and Arrow frames."""

import datetime
import decimal
import numbers
from collections.abc import Mapping
from types import UnionType
from typing import TYPE_CHECKING, Any

import numpy as np

from lamella.hints import Selection
from lamella.table import periods
from lamella.table.cells import LARGEST_EXACT, Cells, Durations, Text, Times, is_gap, label
from lamella.table.records import as_columns, as_record
from lamella.table.table import Table

if TYPE_CHECKING:
    import narwhals as nw

Input = Table | np.ndarray  # An array here is a stack of images.

MOST_COLUMNS = 100_000
_SECOND = np.timedelta64(1, "s")


def _is_too_long(value: Any) -> bool:
    """Whether it is a whole number that a float could not tell from its neighbour."""
    is_whole = isinstance(value, numbers.Integral) or (isinstance(value, decimal.Decimal) and value.is_finite())
    return is_whole and abs(int(value)) > LARGEST_EXACT


def _from_dates(values: list[Any]) -> Times:
    zones = [getattr(value, "tzinfo", None) for value in values]
    clock = [value.replace(tzinfo=None) if zone else value for value, zone in zip(values, zones, strict=True)]
    offsets = [value.utcoffset().total_seconds() if zone else np.nan for value, zone in zip(values, zones, strict=True)]
    names = {str(zone) for zone in zones if zone}
    name = names.pop() if len(names) == 1 else ""
    return Times(Times.of(np.array(clock, "datetime64[us]")).clock, np.array(offsets), name)


def from_objects(name: object, values: list[Any], categorical: bool = False) -> Cells:
    kinds = set(map(type, values))
    if not kinds <= {str, type(None)}:
        values = [None if is_gap(value) else value for value in values]
        kinds = set(map(type, values))
    kinds.discard(type(None))
    if nested := [kind for kind in kinds if issubclass(kind, dict | list | set | tuple | np.ndarray | complex)]:
        raise TypeError(
            f"Column {name!r} holds a {nested[0].__name__}. Each argument must be a string or a real number, or a date."
        )

    def are_all(wanted: type | UnionType) -> bool:
        return not categorical and all(issubclass(kind, wanted) for kind in kinds)

    if kinds and are_all(datetime.timedelta | np.timedelta64):
        return Durations(np.array(values, "timedelta64[us]") / _SECOND)
    if are_all(numbers.Real | decimal.Decimal | np.bool_) and (kinds <= {float} or not any(map(_is_too_long, values))):
        return np.array(values, np.float64)
    if are_all(datetime.date | np.datetime64):
        return _from_dates(values)
    return Text.of(values if kinds == {str} else (v if v is None else label(v) for v in values), categorical)


def _clock(series: "nw.Series[Any]") -> Times:
    moments = np.full(len(series), np.datetime64("NaT", "us"))
    moments[~series.is_null().to_numpy().astype(bool)] = series.drop_nulls().to_numpy().astype("datetime64[us]")
    return Times.of(moments)


def _from_series(series: "nw.Series[Any]") -> Cells:
    import narwhals as nw

    dtype = series.dtype
    if dtype.is_integer() and (_is_too_long(series.max()) or _is_too_long(series.min())):
        return Text.of(None if is_gap(value) else str(value) for value in series.to_list())
    if (dtype.is_float() or dtype.is_integer()) and (values := series.to_numpy()).dtype.kind in "iuf":
        return values  # It is seldom a copy. `Table.column` makes it float64, a block at a time.
    if dtype == nw.Unknown and (frequency := periods.frequency_of(series.to_native())):
        return periods.periods(frequency, np.array(series.to_list(), np.float64))
    if (dtype.is_numeric() or dtype == nw.Boolean) and dtype != nw.Decimal:
        return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)
    if dtype == nw.Duration:
        return Durations(series.to_numpy() / _SECOND)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        clock = _clock(series.dt.replace_time_zone(None)).clock
        utc = _clock(series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)).clock
        return Times(clock, np.round(clock - utc), dtype.time_zone)
    if dtype == nw.Datetime:
        return _clock(series)
    native = series.to_native()
    if dtype == nw.String and hasattr(native, "factorize") and native.dtype != object:  # pandas finds repeats quickly.
        codes, values = native.factorize()
        distinct = Text.of(values.tolist())
        if distinct.values:
            return Text(np.append(distinct.codes, np.int32(-1))[codes], distinct.values)
    return from_objects(series.name, series.to_list(), dtype in (nw.Categorical, nw.Enum))


def _from_frame(X: Any) -> Table:
    import narwhals as nw

    frame = nw.from_native(X)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    columns = [_from_series(series) for series in frame.iter_columns()]
    return _labelled(list(frame.columns), columns)


def _from_array(array: np.ndarray) -> Table:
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
        return Table(None, [Times.of(column) for column in array.T])
    if array.dtype.kind == "m":
        return Table(None, [Durations(column / _SECOND) for column in array.T])
    columns = [from_objects(position, column.tolist()) for position, column in enumerate(array.T)]
    return Table(None, columns, None if array.size else array)


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) > 0


def _from_sequence(name: object, values: Any) -> Cells:
    import narwhals as nw

    if type(values) is list:
        return from_objects(name, values)
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_series(series)
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return _from_array(unmasked(values)[:, None]).column(0)
    return from_objects(name, list(values))


def _labelled(labels: list[object], columns: list[Cells]) -> Table:
    if labels == list(range(len(columns))):
        return Table(None, columns, numbered=True)
    return Table([str(name) for name in labels], columns)


def _from_dictionary(X: Mapping[Any, Any]) -> Table:
    """It holds one row's values, or a sequence for each column."""
    if X and all(isinstance(cells, Mapping) for cells in X.values()):  # pandas' `to_dict` keys each cell by its row.
        rows = dict.fromkeys(row for cells in X.values() for row in cells)
        X = {name: [cells.get(row) for row in rows] for name, cells in X.items()}
    lengths = {name: len(values) if _is_sequence(values) else None for name, values in X.items()}
    if len(set(lengths.values())) > 1:
        first, *others = lengths
        odd = next(name for name in others if lengths[name] != lengths[first])
        raise ValueError(
            f"A dictionary must hold one value for each column, or lists of one length. {first!r} and {odd!r} differ."
        )
    columns = [_from_sequence(name, values if _is_sequence(values) else [values]) for name, values in X.items()]
    return _labelled(list(X), columns)


def _are_records(X: object) -> bool:
    return isinstance(X, list | tuple) and any(as_record(row) is not None for row in X[:1])


def _from_records(rows: Any) -> Table:
    records = [record for row in rows if (record := as_record(row)) is not None]
    if len(records) < len(rows):
        raise ValueError("X mixes dictionaries with other rows. Give every row as a dictionary.")
    columns = as_columns(records, [])
    return _labelled(list(columns), [from_objects(name, cells) for name, cells in columns.items()])


def take_rows(X: Input, rows: Selection) -> Input:
    return X.take(rows) if isinstance(X, Table) else X[rows]


def unmasked(values: Any) -> np.ndarray:
    """An array, with a gap of its own type in the place of each masked value."""
    if isinstance(values, list | tuple) and any(isinstance(row, np.ma.MaskedArray) for row in values):
        values = np.ma.stack(values)
    if not np.ma.is_masked(values):
        return np.asarray(values)
    if values.dtype.kind in "mM":
        return values.filled(np.array("NaT", values.dtype))
    if values.dtype.kind in "biuf" and not _is_too_long(np.abs(values).max()):
        return values.astype(np.float64).filled(np.nan)
    return np.where(values.mask, np.array(None), values.data.astype(object))


def _as_array(X: object) -> np.ndarray:
    array = unmasked(X)
    if isinstance(X, list | tuple) and array.ndim == 2 and array.size:
        # To give mixed rows one type, NumPy makes numbers into text, and long whole numbers into floats.
        rounded = array.dtype.kind == "f" and np.fmax.reduce(np.abs(array), None) >= LARGEST_EXACT
        if array.dtype.kind == "U" or rounded:
            return np.array(X, object)
    return array


def as_input(X: Any) -> Input:
    """A table, or a stack of images. The caller's data is never changed."""
    if isinstance(X, Table):
        table = X
    elif isinstance(X, Mapping) and not hasattr(X, "tocsr"):
        table = _from_dictionary(X)
    elif _are_records(X):
        table = _from_records(X)
    elif hasattr(X, "tocsr"):
        table = Table(None, matrix=X.tocsr()) if X.ndim == 2 else _from_array(X.toarray())
    elif hasattr(type(X), "columns") or hasattr(X, "column_names"):
        table = _from_frame(X)
    elif (array := _as_array(X)).ndim > 2:
        return array
    else:
        table = _from_array(array)
    if not table.shape[1]:
        raise ValueError(f"Found X with 0 feature(s) (shape={table.shape}) while a minimum of 1 is required.")
    if table.shape[1] > MOST_COLUMNS:
        raise ValueError(f"X has {table.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}.")
    return table
