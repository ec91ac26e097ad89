"""The first pass over a text file. It counts the rows, and finds the columns of plain numbers."""

import re
from collections import deque
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lamella.hints import Floats
from lamella.readers.blocks import Block, Lines, block_of, in_blocks, rows_that_say, without_rows
from lamella.readers.delimited import Delimited
from lamella.readers.grid import Layout, Row
from lamella.readers.plain_numbers import LONGEST_WHOLE, number_columns
from lamella.table.arrow import strings, values_of
from lamella.table.numbers import is_number, read_numbers

PROBED = 100  # rows
_WRITTEN = re.compile(r"[0-9] ?[^-+.,0-9eE\s]")  # Such a cell spares trying its column, as in "12 €".
_AROUND_A_NAME = ' \t"\ufeff'  # A joined file may start with a byte order mark, which keeps a quote from being one.
_SPARE_ROOM = 1.2  # Memory that is never written costs nothing. So there is room for more rows than are likely.


def _as_a_name(cell: str) -> str:
    return cell.strip(_AROUND_A_NAME).lower()


def without_headers(block: Block, header: Row) -> Block:
    """Files that were joined repeat their header. But a row may well say 0, 1, 2, as a header of numbers does."""
    names = [name for name in header[:50] if name]
    if len(names) < 2 or all(map(is_number, names)):
        return block
    block = without_rows(block, rows_that_say(block, header[:50]))
    wanted = [_as_a_name(name) for name in header]
    known = set(filter(None, wanted))
    has_a_name = np.zeros(len(block), bool)
    for column in block.columns[:2]:  # The first may be an index, which has no name.
        is_known = pc.is_in(pc.utf8_lower(pc.utf8_trim(column, _AROUND_A_NAME)), strings(list(known)))
        has_a_name |= values_of(is_known.cast("uint8"), np.bool_)
    repeats = []
    for place in np.flatnonzero(has_a_name).tolist() if has_a_name.sum() <= 1 + len(block) // 10 else ():
        cells = [_as_a_name(cell) for cell in block.slice(place, 1).to_pylist()[0].values()]
        filled = list(filter(None, cells))
        if cells[: len(wanted)] == wanted:
            repeats.append(place)
        elif len(known.intersection(filled)) > max(1, len(filled) / 2) and not any(map(is_number, set(filled) - known)):
            raise ValueError(
                f"A later line is a header with other columns, or in another order: {' | '.join(filled)[:200]!r}. "
                "Join the files by their columns' names, as pandas.concat does."
            )
    return without_rows(block, np.array(repeats, np.intp))


@dataclass(frozen=True)
class _Found:
    """What one block holds."""

    block: Block
    numeric: list[int]  # its columns of plain numbers,
    numbers: Floats  # and their values, as (columns, rows)
    empty: NDArray[np.intp]  # its rows of empty cells
    repeats: int  # of the header, which are not in the block


class Survey:
    """If it `keeps` the cells, it has `numbers` for the numeric columns, and `texts` for those that began as text."""

    def __init__(self, file: Delimited, layout: Layout, doubted_mark: str | None, keeps: bool) -> None:
        self._header = layout.header
        self._doubted_mark = doubted_mark
        self._keeps = keeps
        width = len(layout.names)
        first_rows = block_of(file.first_rows[layout.top :][:PROBED], width)
        written = {
            at for row in file.first_rows[layout.top :][:1] for at, cell in enumerate(row) if _WRITTEN.search(cell)
        }
        self._candidates = sorted(number_columns(first_rows, sorted(set(range(width)) - written), doubted_mark))
        self.numeric = set(self._candidates)  # These have held only plain numbers so far.
        self.unfilled = {at for at in self.numeric if layout.names[at] == f"unnamed{at + 1}"}
        self.texts: dict[int, list[pa.Array]] = {at: [] for at in range(width) if at not in self.numeric}
        self.rows = 0
        self.repeats = 0
        self.lengths: list[int] = []  # of the blocks
        self.empty: list[int] = []  # the rows of empty cells
        self.last: deque[Block] = deque(maxlen=2)
        row_bytes = np.mean([sum(map(len, row)) + len(row) for row in file.first_rows[-10:]])
        self._matrix = np.empty(
            (len(self._candidates), keeps * int(_SPARE_ROOM * file.path.stat().st_size / row_bytes))
        )
        for found in in_blocks(
            file, layout.top, width, lambda _, lines: self._typed_by_arrow(lines) or self._typed(lines)
        ):
            self._add(found)
        self.numbers = dict(zip(self._candidates, self._matrix[:, : self.rows], strict=True))

    def _typed_by_arrow(self, lines: Lines) -> _Found | None:
        """It is None if Arrow's floats may hide a long identifier, an empty row, or a header of years."""
        numeric = sorted(self.numeric)
        block = None if self._doubted_mark == "?" else lines.with_numbers(set(numeric), self._doubted_mark or ".")
        if block is None or not len(block):
            return None
        (batch,) = block.select(numeric).combine_chunks().to_batches()
        numbers = np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)).T
        if max(np.fmax.reduce(numbers, None), -np.fmin.reduce(numbers, None)) >= LONGEST_WHOLE:
            return None
        if np.isnan(numbers[:, np.isnan(numbers[0])]).all(axis=0).any():
            texts = block.select(sorted(set(range(lines.width)) - set(numeric)))
            if len(rows_that_say(texts, [""] * texts.num_columns)):
                return None
        names = [self._header[at] for at in numeric[:3] if at < len(self._header)]
        years = read_numbers(names).with_point if all(map(is_number, names)) else ()
        if len(years) and np.isin(numbers[: len(years)], years).all(axis=0).any():
            return None
        return _Found(block, numeric, numbers, np.zeros(0, np.intp), 0)

    def _typed(self, lines: Lines) -> _Found:
        whole = lines.as_text()
        block = without_headers(whole, self._header)
        columns = number_columns(block, sorted(self.numeric), self._doubted_mark)
        numbers = np.array(list(columns.values())).reshape(len(columns), len(block))
        return _Found(block, list(columns), numbers, rows_that_say(block, [""] * lines.width), len(whole) - len(block))

    def _add(self, found: _Found) -> None:
        end = self.rows + len(found.block)
        self.numeric = self.numeric & set(found.numeric)  # It is a new set, since other threads read the old one.
        self.unfilled &= self.numeric
        self.unfilled = {at for at in self.unfilled if np.isnan(found.numbers[found.numeric.index(at)]).all()}
        if self._keeps:
            if end > self._matrix.shape[1]:
                self._matrix = np.pad(self._matrix, [(0, 0), (0, end)], "empty")
            self._matrix[np.searchsorted(self._candidates, found.numeric), self.rows : end] = found.numbers
            for at, chunks in self.texts.items():
                chunks += found.block.column(at).chunks
        self.empty += (self.rows + found.empty).tolist()
        self.last.append(found.block)
        self.lengths.append(len(found.block))
        self.repeats += found.repeats
        self.rows = end
