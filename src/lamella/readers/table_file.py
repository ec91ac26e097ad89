"""An open table file, whose rows can be read whole or in pieces."""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lamella.readers import grid
from lamella.readers.database import TypedRows, fetch, move_to_disk, quoted
from lamella.readers.delimited import Delimited
from lamella.readers.limits import MOST_FILE_COLUMNS
from lamella.readers.reading import Reading
from lamella.readers.text_rows import TextRows
from lamella.resources import free_memory, require_memory
from lamella.table.cells import Cells, Text, as_text, folded
from lamella.table.numbers import read_numbers
from lamella.table.spellings import GAP_WORDS
from lamella.table.table import Style, Table

PIECE_CELLS = 2**20  # A file on disk is read this many cells at a time.

_DOUBTFUL_NUMBER = r"[-+]?[1-9]\d{0,2}\.\d{3}"
# These are bytes, to read a table and train on it.
_MEMORY_PER_CELL = 40
_MEMORY_PER_CHARACTER = 8
_MOST_EXTRA_HEADERS = 3
# Not 007, and not an identifier too long for a float.
_PLAIN_NUMBER = r"[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d+)?|(?i:[-+]?inf(inity)?)"


class LeftOutWarning(UserWarning):
    """Some of a file's lines were not taken for rows."""


class TableFile:
    """A file's cells, in the database's table `cells`. One of the `open_` methods puts them there."""

    def __init__(self, path: Path, reading: Reading, stream: bool | None, database: Any, folder: Path) -> None:
        self._name = path.name
        self._reading = reading
        self._database = database
        self.folder = folder
        self._stream = stream
        self.on_disk = False
        self.left_out: list[str] = []  # what was not taken for rows
        self.second_header: list[int] = []  # fingerprints of its cells
        self._converters: dict[str, Callable[[Any], Cells]] = {}
        self.columns: dict[str, str] = {}  # for each name, an SQL expression
        self.rows = 0
        self.style = Style()
        self.description = ""
        self.first_index: int | None = None  # In LIBSVM, the index of the first column.
        self.usual_target: str | None = None  # Some formats say which column that is.

    def read(self, where: str = "true", rows: int | None = None) -> Table:
        """The rows that meet an SQL condition, of which there are about `rows`."""
        cells = fetch(self._database, f"cells WHERE {where}", list(self.columns.values()), rows or self.rows)
        cells = [self._converters.get(name, _unchanged)(part) for name, part in zip(self.columns, cells, strict=True)]
        return _with_gaps(Table(list(self.columns), cells, style=self.style), self._reading)

    def pieces(self) -> Iterator[str]:
        """SQL conditions that cover the rows in order. A file in memory is one piece."""
        if not self.on_disk:
            yield "true"
            return
        (end,) = self.ask("SELECT coalesce(max(rowid), 0) + 1 FROM cells")
        for start in range(0, end, self.piece_rows):
            yield f"rowid BETWEEN {start} AND {start + self.piece_rows - 1}"

    @property
    def piece_rows(self) -> int:
        return max(PIECE_CELLS // len(self.columns), 1) if self.on_disk else self.rows

    def sample(self) -> Table:
        """Some rows from all over a file that is on disk."""
        size = max(self.piece_rows, 1000)
        return self.read(f"hash(rowid) % {max(self.rows // size, 1)} = 0", size)

    def as_written(self, position: int, where: str = "true") -> list[str]:
        """One column's cells, with no number or gap word tidied."""
        name, expression = list(self.columns.items())[position]
        (cells,) = fetch(self._database, f"cells WHERE {where}", re.findall(r"c\d+", expression), 1)
        return as_text(self._converters.get(name, _unchanged)(cells)).cells()

    def warn(self) -> None:
        """Where no notes are printed, rows must still not go unreported."""
        if doubtful := [part for part in self.left_out if not part.endswith(("title row", "title rows"))]:
            warnings.warn(f"In {self._name}, these are left out: {', '.join(doubtful)}.", LeftOutWarning, stacklevel=3)

    def close(self) -> None:
        """Give back the database's memory. The scratch folder stays."""
        self._database.close()

    def ask(self, query: str) -> tuple[Any, ...]:
        return self._database.execute(query).fetchone()

    def _make_room(self, width: int, memory: float) -> None:
        if width > MOST_FILE_COLUMNS:
            raise ValueError(f"{self._name} has {width:,} columns; the limit is {MOST_FILE_COLUMNS:,}.")
        self.on_disk = memory > 2**26 and memory > free_memory() if self._stream is None else self._stream
        if self.on_disk:
            move_to_disk(self._database, self.folder)
        else:
            require_memory(f"Reading {self._name}", memory)

    def open_typed(self, typed: TypedRows) -> None:
        source = typed.source
        width = len(typed.expressions)
        self._converters = typed.converters
        (self.rows,) = self.ask(f"SELECT count(*) FROM {source}")
        self._make_room(width, _MEMORY_PER_CELL * self.rows * width)
        selected = ", ".join(f"{expression} AS c{i}" for i, expression in enumerate(typed.expressions.values()))
        kind = "TABLE" if self.on_disk or typed.is_slow else "VIEW"
        self._database.execute(f"CREATE {kind} cells AS SELECT {selected} FROM {source}")
        self.columns = {name: f"c{i}" for i, name in enumerate(typed.expressions)}
        self.style = typed.style
        self.description = typed.description

    def _load_rows(self, file: Delimited, cells: list[str]) -> tuple[list[str], list[list[str]]]:
        """Make the table `cells` of the lines that are rows. Returns the header, and the first of those rows."""
        reading = self._reading
        known = self._reading.known
        top = file.first_rows
        if known:
            titles, has_header = grid.locate_known(top, known, reading.header)
        else:
            titles, has_header = grid.locate(top, reading.expected, reading.header)
        header = top[titles] if has_header else []
        body = top[titles + has_header :]
        if titles:
            self.left_out.append(f"{titles} title row{'s' * (titles > 1)}")
        for _ in range(_MOST_EXTRA_HEADERS):
            if not (header and body and grid.continues_header(header, body[0], body[1:], known)):
                break
            self.left_out.append("a row of units, or a second header row")
            self.second_header += grid.fingerprints(body[0])
            body = body[1:]
        rows = TextRows(self._database, file, cells)
        rows.remove_top(len(top) - len(body))
        self.left_out += rows.remove_repeated(header)
        self.left_out += rows.remove_sums(levels=known.levels if known else ())
        self.left_out += rows.remove_footer(for_training=not known, levels=known.levels if known else ())
        self.left_out += rows.remove_padding() if known else rows.remove_empty()
        return ["", *header] if header and grid.lacks_first_name(header, body) else header, body

    def open_delimited(self, file: Delimited) -> None:
        if not file.first_rows:
            raise ValueError(f"{self._name} is empty.")
        reading = self._reading
        width = max(map(len, file.first_rows))
        self._make_room(width, _MEMORY_PER_CHARACTER * file.path.stat().st_size)
        cells = [f"c{i}" for i in range(width + 1)]  # one more, to catch a row that is too long
        header, body = self._load_rows(file, cells)
        self.description = file.description + ("" if header else ", with no header")

        gaps = ", ".join(map(quoted, sorted(GAP_WORDS)))
        decimal = reading.decimal or _decimal_mark(body, file.separator)
        is_plain = f"regexp_full_match(CELL, '{_PLAIN_NUMBER}')"
        if decimal == "?":  # Such a cell stays text, until the rest of its column has shown what the point means.
            is_plain += f" AND NOT regexp_full_match(CELL, '{_DOUBTFUL_NUMBER}')"
        facts = (f"count({c}), bool_and({is_plain.replace('CELL', c)} OR lower({c}) IN ({gaps}))" for c in cells)
        self.rows, *found = self.ask(f"SELECT count(*), {', '.join(facts)} FROM cells")
        filled = found[::2]
        numeric = found[1::2]
        names = grid.column_names(header, len(header) or width)
        if beyond := [c for c, count in zip(cells[len(names) :], filled[len(names) :], strict=True) if count]:
            (row,) = self.ask(f"SELECT concat_ws(' | ', *COLUMNS(*)) FROM cells WHERE {beyond[0]} IS NOT NULL")
            raise ValueError(
                f"A row of {self._name} has more cells than the {len(names)} columns: {row[:200]!r}. "
                f"A cell that holds {file.separator!r} needs quotes round it."
            )
        usual = decimal if decimal in (".", ",") or not reading.known else reading.known.decimal
        stays_text = usual == "," and (file.separator != "," or file.workbook or bool(reading.decimal))
        stays_text &= decimal == "," or file.separator == ";"
        self.style = Style(
            typed=False,
            decimal=decimal,
            decimal_given=bool(reading.decimal),
            has_header=bool(header),
            workbook=file.workbook,
        )
        self.columns = {
            name: f"c{i}" if stays_text or numeric[i] is False else f"TRY_CAST(c{i} AS DOUBLE)"
            for i, name in enumerate(names)
            if filled[i] or not header or header[i] or name in (reading.known.names if reading.known else ())
        }


def _unchanged(cells: Cells) -> Cells:
    return cells


def _with_gaps(table: Table, reading: Reading) -> Table:
    """Make gaps of the words that stand for one."""
    words = {folded(word) for word in reading.na_values} | (set() if table.style.typed else GAP_WORDS)
    numbers = read_numbers(reading.na_values).values(".")
    numbers = numbers[~np.isnan(numbers)]

    def cleaned(cells: Cells) -> Cells:
        if isinstance(cells, np.ndarray):
            return np.where(np.isin(cells, numbers), np.nan, cells) if len(numbers) else cells
        if not isinstance(cells, Text):
            return cells
        gaps = np.array([folded(value) in words for value in cells.values], bool)
        others = [value for value, gap in zip(cells.values[:300], gaps, strict=False) if not gap]
        if len(others) > 1 and all(len(value) == 2 and value.isalpha() and value.isupper() for value in others):
            gaps &= [value != "NA" or value in reading.na_values for value in cells.values]  # beside EU and AS, a code
        if len(numbers):
            gaps |= np.isin(read_numbers(cells.values).values(table.style.decimal or "."), numbers)
        return replace(cells, codes=np.where(cells.spread(gaps, True), -1, cells.codes))[:] if gaps.any() else cells

    columns = [cleaned(cells) for cells in table.columns]
    date_order = reading.date_order or table.style.date_order
    return replace(table, columns=columns, style=replace(table.style, date_order=date_order))


def _decimal_mark(rows: list[list[str]], separator: str) -> str | None:
    """What the file's other cells say about a cell like "1,234"."""
    cells = [cell for row in rows for cell in row[:100] if "," in cell or "." in cell]
    return read_numbers(cells).evidence()[0] or ("?" if separator == ";" else None)
