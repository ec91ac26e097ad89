"""Parquet files. Parquet itself has no durations, periods or zones, so writers note them in an Arrow schema."""

import base64
import functools
import glob
import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lamella.readers.database import TypedRows, as_category, quoted, typed_expression
from lamella.table import zones
from lamella.table.cells import Cells, Durations, Floats, Times
from lamella.table.periods import EXTENSION, periods

_SECONDS = {"SECOND": 1.0, "MILLI": 1e-3, "MICRO": 1e-6, "NANO": 1e-9}

Converter = Callable[[Any], Cells]


@dataclass(frozen=True)
class _Note:
    """What the Arrow schema says of a column."""

    kind: str  # "duration", "zone", "period" or "category"
    detail: str = ""


def _source(path: Path) -> tuple[str, list[str]]:
    """A file, or all those in a folder; and their quoted names. A subfolder like year=2024 stands for a column."""
    by_keys = defaultdict(list)
    for file in sorted(path.rglob("*.parquet")) if path.is_dir() else [path]:
        parts = file.relative_to(path).parts
        if not any(part.startswith(("_", ".")) for part in parts):  # a writer's scratch
            keys = tuple(tuple(map(unquote, part.split("=", 1))) for part in parts[:-1] if "=" in part)
            by_keys[keys].append(quoted(glob.escape(str(file.absolute()))))
    if not by_keys:
        raise ValueError(f"{path.name} holds no .parquet files.")
    selects = []
    for keys, files in by_keys.items():
        named = [(quoted(name, '"'), quoted(value)) for name, value in keys]
        constants = "".join(f", nullif({value}, '__HIVE_DEFAULT_PARTITION__') AS {name}" for name, value in named)
        others = f"COLUMNS(lambda c: c NOT IN ({', '.join(quoted(name) for name, _ in keys)}))" if keys else "*"
        reader = f"read_parquet([{', '.join(files)}], hive_partitioning=false, union_by_name=true)"
        selects.append(f"SELECT {others}{constants} FROM {reader}")
    return f"({' UNION ALL BY NAME '.join(selects)})", [file for files in by_keys.values() for file in files]


def _note(field: Any) -> _Note | None:
    kind = field.type.name
    if kind == "DURATION":
        return _Note("duration", field.unit.name)
    if kind == "TIMESTAMP" and field.timezone:
        return _Note("zone", field.timezone)
    if kind == "EXTENSION" and field.extension.name == EXTENSION:
        return _Note("period", json.loads(field.extension.metadata)["freq"])
    return _Note("category") if kind == "DICTIONARY" else None


def _notes(database: Any, files: list[str]) -> dict[str, _Note]:
    import nanoarrow
    from nanoarrow.ipc import InputStream

    query = f"SELECT DISTINCT value FROM parquet_kv_metadata([{', '.join(files)}]) WHERE key = 'ARROW:schema'"
    notes: dict[str, _Note] = {}
    for (schema,) in database.execute(query).fetchall():
        try:
            with InputStream.from_readable(base64.b64decode(schema)) as stream:
                fields = list(nanoarrow.ArrayStream(stream).schema.fields)
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"Cannot read the Arrow schema in this Parquet file: {error}") from error
        for field in fields:
            note = _note(field)
            if note and notes.setdefault(field.name, note) != note and note.kind in ("duration", "period"):
                raise ValueError(
                    f"The files store the {note.kind} {field.name!r} in different units. Save them all in one."
                )
    return notes


def _zoned(zone: str, times: Times) -> Times:
    return zones.in_zone(times.clock, zone)


def _durations(tick: float, counts: Floats) -> Durations:
    return Durations(counts * tick, tick)


def from_parquet(path: Path, database: Any) -> TypedRows:
    source, files = _source(path)
    notes = _notes(database, files)
    expressions = {}
    converters = dict[str, Converter]()
    for name, kind, *_ in database.execute(f"DESCRIBE FROM {source}").fetchall():
        if name.startswith("__index_level_"):  # It is pandas' own.
            continue
        column = quoted(name, '"')
        note = notes.get(name, _Note(""))
        if note.kind == "duration" and kind == "BIGINT":
            expressions[name] = f"{column}::DOUBLE"
            converters[name] = functools.partial(_durations, _SECONDS[note.detail])
        elif note.kind == "period":
            expressions[name] = f"{column}::DOUBLE"
            converters[name] = functools.partial(periods, note.detail)
        elif kind == "INTERVAL":
            expressions[name] = f"epoch({column})"
            converters[name] = Durations
        else:
            expressions[name] = typed_expression(database, source, column, kind)
            if kind == "TIMESTAMP WITH TIME ZONE":
                converters[name] = functools.partial(_zoned, note.detail or "UTC")
            elif note.kind == "category":
                converters[name] = as_category
    return TypedRows(source, expressions, converters, f"{len(files)} Parquet files" if len(files) > 1 else "Parquet")
