"""Delimited text as blocks of cells. Arrow splits whatever is standard CSV, and Python's csv module the rest."""

import functools
import io
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from lamella.readers.delimited import LONGEST_CELL, Delimited
from lamella.table.arrow import flags, strings, values_of

T = TypeVar("T")
Block = Any  # some rows as an Arrow table, with a column for each of the file's

_BYTES = 2**20  # in a block, unless the table is so wide that it would have few rows
_BYTES_A_COLUMN = 2**11
_CELLS = 2**16  # in a block that Python splits
_MOST_THREADS = 8


def block_of(rows: Sequence[Sequence[str]], width: int) -> Block:
    """Short rows are filled up, and long ones cut."""
    columns = list(itertools.zip_longest(*rows, fillvalue=""))[:width]
    columns += [("",) * len(rows)] * (width - len(columns))
    return pa.Table.from_arrays(list(map(strings, columns)), names=list(map(str, range(width))))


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


def _checked(file: Delimited, rows: list[list[str]], width: int) -> Block:
    for row in (row for row in rows if len(row) > width and any(row[width:])):
        raise ValueError(
            f"A row of {file.name} has more cells than the {width} columns: {' | '.join(row)[:200]!r}. "
            f"A cell that holds {file.separator!r} needs quotes round it."
        )
    return block_of(rows, width)


def _lines(stream: Iterable[bytes]) -> Iterator[str]:
    for line in stream:
        text = line.decode().removesuffix("\x1a")  # That is how DOS ends a file.
        yield from io.StringIO(text, newline=None) if "\r" in text else (text,)


def _split(file: Delimited, content: bytes, width: int) -> Block:
    """Arrow needs rows of one length. Past the named columns, they may have empty cells."""
    names = list(map(str, range(max(width, len(file.first_rows[-1])))))
    try:
        block = csv.read_csv(
            pa.py_buffer(content),
            csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            csv.ParseOptions(delimiter=file.separator, quote_char=file.quote, newlines_in_values=True),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        if len(names) == width or len(rows_that_say(block.select(names[width:]), [""] * len(names[width:]))) == len(
            block
        ):
            return block.select(names[:width]) if len(names) > width else block
    except pa.ArrowInvalid:
        pass
    return _checked(file, list(file.rows(_lines(io.BytesIO(content)))), width)


def _end_of_rows(file: Delimited, content: bytes) -> int | None:
    """Where the last whole row ends. It is None if a quote stands anywhere but round a cell, or doubled within one."""
    end = content.rfind(b"\n") + 1
    if file.quote.encode() not in content:
        return end
    characters = np.frombuffer(content, np.uint8, end)
    quotes = np.flatnonzero(characters == ord(file.quote))
    may_touch = np.isin(np.arange(256), list(f"{file.separator}{file.quote}\r\n".encode()))
    if not (may_touch[characters[quotes[::2] - 1]].all() and may_touch[characters[quotes[1::2] + 1]].all()):
        return None
    while end and (count := quotes.searchsorted(end)) % 2:  # That line end lies within a cell.
        end = content.rfind(b"\n", 0, quotes[count - 1]) + 1
    return end


def _tasks(file: Delimited, stream: BinaryIO, width: int) -> Iterator[Callable[[], Block]]:
    size = max(_BYTES, _BYTES_A_COLUMN * width)
    while file.is_standard and (content := stream.read(size + LONGEST_CELL)):
        end = _end_of_rows(file, content)
        stream.seek((end or 0) - len(content), io.SEEK_CUR)
        if not end:
            break
        content = content[:end]
        has_inner_returns = b"\r" in content and file.quote.encode() in content
        yield functools.partial(_split, file, re.sub(b"\r\n?", b"\n", content) if has_inner_returns else content, width)
    rows = file.rows(_lines(stream))
    while some := list(itertools.islice(rows, max(_CELLS // width, 100))):
        yield functools.partial(_checked, file, some, width)
    yield functools.partial(block_of, [], width)


def in_blocks(file: Delimited, top: int, width: int, use: Callable[[Block], T]) -> Iterator[T]:
    """What `use` makes of each block, in order. The first `top` rows that are not empty are passed over."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    waiting: deque[Future[T]] = deque()
    with file.path.open("rb") as stream, ThreadPoolExecutor(threads) as pool:
        try:
            deque(itertools.islice(filter(any, file.rows(_lines(stream))), top), 0)
            for task in _tasks(file, stream, width):
                waiting.append(pool.submit(lambda split: use(split()), task))
                if len(waiting) > threads:
                    yield waiting.popleft().result()
            yield from (each.result() for each in waiting)
        except UnicodeDecodeError as error:
            raise ValueError(
                f"Cannot read {file.name} as utf-8 ({error}). Give its encoding with read_table(encoding=)."
            ) from error
