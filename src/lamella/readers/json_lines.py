"""JSON with an object for each row, one to a line or all in a list. A GeoJSON file's rows are its features."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from lamella.readers.limits import MOST_FILE_COLUMNS
from lamella.readers.plain_text import PlainText
from lamella.table.records import as_columns

Row = dict[str, Any]

_START = r'\s*(\[\s*)?\{\s*("([^"\\]|\\.)*"\s*:|\})|\s*\[\s*\['
_REMARK = r"((```|//|#).*\n)"
_CHUNK = 2**22  # characters
_BETWEEN = re.compile(r"[\s,\]]*")


def recognises(text: PlainText) -> bool:
    return bool(re.match(f"{_REMARK}{{0,5}}({_START})", text.sample))


def _values(text: PlainText) -> Iterator[Any]:
    """One after another, so that memory need not hold the file."""
    decode = json.JSONDecoder().raw_decode
    with text.path.open(encoding="utf-8") as file:
        content = file.read(_CHUNK).lstrip()
        is_a_list = content.startswith("[")
        at = int(is_a_list)
        while content:
            try:
                value, at = decode(content, _BETWEEN.match(content, at).end())  # type: ignore[union-attr]
                yield value
            except json.JSONDecodeError as error:
                is_cut_short = error.pos > len(content) - 20 or "Unterminated" in error.msg
                more = file.read(max(len(content) - at, _CHUNK)) if is_cut_short else ""
                if not more and not _BETWEEN.fullmatch(content, at):
                    raise ValueError(
                        f"Cannot read {text.name} as JSON: {error.msg}, near {content[at:][:60].strip()!r}."
                    ) from None
                if not more and is_a_list and "]" not in content[at:]:
                    raise ValueError(f"{text.name} is cut short: its JSON list has no end.") from None
                content = more and content[at:] + more
                at = 0


def _from_feature(feature: Row) -> Row:
    geometry = feature.get("geometry") or {}
    place = (
        zip(("longitude", "latitude"), geometry.get("coordinates") or (), strict=False)
        if geometry.get("type") == "Point"
        else ()
    )
    return dict(place) | (feature.get("properties") or {})


def _as_array(cells: list[Any]) -> pa.Array:
    """A list, or a mixture of types, becomes text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {float} or kinds == {str} or kinds == {bool}:
        return pa.array(cells)
    if kinds <= {int, float} and all(abs(cell) < 2**63 for cell in cells if type(cell) is int):
        return pa.array(cells if kinds == {int} else [cell if cell is None else float(cell) for cell in cells])
    return pa.array(
        [
            cell if cell is None or type(cell) is str else json.dumps(cell, ensure_ascii=False, separators=(",", ":"))
            for cell in cells
        ]
    )


def as_parquet(text: PlainText, folder: Path, known: Sequence[str]) -> Path:
    """The `known` names are a model's."""
    from lamella.readers.parquet import write_pieces

    if remark := re.match(_REMARK, text.sample):
        raise ValueError(f"{text.name} is JSON, but its line {remark[0].strip()[:60]!r} is not. Remove that line.")
    rows = _values(text)
    first = list(itertools.islice(rows, 2))
    parts = list(first[0].values()) if len(first) == 1 and type(first[0]) is dict else []
    is_geojson = "FeatureCollection" in parts
    if is_geojson:
        first = [_from_feature(each) if type(each) is dict else each for each in first[0].get("features") or ()]
    holds_rows = any(type(part) is list and part and type(part[0]) in (list, dict) for part in parts)
    is_one_table = parts and not is_geojson and (holds_rows or all(type(part) in (list, dict) for part in parts))
    names = list(known)

    def as_arrays(some: list[Any]) -> dict[str, pa.Array]:
        if is_one_table or any(type(row) is not dict for row in some):
            raise ValueError(
                f"{text.name} is JSON, but not with one object for each row. From pandas, write it with "
                "to_json(orient='records', lines=True)."
            )
        columns = as_columns(some, names)
        if not 0 < len(names) <= MOST_FILE_COLUMNS:
            raise ValueError(
                f"{text.name} has {len(names):,} columns; the limit is {MOST_FILE_COLUMNS:,}, and the least 1."
            )
        return {name: _as_array(cells) for name, cells in (columns or {names[0]: [None] * len(some)}).items()}

    width = len(first[0]) if first and type(first[0]) is dict else 1
    return write_pieces(itertools.chain(first, rows), max(width, 1), as_arrays, folder)
