"""Delimited text: how its lines are split into cells."""

import csv
import io
import itertools
import mmap
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lamella.readers.plain_text import SAMPLE_CHARACTERS, PlainText
from lamella.table.numbers import read_numbers

LONGEST_CELL = 131_072  # characters, the csv module's limit
_SEPARATORS = "\t;|,"  # where two fit equally, the comma is likelier to be inside the cells
_SAMPLE_ROWS = 300


@dataclass(frozen=True)
class Delimited:
    path: Path
    separator: str
    quote: str
    escape: str
    first_rows: list[list[str]]
    description: str
    workbook: bool = False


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


def from_text(text: PlainText, database: Any) -> Delimited:
    scratch = text.path
    sample = text.sample
    separator = _separator(sample)
    description = f"text in {text.encoding.replace('_', '-')}"
    try:
        quote, escape = ('"', '"') if separator == " " else _quoting(scratch, sample, separator, database)
        if escape == '"' and _holds(scratch, '\\"'):
            _double_escaped_quotes(scratch, separator)
            with scratch.open(encoding="utf-8") as file:
                sample = file.read(SAMPLE_CHARACTERS)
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
            f"{text.name} has an unclosed quote, or a cell of over {LONGEST_CELL:,} characters."
        ) from error
    return Delimited(scratch, separator, quote, escape, rows, f"{description}, split at {separator!r}")
