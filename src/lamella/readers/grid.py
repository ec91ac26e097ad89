"""Where the table starts among a file's first rows, and whether it has a header."""

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from lamella.table.cells import folded
from lamella.table.dates import read_dates
from lamella.table.durations import read_durations
from lamella.table.names import name_key
from lamella.table.numbers import read_numbers
from lamella.table.spellings import GAP_WORDS, NO_NUMBER, fingerprint

Row = Sequence[str]

_MOST_TITLES = 30
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°²³$€£¥].*|[^\W\d_]{1,2}\d?|(?i:eur|usd|gbp|kwh|ppm|mph|rpm|min|sec|count|days?|years?)"
)


@dataclass(frozen=True)
class Known:
    """What a model knows of the file that it was trained on. With it, a new file's layout needs little guessing."""

    names: Sequence[str]
    levels: Collection[str] = ()  # Its categories' values, folded. A row that holds one is no header and no title.
    second_header: Collection[int] = ()  # Fingerprints of the cells in a row of units or a second header row.
    decimal: str | None = None
    target: str | None = None  # It is among the names.
    first_index: int | None = None  # For LIBSVM, the index of the first column.


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _are_values(cells: Row) -> np.typing.NDArray[np.bool_]:
    return read_numbers(cells).valid | read_dates(cells).valid | ~np.isnan(read_durations(cells))


def _is_header(row: Row, body: Sequence[Row]) -> bool:
    """Each column votes: is the first cell like those below it?"""
    numbering = [int(cell) for cell in row if cell.isdecimal()]
    in_sequence = len(numbering) > 2 and set(np.diff(numbering)) == {1}  # such as 2021, 2022, 2023
    votes = 0
    if body.count(row) < len(body) / 20:  # joined files repeat their header
        body = [other for other in body if other != row]
    for cell, *below in itertools.islice(itertools.zip_longest(row, *body[:100], fillvalue=""), 300):
        below = [other for other in below if folded(other) not in GAP_WORDS]
        if folded(cell) in GAP_WORDS or (in_sequence and cell.isdecimal() and cell not in below):
            continue
        is_value = _are_values([cell])[0]
        if cell in below or (is_value and not below):
            votes -= 1
        elif below and _are_values(below).mean() > 0.5:
            votes += -1 if is_value else 1
        elif len(set(below)) < len(below) / 10:
            votes += 1
    return votes > 0 or (votes == 0 and not (_are_values(row).any() and not in_sequence))


def locate(rows: Sequence[Row], names: Collection[str], header: bool | None) -> tuple[int, bool]:
    """How many of these non-empty rows are titles, and whether the next is a header.

    `names` are expected in a header, and `header` settles the question if it is not None.
    """
    wanted = {name_key(name) for name in names if not name.isdecimal()}
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    used = sum(_filled(column) > len(rows) / 5 for column in columns)
    top = rows[:_MOST_TITLES]
    full = [i for i, row in enumerate(top) if _filled(row) >= max(min(used, 2), min(used - 1, 0.8 * used))]
    if header is not False:
        matches = [len(wanted & set(map(name_key, top[i]))) for i in full[:5]]
        if any(matches):
            return full[matches.index(max(matches))], True
        widest = [i for i in full[:3] if _filled(top[i]) + (not top[i][0]) >= used]  # an index has no name
        for start in dict.fromkeys(widest[:1] + full[:1]):
            only_titles_above = all(not _are_values(row[:1]).any() or _filled(row) == 1 for row in top[:start])
            if header or (only_titles_above and _is_header(top[start], rows[start + 1 :])):
                return start, True
    titles = itertools.takewhile(lambda row: used > 2 and _filled(row) == 1 and not _are_values(row).any(), top)
    return len(list(titles)), False


def locate_known(rows: Sequence[Row], known: Known, header: bool | None) -> tuple[int, bool]:
    """As `locate`, for rows to predict. No line that could be a row is taken for anything else."""
    wanted = set(map(name_key, known.names))
    numbered = {name for name in wanted if name.isdecimal()}

    def names_found(row: Row) -> int:
        found = wanted & set(map(name_key, row))
        return len(found) if numbered <= found else len(found - numbered)

    matches = [names_found(row) for row in rows[:_MOST_TITLES]]
    if header is not False and max(matches) >= min(2, len(wanted)):
        return matches.index(max(matches)), True
    titles, has_header = locate(rows, known.names if header else (), header)
    for number, row in enumerate(rows[: titles + has_header]):
        cells = [folded(cell) for cell in row if cell]
        is_a_row = any(cell in known.levels for cell in cells) or len(set(cells)) < len(cells)
        if is_a_row and not header and not matches[number]:
            return number, False
    return titles, has_header


def lacks_first_name(header: Row, body: Sequence[Row]) -> bool:
    """R writes a name for each row, and no name for that column."""
    one_longer = bool(body) and all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return one_longer and len({row[0] for row in body}) == len(body)


def _is_second_header(row: Row, body: Sequence[Row]) -> bool:
    """Whether the row below a header has words, such as "kg" or "City (L/100 km)", above the columns of values."""
    above = []
    novel = 0
    for cell, *below in itertools.islice(itertools.zip_longest(row, *body[:100], fillvalue=""), 300):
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
    for name, cell, *below in itertools.islice(itertools.zip_longest(header, row, *body[:100], fillvalue=""), 300):
        if cell and cell in below:
            return False
        if not name or header.count(name) > 1:
            subtitles.append(cell)
        has_new_word |= bool(cell) and not _are_values([cell])[0] and len(set(below)) < len(below) / 5
    years = [int(cell) for cell in row if re.fullmatch(r"(19|20)\d\d", cell)]
    are_years = len(years) > 1 and set(np.diff(years)) == {1}
    return len(subtitles) > 1 and all(map(str.isdecimal, subtitles)) and (has_new_word or are_years)


def continues_header(header: Row, row: Row, body: Sequence[Row], known: Known | None) -> bool:
    """Whether a row below the header holds units or more names, and is no row of the table."""
    if known is not None:
        return _is_known_second_header(row, body, known)
    return _is_second_header(row, body) or _tells_columns_apart(header, row, body)


def column_names(header: Row, width: int) -> list[str]:
    """A name for every column, and none twice."""
    names: dict[str, None] = {}
    for position, cell in itertools.zip_longest(range(1, width + 1), header[:width], fillvalue=""):
        name = " ".join(cell.split()) or (f"unnamed{position}" if header else f"column{position}")
        copies = (f"{name} ({copy})" for copy in itertools.count(2))
        names[next(n for n in itertools.chain([name], copies) if n not in names)] = None
    return list(names)
