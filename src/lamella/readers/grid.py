"""Where the table starts among a file's first rows, and whether it has a header."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lamella.hints import Mask
from lamella.table.cells import folded
from lamella.table.dates import is_date
from lamella.table.durations import seconds_in
from lamella.table.names import name_key
from lamella.table.numbers import is_number
from lamella.table.spellings import GAP_WORDS, NO_NUMBER, fingerprint

Row = Sequence[str]

TAIL = 25  # A footer is told from so many of the last rows.
_MOST_TITLES = 200
_MOST_FURTHER = 3  # header rows
_LONGEST_FOOTER = 5
_FEWEST_COLUMNS = 6  # In a narrower table, a row with few cells is no sign of a footer.
_REMARK = re.compile(r"(?i)(source|notes?): .*")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°²³$€£¥].*|[^\W\d_]{1,2}\d?|(?i:eur|usd|gbp|kwh|ppm|mph|rpm|min|sec|count|days?|years?)"
)


@dataclass(frozen=True)
class Known:
    """What a model knows of the file that it was trained on. With it, a new file's layout needs little guessing."""

    names: Sequence[str]
    levels: Collection[str] = ()  # Its categories' values, folded. A row that holds one is no header and no title.
    second_header: Collection[int] = ()  # Fingerprints of the cells in a row of units or a second header row.
    have_gap_words: Collection[str] = ()  # In these columns, a word such as NA was a value.
    target: str | None = None  # It is among the names.
    first_index: int | None = None  # For LIBSVM, the index of the first column.


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or not math.isnan(seconds_in(cell))


def _are_values(cells: Row) -> Mask:
    return np.array([_is_value(cell) for cell in cells[:100]], bool)


def _by_column(rows: Sequence[Row]) -> Iterator[Row]:
    """The first cells of the first columns."""
    return itertools.zip_longest(*(row[:100] for row in rows[:100]), fillvalue="")


def _is_header(row: Row, body: Sequence[Row]) -> bool:
    """Each column votes: is the first cell like those below it?"""
    numbering = [int(cell) for cell in row if cell.isdecimal() and len(cell) < 10]
    in_sequence = len(numbering) > 2 and set(np.diff(numbering)) in ({1}, {-1})  # such as 2021, 2022, 2023
    votes = 0
    if body.count(row) < len(body) / 20:  # joined files repeat their header
        body = [other for other in body if other != row]
    could_be_names = all(row) and len(set(row)) == len(row)
    wins_a_tie = in_sequence or not _are_values(row).any()
    for cell, *below in _by_column([row, *body]):
        is_a_checkbox = could_be_names and set(below) == {cell, ""}
        below = [other for other in below if folded(other) not in GAP_WORDS]
        if folded(cell) in GAP_WORDS or (in_sequence and cell.isdecimal() and cell not in below):
            continue
        is_value = _is_value(cell)
        if is_a_checkbox and not is_value:  # Forms write its name where it is ticked, so other columns must decide.
            wins_a_tie = False
        elif cell in below or (is_value and not below):
            votes -= 1
        elif below and _are_values(below[:30]).mean() > 0.5:
            votes += -1 if is_value else 1
        elif len(set(below)) < len(below) / 10:
            votes += 1
    return votes > 0 or (votes == 0 and wins_a_tie)


def _locate(rows: Sequence[Row], names: Collection[str], header: bool | None) -> tuple[int, bool]:
    """How many of these non-empty rows are titles, and whether the next is a header.

    `names` are expected in a header, and `header` settles the question if it is not None.
    """
    wanted = {name_key(name) for name in names if not name.isdecimal()}
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    used = sum(_filled(column) > len(rows) / 5 for column in columns)
    top = rows[:_MOST_TITLES]
    full = [i for i, row in enumerate(top) if _filled(row) >= max(min(used, 2), min(used - 1, 0.8 * used))]
    if header is not False:
        matches = [len(wanted & set(map(name_key, top[i]))) for i in full[:5] if wanted]
        if any(matches):
            return full[matches.index(max(matches))], True
        widest = [i for i in full[:3] if _filled(top[i]) + (not top[i][0]) >= used]  # an index has no name
        for start in dict.fromkeys(widest[:1] + full[:1]):
            only_titles_above = all(not _are_values(row[:1]).any() or _filled(row) == 1 for row in top[:start])
            if header or (only_titles_above and _is_header(top[start], rows[start + 1 :])):
                return start, True
    titles = itertools.takewhile(lambda row: used > 2 and _filled(row) == 1 and not _are_values(row).any(), top)
    return len(list(titles)), False


def _locate_known(rows: Sequence[Row], known: Known, header: bool | None) -> tuple[int, bool]:
    """As `_locate`, for rows to predict. No line that could be a row is taken for anything else."""
    wanted = set(map(name_key, known.names))
    numbered = {name for name in wanted if name.isdecimal()}

    def names_found(row: Row) -> int:
        found = wanted & set(map(name_key, row))
        return len(found) if numbered <= found else len(found - numbered)

    matches = [names_found(row) for row in rows[:_MOST_TITLES]]
    if header is not False and max(matches) >= min(2, len(wanted)):
        return matches.index(max(matches)), True
    titles, has_header = _locate(rows, known.names if header else (), header)
    for number, row in enumerate(rows[: titles + has_header]):
        cells = [folded(cell) for cell in row if cell]
        is_a_row = any(cell in known.levels for cell in cells) or len(set(cells)) < len(cells)
        if is_a_row and not header and not matches[number]:
            return number, False
    return titles, has_header


def _lacks_first_name(header: Row, body: Sequence[Row]) -> bool:
    """R writes a name for each row, and no name for that column."""
    one_longer = bool(body) and all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return one_longer and len({row[0] for row in body}) == len(body)


def _subdivides(header: Row, row: Row, body: Sequence[Row]) -> bool:
    """Whether a row has words below names that are missing or repeated, as where a survey lists a question's answers.

    Such a word may well come again below. But the row also lacks a number where all the others have one.
    """
    lacks_a_number = has_subtitle = False
    for name, cell, *below in _by_column([header, row, *body]):
        if _is_value(cell):
            return False
        lacks_a_number |= len(below) > 2 and bool(_are_values(below).all())
        has_subtitle |= bool(cell) and (not name or header.count(name) > 1)
    return lacks_a_number and has_subtitle


def _is_second_header(row: Row, body: Sequence[Row]) -> bool:
    """Whether the row below a header has words, such as "kg" or "City (L/100 km)", above the columns of values."""
    above = []
    novel = 0
    for cell, *below in _by_column([row, *body]):
        if len(below) > 2 and _are_values(below[:30]).mean() > 0.7:
            above.append(cell)
        elif folded(cell) not in NO_NUMBER and cell in below:  # It holds a category's value, so it is a row.
            return False
        else:
            novel += folded(cell) not in NO_NUMBER and len(set(below)) < len(below) / 5
    words = [cell for cell in above if folded(cell) not in NO_NUMBER]
    if _are_values(words).any() or any(not re.search(r"[^\W\d_]", cell) and re.search(r"\d", cell) for cell in words):
        return False  # "<5" is a value.
    if len(words) > 1 and len(set(words)) == 1 and not _UNIT.fullmatch(words[0]):
        return False  # The row says "pending" throughout.
    nothing_else = len(words) == sum(folded(cell) not in NO_NUMBER for cell in row) and len(above) > 1
    return len(words) > (0 if nothing_else or (novel and len(words) == len(above)) else max(1, len(above) / 3))


def fingerprints(row: Row) -> list[int]:
    return [fingerprint(folded(cell)) for cell in row if folded(cell) not in NO_NUMBER]


def _is_known_second_header(row: Row, body: Sequence[Row], known: Known) -> bool:
    """In rows to predict, it must be the training file's own, or plainly a row of units."""
    marks = fingerprints(row)
    if marks and sum(mark in known.second_header for mark in marks) > len(marks) / 2:
        return True
    return all(_UNIT.fullmatch(cell) or folded(cell) in NO_NUMBER for cell in row) and _is_second_header(row, body)


def _tells_columns_apart(header: Row, row: Row, body: Sequence[Row]) -> bool:
    """Whether numbers such as years stand below a repeated name, with a new word above each column of categories."""
    has_new_word = False
    subtitles = []
    for name, cell, *below in _by_column([header, row, *body]):
        if cell and cell in below:
            return False
        if not name or header.count(name) > 1:
            subtitles.append(cell)
        has_new_word |= bool(cell) and not _is_value(cell) and len(set(below)) < len(below) / 5
    years = [int(cell) for cell in row if re.fullmatch(r"(19|20)\d\d", cell)]
    are_years = len(years) > 1 and set(np.diff(years)) == {1}
    return len(subtitles) > 1 and all(map(str.isdecimal, subtitles)) and (has_new_word or are_years)


def _continues_header(header: Row, row: Row, body: Sequence[Row], known: Known | None) -> bool:
    """Whether a row below the header holds units or more names, and is no row of the table."""
    if known is not None:
        return _is_known_second_header(row, body, known)
    return _is_second_header(row, body) or _subdivides(header, row, body) or _tells_columns_apart(header, row, body)


def _unique_names(header: Row, width: int) -> list[str]:
    """A name for every column, and none twice."""
    names: dict[str, None] = {}
    for position, cell in itertools.zip_longest(range(1, width + 1), header[:width], fillvalue=""):
        name = " ".join(cell.split()) or (f"unnamed{position}" if header else f"column{position}")
        copies = (f"{name} ({copy})" for copy in itertools.count(2))
        names[next(n for n in itertools.chain([name], copies) if n not in names)] = None
    return list(names)


def _told_apart(header: Row, others: Sequence[Row]) -> list[str]:
    """A name that is missing or repeated takes in what the other header rows say of its column."""
    names = list(header)
    counts = Counter(header)
    for row in others:
        words = defaultdict(set)
        for name, cell in zip(header, row, strict=False):
            words[name].add(cell)
        for at, (name, cell) in enumerate(zip(header, row, strict=False)):
            if not name or (counts[name] > 1 and len(words[name]) > 1):
                names[at] = f"{names[at]} {cell}".strip()
    return names


@dataclass(frozen=True)
class Layout:
    """What stands above a table's rows. Empty rows do not count."""

    titles: int
    header: Row  # It is empty if there is none.
    further: Sequence[Row]  # rows of units, or of more names
    names: list[str]

    @property
    def top(self) -> int:
        return self.titles + bool(self.header) + len(self.further)


def _names_groups(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row only names groups of columns, such as weather stations, above their own header."""
    is_repetitive = 2 * len(set(row) - {""}) <= _filled(row) <= _filled(below[0])
    return is_repetitive and not _are_values(below[0]).any() and _is_header(below[0], below[1:])


def layout_of(rows: Sequence[Row], expected: Collection[str], has_header: bool | None, known: Known | None) -> Layout:
    titles, has_header = _locate_known(rows, known, has_header) if known else _locate(rows, expected, has_header)
    if not has_header:
        return Layout(titles, [], [], _unique_names([], max(map(len, rows))))
    header, *body = rows[titles:]
    if body and not known and _names_groups(header, body):
        titles += 1
        header = body.pop(0)
    further: list[Row] = []
    while len(further) < _MOST_FURTHER and body and _continues_header(header, body[0], body[1:], known):
        further.append(body.pop(0))
    above = rows[titles - 1] if titles and 2 * _filled(rows[titles - 1]) > len(header) else []
    groups = [cell if name else "" for name, cell in zip(header, above, strict=False)]
    start = [""] * _lacks_first_name(header, body)
    width = len(start) + len(header)
    names = _unique_names([*start, *_told_apart(header, [groups, *further])], width)
    plain = _unique_names([*start, *header], width)
    if known and len(set(plain) & set(known.names)) > len(set(names) & set(known.names)):
        names = plain  # The model was trained with no further rows, or before names took them in.
    return Layout(titles, header, further, names)


def footer_of(rows: Sequence[Row], predicts: bool) -> tuple[int, str]:
    """How many of these last rows are a footer or follow it, and what it is."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    if len(filled) < 2:
        return 0, ""
    first, *others = rows[filled[-1]]
    if (first == "```" or (_REMARK.fullmatch(first) and not predicts)) and not any(others):
        return len(rows) - filled[-1], f"the last row, {first[:60]!r}"
    usual = [at for at, column in enumerate(zip(*rows, strict=True)) if _filled(column) > len(filled) / 2]
    if predicts or len(usual) < _FEWEST_COLUMNS:
        return 0, ""
    # Half-empty rows with no first cell may stand below the table, and apart from it.
    for count, at in enumerate(filled[:0:-1][:_LONGEST_FOOTER], 1):
        if rows[at][0] or usual[0] or sum(bool(rows[at][column]) for column in usual) > len(usual) / 2:
            break
        if not any(rows[at - 1]):
            return len(rows) - at, f"{count} summary row{'s' * (count > 1)}"
    return 0, ""
