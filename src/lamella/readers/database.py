"""DuckDB, which holds a file's cells while it is read: in memory, or for a large file, on disk."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lamella.leftovers import scratch_path
from lamella.resources import free_memory
from lamella.table.cells import Cells, Text, Times

_FETCHED_CELLS = 2**22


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
