"""Rows that come one by one, each with its cells by name: dictionaries, and the objects of JSON."""

import difflib
import itertools
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lamella.table.names import match_names, name_key

Row = Mapping[Any, Any]

_ALIKE = 0.8  # Keys as alike as this differ by a slip.


def as_record(row: Any) -> Row | None:
    """A row's cells by label, if it is a dictionary, a named tuple or a pandas Series."""
    if hasattr(row, "_asdict"):
        return row._asdict()
    if hasattr(row, "iloc") and row.ndim == 1 and row.index.is_unique:
        return dict(zip(row.index.tolist(), row.tolist(), strict=True))
    return row if isinstance(row, Mapping) else None


def one_row(X: Any) -> Row | None:
    """The cells by label, if X may be a single labelled row. That spares the cost of making columns."""
    if isinstance(X, dict) and not hasattr(X, "tocsr"):
        return X
    if isinstance(X, list) and len(X) == 1 and isinstance(X[0], Mapping):
        return X[0]
    if hasattr(X, "iloc") and X.ndim == 2 and len(X) == 1 and X.columns.is_unique:
        return dict(zip(X.columns.tolist(), X.to_numpy(object)[0].tolist(), strict=True))
    if hasattr(type(X), "to_dicts") and len(X) == 1:  # It is a Polars frame.
        return X.row(0, named=True)
    return None


def _pairs(row: Row, start: str) -> Iterator[tuple[Any, Any]]:
    for key, value in row.items():
        name = f"{start}{key}" if start else key
        yield from _pairs(value, f"{name}.") if type(value) is dict else ((name, value),)


def flattened(row: Row) -> Row:
    """An object within a row gives columns such as "address.city"."""
    if dict not in map(type, row.values()):
        return row
    pairs = list(_pairs(row, ""))
    flat = dict(pairs)
    if len(flat) < len(pairs):
        raise ValueError(f"A row has two columns called {Counter(key for key, _ in pairs).most_common(1)[0][0]!r}.")
    return flat


def as_columns(rows: Sequence[Row], names: list[Any]) -> dict[Any, list[Any]]:
    """A key that a row lacks is a gap. `names` holds those of earlier rows, and gains the new ones.

    A new key is no new column if it only respells a name that its row lacks.
    """
    rows = list(map(flattened, rows))
    layouts = {keys: dict(zip(keys, keys, strict=True)) for keys in dict.fromkeys(map(tuple, rows))}
    known = set(names)
    usual = {name_key(str(name)): name for name in reversed(names)}
    for keys, renamed in sorted(layouts.items(), key=lambda layout: -len(layout[0])):  # The fullest tell names apart.
        for key in (key for key in keys if key not in known):
            name = usual.setdefault(name_key(str(key)), key)
            if name in renamed or name in renamed.values():
                names.append(key)
                known.add(key)
            else:
                renamed[key] = name
    if any(keys != tuple(renamed.values()) for keys, renamed in layouts.items()):
        rows = [dict(zip(layouts[tuple(row)].values(), row.values(), strict=True)) for row in rows]
    used = dict.fromkeys(itertools.chain.from_iterable(renamed.values() for renamed in layouts.values()))
    return {name: [row.get(name) for row in rows] for name in used}


def _warn_of_slips(names: Sequence[str], keys: Sequence[object], found: Row) -> None:
    """Alone, such a row would be refused. Among others, it would have a gap in silence."""
    lacking = [name for name in names if name not in found]
    for key in set(keys) - set(found.values()) if lacking else ():
        for name in difflib.get_close_matches(str(key), lacking, 1, _ALIKE):
            warnings.warn(f"Some rows have the key {key!r} and no {name!r}, which counts as a gap.", stacklevel=2)


def only_columns(X: Any, names: Sequence[str]) -> Any:
    """Dictionaries without the keys that a model has no use for, which may hold anything. Any other X is left alone."""
    is_one = isinstance(X, Mapping) and not hasattr(X, "tocsr")
    records = [X] if is_one else X
    if isinstance(X, list) and not X:
        return {name: [] for name in names}
    if not (isinstance(records, list | tuple) and all(isinstance(row, Mapping) for row in records)):
        return X
    if any("." in name for name in names):  # The objects stay too, since pandas' `to_dict` makes one of each column.
        records = [{**flattened(row), **row} for row in records]
    spellings = {}  # Each record may spell the names its own way.
    for keys in dict.fromkeys(map(tuple, records)):
        spellings[keys] = {name: keys[at] for name, at in match_names(names, list(map(str, keys))).items()}
    if not any(spellings.values()):
        return X
    present = [name for name in names if any(name in found for found in spellings.values())]
    for keys, found in spellings.items():
        _warn_of_slips(present, keys, found)
    if len(spellings) == 1 and all(len(found) == len(keys) for keys, found in spellings.items()):
        return X
    kept = [{name: row[key] for name, key in spellings[tuple(row)].items()} for row in records]
    return kept[0] if is_one else {name: [row.get(name) for row in kept] for name in present}
