"""JSON with an object for each row, one to a line or all in a list, through DuckDB.

An object within a row gives columns such as "address.city". A key that a row lacks is a gap.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from lamella.readers.database import TypedRows, quoted
from lamella.readers.limits import MOST_FILE_COLUMNS
from lamella.readers.plain_text import PlainText
from lamella.table.cells import LARGEST_EXACT

_TYPES = {"UBIGINT": "HUGEINT", "BIGINT": "HUGEINT", "HUGEINT": "HUGEINT", "DOUBLE": "DOUBLE", "BOOLEAN": "BOOLEAN"}
_START = r'\s*(\[\s*)?\{\s*("([^"\\]|\\.)*"\s*:|\})|\s*\[\s*\['
_REMARK = r"((```|//|#).*\n)"


def recognises(text: PlainText) -> bool:
    return bool(re.match(f"{_REMARK}{{0,5}}({_START})", text.sample))


def _leaves(structure: dict[str, Any], keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """The keys that lead to each column, and its SQL type. A list, or a mixture of types, stays text."""
    for key, kind in structure.items():
        if isinstance(kind, dict):
            yield from _leaves(kind, (*keys, key))
        else:
            yield (*keys, key), _TYPES.get(str(kind), "VARCHAR")


def _pointer(keys: tuple[str, ...]) -> str:
    return quoted("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys))


def from_json(text: PlainText, database: Any) -> TypedRows:
    if remark := re.match(_REMARK, text.sample):
        raise ValueError(f"{text.name} is JSON, but its line {remark[0].strip()[:60]!r} is not. Remove that line.")
    layout = "array" if text.sample.lstrip().startswith("[") else "unstructured"
    objects = f"read_json_objects({quoted(str(text.path))}, format='{layout}')"
    found, rows = database.execute(f"SELECT json_group_structure(json), count(*) FROM {objects}").fetchone()
    structure = json.loads(found or "null")
    is_one_table = rows == 1 and isinstance(structure, dict) and all(type(v) is not str for v in structure.values())
    holds_rows = (
        rows == 1
        and isinstance(structure, dict)
        and any(type(v) is list and type(v[0]) is not str for v in structure.values())
    )
    if not isinstance(structure, dict) or is_one_table or holds_rows:
        raise ValueError(
            f"{text.name} is JSON, but not with one object for each row. From pandas, write it with "
            "to_json(orient='records', lines=True)."
        )
    leaves = list(_leaves(structure))
    names = [".".join(keys) for keys, _ in leaves]
    if len(names) > MOST_FILE_COLUMNS:
        raise ValueError(f"{text.name} has {len(names):,} columns; the limit is {MOST_FILE_COLUMNS:,}.")
    if len(set(names)) < len(names):
        raise ValueError(f"{text.name} has two columns called {max(names, key=names.count)!r}.")
    pointers = ", ".join(_pointer(keys) for keys, _ in leaves)
    source = f"(SELECT json_extract_string(json, [{pointers}]) AS cells FROM {objects})"
    expressions = {
        name: f"cells[{i}]::{kind}" for i, (name, (_, kind)) in enumerate(zip(names, leaves, strict=True), 1)
    }
    whole = [name for name, (_, kind) in zip(names, leaves, strict=True) if kind == "HUGEINT"]
    sizes = ", ".join(f"max(abs({expressions[name]})) > {LARGEST_EXACT}" for name in whole)
    too_long = (
        dict(zip(whole, database.execute(f"SELECT {sizes} FROM {source}").fetchone(), strict=True)) if whole else {}
    )
    for name, (_, kind) in zip(names, leaves, strict=True):  # A float would merge long identifiers.
        expressions[name] += "::VARCHAR" if kind == "VARCHAR" or too_long.get(name) else "::DOUBLE"
    return TypedRows(source, expressions, {}, "JSON", is_slow=True)
