"""Telling codes and identifiers from amounts."""

import re

import numpy as np

from lamella.hints import Floats
from lamella.table.cells import LARGEST_EXACT, Text
from lamella.table.table import Style

MANY_LEVELS = 32  # A category with more values gets statistics of the target.
MOST_LEVELS = 128  # A category gives this many values an input of their own.
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|(row|record|serial|s|sr|sl)?[\W_]*(no|nr|num|number)\.?|row|index|#|unnamed.*)|.*[a-z]I[dD]"
)
_FILE_NAME = re.compile(r"(?i:(.*[\W_])?file[\W_]*(name|path)?)")
_SUBJECTS = "customer|cust|client|patient|user|subject|participant|member|account|person|employee|student|household"
# This is an order's number, or a number of things. The ends of "paid" and "casino" are no words of their own.
_NUMBERED_NAME = re.compile(
    rf"(?i:(.*[\W_]|order|invoice|ticket|record|{_SUBJECTS})(id|no|nr|num|number)\.?)|.*[a-z]N(o|r|um|umber)\.?"
)
_SUBJECT_NUMBER = re.compile(rf"(?i:({_SUBJECTS})[\W_]*(id|no|nr|num|number|key|#)?\.?)")
_SUBJECT_NAME = re.compile(rf"(?i:id|({_SUBJECTS})[\W_]*(id|no|nr|num|number|key|code|name|#)?\.?)")
_PERSON_NAME = re.compile(rf"(?i:(first|last|full|sur)?[\W_]*name|({_SUBJECTS}|host|owner)([\W_]*name)?)")


def _is_long_code(text: Text) -> bool:
    """Whole numbers too long for a float: a few different ones, or some that a float would merge."""
    if not all(re.fullmatch(r"-?[0-9]{1,99}", value) for value in text.values):
        return False
    numbers = set(map(int, text.values))
    too_long = max(map(abs, numbers)) > LARGEST_EXACT
    return too_long and (len(numbers) <= MOST_LEVELS or len(set(map(float, numbers))) < 0.9 * len(numbers))


def is_code(text: Text, style: Style) -> bool:
    """Digits that were kept as text, such as postcodes."""
    if not all(map(str.isdecimal, text.values)):
        return _is_long_code(text)
    padded = sum(len(value) > 1 and value[0] == "0" for value in text.values) > 0.05 * len(text.values)
    is_kept = (style.typed and len(text.values) <= MOST_LEVELS) or (padded and min(map(len, text.values)) > 3)
    return is_kept or _is_long_code(text)


def is_identifier(name: str, values: Floats, style: Style) -> bool:
    values = values[~np.isnan(values)]
    counts_rows = not style.has_header and len(values) >= 30 and 0 <= values[0] <= 1
    named = _ID_NAME.fullmatch(name)
    numbered = _NUMBERED_NAME.fullmatch(name)
    if len(values) < 10 or not (counts_rows or named or numbered) or (values != np.floor(values)).any():
        return False
    if counts_rows:
        return bool(np.diff(values).min() >= 1 and values[-1] < 2 * len(values))
    return len(np.unique(values)) > 0.9 * len(values) and bool(named or np.ptp(values) < 2 * len(values))


def names_a_subject(name: str) -> bool:
    """Whether the name is like "customer", "patient_no" or "userId"."""
    return bool(_SUBJECT_NAME.fullmatch(name))


def is_repeated_code(name: str, values: Floats) -> bool:
    """Whole numbers that stand for things, such as a customer's id on each of that customer's rows."""
    is_named_so = re.fullmatch(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z]I[dD]", name) or _SUBJECT_NUMBER.fullmatch(name)
    values = values[~np.isnan(values)]
    are_whole = (values == np.floor(values)).all()
    return bool(is_named_so) and are_whole and MANY_LEVELS < len(np.unique(values)) <= 0.9 * len(values)


def names_a_person_or_file(name: str) -> bool:
    return bool(_FILE_NAME.fullmatch(name) or _PERSON_NAME.fullmatch(name))


def is_mostly_unique(name: str, text: Text) -> bool:
    """Whether its texts name single rows or files."""
    counts = text.counts()
    names_files = (counts > 0).sum() > MOST_LEVELS and bool(_FILE_NAME.fullmatch(name))
    repeated = counts[counts > 1].sum()
    has_many_repeats = repeated >= max(counts.sum() / 4, 100)
    return names_files or (counts.sum() >= 20 and (counts > 0).sum() > counts.sum() / 2 and not has_many_repeats)
