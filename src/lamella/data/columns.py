"""What a column holds. That is decided once, from training rows, and later cells are read accordingly."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lamella.data.date_cells import read_dates
from lamella.data.date_order import SHORT_DATE, dates_in_order
from lamella.data.number_cells import Numbers, outweighs, read_numbers
from lamella.data.spellings import NO_NUMBER, looked_up, usual_spellings
from lamella.data.table import Cells, Style, Text, as_text, folded, label

MOST_LEVELS = 128
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|(row|record|serial|s|sr|sl)?[\W_]*(no|nr|num|number)\.?|row|index|#|unnamed.*)|.*[a-z]I[dD]"
)
_NUMBERED_NAME = re.compile(r"(?i:.*[\W_](no|nr|num|number)\.?)")  # an account's number, or a number of things
_SAMPLE = 300


class UnreadCellsWarning(UserWarning):
    """Some cells of a column of numbers or dates hold something else, and count as gaps."""


@dataclass
class Column:
    name: str
    kind: str  # "numeric", "date", "category" or "ignored"
    missing: int = 0
    note: str = ""
    unit: str = ""
    convention: str = ""  # the decimal mark, or the order of day and month
    strays: list[str] = field(default_factory=list)  # common words among its numbers or dates
    levels: dict[str, int] = field(default_factory=dict)  # spelling: code, with "" for a gap
    binary: bool = False  # numbers that were all 0 or 1, so that "yes" and "no" can stand for them

    @property
    def level_count(self) -> int:
        return max(self.levels.values(), default=-1) + 1

    def codes(self, cells: Cells) -> NDArray[np.float32]:
        """Each row's level. Rare and unseen values share the code −1. Capitals and leading zeros may differ."""
        text = as_text(cells)
        codes = [-1 if code is None else code for code in looked_up(text.values, self.levels)]
        return text.spread(codes, self.levels.get("", self.levels.get("NA", -1))).astype("f")

    def add_levels(self, cells: Cells, style: Style) -> None:
        """Give a code to each new value that is common enough to learn about, while there is room."""
        text = as_text(cells)
        counts = dict(zip(text.values, text.counts().tolist(), strict=True)) | {"": int((text.codes < 0).sum())}
        for value, code in zip(counts, looked_up(list(counts), self.levels), strict=True):
            if code is not None:  # from an earlier call, in another spelling
                self.levels[value] = code
        usual = {value: value for value in counts} if style.typed else usual_spellings(counts)
        totals: Counter[str] = Counter()
        for value, count in counts.items():
            totals[usual[value]] += count
        least, room = min(1 + len(text) // 50, 3), MOST_LEVELS - self.level_count
        new = [value for value, total in totals.items() if total >= least and value not in self.levels]
        for value in sorted(new, key=lambda value: (-totals[value], folded(value), value))[:room]:
            self.levels[value] = self.level_count
        self.levels |= {value: self.levels[usual[value]] for value in counts if usual[value] in self.levels}

    def values(self, cells: Cells, style: Style, quiet: bool = False) -> NDArray[np.float64]:
        """Numbers, or a date's seconds since 1970, with NaN for a gap."""
        if not isinstance(cells, Text):
            is_date = cells.dtype.kind == "M"
            if is_date != (self.kind == "date") and not np.isnan(cells).all():
                example, form = cells[~np.isnan(cells)][0], "numbers" if is_date else "dates, such as 2024-12-31"
                raise ValueError(
                    f"Column {self.name!r} was {self.kind} in training, and now holds {label(example)}. Give it {form}."
                )
            if self.unit == "%" and style.workbook and 0 < np.fmax.reduce(np.abs(cells), initial=0) <= 1.5:
                raise ValueError(
                    f"Column {self.name!r} was in per cent in training, and a workbook stores 25% as 0.25. "
                    "Save the sheet as CSV, which keeps the signs."
                )
            return (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s") if is_date else cells
        if self.kind == "date":
            values, _ = dates_in_order(self.name, cells.values, style.date_order, self.convention)
        else:
            values = self._numbers(cells, style)
        unread = {v: n for v, n in _strays(cells, ~np.isnan(values)).items() if v not in self.strays}
        if unread and not quiet:
            expected = "dates" if self.kind == "date" else f"numbers in {self.unit}" if self.unit else "plain numbers"
            problem = f"Column {self.name!r} holds {expected}, but {_some(unread)}"
            if sum(unread.values()) > len(cells) / 2:
                raise ValueError(f"{problem}. Convert them, or leave them empty.")
            warnings.warn(f"{problem}. They count as missing.", UnreadCellsWarning, stacklevel=2)
        return cells.spread(values, np.nan)

    def _numbers(self, text: Text, style: Style) -> NDArray[np.float64]:
        cells = text.values
        if self.binary:
            cells = [digit or cell for digit, cell in zip(looked_up(cells, {"1": "1", "0": "0"}), cells, strict=True)]
        numbers = read_numbers(cells)
        mark = _decimal_mark(self.name, text, numbers, style, self.convention)
        return np.where((numbers.units == "") | (numbers.units == self.unit), numbers.values(mark), np.nan)


def _decimal_mark(name: str, text: Text, numbers: Numbers, style: Style, trained: str) -> str:
    if style.decimal_given and style.decimal:
        return style.decimal
    usual = trained if style.decimal == "?" and trained == "," else style.decimal or trained or "."
    (evident, clear), doubtful = (
        numbers.evidence(),
        [text.values[i] for i in np.flatnonzero(numbers.ambiguous).tolist()],
    )
    if evident and (usual in (evident, "?") or outweighs(clear, len(doubtful))):
        return evident
    if not evident and (usual != "?" or not any("," in cell for cell in doubtful)):
        return usual.replace("?", ".")
    raise ValueError(
        f"In column {name!r}, the mark in {doubtful[0]!r} could stand for decimals or for thousands. "
        "Give the decimal mark: --decimal , or --decimal ."
    )


def _strays(text: Text, valid: NDArray[np.bool_]) -> dict[str, int]:
    counts = text.counts()
    found = {text.values[i]: int(counts[i]) for i in np.flatnonzero(~valid & (counts > 0)).tolist()}
    return {value: count for value, count in found.items() if folded(value) not in NO_NUMBER}


def _some(strays: dict[str, int]) -> str:
    total, examples = sum(strays.values()), ", ".join(repr(v[:30]) for v, _ in Counter(strays).most_common(3))
    return f"{total:,} {'cell says' if total == 1 else 'cells say'} {examples}{', …' if len(strays) > 3 else ''}"


def _mostly(text: Text, valid: NDArray[np.bool_]) -> bool:
    """Whether the cells that are not valid are a few stray words, and not the column's real content."""
    good, strays = int(text.counts()[valid].sum()), _strays(text, valid)
    bad = sum(strays.values())
    # "Varies with device" may be common, but "< 1 year" is a value like the others.
    words = len(strays) <= 5 and not any(c.isdecimal() for stray in strays for c in stray)
    return good > 0 and (bad <= 0.05 * good + (good >= 8) or (words and bad < good and valid.sum() > 2 * len(strays)))


def _as_numbers(name: str, text: Text, style: Style) -> Column | None:
    numbers: Numbers = read_numbers(text.values)
    counts, units = text.counts(), Counter[str]()
    for position in np.flatnonzero(numbers.valid & (numbers.units != "")):
        units[numbers.units[position]] += int(counts[position])
    unit = max(units, key=lambda unit: (units[unit], unit), default="")
    if unit.isalpha() and units[unit] < 0.05 * counts[numbers.valid].sum():
        unit = ""  # a stray "3x" does not give the column a unit
    fits = numbers.valid & ((numbers.units == "") | (numbers.units == unit))
    if not _mostly(text, numbers.valid):
        return None
    if counts[numbers.valid & ~fits].sum() > 0.02 * counts[fits].sum() + 1:
        if len(units) > 4 or len(text.values) <= 30:
            return None
        raise ValueError(
            f"Column {name!r} mixes units: {', '.join(sorted(units))}. Convert it to one, leave it out with "
            "--ignore, or make it a category with --categorical (categorical_features in Python)."
        )
    return Column(name, "numeric", unit=unit, convention=_decimal_mark(name, text, numbers, style, ""))


def _as_dates(name: str, text: Text, style: Style) -> Column | None:
    valid = read_dates(text.values).valid
    if SHORT_DATE.match(text.values[0]):
        valid |= read_dates(text.values, year_first=True).valid
    if not _mostly(text, valid):
        return None
    return Column(name, "date", convention=dates_in_order(name, text.values, style.date_order, "")[1])


def _is_code(text: Text, style: Style) -> bool:
    """Digits that were kept as text, such as postcodes."""
    padded = sum(len(value) > 1 and value[0] == "0" for value in text.values) > 0.05 * len(text.values)
    kept = (style.typed and len(text.values) <= MOST_LEVELS) or (padded and min(map(len, text.values)) > 3)
    return kept and all(value.isdecimal() for value in text.values)


def _is_identifier(name: str, values: NDArray[np.float64], style: Style) -> bool:
    values = values[~np.isnan(values)]
    counts_rows = not style.has_header and len(values) >= 30 and 0 <= values[0] <= 1
    named, numbered = _ID_NAME.fullmatch(name), _NUMBERED_NAME.fullmatch(name)
    if len(values) < 10 or not (counts_rows or named or numbered) or (values != np.floor(values)).any():
        return False
    if counts_rows:
        return bool(np.diff(values).min() >= 1 and values[-1] < 2 * len(values))
    return len(np.unique(values)) > 0.9 * len(values) and bool(named or np.ptp(values) < 2 * len(values))


def parsed_column(name: str, cells: Cells, style: Style) -> tuple[Column, NDArray[np.float64]] | None:
    """The column as numbers or dates, and its values, if that is what it holds."""
    if not isinstance(cells, Text):
        column = Column(name, "date" if cells.dtype.kind == "M" else "numeric")
        return column, column.values(cells, style)
    if cells.categorical or not cells.values or _is_code(cells, style):
        return None
    sample = cells[:: max(1, len(cells) // _SAMPLE)].values or cells.values[:_SAMPLE]  # spares reading prose
    for read, understand in ((read_numbers, _as_numbers), (read_dates, _as_dates)):
        likely = read(sample).valid.mean() > 0.2 or (read is read_dates and SHORT_DATE.match(sample[0]))
        if likely and (found := understand(name, cells, style)):
            values = found.values(cells, style, quiet=True)
            valid = np.zeros(len(cells.values) + 1, bool)
            valid[cells.codes] = ~np.isnan(values)
            strays = _strays(cells, valid[:-1])
            found.strays = [value for value, _ in Counter(strays).most_common(20)]
            notes = [f"in {found.unit}"] * bool(found.unit) + [f"{_some(strays)}: missing"] * bool(strays)
            found.note = "; ".join(notes)
            return found, values
    return None


def understand(name: str, cells: Cells, style: Style, categorical: bool = False, partial: bool = False) -> Column:
    """With `partial`, more rows will come, so values that look unique may yet repeat."""
    parsed = None if categorical else parsed_column(name, cells, style)
    if parsed is not None:
        column, values = parsed
        column.missing = int(np.isnan(values).sum())
        column.binary = column.kind == "numeric" and bool(((values == 0) | (values == 1) | np.isnan(values)).all())
        if column.kind == "numeric" and _is_identifier(name, values, style):
            column.kind, column.note = "ignored", "an identifier"
        return column
    text = as_text(cells)
    column = Column(name, "category", missing=int((text.codes < 0).sum()))
    present, distinct = len(text) - column.missing, int((text.counts() > 0).sum())
    if not (categorical or partial or text.categorical) and present >= 20 and distinct > present / 2:
        column.kind, column.note = "ignored", "an identifier, or free text"
        return column
    column.note = f"{distinct:,} value{'s' * (distinct != 1)}"
    return column
