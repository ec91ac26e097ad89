"""Telling codes and identifiers from amounts."""

import re

import numpy as np
from numpy.typing import NDArray

from lamella.table.cells import LARGEST_EXACT, Text
from lamella.table.table import Style

MOST_LEVELS = 128  # A category keeps this many values.
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|(row|record|serial|s|sr|sl)?[\W_]*(no|nr|num|number)\.?|row|index|#|unnamed.*)|.*[a-z]I[dD]"
)
_NUMBERED_NAME = re.compile(r"(?i:.*[\W_](no|nr|num|number)\.?)")  # an account's number, or a number of things
_FILE_NAME = re.compile(r"(?i:(.*[\W_])?file[\W_]*(name|path)?)")


def _is_long_code(text: Text) -> bool:
    """Whole numbers too long for a float: a few different ones, or some that a float would merge."""
    if not all(re.fullmatch(r"-?[0-9]{1,99}", value) for value in text.values):
        return False
    numbers = set(map(int, text.values))
    too_long = max(map(abs, numbers)) > LARGEST_EXACT
    return too_long and (len(numbers) <= MOST_LEVELS or len(set(map(float, numbers))) < 0.9 * len(numbers))


def is_code(text: Text, style: Style) -> bool:
    """Digits that were kept as text, such as postcodes."""
    padded = sum(len(value) > 1 and value[0] == "0" for value in text.values) > 0.05 * len(text.values)
    kept = (style.typed and len(text.values) <= MOST_LEVELS) or (padded and min(map(len, text.values)) > 3)
    return (kept and all(value.isdecimal() for value in text.values)) or _is_long_code(text)


def is_identifier(name: str, values: NDArray[np.float64], style: Style) -> bool:
    values = values[~np.isnan(values)]
    counts_rows = not style.has_header and len(values) >= 30 and 0 <= values[0] <= 1
    named = _ID_NAME.fullmatch(name)
    numbered = _NUMBERED_NAME.fullmatch(name)
    if len(values) < 10 or not (counts_rows or named or numbered) or (values != np.floor(values)).any():
        return False
    if counts_rows:
        return bool(np.diff(values).min() >= 1 and values[-1] < 2 * len(values))
    return len(np.unique(values)) > 0.9 * len(values) and bool(named or np.ptp(values) < 2 * len(values))


def is_mostly_unique(name: str, text: Text) -> bool:
    """Whether its texts name single rows or files, or are prose."""
    present = int((text.codes >= 0).sum())
    distinct = int((text.counts() > 0).sum())
    names_files = distinct > MOST_LEVELS and bool(_FILE_NAME.fullmatch(name))
    return names_files or (present >= 20 and distinct > present / 2)
