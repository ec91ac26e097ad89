"""Counter-based random numbers: a hash of seed, step, stream, row and column.

There is no generator state, so every engine, thread count and resumed run draws the same
numbers. The hash uses only operators, and so runs on uint32 arrays and on generated code alike.
"""

import functools
import math
from typing import Any, TypeAlias

import numpy as np

KEY_BITS = 24  # float32 holds whole numbers up to 2**24 exactly

Words: TypeAlias = Any  # They have unsigned 32-bit arithmetic. Each engine brings its own kind.


def _mix(h: Words) -> Words:
    """MurmurHash3's 32-bit finaliser: each input bit flips about half of the output bits."""
    h = (h ^ (h >> 16)) * 0x85EBCA6B
    h = (h ^ (h >> 13)) * 0xC2B2AE35
    return h ^ (h >> 16)


def random_bits(seed: Words, step: Words, stream: Words, row: Words, column: Words) -> Words:
    """KEY_BITS random bits for each (row, column)."""
    row_key = _mix(_mix(seed + (stream * 0x9E3779B9) % 2**32) ^ step)
    column_key = _mix(row_key + seed)
    return _mix(_mix(row + row_key) + _mix(column_key ^ column)) >> (32 - KEY_BITS)


def uniform_array(seed: Words, step: Words, *, stream: int, shape: tuple[int, ...]) -> Words:
    seed, step = (np.array([part], np.uint32) for part in (seed, step))
    rows = np.arange(shape[0], dtype=np.uint32)[:, None]
    columns = np.arange(math.prod(shape[1:]), dtype=np.uint32)
    bits = random_bits(seed, step, stream, rows, columns)
    return (bits.astype(np.float32) * 2.0**-KEY_BITS).reshape(shape)


@functools.lru_cache(maxsize=64)
def _folded(seed: int) -> int:
    return int(np.random.SeedSequence(seed).generate_state(1)[0])


def random_key(seed: int, step: Words) -> tuple[Words, Words]:
    """Fold any seed and step count (or array of counts) into the two numbers that `uniform` takes."""
    mask = 2**KEY_BITS - 1
    return (_folded(seed) + (step >> KEY_BITS)) & mask, step & mask
