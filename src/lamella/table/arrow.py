"""Between Arrow's arrays and a table's cells.

Arrow's own conversions to and from Python import pandas where it is installed, which would double a command's
starting time. So these go through the arrays' buffers.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from lamella.hints import Mask, Selection
from lamella.table import periods, zones
from lamella.table.cells import LARGEST_EXACT, Cells, Durations, Text, Times, as_text

TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_FEW = 1000  # rows
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def strings(cells: Sequence[str]) -> pa.StringArray:
    encoded = [cell.encode(errors="replace") for cell in cells]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(cells), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def flags(mask: Mask) -> pa.BooleanArray:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, pa.py_buffer(np.packbits(mask, bitorder="little"))])


def values_of(array: pa.Array | pa.ChunkedArray, dtype: DTypeLike, gap: float = np.nan) -> np.ndarray:
    """An array of fixed width as NumPy's. It is a copy only if it has several chunks, or nulls."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else pa.concat_arrays(array.chunks or [pa.nulls(0, array.type)])
    validity, content = array.buffers()[:2]
    end = array.offset + len(array)
    values = np.frombuffer(content or b"", dtype, end)[array.offset :]
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=end, bitorder="little").view(bool)
    return np.where(is_valid[array.offset :], values, gap)


class ArrowText(Text):
    """Its distinct values are found when they are first needed. Many a column of ids or remarks never is."""

    def __init__(
        self, chunks: Sequence[pa.Array], categorical: bool = False, tidy: Callable[[Text], Text] | None = None
    ):
        """With `tidy`, which is for a text file, the cells first lose the spaces round them."""
        self._chunks = chunks  # of strings, or of their codes
        self._starts = np.cumsum([0, *map(len, chunks)]).tolist()
        self._categorical = categorical
        self._tidy = tidy

    codes = property(lambda self: self._text.codes)
    values = property(lambda self: self._text.values)
    categorical = property(lambda self: self._categorical)

    def __len__(self) -> int:
        return self._starts[-1]

    def __reduce__(self) -> tuple[object, ...]:
        return Text, (self.codes, self.values, self.categorical)

    def __getitem__(self, rows: Selection) -> Text:
        """A look at a few rows leaves the others alone."""
        if not (self._chunks and isinstance(rows, slice) and rows.step is None and len(range(len(self))[rows]) <= _FEW):
            return self._text[rows]
        start, stop, _ = rows.indices(len(self))
        parts = (
            chunk[max(start - at, 0) : max(stop - at, 0)] for chunk, at in zip(self._chunks, self._starts, strict=False)
        )
        return ArrowText([part for part in parts if len(part)], self.categorical, self._tidy)._text.in_use()

    @functools.cached_property
    def _text(self) -> Text:
        column = pa.chunked_array(self._chunks or [strings([])])
        self._chunks = ()
        is_coded = pa.types.is_dictionary(column.type)
        coded = (column if is_coded else column.cast("large_string").dictionary_encode()).combine_chunks()
        del column
        codes = values_of(coded.indices.cast("int32"), np.int32, -1)
        listed = coded.dictionary.cast("large_string")
        values = pc.utf8_trim_whitespace(listed) if self._tidy else listed
        if is_coded or not values.equals(listed):  # Some values may then be the same, or be null.
            distinct = values.dictionary_encode()
            codes = np.append(values_of(distinct.indices, np.int32, -1), np.int32(-1))[codes]
            values = distinct.dictionary
        text = Text(codes, values.to_pylist(), self.categorical)
        text = text.without(values_of(pc.binary_length(values), np.int64) == 0)
        return (self._tidy or Text.in_use)(text)


def is_too_long(column: pa.ChunkedArray) -> bool:
    """Whether it holds whole numbers that a float would merge, such as long identifiers."""
    kind = column.type
    is_whole = kind in (pa.int64(), pa.uint64()) or (pa.types.is_decimal(kind) and kind.scale == 0)
    return is_whole and any(abs(end or 0) > LARGEST_EXACT for end in pc.min_max(column).as_py().values())


def _times(column: pa.ChunkedArray) -> Times:
    kind = column.type
    if kind == pa.date32():
        return Times.unzoned(values_of(column, np.int32) * 86_400.0)
    seconds = values_of(column, np.int64) / _PER_SECOND[getattr(kind, "unit", "ms")]
    return zones.in_zone(seconds, kind.tz) if getattr(kind, "tz", None) else Times.unzoned(seconds)


def _spelled(cell: object) -> str:
    """Lists, structures and bytes, in the spelling that stored models know."""
    if isinstance(cell, bytes):
        return "".join(chr(byte) if 32 <= byte < 127 and byte not in b"\\'\"" else f"\\x{byte:02X}" for byte in cell)
    if isinstance(cell, dict):
        return "{" + ", ".join(f"'{key}': {_spelled(value)}" for key, value in cell.items()) + "}"
    if isinstance(cell, list) and cell and isinstance(cell[0], tuple):
        return "{" + ", ".join("=".join(map(_spelled, pair)) for pair in cell) + "}"
    if isinstance(cell, list):
        return "[" + ", ".join(map(_spelled, cell)) + "]"
    return "NULL" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


def cells_of(column: pa.ChunkedArray, field: pa.Field, is_category: bool = False) -> Cells:
    """From a chunked array of any type, and its field in the schema."""
    kind = column.type
    if (kind.value_type if pa.types.is_dictionary(kind) else kind) in TEXT_TYPES:
        return ArrowText(column.chunks, is_category)
    if is_category:
        return replace(as_text(cells_of(column, field)), categorical=True)
    if frequency := periods.frequency_in(field):
        return periods.periods(frequency, values_of(column.cast("int64"), np.int64).astype(np.float64))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _times(column)
    if pa.types.is_duration(kind):
        return Durations(values_of(column, np.int64) / _PER_SECOND[kind.unit], 1 / _PER_SECOND[kind.unit])
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
        return values_of(column, f"{letter}{kind.bit_width // 8}")
    if pa.types.is_decimal(kind):  # Arrow's direct cast may miss the nearest float.
        return values_of(column.cast("string").cast("float64"), np.float64)
    if kind in (pa.bool_(), pa.null()):
        return values_of(column.cast("float64"), np.float64)
    return Text.of(cell if cell is None else _spelled(cell) for cell in column.to_pylist())
