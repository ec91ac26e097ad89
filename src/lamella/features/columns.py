"""What a column holds. That is decided once, from training rows, and later cells are read accordingly."""

import re
import warnings
import zlib
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from lamella.features import units
from lamella.features.blurring import Extent
from lamella.table import zones
from lamella.table.cells import LARGEST_EXACT, Cells, Durations, Floats, Text, Times, as_text, folded, label
from lamella.table.date_order import SHORT_DATE, dates_in_order
from lamella.table.dates import read_dates
from lamella.table.durations import SECONDS_IN, read_durations
from lamella.table.numbers import Numbers, is_currency, outweighs, read_numbers
from lamella.table.spellings import NO_NUMBER, fingerprint, looked_up, loosely, usual_spellings
from lamella.table.table import Style

MOST_LEVELS = 128
DURATION = "(duration)"  # It is the unit of a column of durations, whose values are seconds.
_MOST_RARE, _MOST_CANDIDATES = 256, 1024
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|(row|record|serial|s|sr|sl)?[\W_]*(no|nr|num|number)\.?|row|index|#|unnamed.*)|.*[a-z]I[dD]"
)
_NUMBERED_NAME = re.compile(r"(?i:.*[\W_](no|nr|num|number)\.?)")  # an account's number, or a number of things
_DAYS_AND_CLOCK = re.compile(r"-?\d+ days?,? \+?[\d:.]+")
_FILE_NAME = re.compile(r"(?i:(.*[\W_])?file[\W_]*(name|path)?)")
_SAMPLE = 300


class UnreadCellsWarning(UserWarning):
    """Some cells of a column of numbers or dates hold something else, and count as gaps."""


class TimeZoneWarning(UserWarning):
    """Times have a zone where those in training had none."""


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
    extent: Extent | None = None
    per_cent: float = 1.0  # With the unit "%", what a cell is divided by: 100 if it came from a workbook.
    zone: str | None = None  # "" for times with none. With None, a time with none is taken to be in UTC.
    rare: list[int] | None = field(default_factory=list)  # Fingerprints of its other texts; None if too many.
    rare_share: float = 0.0  # The share of the rows that hold those.
    candidates: dict[int, int] = field(default_factory=dict)  # For partial_fit: the batch that had each rare value.

    @property
    def level_count(self) -> int:
        return max(self.levels.values(), default=-1) + 1

    def codes(self, cells: Cells) -> NDArray[np.float32]:
        """Each row's level. Rare and unseen values share the code −1. Capitals and leading zeros may differ."""
        text = as_text(cells)
        codes = [-1 if code is None else code for code in looked_up(text.values, self.levels)]
        return text.spread(codes, self.levels.get("", self.levels.get("NA", -1))).astype("f")

    def add_levels(self, cells: Cells, style: Style, partial: bool = False) -> None:
        """Give a code to each new value that is common enough to learn about, while there is room."""
        text = as_text(cells)
        counts = dict(zip(text.values, text.counts().tolist(), strict=True)) | {"": int((text.codes < 0).sum())}
        known = dict(zip(counts, looked_up(list(counts), self.levels), strict=True))  # from an earlier call
        usual = {value: value for value in counts} if style.typed else usual_spellings(counts)
        totals: Counter[str] = Counter()
        for value, count in counts.items():
            totals[usual[value]] += count if known[value] is None else 0
        least = 2 if len(text) < 100 else 3  # A value that only one row holds is never stored.
        new = {value for value, total in totals.items() if total >= least}
        if partial:
            new |= self._seen_in_another_batch([value for value in totals if 0 < totals[value] < least], counts)
        room = MOST_LEVELS - self.level_count
        for value in sorted(new, key=lambda value: (-totals[value], folded(value), value))[:room]:
            self.levels[value] = self.level_count
        for value in (value for value, count in counts.items() if count > 1):  # other spellings
            if (code := self.levels.get(usual[value], known[value])) is not None:
                self.levels[value] = code
        self.rare_share = float((self.codes(text) < 0).mean())
        self.remember_rare(text)

    def remember_rare(self, cells: Cells) -> None:
        text = as_text(cells)
        self.remember(list(text[self.codes(text) < 0].values))

    def _seen_in_another_batch(self, values: list[str], counts: dict[str, int]) -> set[str]:
        batch = zlib.crc32(repr(sorted(counts.items())).encode())  # The same batch comes again in each epoch.
        again = {value for value in values if self.candidates.setdefault(fingerprint(value, 32), batch) != batch}
        self.candidates = dict(list(self.candidates.items())[-_MOST_CANDIDATES:])
        return again

    def remember(self, values: list[str]) -> None:
        """Note that training had these values, without storing them."""
        if self.rare is not None and len(values) <= _MOST_RARE:
            self.rare = sorted({*self.rare, *(fingerprint(loosely(value)) for value in values)})
        if len(values) > _MOST_RARE or len(self.rare or ()) > _MOST_RARE:
            self.rare = None

    def remembers(self, value: str) -> bool:
        return self.rare is not None and fingerprint(loosely(value)) in self.rare

    def values(self, cells: Cells, style: Style, quiet: bool = False) -> Floats:
        """Numbers, or a date's seconds since 1970, with NaN for a gap."""
        if not isinstance(cells, Text):
            return self._typed_dates(cells, quiet) if self.kind == "date" else self._typed_numbers(cells, quiet)
        if cells.ordinals is not None and self.kind == "numeric":
            return cells.ordinals
        values = self._dates(cells, style, quiet) if self.kind == "date" else self._numbers(cells, style, quiet)
        strays = _strays(cells, ~np.isnan(values))
        unread = {v: n for v, n in strays.items() if v not in self.strays and not self.remembers(v)}
        if unread and not quiet:
            problem = f"Column {self.name!r} holds {self._expected}, but {_some(unread)}"
            if sum(unread.values()) > len(cells) / 2:
                raise ValueError(f"{problem}. Convert them, or leave them empty.")
            warnings.warn(f"{problem}. They count as missing.", UnreadCellsWarning, stacklevel=2)
        return cells.spread(values, np.nan)

    @property
    def _expected(self) -> str:
        if self.kind == "date":
            return "dates"
        return {"": "plain numbers", DURATION: "durations"}.get(self.unit, f"numbers in {self.unit}")

    def _wrong_kind(self, example: str, wanted: str) -> ValueError:
        return ValueError(
            f"Column {self.name!r} was {self.kind} in training, and now holds {example}. Give it {wanted}."
        )

    def _typed_numbers(self, cells: NDArray[np.float64] | Times | Durations, quiet: bool) -> Floats:
        if isinstance(cells, Durations):
            if not self.unit:
                return units.seconds_or_ticks(cells, self.extent)
            if self.unit != DURATION and self.unit not in SECONDS_IN:
                raise self._wrong_kind("durations", self._expected)
            return cells.seconds / SECONDS_IN.get(self.unit, 1.0)
        if isinstance(cells, Times):
            if not (units.held_serials(self.extent) or np.isnan(cells.clock).all()):
                raise self._wrong_kind(as_text(cells).values[0], "numbers")
            return units.to_serials(cells.clock)
        if self.unit == "%" and self.per_cent == 1 and not quiet:
            units.require_per_cent(self.name, cells, self.extent)
        return cells

    def _typed_dates(self, cells: NDArray[np.float64] | Times | Durations, quiet: bool) -> Floats:
        if isinstance(cells, Times):
            return self._instants(cells, quiet)
        numbers = cells.seconds / units.DAY if isinstance(cells, Durations) else cells
        clock = units.from_serials(numbers, self.extent)
        if isinstance(cells, Durations) and self.extent is not None and self.extent.high < 2 * units.DAY:
            return cells.seconds  # Training had "01:30:00", which reads as a time of day.
        if (unlikely := np.isnan(clock) & ~np.isnan(numbers)).any():
            raise self._wrong_kind(label(numbers[unlikely][0]), "dates, such as 2024-12-31")
        return self._instants(Times(clock, np.full(len(clock), np.nan)), quiet)

    def _instants(self, times: Times, quiet: bool) -> Floats:
        """Seconds in UTC. A time with no zone is read in the training zone."""
        offsets, unzoned = times.offsets.copy(), np.isnan(times.offsets) & ~np.isnan(times.clock)
        if self.zone == "":
            if np.nan_to_num(offsets).any() and not quiet:
                message = f"Column {self.name!r} had no time zone in training, so its clock times are used as they are."
                warnings.warn(message, TimeZoneWarning, stacklevel=2)
            return times.clock
        if self.zone == zones.SEVERAL and unzoned.any() and not quiet:
            raise ValueError(f"Column {self.name!r} had several time zones in training. Give each time its zone.")
        if self.zone not in (None, zones.SEVERAL) and unzoned.any():
            offsets[unzoned] = zones.offsets_of_clock(times.clock[unzoned], str(self.zone))
        return times.clock - np.nan_to_num(offsets)

    def _dates(self, text: Text, style: Style, quiet: bool) -> Floats:
        times, _ = dates_in_order(self.name, text.values, style.date_order, self.convention)
        if len(others := np.flatnonzero(np.isnan(times.clock))):
            numbers = read_numbers([text.values[i] for i in others.tolist()])
            serials = np.where(numbers.units == "", numbers.values(style.decimal or "."), np.nan)
            times.clock[others] = units.from_serials(serials, self.extent)
        return self._instants(times, quiet)

    def _numbers(self, text: Text, style: Style, quiet: bool) -> Floats:
        cells = text.values
        if self.binary:
            cells = [digit or cell for digit, cell in zip(looked_up(cells, {"1": "1", "0": "0"}), cells, strict=True)]
        numbers = read_numbers(cells)
        values = numbers.values(_decimal_mark(self.name, text, numbers, style, self.convention))
        bare, per_cent = numbers.units == "", numbers.valid & (numbers.units == "%")
        fits = bare | (numbers.units == self.unit)
        if self.unit == "%":
            if self.per_cent == 1 and not (quiet or per_cent.any()):
                units.require_per_cent(self.name, values[bare], self.extent)
            values[per_cent] /= self.per_cent
        elif not self.unit and self.extent is not None:  # A workbook's formats show up in the CSV that it saves.
            if per_cent.any():
                values[per_cent] /= units.per_cent_divisor(self.name, values[per_cent], self.extent, style.workbook)
            currencies = [unit for unit in set(numbers.units.tolist()) if is_currency(unit)]
            fits |= per_cent | (numbers.units == currencies[0] if len(currencies) == 1 else False)
        values[~fits] = np.nan
        others = np.flatnonzero(np.isnan(values))
        if self.unit == DURATION or (self.unit in SECONDS_IN and self.unit != "m"):  # "5 m" is likelier metres.
            values[others] = read_durations([cells[i] for i in others.tolist()]) / SECONDS_IN.get(self.unit, 1.0)
        elif not self.unit and len(others) and all(_DAYS_AND_CLOCK.fullmatch(cells[i]) for i in others.tolist()):
            values[others] = read_durations([cells[i] for i in others.tolist()])  # Training had them as seconds.
        elif len(others) > len(values) / 2 and units.held_serials(self.extent):
            times, _ = dates_in_order(self.name, [cells[i] for i in others.tolist()], style.date_order, "")
            values[others] = units.to_serials(times.clock)
        return values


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
    counts, unit_counts = text.counts(), Counter[str]()
    for position in np.flatnonzero(numbers.valid & (numbers.units != "")):
        unit_counts[numbers.units[position]] += int(counts[position])
    unit = max(unit_counts, key=lambda unit: (unit_counts[unit], unit), default="")
    is_sign = len(unit) == 1 and not unit.isalpha()
    if not (is_sign or is_currency(unit)) and unit_counts[unit] < max(
        0.05 * counts[numbers.valid].sum(), min(len(text), 2)
    ):
        unit = ""  # a stray "3x" does not give the column a unit
    fits = numbers.valid & ((numbers.units == "") | (numbers.units == unit))
    if not _mostly(text, numbers.valid):
        return None
    if counts[numbers.valid & ~fits].sum() > 0.02 * counts[fits].sum() + 1:
        if len(unit_counts) > 4 or len(text.values) <= 30:
            return None
        raise ValueError(
            f"Column {name!r} mixes units: {', '.join(sorted(unit_counts))}. Convert it to one, leave it out with "
            "--ignore, or make it a category with --categorical (categorical_features in Python)."
        )
    column = Column(name, "numeric", unit=unit, convention=_decimal_mark(name, text, numbers, style, ""))
    column.per_cent = 100.0 if unit == "%" and style.workbook else 1.0
    return column


def _as_durations(name: str, text: Text, style: Style) -> Column | None:
    """Only where they are neither numbers in one unit, such as "90 min", nor times of day."""
    valid, numbers = ~np.isnan(read_durations(text.values)), read_numbers(text.values)
    one_unit = numbers.valid[valid].all() and len(set(numbers.units[valid])) <= 1
    if one_unit or not _mostly(text, valid) or read_dates(text.values).valid[valid].all():
        return None
    return Column(name, "numeric", unit=DURATION)


def _as_dates(name: str, text: Text, style: Style) -> Column | None:
    valid = read_dates(text.values).valid
    if SHORT_DATE.match(text.values[0]):
        valid |= read_dates(text.values, year_first=True).valid
    if not _mostly(text, valid):
        return None
    times, order = dates_in_order(name, text.values, style.date_order, "")
    return Column(name, "date", convention=order, zone=zones.zone_of(times))


def _is_long_code(text: Text) -> bool:
    """Whole numbers too long for a float: a few different ones, or some that a float would merge."""
    if not all(re.fullmatch(r"-?[0-9]{1,99}", value) for value in text.values):
        return False
    numbers = set(map(int, text.values))
    too_long = max(map(abs, numbers)) > LARGEST_EXACT
    return too_long and (len(numbers) <= MOST_LEVELS or len(set(map(float, numbers))) < 0.9 * len(numbers))


def _is_code(text: Text, style: Style) -> bool:
    """Digits that were kept as text, such as postcodes."""
    padded = sum(len(value) > 1 and value[0] == "0" for value in text.values) > 0.05 * len(text.values)
    kept = (style.typed and len(text.values) <= MOST_LEVELS) or (padded and min(map(len, text.values)) > 3)
    return (kept and all(value.isdecimal() for value in text.values)) or _is_long_code(text)


def _is_identifier(name: str, values: NDArray[np.float64], style: Style) -> bool:
    values = values[~np.isnan(values)]
    counts_rows = not style.has_header and len(values) >= 30 and 0 <= values[0] <= 1
    named, numbered = _ID_NAME.fullmatch(name), _NUMBERED_NAME.fullmatch(name)
    if len(values) < 10 or not (counts_rows or named or numbered) or (values != np.floor(values)).any():
        return False
    if counts_rows:
        return bool(np.diff(values).min() >= 1 and values[-1] < 2 * len(values))
    return len(np.unique(values)) > 0.9 * len(values) and bool(named or np.ptp(values) < 2 * len(values))


def _typed_column(name: str, cells: NDArray[np.float64] | Times | Durations) -> Column:
    if isinstance(cells, Times):
        return Column(name, "date", zone=zones.zone_of(cells))
    return Column(name, "numeric", unit=DURATION if isinstance(cells, Durations) else "")


def unread_cells(text: Text, values: Floats) -> dict[str, int]:
    """The texts that gave no value, apart from words for a gap, and how many rows hold each."""
    valid = np.zeros(len(text.values) + 1, bool)
    valid[text.codes] = ~np.isnan(values)
    return _strays(text, valid[:-1])


def _written_column(name: str, text: Text, style: Style) -> Column | None:
    if text.categorical or not text.values or _is_code(text, style):
        return None
    sample = text[:: max(1, len(text) // _SAMPLE)].values or text.values[:_SAMPLE]  # spares reading prose
    if (~np.isnan(read_durations(sample))).mean() > 0.2 and (column := _as_durations(name, text, style)):
        return column
    if read_numbers(sample).valid.mean() > 0.2 and (column := _as_numbers(name, text, style)):
        return column
    return (
        _as_dates(name, text, style) if read_dates(sample).valid.mean() > 0.2 or SHORT_DATE.match(sample[0]) else None
    )


def parsed_column(name: str, cells: Cells, style: Style) -> tuple[Column, Floats] | None:
    """The column as numbers or dates, and its values, if that is what it holds."""
    if isinstance(cells, Text):
        cells = replace(cells, ordinals=None)
    column = _written_column(name, cells, style) if isinstance(cells, Text) else _typed_column(name, cells)
    if column is None:
        return None
    values = column.values(cells, style, quiet=True)
    column.extent = Extent.of(values)
    notes = [{DURATION: "durations"}.get(column.unit, f"in {column.unit}")] if column.unit else []
    if isinstance(cells, Text) and (strays := unread_cells(cells, values)):
        column.strays = [value for value, count in Counter(strays).most_common(20) if count > 1]
        column.remember(list(strays))
        total = sum(strays.values())
        notes.append(f"{total:,} {'cell holds' if total == 1 else 'cells hold'} other text: missing")
    column.note = "; ".join(notes)
    return column, values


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
    is_unique = present >= 20 and distinct > present / 2
    names_files = distinct > MOST_LEVELS and _FILE_NAME.fullmatch(name)
    if not (categorical or partial or text.categorical) and (is_unique or names_files):
        column.kind, column.note = "ignored", "an identifier, or free text"
        return column
    column.note = f"{distinct:,} value{'s' * (distinct != 1)}"
    return column
