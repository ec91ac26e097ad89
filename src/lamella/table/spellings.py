"""When two cells say the same thing."""

import re
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TypeVar

import numpy as np

from lamella.table.cells import Text, folded, label

T = TypeVar("T")

GAP_WORDS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "\\n", "nat"])
NO_NUMBER = GAP_WORDS | {"-", "--", "–", "—", ".", "none", "missing", "unknown"}
_ANSWERS = {"y": "yes", "yes": "yes", "true": "yes", "n": "no", "no": "no", "false": "no"}
_ANY_ANSWERS = _ANSWERS | {"1": "yes", "t": "yes", "0": "no", "f": "no"}  # these may as well be codes
_SPACE = "[\\s\u00a0\u2009\u202f\u3000]"
_TYPED_AS = {"'": "‘’", '"': "“”", "-": "–—"}


def _plain(value: str) -> str:
    return re.sub(r"(?<=[^\W\d_])\.$", "", folded(value))  # a stray full stop after a word


def loosely(value: str) -> str:
    """One spelling for "Yes" and "yes"; for "3", "3.0" and "03"; for "25%" and "0.25"; and for an ISO date."""
    if value.isdecimal():
        return value.lstrip("0") or "0"
    if re.fullmatch(r"-0+[1-9]\d*", value):
        return "-" + value.lstrip("-0")
    if re.fullmatch(r"-?\d{1,15}([.,]\d+)? ?%", value):
        return label(float(value[:-1].strip().replace(",", ".") + "e-2"))
    if date := re.fullmatch(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d)?(\.0+)?", value):
        return f"{date[1]} {date[2]}{date[3] or ':00'}".removesuffix(" 00:00:00")
    return label(float(value.replace(",", "."))) if re.fullmatch(r"-?\d+[.,]\d+", value) else _plain(value)


def by_loose_spelling(known: Mapping[str, T]) -> dict[str, T]:
    """The same table under `loosely`'s spellings. Among answers, "Y" is also "yes", "true" and 1."""
    loose = {loosely(spelling): meaning for spelling, meaning in known.items()}
    if "" in known:  # A file's "NA" was a gap in training, and so the same text in a frame is one too.
        loose = dict.fromkeys(sorted(GAP_WORDS), known[""]) | loose
    answers = {_ANY_ANSWERS.get(key, key): meaning for key, meaning in loose.items() if key not in NO_NUMBER}
    if answers.keys() == {"yes", "no"}:
        loose = {key: answers[answer] for key, answer in _ANY_ANSWERS.items()} | loose
    return loose


def looked_up(values: Sequence[str], known: Mapping[str, T]) -> list[T | None]:
    """What is known under each value, or under another spelling of it."""
    loose = {} if all(value in known for value in values) else by_loose_spelling(known)
    return [known[value] if value in known else loose.get(loosely(value)) for value in values]


def _character_pattern(character: str) -> str:
    wide = chr(ord(character) + 0xFEE0) if "!" <= character <= "~" else ""
    forms = [character, wide, unicodedata.normalize("NFD", character), *_TYPED_AS.get(character, "")]
    return "(?:" + "|".join(re.escape(form) for form in dict.fromkeys(forms) if form) + ")"


def _number_pattern(number: Decimal) -> str:
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    fraction = fraction.rstrip("0")
    return f"{'-' if number < 0 else ''}0*{whole}" + (f"[.,]{fraction}0*" if fraction else "(?:[.,]0+)?")


def pattern_of(spelling: str) -> str:
    """A regular expression for the texts that `loosely` gives this spelling, for a runtime that cannot call it.

    It is meant to be matched whole, and in any letter case.
    """
    if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e-[0-9]{1,2})?", spelling):
        per_cent = _number_pattern(Decimal(spelling).scaleb(2)) + " ?%"
        return f"{_number_pattern(Decimal(spelling))}|{per_cent}|{_SPACE}*{re.escape(spelling)}{_SPACE}*"
    if time := re.fullmatch(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?: ([0-9]{2}:[0-9]{2})(:[0-9]{2}))?", spelling):
        day, minute, second = time[1], time[2] or "00:00", time[3] or ":00"
        clock = rf"[T ]{minute}(?:{second}){'?' if second == ':00' else ''}(?:\.0+)?"
        return f"{day}{clock}|{_SPACE}*{re.escape(spelling)}{_SPACE}*"
    parts = {" ": f"{_SPACE}+", "ss": "(?:ss|ß)", "i\u0307": "(?:i\u0307|İ)"}
    body = "".join(
        parts.get(part) or _character_pattern(part) for part in re.findall("ss|i\u0307|.", spelling, re.DOTALL)
    )
    full_stop = r"\.?" if spelling[-1:].isalpha() else ""
    return f"{_SPACE}*{body}{full_stop}{_SPACE}*"


def usual_spellings(counts: dict[str, int]) -> dict[str, str]:
    """For each value, its commonest spelling. "a" and "A" stay apart if both are common: they may be codes."""
    keys = {value: _plain(value) for value in counts}
    are_answers = all(key in _ANSWERS or key in NO_NUMBER for key in keys.values())
    if are_answers:
        keys = {value: _ANSWERS.get(key, key) for value, key in keys.items()}
    first: dict[str, str] = {}
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        first.setdefault(keys[value], value)
    usual = {value: first[keys[value]] for value in counts}
    may_be_codes = len(first) > 3 and not are_answers
    return {v: v if may_be_codes and len(v) == 1 and 4 * counts[v] > counts[u] else u for v, u in usual.items()}


def in_usual_spellings(text: Text) -> Text:
    """The same column, in which "paris" and "PARIS" have become "Paris"."""
    usual = usual_spellings(dict(zip(text.values, text.counts().tolist(), strict=True)))
    merged = Text.of(usual[value] for value in text.values)
    return Text(text.spread(merged.codes, -1).astype(np.int32), merged.values, text.categorical)


def fingerprint(value: str, bits: int = 16) -> int:
    """Enough to know a value again, and far too little to spell it."""
    return zlib.crc32(value.encode(errors="replace")) >> (32 - bits)
