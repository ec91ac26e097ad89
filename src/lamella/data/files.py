"""Tables from files: delimited text, workbooks and Parquet."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lamella.checks import choose, free_memory, require_memory
from lamella.data.database import fetch, move_to_disk, open_database, quoted, typed_columns
from lamella.data.grid import column_names, gives_units, locate
from lamella.data.loading import load_text, parquet_source
from lamella.data.number_cells import read_numbers
from lamella.data.spellings import GAP_WORDS
from lamella.data.table import Cells, Style, Table, Text, folded
from lamella.data.text_files import Delimited, from_text, from_workbook

MOST_FILE_COLUMNS = 20_000
_MEMORY_PER_CELL, _MEMORY_PER_CHARACTER = 40, 8  # bytes, to read a table and train on it
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Not 007, and not an identifier too long for a float.
_PLAIN_NUMBER = r"[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d+)?|(?i:[-+]?inf(inity)?)"


class LeftOutWarning(UserWarning):
    """Some of a file's lines were not taken for rows."""


@dataclass(frozen=True)
class Reading:
    """What settles a doubtful file. Each has the command line's option of the same name."""

    encoding: str | None = None
    sheet: str | None = None
    na_values: Sequence[str] = ()
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    expected: Collection[str] = field(default=(), repr=False)  # names that a header would hold
    verbatim: bool = field(default=False, repr=False)  # leave a text file's cells as they are written

    def __post_init__(self) -> None:
        choose("--decimal", self.decimal, dict.fromkeys((None, ".", ",")))
        choose("--date-order", self.date_order, dict.fromkeys((None, "dmy", "mdy", "ymd")))


def read_table(path: str | Path, **options: Any) -> Table:
    """A table that the estimators take. The options are the fields of `Reading`."""
    with opened(Path(path), Reading(**options), stream=False) as file:
        file.warn()
        return file.read()


@contextmanager
def opened(path: Path, reading: Reading, stream: bool | None) -> Iterator["TableFile"]:
    """With `stream`, the cells stay on disk. If it is None, they do when memory would not hold them."""
    with open_database(path.name) as (database, folder):
        yield TableFile(path, reading, stream, database, folder)


class TableFile:
    """A file's cells, in the database's table `cells`. The kind of file follows from its first bytes."""

    def __init__(self, path: Path, reading: Reading, stream: bool | None, database: Any, folder: Path) -> None:
        self._name, self._reading, self._database, self.folder = path.name, reading, database, folder
        self._stream, self.on_disk = stream, False
        self.left_out: list[str] = []  # what was not taken for rows
        magic = b"PAR1" if path.is_dir() else b""
        if path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                magic = file.read(4)
        if reading.sheet is not None and magic not in _WORKBOOKS:
            raise ValueError(f"--sheet is for workbooks, and {path.name} is not one.")
        if magic == b"PAR1":
            self._open_parquet(path)
        elif magic in _WORKBOOKS:
            self._open_delimited(from_workbook(path, reading.sheet, folder / "text"))
        else:
            self._open_delimited(from_text(path, reading.encoding, folder / "text", database))

    def read(self, where: str = "true", rows: int | None = None) -> Table:
        """The rows that meet an SQL condition, of which there are about `rows`."""
        cells = fetch(self._database, f"cells WHERE {where}", list(self.columns.values()), rows or self.rows)
        table = Table(list(self.columns), cells, style=self.style)
        return table if self._reading.verbatim else with_gaps(table, self._reading)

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

    def _open_parquet(self, path: Path) -> None:
        source, files = parquet_source(path)
        typed = typed_columns(self._database, source, files)
        (self.rows,) = self.ask(f"SELECT count(*) FROM {source}")
        self._make_room(len(typed), _MEMORY_PER_CELL * self.rows * len(typed))
        selected = ", ".join(f"{expression} AS c{i}" for i, expression in enumerate(typed.values()))
        self._database.execute(f"CREATE {'TABLE' if self.on_disk else 'VIEW'} cells AS SELECT {selected} FROM {source}")
        self.columns = {name: f"c{i}" for i, name in enumerate(typed)}
        self.style, self.description = Style(), f"{len(files)} Parquet files" if len(files) > 1 else "Parquet"

    def _open_delimited(self, file: Delimited) -> None:
        if not file.first_rows:
            raise ValueError(f"{self._name} is empty.")
        reading, width = self._reading, max(map(len, file.first_rows))
        self._make_room(width, _MEMORY_PER_CHARACTER * file.path.stat().st_size)
        titles, has_header = locate(file.first_rows, reading.expected, reading.header)
        header = file.first_rows[titles] if has_header else []
        self.description = file.description + ("" if has_header else ", with no header")
        cells = [f"c{i}" for i in range(width + 1)]  # one more, to catch a row that is too long
        body = file.first_rows[titles + has_header :]
        units = has_header and bool(body) and gives_units(body[0], body[1:])
        self.left_out += [f"{titles} title row{'s' * (titles > 1)}"] * bool(titles) + ["a row of units"] * units
        self.left_out += load_text(self._database, file, cells, titles + has_header + units, header)

        gaps = ", ".join(map(quoted, sorted(GAP_WORDS)))
        facts = (
            f"count({c}), bool_and(regexp_full_match({c}, '{_PLAIN_NUMBER}') OR lower({c}) IN ({gaps}))" for c in cells
        )
        self.rows, *found = self.ask(f"SELECT count(*), {', '.join(facts)} FROM cells")
        filled, numeric, names = found[::2], found[1::2], column_names(header, len(header) or width)
        if beyond := [c for c, count in zip(cells[len(names) :], filled[len(names) :], strict=True) if count]:
            (row,) = self.ask(f"SELECT concat_ws(' | ', *COLUMNS(*)) FROM cells WHERE {beyond[0]} IS NOT NULL")
            raise ValueError(
                f"A row of {self._name} has more cells than the {len(names)} columns: {row[:200]!r}. "
                f"A cell that holds {file.separator!r} needs quotes round it."
            )
        decimal = reading.decimal or _decimal_mark(body, file.separator)
        as_text = reading.verbatim or (
            decimal == "," and (file.separator != "," or file.workbook or bool(reading.decimal))
        )
        self.style = Style(
            typed=False,
            decimal=decimal,
            decimal_given=bool(reading.decimal),
            has_header=has_header,
            workbook=file.workbook,
        )
        self.columns = {
            name: f"c{i}" if as_text or numeric[i] is False else f"TRY_CAST(c{i} AS DOUBLE)"
            for i, name in enumerate(names)
            if filled[i] or not has_header or header[i]
        }


def with_gaps(table: Table, reading: Reading) -> Table:
    """Make gaps of the words that stand for one."""
    words = {folded(word) for word in reading.na_values} | (set() if table.style.typed else GAP_WORDS)
    numbers = read_numbers(reading.na_values).values(".")
    numbers = numbers[~np.isnan(numbers)]

    def cleaned(cells: Cells) -> Cells:
        if not isinstance(cells, Text):
            return (
                np.where(np.isin(cells, numbers), np.nan, cells) if len(numbers) and cells.dtype.kind == "f" else cells
            )
        gaps = np.array([folded(value) in words for value in cells.values], bool)
        others = [value for value, gap in zip(cells.values[:300], gaps, strict=False) if not gap]
        if len(others) > 1 and all(len(value) == 2 and value.isalpha() and value.isupper() for value in others):
            gaps &= [value != "NA" or value in reading.na_values for value in cells.values]  # beside EU and AS, a code
        if len(numbers):
            gaps |= np.isin(read_numbers(cells.values).values(table.style.decimal or "."), numbers)
        return replace(cells, codes=np.where(cells.spread(gaps, True), -1, cells.codes))[:] if gaps.any() else cells

    columns = [cleaned(cells) for cells in table.columns]
    return replace(table, columns=columns, style=replace(table.style, date_order=reading.date_order))


def _decimal_mark(rows: list[list[str]], separator: str) -> str | None:
    """What the file's other cells say about a cell like "1,234"."""
    cells = [cell for row in rows for cell in row[:100] if "," in cell or "." in cell]
    return read_numbers(cells).evidence()[0] or ("?" if separator == ";" else None)
