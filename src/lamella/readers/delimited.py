"""Delimited text, brought to one plain form: a UTF-8 file and how to split it."""

import codecs
import csv
import gzip
import io
import itertools
import mmap
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lamella.table.numbers import read_numbers

LONGEST_CELL = 131_072  # characters, the csv module's limit
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_ALPHABETS = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874")
_EAST_ASIAN = ("gb18030", "big5hkscs", "cp932", "cp949")
_FAINT = 0.02  # chardet is less sure than this when it sees only a stray accent or sign, as in Western text.
_SEPARATORS = "\t;|,"  # where two fit equally, the comma is likelier to be inside the cells
_SAMPLE_ROWS = 300
_SAMPLE_CHARACTERS = 2**22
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
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        size = 0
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


def _encoding(name: str, head: bytes) -> str:
    """In a table, ASCII digits drown out the few words that tell the encoding. So chardet gets only those."""
    import chardet

    lines = head.splitlines()[: None if len(head) < _CHUNK else -1]  # The last may end in mid-character.
    cells = (cell for line in lines if not line.isascii() for cell in re.split(rb"[\t,;]", line) if not cell.isascii())
    words = head if b"\0" in head else b" ".join(dict.fromkeys(cells))
    encodings = [*_UNICODE, *_ALPHABETS, *_EAST_ASIAN]
    guess = chardet.detect(words, include_encodings=encodings, no_match_encoding="cp1252", compat_names=False)
    if guess["encoding"] and guess["confidence"] > _FAINT:
        return guess["encoding"]
    if sum(map(len, re.findall(rb"[\x80-\xff]{3,}", words))) > len(words) / 2:  # Western words are mostly ASCII.
        raise ValueError(f"The encoding of {name} cannot be told from its words. Give it with read_table(encoding=).")
    return "cp1252"


def _transcode(path: Path, encoding: str | None, scratch: Path) -> str:
    """Write the text in UTF-8, with one kind of line end. Returns the encoding that it had."""
    chunks = _chunks(path, shutil.disk_usage(scratch.parent).free / 3)
    head = next(chunks, b"")
    encoding = encoding or ("utf-8" if head.isascii() and b"\0" not in head else _encoding(path.name, head))
    try:
        # Windows reads five bytes that Python's table for it leaves undefined.
        errors = "backslashreplace" if encoding == "cp1252" else "strict"
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)
        with scratch.open("w", encoding="utf-8", newline="") as file:
            file.write(re.sub(r"\A\ufeff?(sep=.\n)?", "", decoder.decode(head)).removesuffix("\x1a"))  # Excel's, DOS's
            file.writelines(map(decoder.decode, chunks))
            file.write(decoder.decode(b"", final=True))
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"Cannot read {path.name} as {encoding} ({error}). Give its encoding with read_table(encoding=)."
        ) from error
    return encoding


def _rows(lines: Iterable[str], separator: str, quote: str = '"') -> Iterable[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    rows = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    return ([cell.strip() for cell in row] for row in rows)


def _without_blank_lines(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    return (row for row in rows if len(row) > 1 or any(row))


def _with_blank_lines_as_gaps(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """In a file of one column, an empty cell is a blank line. Those at the very end are only line ends."""
    waiting = 0
    for row in rows:
        if row:
            yield from [*[[""]] * waiting, row]
        waiting = 0 if row else waiting + 1


def _first_rows(sample: str, separator: str, quote: str = '"') -> list[list[str]]:
    return list(itertools.islice(filter(any, _rows(io.StringIO(sample), separator, quote)), _SAMPLE_ROWS))


def _has_numbers_apart(sample: str) -> bool:
    """Whether what lies between tabs is often several numbers with spaces between them, and not one like "1 250"."""
    rows = _first_rows(sample, "\t")
    several = r"-?[\d.]+( +(-?[\d.]+|\?|NA))+"
    apart = [any(re.fullmatch(several, cell) and not read_numbers([cell]).valid[0] for cell in row) for row in rows]
    return sum(apart) > len(rows) / 2 and len(_first_rows(sample, " ")[0]) == len(_first_rows(sample, " ")[-1])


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
    if best == "\t" and scores[best] and spaces > 0.9 and _has_numbers_apart(sample):
        return " "
    return best if scores[best] else "\t"


def _holds(path: Path, text: str) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text.encode()) >= 0


def _require_closed_quotes(path: Path, separator: str, quote: str, escape: str) -> None:
    """DuckDB lets an unclosed quote swallow the rows after it, and says nothing."""
    if not _holds(path, quote):
        return
    with path.open(encoding="utf-8") as file:
        lines = itertools.chain(file, ["\n", "end"])
        escaping = None if escape == quote else escape
        rows = csv.reader(lines, delimiter=separator, quotechar=quote, escapechar=escaping, skipinitialspace=True)
        line = width = 0
        for row in rows:
            if rows.line_num > line + 1:  # a cell runs over several lines: do they look like rows?
                inner = [part for cell in row for part in cell.split("\n")[1:-1]]
                like_rows = inner and width > 2 and all(part.count(separator) == width - 1 for part in inner)
                if like_rows or row[-1].endswith("\nend"):
                    raise ValueError(f"An unclosed quote in line {line + 1} takes in the lines after it. Close it.")
            line = rows.line_num
            width = len(row) or width


def write_rows(rows: Iterable[list[str]], path: Path, description: str) -> Delimited:
    first_rows: list[list[str]] = []
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for row in rows:
            writer.writerow(row)
            if len(first_rows) < _SAMPLE_ROWS and any(row):
                first_rows.append(row)
    return Delimited(path, ",", '"', '"', first_rows, description)


def _is_standard(line: str, separator: str) -> bool:
    try:
        list(csv.reader([line], delimiter=separator, strict=True))
    except csv.Error:
        return False
    return True


def _double_escaped_quotes(path: Path, separator: str) -> None:
    """Write \\" in a quoted cell the standard way, as two quotes. Every other backslash is only a character."""
    mark = re.escape(separator)
    cell = re.compile(rf'(?<![^{mark}])"((?:\\"|[^"]){{0,{LONGEST_CELL}}})"(?={mark}|$)')
    with (
        path.open(encoding="utf-8") as file,
        path.with_suffix(".quoted").open("w", encoding="utf-8", newline="") as out,
    ):
        for line in file:
            if '\\"' in line and not _is_standard(line, separator):
                line = cell.sub(lambda match: '"' + match[1].replace('\\"', '""') + '"', line)
            out.write(line)
    path.with_suffix(".quoted").replace(path)


def _quoting(path: Path, sample: str, separator: str, database: Any) -> tuple[str, str]:
    """The quote, and what escapes it. A backslash does only in a file that also escapes each backslash."""
    sniff = "SELECT Quote, Escape FROM sniff_csv(?, delim=?, ignore_errors=true, all_varchar=true)"
    unusual = "'" in sample or '\\"' in sample
    quote, escape = database.execute(sniff, [str(path), separator]).fetchone() if unusual else ("", "")
    # An apostrophe counts as a quote only if it pairs up within every line.
    quote = "'" if quote == "'" and not any(line.count("'") % 2 for line in sample.split("\n")[:-1]) else '"'
    doubled = "\\\\" in sample and "\\" not in re.sub(rf"\\[\\{quote}{separator}]", "", sample)
    return quote, "\\" if escape == "\\" and (doubled or quote == "'") else quote


def from_text(path: Path, encoding: str | None, scratch: Path, database: Any) -> Delimited:
    encoding = _transcode(path, encoding, scratch)
    with scratch.open(encoding="utf-8") as file:
        sample = file.read(_SAMPLE_CHARACTERS)
    if "\0" in sample:
        raise ValueError(
            f"{path.name} is no text table, workbook or Parquet. If it is text, try read_table(encoding=)."
        )
    if not sample.strip(_SEPARATORS + ' "\n'):
        raise ValueError(f"{path.name} is empty.")
    separator = _separator(sample)
    description = f"text in {encoding.replace('_', '-')}"
    try:
        quote, escape = ('"', '"') if separator == " " else _quoting(scratch, sample, separator, database)
        if escape == '"' and _holds(scratch, '\\"'):
            _double_escaped_quotes(scratch, separator)
            with scratch.open(encoding="utf-8") as file:
                sample = file.read(_SAMPLE_CHARACTERS)
        _require_closed_quotes(scratch, separator, quote, escape)
        rows = _first_rows(sample, separator, quote)
        one_column = all(len(row) == 1 for row in rows)
        # DuckDB skips blank lines, and allows only one space before a quote.
        if one_column or separator == " " or re.search(f'[{separator}]  +"', sample):
            how = "aligned by spaces" if separator == " " else f"split at {separator!r}"
            tidied = _with_blank_lines_as_gaps if one_column else _without_blank_lines
            with scratch.open(encoding="utf-8") as file:
                return write_rows(
                    tidied(_rows(file, separator, quote)), scratch.with_suffix(".split"), f"{description}, {how}"
                )
    except csv.Error as error:
        raise ValueError(
            f"{path.name} has an unclosed quote, or a cell of over {LONGEST_CELL:,} characters."
        ) from error
    return Delimited(scratch, separator, quote, escape, rows, f"{description}, split at {separator!r}")
