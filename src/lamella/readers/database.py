"""DuckDB, which holds a file's cells while it is read: in memory, or for a large file, on disk."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lamella.leftovers import scratch_path
from lamella.resources import free_memory
from lamella.table.cells import LARGEST_EXACT, Cells, Text, Times, as_text
from lamella.table.table import Style

_FETCHED_CELLS = 2**22


@dataclass(frozen=True)
class TypedRows:
    """A file that says itself what its columns are called and what they hold."""

    source: str  # an SQL table
    expressions: dict[str, str]  # For each column, one that gives numbers, times or text.
    converters: dict[str, Callable[[Any], Cells]]  # For some columns, what makes cells of those.
    description: str
    is_slow: bool = False  # Each pass parses the whole file, so it is parsed once and kept.
    style: Style = field(default_factory=Style)


def quoted(text: str, mark: str = "'") -> str:
    """For SQL: a string, or with a double quote as the mark, a name."""
    return mark + text.replace(mark, 2 * mark) + mark


@contextmanager
def open_database(name: str) -> Iterator[tuple[Any, Path]]:
    """A connection, and a scratch folder."""
    import duckdb

    with scratch_path(Path(tempfile.gettempdir()), "lamella-") as folder:
        folder.mkdir(mode=0o700)
        config: Any = {"temp_directory": str(folder), "autoinstall_known_extensions": False}
        try:
            with duckdb.connect(config=config) as database:
                database.execute("SET enable_progress_bar = false")  # It would print among the results.
                yield database, folder
        except duckdb.OutOfMemoryException as error:
            raise MemoryError(f"There is not enough memory to read {name}.") from error
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.Error as error:
            cause = re.split(r"\n+(?:Possible|LINE|  file =)", str(error))[0]
            raise ValueError(f"Cannot read {name}: {cause[:600]}") from error


def move_to_disk(database: Any, folder: Path) -> None:
    """Tables made from now on lie in a file, and DuckDB keeps to a share of the memory."""
    database.execute(f"SET memory_limit = '{min(free_memory() // 3, 2**30) // 2**20}MiB'; SET threads = 1")
    database.execute(f"ATTACH {quoted(str(folder / 'cells.db'))} AS disk (ROW_GROUP_SIZE 16384); USE disk")


def fetch(database: Any, source: str, expressions: list[str], rows: int) -> list[Cells]:
    """Columns, a few at a time: text is large until its repeats are shared."""
    columns: list[Cells] = []
    step = max(1, _FETCHED_CELLS // max(rows, 1))
    for start in range(0, len(expressions), step):
        selected = ", ".join(f"{text} AS v{i}" for i, text in enumerate(expressions[start : start + step]))
        for array in database.execute(f"SELECT {selected} FROM {source}").fetchnumpy().values():
            if array.dtype.kind == "O":
                columns.append(Text.of(np.ma.filled(array, "").tolist()))
            elif array.dtype.kind == "M":
                columns.append(Times.of(np.ma.filled(array, np.datetime64("NaT", "us"))))
            else:
                columns.append(np.ma.filled(array, np.nan))
    return columns


def typed_expression(database: Any, source: str, column: str, kind: str) -> str:
    """A column of any SQL type as numbers, times or text."""
    if re.fullmatch(r"U?(BIG|HUGE)INT|DECIMAL\(\d+,0\)", kind):  # A float would merge long identifiers.
        too_long = f"SELECT max({column}) > {LARGEST_EXACT} OR min({column})::HUGEINT < -{LARGEST_EXACT} FROM {source}"
        if database.execute(too_long).fetchone()[0]:
            return f"{column}::VARCHAR"
    if re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN", kind):
        return f"{column}::DOUBLE"
    if re.fullmatch(r"DATE|TIMESTAMP[\w ]*", kind):
        return f"make_timestamp(epoch_us({column}))"
    return f"{column}::VARCHAR"


def as_category(cells: Cells) -> Text:
    return replace(as_text(cells), categorical=True)
