"""A file in which every cell is text: delimited text, or a workbook's sheet."""

import functools
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lamella.readers import grid
from lamella.readers.blocks import Block, Lines, block_of, in_blocks, rows_that_say, without_rows
from lamella.readers.delimited import Delimited
from lamella.readers.plain_numbers import LONGEST_WHOLE, number_columns, plain_numbers
from lamella.readers.reading import Reading
from lamella.readers.table_file import TableFile
from lamella.table.arrow import ArrowText, strings
from lamella.table.cells import Cells, Floats, Text
from lamella.table.numbers import is_number, read_numbers
from lamella.table.spellings import GAP_WORDS

T = TypeVar("T")

_MEMORY_PER_CHARACTER = 8  # bytes, to read a table and train on it
_GAP_WORDS = frozenset(
    "".join(each) for word in GAP_WORDS for each in itertools.product(*zip(word, word.upper(), strict=True))
)
_PROBED = 100  # rows


def _with_gaps(text: Text, is_training: bool) -> Text:
    words = set(_GAP_WORDS.intersection(text.values))
    others = [value for value in text.values[:300] if value not in words]
    if is_training and len(others) > 1 and all(re.fullmatch("[A-Z]{2}", value) for value in others):
        words.discard("NA")  # Beside EU and AS, it is a code.
    return text.without(np.array([value in words for value in text.values])) if words else text


@dataclass(frozen=True)
class _Surveyed:
    """What a block holds."""

    block: Block
    numeric: list[int]  # its columns of plain numbers,
    numbers: Floats  # and their values, as (columns, rows)
    empty: NDArray[np.intp]  # its rows of empty cells
    repeats: int  # of the header, which are not in the block


class TextFile(TableFile):
    def __init__(self, name: str, reading: Reading, stream: bool | None, folder: Path, file: Delimited) -> None:
        super().__init__(name, reading, stream, folder)
        if not file.first_rows:
            raise ValueError(f"{name} is empty.")
        self._make_room(max(map(len, file.first_rows)), _MEMORY_PER_CHARACTER * file.path.stat().st_size)
        self._file = file
        self._layout = layout = grid.layout_of(file.first_rows, reading.expected, reading.header, reading.known)
        self.second_header = [mark for row in layout.further for mark in grid.fingerprints(row)]
        self.description = file.description + ("" if layout.header else ", with no header")
        self._note(layout.titles, "title row")
        self.left_out += ["a row of units, or a second header row"] * len(layout.further)
        body = file.first_rows[layout.top :][:_PROBED]
        self._find_style(body)
        self._used = list(range(len(layout.names)))
        # These columns have held only plain numbers so far.
        self._numeric = set(number_columns(block_of(body, len(self._used)), self._used, self._doubted_mark))
        self._lengths: list[int] = []  # of the blocks
        self._survey()
        self._leave_out_sums()
        if self._table and len(self._dropped):  # A word in a footer may have made text of a column of numbers.
            self._table = replace(self._table, columns=[self._retyped(cells) for cells in self._table.columns])

    def _note(self, count: int, what: str) -> None:
        self.left_out += [f"{count:,} {what}{'s' * (count > 1)}"] * (count > 0)

    def _find_style(self, body: list[list[str]]) -> None:
        """The file's other cells say what one like "1,234" means. Beside semicolons, it is otherwise in doubt."""
        given = self._reading.decimal
        file = self._file
        marked = [cell for row in body for cell in row[:100] if "," in cell or "." in cell]
        decimal = given or read_numbers(marked).evidence()[0] or ("?" if file.separator == ";" else None)
        may_be_comma = decimal in (",", "?") and (file.separator != "," or file.workbook or bool(given))
        self._doubted_mark = decimal if may_be_comma else None
        self.style = replace(
            self.style,
            typed=False,
            decimal=decimal,
            decimal_given=bool(given),
            decimal_commas=self._doubted_mark == ",",
            has_header=bool(self._layout.header),
            workbook=file.workbook,
        )

    def _each_block(self, use: Callable[[int, Lines], T]) -> Iterator[T]:
        return in_blocks(self._file, self._layout.top, len(self._layout.names), use)

    def _without_headers(self, block: Block) -> Block:
        """Files that were joined repeat their header."""
        header = self._layout.header[:50]
        return without_rows(block, rows_that_say(block, header)) if sum(map(bool, header)) > 1 else block

    def _blocks(self) -> Iterator[Block]:
        def split(number: int, lines: Lines) -> Block:
            if not self._is_read(number):
                return range(self._lengths[number])
            return self._without_headers(lines.as_text()).select(self._used)

        return self._each_block(split)

    def _text(self, chunks: list[Any], position: int) -> Text:
        known = self._reading.known
        if known and self._layout.names[position] in known.have_gap_words:
            return ArrowText(chunks, tidy=Text.in_use)
        return ArrowText(chunks, tidy=functools.partial(_with_gaps, is_training=not known))

    def _columns(self, block: Block) -> list[Cells]:
        numeric = [at for at, position in enumerate(self._used[: block.num_columns]) if position in self._numeric]
        numbers = number_columns(block, numeric, self._doubted_mark)
        return [
            numbers[at] if at in numbers else self._text(column.chunks, self._used[at])
            for at, column in enumerate(block.columns)
        ]

    def _retyped(self, cells: Cells) -> Cells:
        if not isinstance(cells, Text) or plain_numbers(strings(cells[:_PROBED].values), self._doubted_mark) is None:
            return cells
        values = plain_numbers(strings(cells.values), self._doubted_mark)
        return cells if values is None else cells.spread(values, np.nan)

    def _surveyed(self, lines: Lines) -> _Surveyed:
        numeric = sorted(self._numeric)
        block = None if self._doubted_mark == "?" else lines.with_numbers(set(numeric), self._doubted_mark or ".")
        if block is not None and len(block):
            (batch,) = block.select(numeric).combine_chunks().to_batches()
            numbers = np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)).T
            is_long = max(np.fmax.reduce(numbers, None), -np.fmin.reduce(numbers, None)) >= LONGEST_WHOLE
            texts = sorted(set(self._used) - set(numeric))
            are_gaps = np.isnan(numbers[:, np.isnan(numbers[0])]).all(axis=0).any()
            may_be_empty = are_gaps and len(rows_that_say(block.select(texts), [""] * len(texts)))
            names = [name for at in numeric[:3] for name in self._layout.header[at : at + 1]]
            years = read_numbers(names).with_point if all(map(is_number, names)) else ()  # A header may be numbers too.
            may_be_header = len(years) and np.isin(numbers[: len(years)], years).all(axis=0).any()
            if not (is_long or may_be_empty or may_be_header):
                return _Surveyed(block, numeric, numbers, np.zeros(0, np.intp), 0)
        whole = lines.as_text()
        block = self._without_headers(whole)
        found = number_columns(block, numeric, self._doubted_mark)
        numbers = np.array(list(found.values())).reshape(len(found), len(block))
        return _Surveyed(block, list(found), numbers, rows_that_say(block, [""] * lines.width), len(whole) - len(block))

    def _survey(self) -> None:
        """The first pass counts the rows, and finds the columns of numbers. Unless they stay on disk, it keeps them."""
        layout = self._layout
        numeric = sorted(self._numeric)
        texts: dict[int, list[Any]] = {at: [] for at in self._used if at not in self._numeric}
        sample = self._file.first_rows[-10:]
        row_bytes = sum(len(cell) + 1 for row in sample for cell in row) / len(sample)
        # Memory that is never written costs nothing. So there is room for more rows than are likely.
        numbers = np.empty((len(numeric), 0 if self.on_disk else int(1.2 * self._file.path.stat().st_size / row_bytes)))
        known = self._reading.known.names if self._reading.known else ()
        padding = {at for at in numeric if layout.names[at] == f"unnamed{at + 1}" and layout.names[at] not in known}
        empty = []
        last: deque[Block] = deque(maxlen=2)
        repeats = 0
        for found in self._each_block(lambda _, lines: self._surveyed(lines)):
            end = self.rows + len(found.block)
            self._numeric = self._numeric & set(found.numeric)
            padding = {at for at in padding & self._numeric if np.isnan(found.numbers[found.numeric.index(at)]).all()}
            if not self.on_disk:
                numbers = numbers if end <= numbers.shape[1] else np.pad(numbers, [(0, 0), (0, end)], "empty")
                numbers[np.searchsorted(numeric, found.numeric), self.rows : end] = found.numbers
                for at, chunks in texts.items():
                    chunks += found.block.column(at).chunks
            empty.append(self.rows + found.empty)
            last.append(found.block)
            self._lengths.append(len(found.block))
            repeats += found.repeats
            self.rows = end
        if not self.on_disk and (late := sorted(set(numeric) - self._numeric)):  # They turned out to be text.
            again = [block.select(late) for block in self._blocks()]
            texts |= {at: [chunk for block in again for chunk in block.column(str(at)).chunks] for at in late}
        self._used = [at for at in self._used if at not in padding]
        self.names = [layout.names[at] for at in self._used]
        if not self.on_disk:
            columns = dict(zip(numeric, numbers[:, : self.rows], strict=True))
            self._keep([self._text(texts[at], at) if at in texts else columns[at] for at in self._used])
        self._note(repeats, "repeated header")
        self._leave_out_lines(np.concatenate(empty), list(last))

    def _leave_out_lines(self, empty: NDArray[np.intp], last: list[Block]) -> None:
        """Empty rows and a footer. Of rows to predict, only a last remark goes, since that cannot be a row."""
        predicts = self._reading.purpose == "predict"
        ends = (block.select(range(block.num_columns)[:_PROBED])[-grid.TAIL :].to_pylist() for block in last)
        rows = [["" if cell is None else str(cell).strip() for cell in row.values()] for end in ends for row in end]
        rows = rows[-grid.TAIL :]
        count, what = grid.footer_of(rows, predicts)
        self.left_out += [what] * (count > 0)
        empty = empty[:0] if predicts else empty[empty < self.rows - count]
        inner = (empty != np.arange(len(empty))) & (empty != np.arange(-len(empty), 0) + self.rows - count)
        self._note(int(inner.sum()), "empty row")
        self._drop(np.append(empty, np.arange(self.rows - count, self.rows)))
