"""Texts that differ only in their digits have one *shape*: "$1,250" and "$7,000" are both "$9,999".

A column has few shapes. So a parser works out each shape once, in Python, and then reads all its texts at once.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from lamella.hints import Floats

Characters = NDArray[np.uint32]  # (texts, length)

_LONGEST = 64  # characters; a longer text is no number or date
_EXACT_DIGITS = 15  # in a float
_BLOCK = 2**15  # texts
_DIGIT = re.compile(r"\d(?<![^\W\d]\d\Z)")  # A last digit after a letter is part of a word, as in "m2".


def _plain(character: str) -> str:
    """Wide forms become narrow, and every script's digits become 0 to 9."""
    if character.isdecimal():
        return str(int(character))
    return unicodedata.normalize("NFKC", character) if "！" <= character <= "～" else character


def shape_of(text: str) -> str:
    text = text.strip()[: _LONGEST + 1]
    return _DIGIT.sub("9", text if text.isascii() else "".join(map(_plain, text)))


def by_shape(texts: Sequence[str]) -> Iterator[tuple[str, NDArray[np.intp], Characters]]:
    """Each shape, the places of some texts that have it, and their characters."""
    for start in range(0, len(texts), _BLOCK):
        block = list(map(str.strip, texts[start : start + _BLOCK]))
        if max(map(len, block)) > _LONGEST:
            block = [text * (len(text) <= _LONGEST) for text in block]
        characters = np.array(block, str).view(np.uint32).reshape(len(block), -1)
        if len(block) == 1 and block[0].isascii():
            yield shape_of(block[0]), np.array([start]), characters
            continue
        for code in np.unique(characters[characters > 127]).tolist():
            if (plain := ord(_plain(chr(code)))) != code:
                characters[characters == code] = plain
        is_digit = characters - ord("0") < 10
        is_digit[:, 1:] &= (characters[:, :-1] <= ord("9")) | (np.pad(characters, [(0, 0), (0, 1)])[:, 2:] > 0)
        shapes = np.where(is_digit, ord("9"), characters)
        hashes = shapes @ np.cumprod(np.full(shapes.shape[1], 0x9E3779B97F4A7C15, np.uint64))
        order = np.argsort(hashes)
        for rows in np.split(order, np.flatnonzero(np.diff(hashes[order])) + 1):
            yield shape_of(block[rows[0]]), start + rows, characters[rows]


def number_at(characters: Characters, places: Sequence[int]) -> Floats:
    """The number that the characters at these places spell, with a point or a comma as its decimal mark."""
    if len(characters) == 1:  # One row is often predicted alone, and NumPy would take ten times as long.
        return np.array([float("".join(map(chr, characters[0, places].tolist())).replace(",", "."))])
    chosen = np.ascontiguousarray(characters[:, places], np.uint8)
    is_digit = chosen[0] - ord("0") < 10  # The other rows have the same shape.
    mark = bytes(chosen[0]).replace(b",", b".").find(b".")
    if is_digit.sum() == len(places) - (mark >= 0) <= _EXACT_DIGITS:
        whole = (chosen[:, is_digit] - ord("0")) @ 10.0 ** np.arange(is_digit.sum())[::-1]
        return whole / 10.0 ** (len(places) - 1 - mark if mark >= 0 else 0)
    chosen[chosen == ord(",")] = ord(".")
    return chosen.view(f"S{len(places)}")[:, 0].astype(np.float64)
