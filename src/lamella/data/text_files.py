"""Delimited text and workbooks, brought to one plain form: a UTF-8 file and how to split it."""

import codecs
import csv
import datetime
import gzip
import io
import itertools
import math
import re
import shutil
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lamella.checks import require_memory
from lamella.data.dataset import LARGEST_UNPACKED
from lamella.data.table import folded, label

LONGEST_CELL = 131_072  # characters, the csv module's limit
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
_SEPARATORS = "\t;|,"  # where two fit equally, the comma is likelier to be inside the cells
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 300, 2**22
_CHUNK = 2**23  # bytes; the encoding is told from the first
LARGEST_TEXT = 2**38  # bytes, and at most a third of the free disk


@dataclass(frozen=True)
class Delimited:
    path: Path
    separator: str
    quote: str
    escape: str
    first_rows: list[list[str]]
    description: str
    workbook: bool = False


def _chunks(path: Path, room: float) -> Iterator[bytes]:
    """The file's bytes, unpacked if it is gzipped."""
    with path.open("rb") as file:
        stream, size = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file, 0
        try:
            while chunk := stream.read(_CHUNK):
                if (size := size + len(chunk)) > min(room, LARGEST_TEXT):
                    raise ValueError(
                        f"{path.name} unpacks to more than {min(room, LARGEST_TEXT):,.0f} bytes, the limit here."
                    )
                if len(chunk) == _CHUNK and b"\n" not in chunk and b"\r" not in chunk:
                    raise ValueError(f"{path.name} has a line of over {_CHUNK:,} bytes, so it is not a table.")
                yield chunk
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path.name} is cut short or damaged: {error}") from error


def _transcode(path: Path, encoding: str | None, scratch: Path) -> str:
    """Write the text in UTF-8, with one kind of line end. Returns the encoding that it had."""
    import charset_normalizer

    chunks = _chunks(path, shutil.disk_usage(scratch.parent).free / 3)
    head = next(chunks, b"")
    if encoding is None:
        whole_lines = head if len(head) < _CHUNK else head[: (head.rfind(b"\n") + 1) & ~1]
        matches = charset_normalizer.from_bytes(whole_lines, cp_isolation=_ENCODINGS, threshold=math.inf)
        # Text is not valid UTF-8 by chance, but its symbols, such as €, score worse than their garbled forms.
        match = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
        if match is None:
            raise ValueError(f"{path.name} is not text in UTF-8, UTF-16, Windows-1252 or GB18030. Try --encoding.")
        encoding = match.encoding
    try:
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
        with scratch.open("w", encoding="utf-8", newline="") as file:
            file.write(re.sub(r"\A\ufeff?(sep=.\n)?", "", decoder.decode(head)).removesuffix("\x1a"))  # Excel's, DOS's
            file.writelines(map(decoder.decode, chunks))
            file.write(decoder.decode(b"", final=True))
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"Cannot read {path.name} as {encoding} ({error}). Give its --encoding.") from error
    return encoding


def _rows(lines: Iterable[str], separator: str, quote: str = '"') -> Iterable[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    rows = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    return (cells for row in rows if any(cells := [cell.strip() for cell in row]))


def _first_rows(sample: str, separator: str, quote: str = '"') -> list[list[str]]:
    return list(itertools.islice(_rows(io.StringIO(sample), separator, quote), _SAMPLE_ROWS))


def _separator(sample: str) -> str:
    """The one that cuts the most rows into equally many cells. DuckDB's guess stumbles over titles."""

    def evenness(separator: str) -> float:
        try:
            widths = Counter(len(row) for row in _first_rows(sample, separator))
        except csv.Error:
            return 0
        width = max(widths, key=lambda width: (widths[width], width))
        return widths[width] / widths.total() if width > 1 else 0

    scores = {separator: evenness(separator) for separator in _SEPARATORS}
    best = next(separator for separator, score in scores.items() if score >= 0.9 * max(scores.values()))
    spaces = evenness(" ")
    if spaces > 0.6 and spaces > scores[best] + 0.3 and re.search(r"(^|\s)-?[\d.]+\s", sample):
        return " "
    return best if scores[best] else "\t"


def _require_closed_quotes(path: Path, separator: str, quote: str, escape: str) -> None:
    """DuckDB lets an unclosed quote swallow the rows after it, and says nothing."""
    with path.open(encoding="utf-8") as file:
        if not any(quote in chunk for chunk in iter(lambda: file.read(_CHUNK), "")):
            return
        file.seek(0)
        lines, escaping = itertools.chain(file, ["\n", "end"]), None if escape == quote else escape
        rows = csv.reader(lines, delimiter=separator, quotechar=quote, escapechar=escaping, skipinitialspace=True)
        line = width = 0
        for row in rows:
            if rows.line_num > line + 1:  # a cell runs over several lines: do they look like rows?
                inner = [part for cell in row for part in cell.split("\n")[1:-1]]
                like_rows = inner and width > 2 and all(part.count(separator) == width - 1 for part in inner)
                if like_rows or row[-1].endswith("\nend"):
                    raise ValueError(f"An unclosed quote in line {line + 1} takes in the lines after it. Close it.")
            line, width = rows.line_num, len(row) or width


def _write(rows: Iterable[list[str]], path: Path, description: str) -> Delimited:
    first_rows = list(itertools.islice(rows := iter(rows), _SAMPLE_ROWS))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(itertools.chain(first_rows, rows))
    return Delimited(path, ",", '"', '"', first_rows, description)


def from_text(path: Path, encoding: str | None, scratch: Path, database: Any) -> Delimited:
    encoding = _transcode(path, encoding, scratch)
    with scratch.open(encoding="utf-8") as file:
        sample = file.read(_SAMPLE_CHARACTERS)
    if "\0" in sample:
        raise ValueError(f"{path.name} is not a text table, a workbook or Parquet. If it is text, give --encoding.")
    if not sample.strip(_SEPARATORS + ' "\n'):
        raise ValueError(f"{path.name} is empty.")
    separator, description = _separator(sample), f"text in {encoding.replace('_', '-')}"
    try:
        if separator == " " or re.search(f'[{separator}]  +"', sample):  # DuckDB allows only one space before a quote
            how = "aligned by spaces" if separator == " " else f"split at {separator!r}"
            _require_closed_quotes(scratch, separator, '"', '"')
            with scratch.open(encoding="utf-8") as file:
                return _write(_rows(file, separator), scratch.with_suffix(".split"), f"{description}, {how}")
        sniff = "SELECT Quote, Escape FROM sniff_csv(?, delim=?, ignore_errors=true, all_varchar=true)"
        unusual = "'" in sample or '\\"' in sample
        quote, escape = database.execute(sniff, [str(scratch), separator]).fetchone() if unusual else ("", "")
        # An apostrophe counts as a quote only if it pairs up within every line.
        quote = "'" if quote == "'" and not any(line.count("'") % 2 for line in sample.split("\n")[:-1]) else '"'
        escape = "\\" if escape == "\\" else quote
        _require_closed_quotes(scratch, separator, quote, escape)
        rows = _first_rows(sample, separator, quote)
    except csv.Error as error:
        raise ValueError(
            f"{path.name} has an unclosed quote, or a cell of over {LONGEST_CELL:,} characters."
        ) from error
    return Delimited(scratch, separator, quote, escape, rows, f"{description}, split at {separator!r}")


def _cell(value: Any) -> str:
    return label(value.total_seconds() if isinstance(value, datetime.timedelta) else value).strip()


def _is_table(sheet: Any) -> bool:
    return min(sheet.height, sheet.width) > 1  # not a page of notes


def _unmerged(sheet: Any) -> list[list[Any]]:
    """A cell merged down over several rows belongs to each of them."""
    rows = sheet.to_python()
    top, left = sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if top <= first < top + len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left] if any(cell != "" for cell in row) else ""
    return rows


def from_workbook(path: Path, sheet: str | None, scratch: Path) -> Delimited:
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
            if size > LARGEST_UNPACKED:
                raise ValueError(f"{path.name} unpacks to more than the limit of {LARGEST_UNPACKED:,} bytes.")
            require_memory(f"Reading {path.name}", 3 * size)
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
            found = (
                [name for name in shown if _is_table(book.get_sheet_by_name(name, load_merged_cells=False))]
                if len(shown) > 1
                else shown
            )
        else:
            found = [name for name in names if folded(name) == folded(sheet)]
            found = found or [name for number, name in enumerate(names, 1) if str(number) == sheet]
        if len(found) != 1:
            raise ValueError(f"Choose one of the sheets of {path.name} with --sheet: {', '.join(map(repr, names))}.")
        rows = _unmerged(book.get_sheet_by_name(found[0], load_merged_cells=path.suffix.lower() != ".ods"))
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"Cannot read {path.name} as a workbook: {error}") from error
    filled = (cells for row in rows if any(cells := list(map(_cell, row))))
    return replace(_write(filled, scratch, f"sheet {found[0]!r}"), workbook=True)
