"""An open table file, whose rows can be read whole or in pieces."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lamella.hints import Mask
from lamella.readers import totals
from lamella.readers.blocks import Block, without_rows
from lamella.readers.limits import MOST_FILE_COLUMNS
from lamella.readers.reading import LeftOutWarning, Reading
from lamella.resources import free_memory, require_memory
from lamella.table.arrow import cells_of, flags
from lamella.table.cells import Cells, Text, as_text, folded
from lamella.table.numbers import read_numbers
from lamella.table.table import Style, Table

Choice = Callable[[Table, NDArray[np.intp]], Mask]  # From a piece and its rows' numbers to those wanted.

PIECE_CELLS = 2**20  # A file on disk is read this many cells at a time.


def _written(column: pa.ChunkedArray, field: pa.Field) -> list[str]:
    if pa.types.is_timestamp(column.type) and column.type.tz:  # It keeps its offset.
        return [cell or "" for cell in column.cast(pa.string()).to_pylist()]
    return list(as_text(cells_of(column, field)).cells())


class TableFile(ABC):
    """A subclass knows one format. It gives its columns to `_keep`, unless they stay on disk."""

    def __init__(self, name: str, reading: Reading, stream: bool | None, folder: Path) -> None:
        self.name = name
        self.folder = folder  # for scratch files
        self.names: list[str] = []
        self.rows = 0
        self.style = Style(date_order=reading.date_order)
        self.description = ""
        self.on_disk = False
        self.left_out: list[str] = []  # what was not taken for rows
        self.second_header: list[int] = []  # fingerprints of its cells
        self.first_index: int | None = None  # In LIBSVM, the index of the first column.
        self.usual_target: str | None = None  # Some formats say which column that is.
        self._reading = reading
        self._stream = stream
        self._table: Table | None = None
        self._share = 1.0  # of the blocks that are read
        self._dropped = np.zeros(0, np.intp)  # the numbers of the lines among the blocks that are no rows
        self._gap_words = {folded(word) for word in reading.na_values}
        numbers = read_numbers(reading.na_values).values(".")
        self._gap_numbers = numbers[~np.isnan(numbers)]

    @abstractmethod
    def _blocks(self) -> Iterator[Block]:
        """One pass, of at least one block. A block that `_is_read` skips needs only a length."""

    @abstractmethod
    def _columns(self, block: Block) -> list[Cells]: ...

    def _make_room(self, width: int, memory: float) -> None:
        if width > MOST_FILE_COLUMNS:
            raise ValueError(f"{self.name} has {width:,} columns; the limit is {MOST_FILE_COLUMNS:,}.")
        self.on_disk = memory > 2**26 and memory > free_memory() if self._stream is None else self._stream
        if not self.on_disk:
            require_memory(f"Reading {self.name}", memory)

    def _keep(self, columns: list[Cells]) -> None:
        self._table = self._as_table(columns)

    def _leave_out_sums(self) -> None:
        purpose = self._reading.purpose
        if purpose == "predict" or (purpose == "read" and self.style.typed) or self.rows > totals.SHEET_ROWS:
            return
        ends = self.read(lambda piece, rows: totals.are_near_an_end(rows, self.rows))
        if totals.may_have_sums(ends.columns, self.style.decimal):
            is_sum = totals.summed_rows(self.read(columns=totals.MOST_SUMMED))
            self.left_out += [totals.in_words(is_sum)] * bool(is_sum.any())
            self._drop(np.flatnonzero(is_sum))

    def _drop(self, rows: NDArray[np.intp]) -> None:
        """They are counted among the rows that are left so far."""
        earlier = (self._dropped - np.arange(len(self._dropped))).searchsorted(rows, "right")
        self._dropped = np.union1d(self._dropped, rows + earlier)
        if self._table and len(rows):
            self._table = self._table.take(np.delete(np.arange(self.rows), rows))
        self.rows -= len(rows)

    def _as_table(self, columns: list[Cells]) -> Table:
        cells = [self._with_gaps(each) for each in columns] if self._gap_words else columns
        return Table(self.names[: len(cells)], cells, style=self.style)

    def _with_gaps(self, cells: Cells) -> Cells:
        """Make gaps of the values that the user has named."""
        if not isinstance(cells, Text):
            return np.where(np.isin(cells, self._gap_numbers), np.nan, cells) if type(cells) is np.ndarray else cells
        numbers = read_numbers(cells.values).values(self.style.decimal or ".")
        return cells.without(np.isin(numbers, self._gap_numbers) | [folded(v) in self._gap_words for v in cells.values])

    def thin(self, share: float) -> None:
        """From now on, read only this share of a file on disk, in blocks from all over it."""
        self._share = share
        self.rows = math.ceil(share * self.rows)

    def _is_read(self, block: int) -> bool:
        return math.ceil((block + 1) * self._share) > math.ceil(block * self._share)

    def _pieces(self) -> Iterator[Block]:
        """The blocks without the lines that are no rows, and cut to one size."""
        size = max(PIECE_CELLS // len(self.names), 1)
        waiting: list[Block] = []
        start = 0
        for number, block in enumerate(self._blocks()):
            first, stop = self._dropped.searchsorted([start, start + len(block)])
            if self._is_read(number):
                waiting.append(without_rows(block, self._dropped[first:stop] - start))
            start += len(block)
            while sum(map(len, waiting)) > size:
                whole = pa.concat_tables(waiting)
                waiting = [whole.slice(size)]
                yield whole.slice(0, size)
        yield pa.concat_tables(waiting)
        pa.default_memory_pool().release_unused()  # Arrow would keep the blocks' memory, which training needs.

    def pieces(self) -> Iterator[Table]:
        """All the rows, in order. A file in memory is one piece."""
        return iter([self._table]) if self._table else (self._as_table(self._columns(each)) for each in self._pieces())

    def read(self, choose: Choice | None = None, columns: int | None = None) -> Table:
        """Of a file on disk, only the chosen rows or so many of the first columns. Any other comes whole."""
        if self._table:
            return self._table
        kept = []
        start = 0
        for block in self._pieces():
            rows = np.arange(start, start + len(block))
            start += len(block)
            if choose:
                block = block.filter(flags(choose(self._as_table(self._columns(block)), rows)))
            kept.append(block.select(range(block.num_columns)[:columns]))
        return self._as_table(self._columns(pa.concat_tables(kept)))

    def sample(self) -> Table:
        """Some rows from all over a file that is on disk."""
        rng = np.random.default_rng(0)
        size = max(PIECE_CELLS // len(self.names), 1000)
        return self.read(lambda piece, rows: rng.random(len(rows)) * self.rows < size)

    def as_written(self, positions: Sequence[int]) -> Iterator[tuple[str, ...]]:
        """Each row's cells in these columns, with no number or gap word tidied."""
        for block in self._pieces():
            columns = [_written(block.column(at), block.field(at)) for at in positions]
            yield from zip(*(each if self.style.typed else map(str.strip, each) for each in columns), strict=True)

    def warn(self) -> None:
        """Where no notes are printed, rows must still not go unreported."""
        if doubtful := [part for part in self.left_out if not part.endswith(("title row", "title rows"))]:
            warnings.warn(f"In {self.name}, these are left out: {', '.join(doubtful)}.", LeftOutWarning, stacklevel=3)
