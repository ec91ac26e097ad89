"""Where the table starts among a file's first rows, and whether it has a header."""

import itertools
import re
from collections.abc import Collection, Sequence

import numpy as np

from lamella.data.date_cells import read_dates
from lamella.data.number_cells import read_numbers
from lamella.data.spellings import GAP_WORDS, NO_NUMBER
from lamella.data.table import folded

Row = Sequence[str]

_MOST_TITLES = 30


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _are_values(cells: Row) -> np.typing.NDArray[np.bool_]:
    return read_numbers(cells).valid | read_dates(cells).valid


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
    wanted = {folded(name) for name in names if not name.isdecimal()}
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    used = sum(_filled(column) > len(rows) / 5 for column in columns)
    top = rows[:_MOST_TITLES]
    full = [i for i, row in enumerate(top) if _filled(row) >= max(min(used, 2), min(used - 1, 0.8 * used))]
    if header is not False:
        matches = [len(wanted & set(map(folded, top[i]))) for i in full[:5]]
        if any(matches):
            return full[matches.index(max(matches))], True
        widest = [i for i in full[:3] if _filled(top[i]) + (not top[i][0]) >= used]  # an index has no name
        for start in dict.fromkeys(widest[:1] + full[:1]):
            only_titles_above = all(not _are_values(row[:1]).any() or _filled(row) == 1 for row in top[:start])
            if header or (only_titles_above and _is_header(top[start], rows[start + 1 :])):
                return start, True
    titles = itertools.takewhile(lambda row: used > 2 and _filled(row) == 1 and not _are_values(row).any(), top)
    return len(list(titles)), False


def gives_units(row: Row, body: Sequence[Row]) -> bool:
    """Whether the row below a header has words, such as "kg", above every column of numbers or dates."""
    columns = itertools.islice(itertools.zip_longest(row, *body[:30], fillvalue=""), 300)
    above = [cell for cell, *below in columns if len(below) > 2 and _are_values(below).mean() > 0.7]
    words = [cell for cell in above if folded(cell) not in NO_NUMBER]
    numbered = any(re.search(r"(?<![^\W\d_])\d", cell) for cell in above)  # "<5" is a value, but "m2" a unit
    nothing_else = len(words) == sum(folded(cell) not in NO_NUMBER for cell in row) and len(above) > 1
    return len(words) > (0 if nothing_else else max(1, len(above) / 3)) and not numbered


def column_names(header: Row, width: int) -> list[str]:
    """A name for every column, and none twice."""
    names: dict[str, None] = {}
    for position, cell in itertools.zip_longest(range(1, width + 1), header[:width], fillvalue=""):
        name = " ".join(cell.split()) or (f"unnamed{position}" if header else f"column{position}")
        copies = (f"{name} ({copy})" for copy in itertools.count(2))
        names[next(n for n in itertools.chain([name], copies) if n not in names)] = None
    return list(names)
