"""The columns of some Parquet files, which may differ in their names and their types."""

import base64
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from lamella.table.arrow import TEXT_TYPES
from lamella.table.periods import frequency_in

_CODE_BYTES = 3  # A column of texts that takes fewer bytes a row is stored as codes.


def _common(fields: list[pa.Field]) -> pa.Field:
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


def _categories(file: pq.ParquetFile) -> set[str]:
    """By the writer's own schema. Arrow's reader restores only the categories of texts."""
    stored = (file.metadata.metadata or {}).get(b"ARROW:schema")
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))) if stored else ()
    return {field.name for field in schema if pa.types.is_dictionary(field.type)}


def _coded(file: pq.ParquetFile) -> set[str]:
    texts = {field.name for field in file.schema_arrow if field.type in TEXT_TYPES}
    if not (texts and file.num_row_groups):
        return set()
    group = file.metadata.row_group(0)
    chunks = map(group.column, range(group.num_columns))
    return texts & {
        each.path_in_schema for each in chunks if each.total_uncompressed_size < _CODE_BYTES * each.num_values
    }


@dataclass(frozen=True)
class Schema:
    rows: int
    fields: list[pa.Field]
    categories: set[str]
    coded: set[str]  # Arrow reads these columns' codes as they are stored, which spares finding the repeats.

    @classmethod
    def of(cls, name: str, files: Mapping[Path, Mapping[str, str]]) -> Self:
        """Each file comes with the columns that its folders stand for."""
        rows = 0
        categories = set()
        coded = set()
        found: dict[str, list[pa.Field]] = defaultdict(list)
        for path, constants in files.items():
            with pq.ParquetFile(path) as file:
                rows += file.metadata.num_rows
                categories |= _categories(file)
                coded = _coded(file) if len(files) == 1 else set()
                schema = file.schema_arrow
            if len(set(schema.names)) < len(schema):
                raise ValueError(f"{name} has two columns called {max(schema.names, key=schema.names.count)!r}.")
            own = {field.name: field for field in schema} | {key: pa.field(key, pa.string()) for key in constants}
            for key, field in own.items():
                if field not in found[key]:
                    found[key].append(field)
        # pandas adds its index. An object of JSON is an empty column where it is null, and otherwise several.
        fields = [_common(each) for key, each in found.items() if not key.startswith("__index_level_")]
        objects = {key[:at] for key in found for at, letter in enumerate(key) if letter == "."}
        fields = [field for field in fields if field.type != pa.null() or field.name not in objects]
        if not fields:
            raise ValueError(f"{name} has no columns.")
        return cls(rows, fields, categories, coded)
