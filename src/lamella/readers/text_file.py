"""A file in which every cell is text: delimited text, or a workbook's sheet."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lamella.readers import grid
from lamella.readers.blocks import Block, block_of, in_blocks, rows_that_say, without_rows
from lamella.readers.delimited import Delimited
from lamella.readers.plain_numbers import number_columns, plain_numbers, trimmed
from lamella.readers.reading import Reading
from lamella.readers.table_file import TableFile
from lamella.table.arrow import ArrowText, strings
from lamella.table.cells import Cells, Text
from lamella.table.numbers import read_numbers
from lamella.table.spellings import is_gap_word

_MEMORY_PER_CHARACTER = 8  # bytes, to read a table and train on it
_PROBED = 100  # rows


def _with_gaps(text: Text, is_training: bool) -> Text:
    is_gap = np.array([is_gap_word(value) for value in text.values], bool)
    others = [value for value in text.values[:300] if not is_gap_word(value)]
    if is_training and len(others) > 1 and all(re.fullmatch("[A-Z]{2}", value) for value in others):
        is_gap &= [value != "NA" for value in text.values]  # Beside EU and AS, it is a code.
    return text.without(is_gap)


def _compact(cells: Any) -> Any:
    """Texts that repeat are kept as codes."""
    cells = trimmed(cells)
    return cells.dictionary_encode() if len(cells[: 2 * _PROBED].unique()) < _PROBED else cells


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
        self._survey()
        self._leave_out_sums()
        if self._table and self.left_out:  # A word in a footer may have made text of a column of numbers.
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

    def _each_block(self, use: Callable[[Block, int], Any]) -> Iterator[Any]:
        """What `use` makes of each block, and of its count of repeated headers, which joined files have."""
        header = self._layout.header[:50]

        def without_headers(block: Block) -> Any:
            repeats = rows_that_say(block, header) if sum(map(bool, header)) > 1 else np.zeros(0, np.intp)
            return use(without_rows(block, repeats), len(repeats))

        return in_blocks(self._file, self._layout.top, len(self._layout.names), without_headers)

    def _blocks(self) -> Iterator[Block]:
        return self._each_block(lambda block, _: block.select(self._used))

    def _text(self, chunks: list[Any], position: int) -> Text:
        known = self._reading.known
        if known and self._layout.names[position] in known.have_gap_words:
            return ArrowText(chunks)
        return ArrowText(chunks, tidy=functools.partial(_with_gaps, is_training=not known))

    def _columns(self, block: Block) -> list[Cells]:
        numeric = [at for at, position in enumerate(self._used[: block.num_columns]) if position in self._numeric]
        numbers = number_columns(block, numeric, self._doubted_mark)
        return [
            numbers[at] if at in numbers else self._text(list(map(trimmed, column.chunks)), self._used[at])
            for at, column in enumerate(block.columns)
        ]

    def _retyped(self, cells: Cells) -> Cells:
        if not isinstance(cells, Text) or plain_numbers(strings(cells.values[:_PROBED]), self._doubted_mark) is None:
            return cells
        values = plain_numbers(strings(cells.values), self._doubted_mark)
        return cells if values is None else cells.spread(values, np.nan)

    def _survey(self) -> None:
        """The first pass counts the rows, and finds the columns of numbers. Unless they stay on disk, it keeps them."""
        width = len(self._used)
        numbers: dict[int, bytearray] = defaultdict(bytearray)  # They grow in place, so nothing is held twice.
        texts = defaultdict(list)
        header = self._layout.header
        known = self._reading.known.names if self._reading.known else ()
        padding = {at for at, name in enumerate(self._layout.names) if header and name == f"unnamed{at + 1}"}
        padding -= {at for at in padding if self._layout.names[at] in known}
        empty = []
        tail = block_of([], width)
        repeats = 0

        def typed(block: Block, repeated: int) -> Any:
            found = number_columns(block, sorted(self._numeric), self._doubted_mark)
            others = {at: _compact(block.column(at).combine_chunks()) for at in range(width) if at not in found}
            return block[-grid.TAIL :], len(block), repeated, rows_that_say(block, [""] * width), found, others

        for last, count, repeated, empty_rows, found, others in self._each_block(typed):
            self._numeric = self._numeric - others.keys()
            padding = {at for at in padding if at in found and np.isnan(found[at]).all()}
            for at, values in () if self.on_disk else found.items():
                numbers[at] += values.data
            for at, chunk in () if self.on_disk else others.items():
                texts[at].append(chunk)
            empty.append(self.rows + empty_rows)
            tail = pa.concat_tables([tail[-grid.TAIL :], last])
            self.rows += count
            repeats += repeated
        self._used = [at for at in self._used if at not in padding]
        self.names = [self._layout.names[at] for at in self._used]
        if late := numbers.keys() - self._numeric:  # They turned out to be text, so they are read again as written.
            again = list(
                self._each_block(lambda block, _: {at: _compact(block.column(at).combine_chunks()) for at in late})
            )
            texts.update({at: [chunks[at] for chunks in again] for at in late})
        if not self.on_disk:
            self._keep(
                [np.frombuffer(numbers[at]) if at in self._numeric else self._text(texts[at], at) for at in self._used]
            )
        self._note(repeats, "repeated header")
        self._leave_out_lines(np.concatenate(empty), tail)

    def _leave_out_lines(self, empty: np.typing.NDArray[np.intp], tail: Block) -> None:
        """Empty rows and a footer. Of rows to predict, only a last remark goes, since that cannot be a row."""
        predicts = self._reading.purpose == "predict"
        rows = [
            [cell.strip() for cell in row] for row in zip(*(each.to_pylist() for each in tail.columns), strict=True)
        ]
        count, what = grid.footer_of(rows, predicts)
        self.left_out += [what] * (count > 0)
        empty = empty[:0] if predicts else empty[empty < self.rows - count]
        inner = (empty != np.arange(len(empty))) & (empty != np.arange(-len(empty), 0) + self.rows - count)
        self._note(int(inner.sum()), "empty row")
        self._drop(np.append(empty, np.arange(self.rows - count, self.rows)))
