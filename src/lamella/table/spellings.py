"""When two cells say the same thing.

A cell is looked up as it is written, and then by its *normal form*. That form is simple enough for ONNX and C to work
out too. All else that may differ, such as accents and words for yes, goes into the table that is looked up.
"""

import functools
import re
import string
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TypeVar

from lamella.table.cells import Text, folded, label

T = TypeVar("T")

SPACES = "\t\n\v\f\r\u00a0\u2009\u202f\u3000"  # besides the ordinary one
GAP_WORDS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "\\n", "nat"])
_SHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
NO_NUMBER = GAP_WORDS | _SHEET_ERRORS | {"-", "--", "–", "—", ".", ":", "none", "missing", "unknown"}
_ANSWERS = {"y": "yes", "yes": "yes", "true": "yes", "n": "no", "no": "no", "false": "no"}
_ANY_ANSWERS = _ANSWERS | {"1": "yes", "t": "yes", "0": "no", "f": "no"}  # these may as well be codes
_SIMPLER = str.maketrans(string.ascii_uppercase + SPACES, string.ascii_lowercase + " " * len(SPACES))
_GAP = re.compile(rf"(?ai)[ {SPACES}]*(({'|'.join(map(re.escape, sorted(GAP_WORDS - {''})))})\.*[ {SPACES}]*)?")
_NUMBER = re.compile(r"(-?)0*([0-9]+)(?:[.,]([0-9]+))?")
_AMOUNT = re.compile(r"(-?[0-9]{1,15}(?:[.,][0-9]{1,20})?(?:e-[0-9]{1,2})?)( ?%)?")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[t ](\d\d:\d\d)(:\d\d)?(?:\.0+)?)?")
_CURLY = str.maketrans("'", "’")
_TYPESET = (
    [str.maketrans("-", dash) for dash in "–—"]
    + [
        {code: code + 0xFEE0 for code in map(ord, characters)}  # wide forms
        for characters in (string.digits, string.digits + string.ascii_letters, string.printable[:94])
    ]
)
_FEW = 1000  # A table of up to so many values also gets their rarer spellings.


def normal_form(value: str) -> str:
    """With small ASCII letters, single spaces and no last full stop. A number loses its needless zeros."""
    text = " ".join(filter(None, value.translate(_SIMPLER).split(" ")))
    text = text.rstrip(".") or text
    if number := _NUMBER.fullmatch(text):
        return number[1] + number[2] + f".{number[3] or ''}".rstrip("0").rstrip(".")
    return text


def is_gap_word(value: str) -> bool:
    """Whether its normal form is one of `GAP_WORDS`."""
    return _GAP.fullmatch(value) is not None


@functools.lru_cache(maxsize=2**13)
def _other_spellings(value: str, has_few: bool) -> set[str]:
    """The normal forms under which a known value may come."""
    form = normal_form(value)
    found = {form, "-0"} if form == "0" else {form}
    if time := _TIME.fullmatch(form):
        day, minute, second = time[1], time[2] or "00:00", time[3] or ":00"
        ends = [second + fraction for fraction in ("", ".0", ".000", ".000000")] + [""] * (second == ":00")
        found |= {day + mark + minute + end for mark in "t " for end in ends}
        return found | ({day} if minute + second == "00:00:00" else set())
    if (has_few or not form.isdecimal()) and (amount := _AMOUNT.fullmatch(form)):
        number = Decimal(amount[1].replace(",", ".")).scaleb(-2 if amount[2] else 0)
        per_cent = f"{number.scaleb(2).normalize():f}"
        shown = {
            per_cent,
            *(each for places in (1, 2) if Decimal(each := f"{number * 100:.{places}f}") == number * 100),
        }
        found |= {f"{number:f}", label(float(number))} if number % 1 or amount[2] else set()
        found |= {each.replace(".", mark) + sign for each in shown for mark in ".," for sign in ("%", " %")}
    if not value.isascii() or "'" in value:
        found |= {value.lower(), value.upper(), value.title(), value.capitalize(), folded(value)}
        found |= {each.translate(_CURLY) for each in found}
        found |= {unicodedata.normalize(how, each) for each in found for how in ("NFC", "NFD")}
    if has_few:
        found |= {each.translate(table) for each in (value, value.lower(), value.upper()) for table in _TYPESET}
    return {form} if len(found) == 1 else set(map(normal_form, found))


def with_other_spellings(known: Mapping[str, T]) -> dict[str, T]:
    """The table that cells are looked up in. Among answers, "Y" is also "yes", "true" and 1."""
    table = {form: meaning for value, meaning in known.items() for form in _other_spellings(value, len(known) <= _FEW)}
    if "" in known:  # A file's "NA" was a gap in training, and so the same text in a frame is one too.
        table = dict.fromkeys(sorted(GAP_WORDS), known[""]) | table
    forms = {normal_form(value): meaning for value, meaning in known.items()} if len(known) <= _FEW else {}
    answers = {_ANY_ANSWERS.get(form, form): meaning for form, meaning in forms.items() if form not in NO_NUMBER}
    if answers.keys() == {"yes", "no"}:
        table = {form: answers[answer] for form, answer in _ANY_ANSWERS.items()} | table
    # In its normal form, "1,000" would be 1.
    grouped = {f"{int(form):,}": meaning for form, meaning in forms.items() if re.fullmatch("-?[0-9]{4,15}", form)}
    return table | forms | grouped | dict(known)


def looked_up(values: Sequence[str], known: Mapping[str, T]) -> list[T | None]:
    """What is known under each value, or under another spelling of it."""
    table = known if all(value in known for value in values) else with_other_spellings(known)
    return [table[value] if value in table else table.get(normal_form(value)) for value in values]


def usual_spellings(counts: dict[str, int]) -> dict[str, str]:
    """For each value, its commonest spelling. "a" and "A" stay apart if both are common, as do "1.1" and "1.10"."""
    keys = {value: value if _NUMBER.fullmatch(value) else normal_form(folded(value)) for value in counts}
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
    return text.respelled([usual[value] for value in text.values])


def fingerprint(value: str, bits: int = 16) -> int:
    """Enough to know a value again, and far too little to spell it."""
    return zlib.crc32(value.encode(errors="replace")) >> (32 - bits)
