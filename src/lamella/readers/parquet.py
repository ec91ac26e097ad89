"""Parquet: one file, or a folder of them. Formats that Python must parse are first written as such a folder."""

import base64
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from lamella.readers import table_file
from lamella.readers.blocks import Block
from lamella.readers.reading import Reading
from lamella.readers.table_file import TableFile
from lamella.table.arrow import TEXT_TYPES, cells_of, is_too_long, strings
from lamella.table.cells import Cells
from lamella.table.periods import frequency_in

_MEMORY_PER_CELL = 40  # bytes, to read a table and train on it
_CODE_BYTES = 3  # A column of texts that takes fewer bytes a row is stored as codes.
_BUFFER = 2**20  # bytes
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


def _common(fields: list[Any]) -> Any:
    """A field that holds what each of these does. If nothing else can, it is text."""
    fields = [field for field in fields if field.type != pa.null()] or fields
    kinds = [field.type for field in fields]
    if len(set(map(frequency_in, fields))) > 1:
        raise ValueError(f"The files store the periods {fields[0].name!r} in different units. Save them all in one.")
    if all(kind == kinds[0] for kind in kinds):
        return fields[0]
    choices = {
        (pa.types.is_integer,): pa.decimal128(20),
        (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean): pa.float64(),
        (pa.types.is_timestamp, pa.types.is_date): pa.timestamp("us", getattr(kinds[0], "tz", None)),
        (pa.types.is_duration,): pa.duration("us"),
    }
    fitting = (common for tests, common in choices.items() if all(any(test(kind) for test in tests) for kind in kinds))
    return pa.field(fields[0].name, next(fitting, pa.large_string()))


def _categories(file: Any) -> set[str]:
    """By the writer's own schema. Arrow's reader restores only the categories of texts."""
    stored = (file.metadata.metadata or {}).get(b"ARROW:schema")
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))) if stored else ()
    return {field.name for field in schema if pa.types.is_dictionary(field.type)}


def write_pieces(rows: Iterable[Any], width: int, as_columns: Any, folder: Path) -> Path:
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
        fields: dict[str, list[Any]] = defaultdict(list)
        self._categories: set[str] = set()
        self._coded = set()  # Arrow reads these columns' codes as they are stored, which spares finding repeats.
        for each, constants in self._files.items():
            with pq.ParquetFile(each) as file:
                self.rows += file.metadata.num_rows
                schema = file.schema_arrow
                self._categories |= _categories(file)
                self._coded |= _coded_columns(file, schema) if len(self._files) == 1 else set()
            if len(set(schema.names)) < len(schema):
                raise ValueError(f"{name} has two columns called {max(schema.names, key=schema.names.count)!r}.")
            for field in (
                *(f for f in schema if f.name not in constants),
                *(pa.field(key, pa.string()) for key in constants),
            ):
                fields[field.name] += [field] * (field not in fields[field.name])
        groups = {
            key[:at] for key in fields for at, letter in enumerate(key) if letter == "."
        }  # as JSON's objects give
        self._fields = [
            _common(each) for key, each in fields.items() if not key.startswith("__index_level_")
        ]  # pandas'
        self._fields = [field for field in self._fields if field.type != pa.null() or field.name not in groups]
        if not self._fields:
            raise ValueError(f"{name} has no columns.")
        self.names = [field.name for field in self._fields]
        self._make_room(len(self.names), _MEMORY_PER_CELL * self.rows * len(self.names))
        blocks = self._blocks() if self.on_disk else [pa.concat_tables(self._blocks())]
        for block in blocks:
            for at, column in enumerate(block.columns):
                self._fields[at] = pa.field(self.names[at], pa.string()) if is_too_long(column) else self._fields[at]
        if not self.on_disk:
            columns = self._conformed(block, {}).columns
            del block, blocks, column  # Each column can then go once it has become cells.
            cells = []
            for field in self._fields:
                cells.append(self._cells(columns.pop(0), field))
                if pa.types.is_temporal(field.type):  # Its cells are a copy.
                    pa.default_memory_pool().release_unused()
            self._keep(cells)
        self._leave_out_sums()

    def _conformed(self, block: Block, constants: dict[str, str]) -> Block:
        """With every column, in its common type. One that a file lacks is gaps."""
        given = dict(zip(block.column_names, block.columns, strict=True))
        given |= {name: pa.repeat(strings([value])[0], len(block)) for name, value in constants.items()}
        columns = []
        for field in self._fields:
            column = given[field.name] if field.name in given else pa.nulls(len(block), field.type)
            columns.append(
                column
                if column.type == field.type or field.name in self._coded
                else column.cast(field.type, safe=False)
            )
        return pa.Table.from_arrays(columns, names=self.names)

    def _blocks(self) -> Iterator[Block]:
        size = max(table_file.PIECE_CELLS // len(self.names), 1)
        for path, constants in self._files.items():
            with pq.ParquetFile(path, read_dictionary=list(self._coded), pre_buffer=False, buffer_size=_BUFFER) as file:
                for block in file.iter_batches(size) if self.on_disk and file.metadata.num_rows else [_whole(file)]:
                    yield self._conformed(block, constants)

    def _columns(self, block: Block) -> list[Cells]:
        return list(map(self._cells, block.columns, self._fields))

    def _cells(self, column: Any, field: Any) -> Cells:
        return cells_of(column, field, field.name in self._categories)


def _whole(file: Any) -> Block:
    """Numbers come in one piece, which NumPy takes as it is. Texts come in many, which spares memory."""
    texts = [field.name for field in file.schema_arrow if field.type in TEXT_TYPES]
    if not texts or file.metadata.num_rows <= _TEXT_ROWS:
        return file.read()
    pieces = pa.Table.from_batches(file.iter_batches(_TEXT_ROWS, columns=texts))
    others = file.read([name for name in file.schema_arrow.names if name not in set(texts)])
    return pa.Table.from_arrays([*pieces.columns, *others.columns], names=[*pieces.column_names, *others.column_names])


def _coded_columns(file: Any, schema: Any) -> set[str]:
    texts = {field.name for field in schema if field.type in TEXT_TYPES}
    group = file.metadata.row_group(0) if texts and file.num_row_groups else None
    chunks: Sequence[Any] = [group.column(at) for at in range(group.num_columns)] if group else ()
    return texts & {
        each.path_in_schema for each in chunks if each.total_uncompressed_size < _CODE_BYTES * each.num_values
    }
