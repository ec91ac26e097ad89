"""Free text without the differences that cannot be seen: accents typed apart, as a Mac does, and words for a gap."""

import functools
import re
import unicodedata

from lamella.table.cells import Cells, Text, as_text
from lamella.table.spellings import is_gap_word

_LAST = 0x3100  # Later characters have no accents. Korean's syllables are joined by a formula.
_KOREAN = "\u1161-\u1175\u11a8-\u11c2"  # the letters that go on a syllable


@functools.cache
def _parts() -> list[str]:
    """Each character that can be taken apart, followed by its parts."""
    characters = map(chr, range(_LAST))
    return [each + apart for each in characters if (apart := unicodedata.normalize("NFD", each)) != each]


@functools.cache
def _accents() -> str:
    return "".join(sorted({accent for parts in _parts() for accent in parts[2:]}))


def _joined(text: str, accent: str) -> str:
    both = unicodedata.normalize("NFC", text[-1] + accent)
    return text[:-1] + both if len(both) == 1 else text + accent


@functools.cache
def compositions() -> dict[str, str]:
    """Each letter and accent that make one character. Exported C joins them by this table."""
    letters = sorted({letter for parts in _parts() for letter in parts[:2]})
    return {a + b: both for a in letters for b in _accents() if len(both := _joined(a, b)) == 1}


def composed(text: str) -> str:
    """Much as NFC, but simple enough for C: each accent joins the character before it, if it can."""
    if unicodedata.is_normalized("NFC", text):
        return text
    return re.sub(f"(?s).[{_accents()}{_KOREAN}]+", lambda run: functools.reduce(_joined, run[0]), text)


def plain_texts(cells: Cells, tidies: bool) -> Text:
    """A model from before version 0.4.0 does not tidy."""
    text = as_text(cells)
    values = [None if is_gap_word(value) else composed(value) for value in text.values] if tidies else text.values
    return text if values == text.values else text.respelled(values)
