"""DuckDB, which holds a file's cells while it is read: in memory, or for a large file, on disk."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lamella.checks import free_memory
from lamella.data.table import Cells, Text
from lamella.leftovers import scratch_path

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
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
            else:
                columns.append(np.ma.filled(array, np.datetime64("NaT", "us") if array.dtype.kind == "M" else np.nan))
    return columns


def _duration_units(database: Any, files: list[str]) -> dict[str, float]:
    """Parquet stores a duration as a bare count. pandas notes its unit: this gives that in seconds, by column."""
    notes = f"SELECT DISTINCT value FROM parquet_kv_metadata([{', '.join(files)}]) WHERE key = 'pandas'"
    units: dict[str, float] = {}
    for (note,) in database.execute(notes).fetchall():
        for column in json.loads(note)["columns"]:
            name, unit = column["field_name"], re.match(r"(?:timedelta64|duration)\[([mun]?s)\]", column["numpy_type"])
            if unit and units.setdefault(name, _SECONDS[unit[1]]) != _SECONDS[unit[1]]:
                raise ValueError(f"The files store the duration {name!r} in different units. Save them all in one.")
    return units


def typed_columns(database: Any, source: str, files: list[str]) -> dict[str, str]:
    """For each column of a typed source, an expression that gives numbers, dates or text."""

    def expression(column: str, kind: str) -> str:
        too_long = f"SELECT max(abs({column}::DOUBLE)) > {2**53} FROM {source}"  # a float would merge such ids
        if re.fullmatch(r"U?(BIG|HUGE)INT", kind) and database.execute(too_long).fetchone()[0]:
            return f"{column}::VARCHAR"
        if re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN", kind):
            return f"{column}::DOUBLE"
        if re.fullmatch(r"DATE|TIMESTAMP[\w ]*", kind):
            return f"make_timestamp(epoch_us({column}))"
        return f"epoch({column})" if kind == "INTERVAL" else f"{column}::VARCHAR"

    described = database.execute(f"DESCRIBE FROM {source}").fetchall()
    kept = [(name, kind) for name, kind, *_ in described if not name.startswith("__index_level_")]  # pandas' own
    units, columns = _duration_units(database, files), {name: quoted(name, '"') for name, _ in kept}
    return {
        name: f"{columns[name]}::DOUBLE * {units[name]}"
        if name in units and kind == "BIGINT"
        else expression(columns[name], kind)
        for name, kind in kept
    }
