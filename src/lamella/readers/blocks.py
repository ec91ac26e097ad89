"""Delimited text as blocks of cells. Arrow splits whatever is standard CSV, and Python's csv module the rest."""

import io
import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from lamella.readers.delimited import Delimited
from lamella.resources import side_by_side
from lamella.table.arrow import flags, strings, values_of
from lamella.table.spellings import GAP_WORDS

T = TypeVar("T")
Block: TypeAlias = pa.Table  # some rows as an Arrow table, with a column for each of the file's

_BYTES = 2**20  # in a block, unless the table is so wide that it would have few rows
_BYTES_A_COLUMN = 2**11
_CELLS = 2**16  # in a block that Python splits
_MOST_THREADS = 8
_NULLS = sorted({"NaN", *GAP_WORDS, *map(str.upper, GAP_WORDS)})


def block_of(rows: Sequence[Sequence[str]], width: int) -> Block:
    """Short rows are filled up, and long ones cut."""
    columns = itertools.islice(itertools.zip_longest(*rows, [""] * width, fillvalue=""), width)
    cells = strings([cell for column in columns for cell in column[:-1]])  # One array is far quicker than many.
    arrays = [cells.slice(at * len(rows), len(rows)) for at in range(width)]
    return pa.Table.from_arrays(arrays, names=list(map(str, range(width))))


def rows_that_say(block: Block, cells: Sequence[str]) -> NDArray[np.intp]:
    """The places of the rows that start with these cells. The first column rules out nearly all."""
    says = np.ones(len(block), bool)
    for at, cell in enumerate(cells):
        is_same = pc.equal(pc.utf8_trim_whitespace(block.column(at)), strings([cell])[0])
        says &= values_of(is_same.cast("uint8"), np.bool_)
        if not says.any():
            break
    return np.flatnonzero(says)


def without_rows(block: Block, rows: NDArray[np.intp]) -> Block:
    return block.filter(flags(~np.isin(np.arange(len(block)), rows))) if len(rows) else block


def _lines(stream: Iterable[bytes]) -> Iterator[str]:
    for line in stream:
        text = line.decode().removesuffix("\x1a")  # That is how DOS ends a file.
        yield from io.StringIO(text, newline=None) if "\r" in text else (text,)


def _by_arrow(
    file: Delimited, content: memoryview, width: int, numeric: Collection[int] = (), mark: str = "."
) -> Block | None:
    """Arrow needs rows of one length. Past the named columns, they may have empty cells."""
    names = list(map(str, range(max(width, len(file.first_rows[-1])))))
    kinds = {name: pa.float64() if at in numeric else pa.string() for at, name in enumerate(names)}
    try:
        block = csv.read_csv(
            pa.py_buffer(content),
            csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            csv.ParseOptions(delimiter=file.separator, quote_char=file.quote),
            csv.ConvertOptions(column_types=kinds, null_values=_NULLS, decimal_point=mark),
        )
    except pa.ArrowInvalid:
        return None
    if len(names) == width:
        return block
    is_padding = len(rows_that_say(block.select(names[width:]), [""] * len(names[width:]))) == len(block)
    return block.select(names[:width]) if is_padding else None


def _has_codes(content: memoryview, file: Delimited) -> bool:
    """Whether a cell is digits that start with a zero. Arrow would read the code 007 as 7."""
    characters = np.frombuffer(content, np.uint8)
    is_digit = characters - ord("0") < 10
    is_edge = (characters <= ord('"')) | (characters == ord(file.separator))  # Those include spaces and line ends.
    starts_so = (characters[:-1] == ord("0")) & is_digit[1:]
    starts_so[1:] &= is_edge[:-2]
    places = np.flatnonzero(starts_so)
    while len(places := places[is_digit[places]] + 1):  # Each walks to the end of its digits.
        if is_edge[places].any():
            return True
    return False


@dataclass(frozen=True)
class Lines:
    """Some whole rows of a file. They are bytes for Arrow to split, or cells that Python has split already."""

    file: Delimited
    width: int
    content: memoryview | list[list[str]]

    def as_text(self) -> Block:
        rows = self.content
        if isinstance(rows, memoryview):
            if (block := _by_arrow(self.file, rows, self.width)) is not None:
                return block
            rows = list(self.file.rows(_lines(io.BytesIO(rows))))
        for row in (row for row in rows if len(row) > self.width and any(row[self.width :])):
            raise ValueError(
                f"A row of {self.file.name} has more cells than the {self.width} columns: {' | '.join(row)[:200]!r}. "
                f"A cell that holds {self.file.separator!r} needs quotes round it."
            )
        return block_of(rows, self.width)

    def with_numbers(self, positions: Collection[int], mark: str) -> Block | None:
        """With floats in these columns, which takes half the time. It is None if a cell there may be no plain number.

        A short block is not worth it.
        """
        content = self.content
        is_worth_it = bool(positions) and len(content) > _BYTES / 2
        if not (is_worth_it and isinstance(content, memoryview)) or _has_codes(content, self.file):
            return None
        return _by_arrow(self.file, content, self.width, positions, mark)


def _end_of_rows(file: Delimited, content: bytes, width: int) -> int | None:
    """Where the last whole row ends. It is None if a quote stands anywhere but round a cell, or doubled within one."""
    end = content.rfind(b"\n") + 1
    if file.quote.encode() not in content:
        return end
    characters = np.frombuffer(content, np.uint8, end)
    quotes = np.flatnonzero(characters == ord(file.quote))
    may_touch = np.isin(np.arange(256), list(f"{file.separator}{file.quote}\r\n".encode()))
    if not (may_touch[characters[quotes[::2] - 1]].all() and may_touch[characters[quotes[1::2] + 1]].all()):
        return None
    ends = np.flatnonzero(characters == ord("\n"))
    before = quotes.searchsorted(ends)  # Where that count is odd, the line ends within a cell.
    ends_an_inner_line = (before[1:] == before[:-1]) & (before[1:] % 2 == 1) & (before[1:] < len(quotes))
    for at in np.unique(before[1:][ends_an_inner_line]).tolist():
        if file.holds_rows(content[quotes[at - 1] : quotes[at]].decode(errors="replace"), width):
            return None
    return int(ends[before % 2 == 0].max(initial=-1)) + 1


def _cut(file: Delimited, stream: BinaryIO, width: int) -> Iterator[Lines]:
    size = max(_BYTES, _BYTES_A_COLUMN * width)
    while file.is_standard and (content := stream.read(size)):
        end = _end_of_rows(file, content, width)
        stream.seek((end or 0) - len(content), io.SEEK_CUR)
        if not end:
            break
        if b"\r" in content and file.quote.encode() in content:  # Arrow would keep a return within a quoted cell.
            content = content[:end].replace(b"\r\n", b"\n")
        yield Lines(file, width, memoryview(content)[:end])
    rows = file.rows(_lines(stream))
    while some := list(itertools.islice(rows, max(_CELLS // width, 100))):
        yield Lines(file, width, some)


def in_blocks(file: Delimited, top: int, width: int, use: Callable[[int, Lines], T]) -> Iterator[T]:
    """What `use` makes of each block of lines and its number. It skips the first `top` rows that are not empty."""
    with file.path.open("rb") as stream:
        try:
            deque(itertools.islice(filter(any, file.rows(_lines(stream))), top), 0)
            blocks = _cut(file, stream, width)
            numbered = enumerate(itertools.chain([next(blocks, Lines(file, width, []))], blocks))
            yield from side_by_side(lambda pair: use(*pair), numbered, min(pa.cpu_count(), _MOST_THREADS))
        except UnicodeDecodeError as error:
            raise ValueError(
                f"Cannot read {file.name} as utf-8 ({error}). Give its encoding with read_table(encoding=)."
            ) from error
