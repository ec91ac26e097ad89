"""pandas' periods, which Parquet files and Arrow tables hold as whole numbers beside a frequency."""

import functools
import json
from dataclasses import replace
from typing import Any

import numpy as np

from lamella.hints import Floats
from lamella.table.cells import Text, spelled

EXTENSION = "pandas.period"  # It is the name of their type in Arrow.
_PERIOD_UNITS = {"M": "M", "D": "D", "h": "m", "min": "m", "s": "s", "ms": "ms", "us": "us", "Y": "Y"}
_OLD_PERIOD_NAMES = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us"}
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]


def frequency_in(field: Any) -> str | None:
    """If this Arrow field or array holds periods, their frequency. Arrow knows their type only beside pandas."""
    notes = getattr(field, "metadata", None) or {}
    if notes.get(b"ARROW:extension:name") == EXTENSION.encode():
        return json.loads(notes[b"ARROW:extension:metadata"])["freq"]
    return field.type.freq if getattr(getattr(field, "type", None), "extension_name", None) == EXTENSION else None


def frequency_of(column: Any) -> str | None:
    """The same for an Arrow or a Polars column."""
    dtype = getattr(column, "dtype", None)
    if hasattr(dtype, "ext_name") and column.dtype.ext_name() == EXTENSION:
        return json.loads(column.dtype.ext_metadata())["freq"]
    return frequency_in(column)


def _period(frequency: str, number: float) -> str:
    """As pandas spells the period, which it counts from the one that holds the start of 1970."""
    name, _, anchor = frequency.lstrip("0123456789").partition("-")
    name = _OLD_PERIOD_NAMES.get(name, name)
    ordinal = int(number)
    if name == "Q":
        return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
    if name == "W":
        last = np.datetime64("1969-12-28") + 7 * ordinal + _WEEKDAYS.index(anchor or "SUN")
        return f"{last - 6}/{last}"
    if name not in _PERIOD_UNITS:
        raise ValueError(f"Periods of the frequency {frequency!r} cannot be read. Save them as timestamps.")
    return str(np.datetime64(ordinal * (60 if name == "h" else 1), _PERIOD_UNITS[name])).replace("T", " ")  # type: ignore[call-overload]


def periods(frequency: str, ordinals: Floats) -> Text:
    return replace(spelled(ordinals, functools.partial(_period, frequency)), ordinals=ordinals)
