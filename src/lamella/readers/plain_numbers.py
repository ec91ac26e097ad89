"""Columns of numbers as programs write them, which Arrow reads with no cell passing through Python."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lamella.hints import Floats
from lamella.readers.blocks import Block
from lamella.table.arrow import flags, strings, values_of
from lamella.table.spellings import is_gap_word

_MOST_WORDS = 50  # spellings of a gap
LONGEST_WHOLE = 1e15  # A larger whole number may be an identifier, which a float would merge with its neighbours.


def _bytes(cells: pa.StringArray) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each of Arrow's strings starts and the last one ends, and the bytes that those places count in."""
    offsets = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :][: len(cells) + 1]
    return offsets, np.frombuffer(cells.buffers()[2] or b"0", np.uint8)


def _trimmed(cells: pa.StringArray) -> pa.StringArray:
    may_have_spaces = _bytes(cells)[1].view(np.int8).min() <= ord(" ")  # Bytes outside ASCII are negative.
    return pc.utf8_trim_whitespace(cells) if may_have_spaces else cells


def plain_numbers(cells: pa.StringArray, doubted_mark: str | None) -> Floats | None:
    """None unless each of these strings is a gap or such a number. A code such as 007 is none.

    `doubted_mark` is "," in a file with decimal commas, and "?" in one that may have them.
    """
    cells = _trimmed(cells)
    offsets, content = _bytes(cells)
    lengths = np.diff(offsets)
    first = content.take(offsets[:-1], mode="clip")
    after_zeros = content[offsets[:-1][(first == ord("0")) & (lengths > 1)] + 1]
    if (after_zeros - ord("0") < 10).any():
        return None
    if doubted_mark == ",":
        if (content == ord(".")).any():
            return None
        content = content + (content == ord(",")) * np.uint8(ord(".") - ord(","))
        cells = pa.StringArray.from_buffers(len(cells), pa.py_buffer(offsets), pa.py_buffer(content))
    elif doubted_mark and pc.any(pc.match_substring_regex(cells, r"^[-+]?[1-9]\d{0,2}\.\d{3}$")).as_py():
        return None
    is_word = (first > ord("9")) | (first == ord("#")) | (lengths == 0)
    if is_word.any():
        words = cells.filter(flags(is_word)).unique()
        if len(words) > _MOST_WORDS:
            return None
        gaps = strings([word for word in words.to_pylist() if is_gap_word(word)])
        is_given = ~values_of(pc.is_in(cells, gaps).cast("uint8"), np.bool_)
        cells = pa.StringArray.from_buffers(
            len(cells), *map(pa.py_buffer, (offsets, content)), flags(is_given).buffers()[1]
        )
    try:
        values = values_of(cells.cast("float64"), np.float64)
    except pa.ArrowInvalid:
        return None
    is_large = np.abs(values) >= LONGEST_WHOLE
    has_long = is_large.any() and pc.any(pc.match_substring_regex(cells.filter(flags(is_large)), r"^[-+]?\d+$")).as_py()
    return None if has_long else values


def number_columns(block: Block, positions: list[int], doubted_mark: str | None) -> dict[int, Floats]:
    """Those of these columns that hold plain numbers. All are tried at once, and if that fails, each half."""
    chunks = [chunk for at in positions for chunk in block.column(at).chunks]
    values = plain_numbers(pa.concat_arrays([strings([]), *chunks]), doubted_mark)
    if values is not None:
        return dict(zip(positions, values.reshape(len(positions), len(block)), strict=True))
    half = len(positions) // 2
    halves = (positions[:half], positions[half:]) if half else ()
    return {at: found for some in halves for at, found in number_columns(block, some, doubted_mark).items()}
