"""From texts to hashed tokens, in any script: words, pairs of words, and pieces of words.

Each step works on all the characters at once. A hash is a 32-bit number, and its arithmetic wraps round.
"""

import functools
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]

SPACE = 32
ALONE = 1 << 24  # It marks a character that is a word by itself, as in Chinese, which leaves no spaces.
MULTIPLIER = 0x9E3779B1
PIECES = (3, 4)  # characters
PLANE = 0x10000  # Characters from here on, such as emoji, all stand alone.
_UNSPACED_SCRIPTS = ((0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x2E80, 0x9FFF), (0xF900, 0xFAFF))


def _folded(code: int) -> int:
    character = chr(code)
    category = unicodedata.category(character)
    if category in ("So", "Sc") or character in "!?！？":
        return code | ALONE
    if category[0] not in "LMN":
        return SPACE
    if any(first <= code <= last for first, last in _UNSPACED_SCRIPTS):
        return code | ALONE
    return ord(character.lower()[0])


@functools.cache
def character_table() -> Hashes:
    """For each character below PLANE: its lower case, or SPACE if it parts words, or itself with the mark ALONE."""
    return np.array([_folded(code) for code in range(PLANE)], np.uint32)


def _characters(texts: Sequence[str]) -> tuple[Hashes, NDArray[np.int32]]:
    """All the folded characters, with a space before and after each text, and the number of each one's text."""
    codes = np.frombuffer(f" {'  '.join(texts)} ".encode("utf-32-le", "replace"), np.uint32)
    owners = np.repeat(np.arange(len(texts), dtype=np.int32), [len(text) + 2 for text in texts])
    folded = np.where(codes < PLANE, character_table()[codes % PLANE], codes | ALONE)
    repeats_a_space = (folded[1:] == SPACE) & (folded[:-1] == SPACE) & (owners[1:] == owners[:-1])
    kept = np.append(True, ~repeats_a_space)
    return folded[kept], owners[kept]


def _mixed(hashes: Hashes) -> Hashes:
    hashes = hashes * np.uint32(MULTIPLIER)
    return hashes ^ (hashes >> np.uint32(15))


def _words(characters: Hashes, owners: NDArray[np.int32]) -> tuple[Hashes, NDArray[np.int32]]:
    """A word's hash is a sum over its characters, each mixed with its place in the word."""
    ends_a_word = (characters == SPACE) | (characters >= ALONE)
    begins_a_word = (np.append(True, ends_a_word[:-1]) | (characters >= ALONE))[characters != SPACE]
    letters = characters[characters != SPACE]
    starts = np.flatnonzero(begins_a_word)
    places = np.arange(len(letters)) - np.repeat(starts, np.diff(starts, append=len(letters)))
    terms = _mixed(_mixed(letters) + places.astype(np.uint32))
    return np.add.reduceat(terms, starts, dtype=np.uint32), owners[characters != SPACE][starts]


def _runs(units: Hashes, owners: NDArray[np.int32], length: int) -> tuple[Hashes, NDArray[np.int32]]:
    """A hash for every run of so many words or characters that lies within one text."""
    count = max(len(units) - length + 1, 0)
    hashes = np.full(count, length, np.uint32)
    for offset in range(length):
        hashes = _mixed(hashes + units[offset : offset + count])
    within = owners[:count] == owners[length - 1 :]
    return hashes[within], owners[:count][within]


def tokens(texts: Sequence[str], pieces: bool) -> tuple[Hashes, NDArray[np.int32]]:
    """Each token's hash, and the number of its text. `pieces` adds every run of a few characters."""
    characters, owners = _characters(texts or [""])
    words = _words(characters, owners)
    found = [words, _runs(*words, 2)]
    if pieces:
        found += [_runs(characters, owners, length) for length in PIECES]
    return np.concatenate([hashes for hashes, _ in found]), np.concatenate([numbers for _, numbers in found])


def word_counts(texts: Sequence[str]) -> tuple[float, float]:
    """How many words a text has on average, and the share of those words that another text has too."""
    hashes, owners = _words(*_characters(texts))
    once_each = np.unique(hashes.astype(np.int64) << 32 | owners) >> 32
    counts = np.unique(once_each, return_counts=True)[1]
    return len(hashes) / len(texts), counts[counts > 1].sum() / max(len(once_each), 1)
