"""Delimited text: how its lines are split into cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from lamella.readers.plain_text import PlainText
from lamella.table.numbers import is_number

LONGEST_CELL = 131_072  # characters, the csv module's limit
_SEPARATORS = "\t;|,"  # where two fit equally, the comma is likelier to be inside the cells
_SAMPLE_ROWS = 300
_FEWEST_ROWS = 10  # below a preamble
_TITLE_COST = 0.1  # of a row


@dataclass(frozen=True)
class Delimited:
    name: str  # of the user's file
    path: Path  # of its text in UTF-8
    separator: str = ","
    quote: str = '"'
    escapes: bool = False  # A backslash escapes any character. Otherwise it is an ordinary one, except before a quote.
    has_one_column: bool = False
    first_rows: list[list[str]] = field(default_factory=list)  # without the empty ones
    description: str = ""
    workbook: bool = False

    @property
    def is_standard(self) -> bool:
        return not (self.separator == " " or self.escapes or self.has_one_column)

    def _tidied(self, line: str) -> str:
        """Write \\" in a quoted cell the standard way, as two quotes."""
        if self.separator == " ":
            return line.replace("\t", " ").strip()
        if self.escapes or '\\"' not in line:
            return line
        try:
            next(csv.reader([line], delimiter=self.separator, strict=True))
        except csv.Error:
            mark = re.escape(self.separator)
            cell = rf'(?<![^{mark}])"((?:\\"|[^"]){{0,{LONGEST_CELL}}})"(?={mark}|$)'
            return re.sub(cell, lambda match: '"' + match[1].replace('\\"', '""') + '"', line)
        return line

    def holds_rows(self, cell: str, width: int) -> bool:
        """Whether the lines within a quoted cell look like rows, which a stray quote has taken in."""
        inner = cell.split("\n")[1:-1]
        return bool(inner) and width > 2 and all(line.count(self.separator) == width - 1 for line in inner)

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """A blank line is no row. But in a file of one column it is a gap, unless it is at the very end."""
        reader = csv.reader(
            itertools.chain(map(self._tidied, lines), ["\n", "\x1a"]),  # An open quote would take in the last two.
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar="\\" if self.escapes else None,
            skipinitialspace=True,
        )
        blanks = line = width = 0
        try:
            for row in reader:
                has_lines = reader.line_num > line + 1  # A cell runs over several.
                if has_lines and (any(self.holds_rows(cell, width) for cell in row) or row[-1].endswith("\x1a")):
                    start = self.separator.join(row).partition("\n")[0][:80]
                    raise ValueError(f"An unclosed quote in {self.name}, in the line {start!r}, takes in later lines.")
                line = reader.line_num
                width = len(row) or width
                cells = list(map(str.strip, row))
                if cells == ["\x1a"] or not (len(cells) > 1 or any(cells) or (self.has_one_column and row)):
                    blanks += self.has_one_column
                    continue
                yield from [*[[""]] * blanks, cells]
                blanks = 0
        except csv.Error as error:
            raise ValueError(
                f"{self.name} has an unclosed quote, or a cell of over {LONGEST_CELL:,} characters."
            ) from error


def _first_rows(lines: list[str], file: Delimited) -> list[list[str]]:
    """A sample may end within a quoted cell. A true fault shows again when the whole file is read."""
    rows: list[list[str]] = []
    try:
        rows.extend(itertools.islice(filter(any, file.rows(lines)), _SAMPLE_ROWS))
    except ValueError:
        if len(rows) < 2:
            raise
    return rows


def _separator(lines: list[str], file: Delimited) -> str:
    """The one that cuts the most rows into equally many cells. `csv.Sniffer` stumbles over titles."""

    def rows_by(separator: str) -> list[list[str]]:
        try:
            return _first_rows(lines, replace(file, separator=separator))
        except ValueError:
            return [[]]

    def evenness(separator: str) -> float:
        """The share of the rows that have the usual count of cells. A long preamble does not count."""
        widths = list(map(len, rows_by(separator)))
        usual, count = max(
            Counter(width for width in widths if width > 1).items(), key=lambda item: item[::-1], default=(0, 0)
        )
        preamble = widths.index(usual) if count >= max(_FEWEST_ROWS, len(widths) / 4) else 0
        return count / (len(widths) - preamble + _TITLE_COST * preamble) if count else 0

    sample = "".join(lines)
    scores = {separator: evenness(separator) if separator in sample else 0 for separator in _SEPARATORS}
    top = max(scores.values())
    # A separator that splits every line alike beats one that leaves the first line whole.
    best = next(
        each for each, score in scores.items() if score >= 0.9 * top and (top < 1 or each in lines[0] or score == 1)
    )
    spaces = evenness(" ") if best == "\t" or scores[best] < 0.7 else 0
    if spaces > 0.6 and spaces > scores[best] + 0.3 and re.search(r"(^|\s)-?[\d.]+\s", sample):
        return " "
    if best == "\t" and scores[best] and spaces > 0.9 and len(rows_by(" ")[0]) == len(rows_by(" ")[-1]):
        # What lies between tabs may be several numbers with spaces between them, and not one like "1 250".
        several = re.compile(r"-?[\d.]+( +(-?[\d.]+|\?|NA))+")
        apart = [any(several.fullmatch(cell) and not is_number(cell) for cell in row) for row in rows_by("\t")]
        return " " if sum(apart) > len(apart) / 2 else best
    return best if scores[best] else "\t"


def write_rows(name: str, rows: Iterable[list[str]], path: Path, description: str) -> Delimited:
    first_rows: list[list[str]] = []
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for row in rows:
            writer.writerow(row)
            if len(first_rows) < _SAMPLE_ROWS and any(row):
                first_rows.append(row)
    has_one_column = all(len(row) == 1 for row in first_rows)
    return Delimited(name, path, has_one_column=has_one_column, first_rows=first_rows, description=description)


def from_text(text: PlainText) -> Delimited:
    lines = [f"{line}\n" for line in text.sample.split("\n", 4 * _SAMPLE_ROWS)[: 4 * _SAMPLE_ROWS]]
    sample = "".join(lines)
    file = Delimited(text.name, text.path)
    separator = _separator(lines, file)
    mark = re.escape(separator)
    # An apostrophe counts as a quote only if it stands round whole cells, and pairs up within every line.
    is_paired = "'" in sample and not any(line.replace("\\'", "").count("'") % 2 for line in lines)
    starts = Counter(re.findall(rf"(?m)(?:^|{mark}) ?(['\"])", sample)) if is_paired else Counter()
    quote = "'" if starts["'"] > starts['"'] and re.search(rf"(?m)'({mark}|$)", sample) else '"'
    # A backslash escapes only in a file that also escapes each backslash.
    doubles = "\\\\" in sample and "\\" not in re.sub(rf"\\[\\{quote}{mark}]", "", sample)
    file = replace(file, separator=separator, quote=quote, escapes=f"\\{quote}" in sample and (doubles or quote == "'"))
    rows = _first_rows(lines, file)
    how = "aligned by spaces" if separator == " " else f"split at {separator!r}"
    description = f"text in {text.encoding.replace('_', '-')}, {how}"
    return replace(file, has_one_column=all(len(row) == 1 for row in rows), first_rows=rows, description=description)
