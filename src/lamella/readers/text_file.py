"""A file in which every cell is text: delimited text, or a workbook's sheet."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lamella.readers import grid
from lamella.readers.blocks import Block, Lines, in_blocks
from lamella.readers.delimited import Delimited
from lamella.readers.plain_numbers import number_columns, plain_numbers
from lamella.readers.reading import Reading
from lamella.readers.survey import PROBED, Survey, without_headers
from lamella.readers.table_file import TableFile
from lamella.table.arrow import ArrowText, strings
from lamella.table.cells import Cells, Text
from lamella.table.numbers import outweighs, read_numbers
from lamella.table.spellings import GAP_WORDS

_MEMORY_PER_CHARACTER = 8  # bytes, to read a table and train on it
_GAP_WORDS = frozenset(
    "".join(each) for word in GAP_WORDS for each in itertools.product(*zip(word, word.upper(), strict=True))
)


def _with_gaps(text: Text, is_training: bool) -> Text:
    words = set(_GAP_WORDS.intersection(text.values))
    others = [value for value in text.values[:300] if value not in words]
    if is_training and len(others) > 1 and all(re.fullmatch("[A-Z]{2}", value) for value in others):
        words.discard("NA")  # Beside EU and AS, it is a code.
    return text.without(np.array([value in words for value in text.values])) if words else text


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
        self._find_style(file.first_rows[layout.top :][:PROBED])
        survey = Survey(file, layout, self._doubted_mark, keeps=not self.on_disk)
        self.rows = survey.rows
        self._numeric = survey.numeric
        self._lengths = survey.lengths
        known = reading.known.names if reading.known else ()
        self._used = [at for at, name in enumerate(layout.names) if at not in survey.unfilled or name in known]
        self.names = [layout.names[at] for at in self._used]
        if not self.on_disk:
            self._keep(self._all_cells(survey))
        self._note(survey.repeats, "repeated header")
        self._leave_out_lines(np.array(survey.empty, np.intp), list(survey.last))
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
        numbers = read_numbers(marked)
        evident, clear = numbers.evidence()
        is_a_stray = evident == "," and not outweighs(clear, int(numbers.ambiguous.sum()))
        columns = itertools.islice(itertools.zip_longest(*body, fillvalue=""), 100)
        may_have_thousands = not evident and any(read_numbers(each).may_have_thousands for each in columns if marked)
        is_in_doubt = file.separator == ";" or may_have_thousands
        decimal = given or (None if is_a_stray else evident) or ("?" if is_in_doubt else None)
        may_be_comma = decimal in (",", "?") and (file.separator != "," or file.workbook or bool(given) or is_in_doubt)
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

    def _blocks(self) -> Iterator[Block]:
        def split(number: int, lines: Lines) -> Block:
            if not self._is_read(number):
                return range(self._lengths[number])
            return without_headers(lines.as_text(), self._layout.header).select(self._used)

        return in_blocks(self._file, self._layout.top, len(self._layout.names), split)

    def _text(self, chunks: list[pa.Array], position: int) -> Text:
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

    def _all_cells(self, survey: Survey) -> list[Cells]:
        """Columns that turned out to be text only after their first rows are read again, as they are written."""
        late = [str(at) for at in survey.numbers.keys() - survey.numeric]
        again = [block.select(late) for block in self._blocks()] if late else []
        texts = survey.texts | {int(at): [chunk for block in again for chunk in block.column(at).chunks] for at in late}
        return [self._text(texts[at], at) if at in texts else survey.numbers[at] for at in self._used]

    def _retyped(self, cells: Cells) -> Cells:
        if not isinstance(cells, Text) or plain_numbers(strings(cells[:PROBED].values), self._doubted_mark) is None:
            return cells
        values = plain_numbers(strings(cells.values), self._doubted_mark)
        return cells if values is None else cells.spread(values, np.nan)

    def _leave_out_lines(self, empty: NDArray[np.intp], last: list[Block]) -> None:
        """Empty rows and a footer. Of rows to predict, neither goes."""
        predicts = self._reading.purpose == "predict"
        ends = (block.select(range(block.num_columns)[:PROBED])[-grid.TAIL :].to_pylist() for block in last)
        rows = [["" if cell is None else str(cell).strip() for cell in row.values()] for end in ends for row in end]
        rows = rows[-grid.TAIL :]
        count, what = grid.footer_of(rows, predicts)
        self.left_out += [what] * (count > 0)
        empty = empty[:0] if predicts else empty[empty < self.rows - count]
        # Those at either end only pad the table, and need no note.
        inner = (empty != np.arange(len(empty))) & (empty != np.arange(-len(empty), 0) + self.rows - count)
        self._note(int(inner.sum()), "empty row")
        self._drop(np.append(empty, np.arange(self.rows - count, self.rows)))
