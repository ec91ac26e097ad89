"""Parquet: one file, or a folder of them. Formats that Python must parse are first written as such a folder."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from lamella.readers import table_file
from lamella.readers.blocks import Block
from lamella.readers.parquet_schema import Schema
from lamella.readers.reading import Reading
from lamella.readers.table_file import TableFile
from lamella.table.arrow import TEXT_TYPES, cells_of, is_too_long, strings
from lamella.table.cells import Cells

Item = TypeVar("Item")

_MEMORY_PER_CELL = 40  # bytes, to read a table and train on it
_BUFFER = 2**16  # bytes, for each column
_MANY_ROWS = 2**20  # Only then is it worth the time to hand memory back.
_TEXT_ROWS = 2**14
_LOGS = {"_delta_log": "a Delta", "metadata/*.metadata.json": "an Iceberg", ".hoodie": "a Hudi"}


def _files(path: Path) -> dict[Path, dict[str, str]]:
    """Each file, and the values that its folders give it: a subfolder like year=2024 stands for a column."""
    if not path.is_dir():
        return {path: {}}
    for pattern, kind in _LOGS.items():
        if any(path.glob(pattern)):
            raise ValueError(
                f"{path.name} is {kind} table, whose files may hold deleted rows. Save it as plain Parquet."
            )
    files = {}
    for file in sorted(path.rglob("*.parquet")):
        parts = file.relative_to(path).parts
        if file.is_file() and not any(part.startswith(("_", ".")) for part in parts):  # Those are a writer's scratch.
            pairs = (unquote(part).split("=", 1) for part in parts[:-1] if "=" in part)
            files[file] = {name: value.replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}
    if not files:
        raise ValueError(f"{path.name} holds no .parquet files.")
    return files


def write_pieces(
    rows: Iterable[Item], width: int, as_columns: Callable[[list[Item]], dict[str, pa.Array]], folder: Path
) -> Path:
    """`as_columns` makes a dictionary of Arrow arrays from a list of the rows."""
    folder.mkdir()
    rows = iter(rows)
    for number in itertools.count():
        some = list(itertools.islice(rows, max(table_file.PIECE_CELLS // 8 // width, 100)))
        if number and not some:
            break
        pq.write_table(pa.table(as_columns(some)), folder / f"{number:09}.parquet", compression="none")
    return folder


class ParquetFile(TableFile):
    def __init__(
        self, name: str, reading: Reading, stream: bool | None, folder: Path, path: Path, kind: str = ""
    ) -> None:
        super().__init__(name, reading, stream, folder)
        self._files = _files(path)
        self.description = kind or (f"{len(self._files)} Parquet files" if len(self._files) > 1 else "Parquet")
        self._schema = Schema.of(name, self._files)
        self._fields = list(self._schema.fields)
        self.rows = self._schema.rows
        self.names = [field.name for field in self._fields]
        self._make_room(len(self.names), _MEMORY_PER_CELL * self.rows * len(self.names))
        if self.on_disk:
            for block in self._blocks():
                self._note_long_numbers(block)
        else:
            self._keep(self._all_cells())
        self._leave_out_sums()

    def _note_long_numbers(self, block: Block) -> None:
        """Such a column is read as text."""
        for at, column in enumerate(block.columns):
            if is_too_long(column):
                self._fields[at] = pa.field(self.names[at], pa.string())

    def _all_cells(self) -> list[Cells]:
        block = pa.concat_tables(self._blocks())
        self._note_long_numbers(block)
        columns = self._conformed(block, {}).columns
        del block  # Each column can then go once it has become cells.
        cells = []
        for field in self._fields:
            cells.append(self._cells(columns.pop(0), field))
            if pa.types.is_temporal(field.type) and self.rows > _MANY_ROWS:  # Its cells are a copy.
                pa.default_memory_pool().release_unused()
        return cells

    def _conformed(self, block: Block, constants: dict[str, str]) -> Block:
        """With every column, in its common type. One that a file lacks is gaps."""
        given = dict(zip(block.column_names, block.columns, strict=True))
        given |= {name: pa.repeat(strings([value])[0], len(block)) for name, value in constants.items()}
        columns = []
        for field in self._fields:
            column = given[field.name] if field.name in given else pa.nulls(len(block), field.type)
            is_ready = column.type == field.type or field.name in self._schema.coded
            columns.append(column if is_ready else column.cast(field.type, safe=False))
        return pa.Table.from_arrays(columns, names=self.names)

    def _blocks(self) -> Iterator[Block]:
        size = max(table_file.PIECE_CELLS // len(self.names), 1)
        for path, constants in self._files.items():
            with pq.ParquetFile(
                path, read_dictionary=list(self._schema.coded), pre_buffer=False, buffer_size=_BUFFER
            ) as file:
                for block in file.iter_batches(size) if self.on_disk and file.metadata.num_rows else [_whole(file)]:
                    yield self._conformed(block, constants)

    def _columns(self, block: Block) -> list[Cells]:
        return list(map(self._cells, block.columns, self._fields))

    def _cells(self, column: pa.ChunkedArray, field: pa.Field) -> Cells:
        return cells_of(column, field, field.name in self._schema.categories)


def _whole(file: pq.ParquetFile) -> Block:
    """Numbers come in one piece, which NumPy takes as it is. Texts come in many, which spares memory."""
    texts = [field.name for field in file.schema_arrow if field.type in TEXT_TYPES]
    if not texts or file.metadata.num_rows <= _TEXT_ROWS:
        return file.read()
    pieces = pa.Table.from_batches(file.iter_batches(_TEXT_ROWS, columns=texts))
    others = file.read([name for name in file.schema_arrow.names if name not in set(texts)])
    return pa.Table.from_arrays([*pieces.columns, *others.columns], names=[*pieces.column_names, *others.column_names])
