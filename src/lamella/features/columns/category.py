"""A column of categories. It parses to a code for each common value, and to −1 for any other."""

import difflib
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from lamella import ops, schema
from lamella.features.columns.column import Column, Source, Tally
from lamella.features.columns.identifiers import MANY_LEVELS, MOST_LEVELS, is_mostly_unique
from lamella.hints import Floats, Selection
from lamella.ops import Array
from lamella.table.cells import Cells, Text, as_text, folded
from lamella.table.spellings import fingerprint, in_usual_spellings, is_gap_word, looked_up, usual_spellings
from lamella.table.table import Style

_MOST_CANDIDATES = 1024
_MOST_COMPARED = 20  # unseen values
_JUMP = 0.25  # in the share of the rows that have no code
_ALIKE = 0.8  # Texts as alike as this differ by a slip.


def _is_mistyped(value: str, known: Iterable[str]) -> bool:
    """Codes that differ in their digits are different codes."""
    close = difflib.get_close_matches(value, known, 1, _ALIKE)
    return bool(close) and re.findall(r"\d+", value) == re.findall(r"\d+", close[0])


@dataclass
class Category(Column):
    kind = "category"
    gives = "codes"
    takes = "text"
    STORED: ClassVar = Column.STORED | {
        "levels": schema.mapping(schema.TEXT, schema.WHOLE),
        "distinct": schema.WHOLE,
        "rare_share": schema.NUMBER,
        "candidates": schema.mapping(schema.WHOLE, schema.WHOLE),
    }

    levels: dict[str, int] = field(default_factory=dict)  # The code of each spelling, with "" for a gap.
    distinct: int = 0  # how many values it had at first
    rare_share: float = 0.0  # This share of the training rows had no code.
    candidates: dict[int, int] = field(default_factory=dict)  # For partial_fit, the batch that had each rare value.

    def __post_init__(self) -> None:
        if any(not 0 <= code < MOST_LEVELS for code in self.levels.values()):
            raise ValueError("a category's code is out of range")

    @classmethod
    def infer(cls, source: Source) -> Column | None:
        text = as_text(source.cells)
        if not (source.categorical or source.partial or text.categorical) and is_mostly_unique(source.name, text):
            return None
        distinct = int(((text if source.style.typed else in_usual_spellings(text)).counts() > 0).sum())
        return cls(
            source.name, int((text.codes < 0).sum()), f"{distinct:,} value{'s' * (distinct != 1)}", distinct=distinct
        )

    @property
    def width(self) -> int:
        return 1 if self.levels else 0

    def learn(self, source: Source, rows: Selection) -> None:
        """Give a code to each new value that is common enough to learn about, while there is room."""
        whole = as_text(source.cells)
        text = whole[rows]
        counts = dict(zip(text.values, text.counts().tolist(), strict=True)) | {"": int((text.codes < 0).sum())}
        known = dict(zip(counts, looked_up(list(counts), self.levels), strict=True))  # from an earlier call
        usual = {value: value for value in counts} if source.style.typed else usual_spellings(counts)
        totals: Counter[str] = Counter()
        for value, count in counts.items():
            totals[usual[value]] += count if known[value] is None else 0
        least = 2 if len(text) < 100 else 3  # A value that only one row holds is never stored.
        if source.has_statistics and len(totals) > MANY_LEVELS:  # They stand for all but its commonest values.
            least = max(least, len(text) // (30 if len(totals) > MOST_LEVELS else 200))
        new = {value for value, total in totals.items() if total >= least}
        if source.partial:
            new |= self._seen_in_another_batch([value for value in totals if 0 < totals[value] < least], counts)
        room = MOST_LEVELS - self.level_count
        for value in sorted(new, key=lambda value: (-totals[value], folded(value), value))[:room]:
            self.levels[value] = self.level_count
        for value in (value for value, count in counts.items() if count > 1):  # other spellings
            if (code := self.levels.get(usual[value], known[value])) is not None:
                self.levels[value] = code
        words = [code for value, code in self.levels.items() if is_gap_word(value) or value == "None"]
        if words and not counts[""]:  # A file, or pandas, would give a gap for this word.
            self.levels.setdefault("", words[0])
        uncoded = self.parse(whole, source.style) < 0
        self.rare_share = float(uncoded.mean())
        self.remember(whole[uncoded].values)  # Those of held-out rows are no news later on, either.

    @property
    def is_looked_up(self) -> bool:
        return self.distinct > MOST_LEVELS

    def unlearned(self) -> Self:
        return replace(self, levels={})

    def _seen_in_another_batch(self, values: list[str], counts: dict[str, int]) -> set[str]:
        batch = zlib.crc32(repr(sorted(counts.items())).encode())  # The same batch comes again in each epoch.
        again = {value for value in values if self.candidates.setdefault(fingerprint(value, 32), batch) != batch}
        self.candidates = dict(list(self.candidates.items())[-_MOST_CANDIDATES:])
        return again

    def parse(self, cells: Cells, style: Style, quiet: bool = False) -> Floats:
        """Letter case, spacing and leading zeros may differ from those in training."""
        text: Text = as_text(cells)
        codes = [-1.0 if code is None else code for code in looked_up(text.values, self.levels)]
        return text.spread(codes, np.nan)

    def parse_plain(self, value: object) -> float | None:
        if type(value) is str and value:
            return self.levels.get(value)
        if value is None or (type(value) is float and math.isnan(value)):
            return math.nan
        return self.levels.get(str(value)) if type(value) is int else None

    @classmethod
    def features(cls, columns: Sequence[Self], parsed: Array) -> Array:
        """A gap is a value like any other. Where "NA" is a level and a gap is not, a gap is taken for that."""
        gap_codes = np.array([column.levels.get("", column.levels.get("NA", -1)) for column in columns], np.float64)
        return ops.where(ops.equal(parsed, parsed), parsed, gap_codes)  # NaN differs from itself.

    @property
    def usual_range(self) -> tuple[float, float]:
        return 0, np.inf

    def complaint(self, tally: Tally) -> str | None:
        """A new value is no mistake, unless it looks like a known one mistyped, or far more rows have one than did."""
        unseen = {value: count for value, count in tally.texts.items() if not self.remembers(value)}
        known = {folded(level): level for level in self.levels if level}
        commonest = sorted(unseen, key=lambda value: -unseen[value])[:_MOST_COMPARED]
        mistyped = [value for value in commonest if self.rare is not None and _is_mistyped(folded(value)[:100], known)]
        are_many = tally.unusual / tally.rows >= self.rare_share + _JUMP and (self.rare is not None or tally.rows >= 20)
        if not (mistyped or (unseen and are_many)):
            return super().complaint(tally)
        value = (mistyped or commonest)[0]
        close = difflib.get_close_matches(folded(value)[:100], known, 1, cutoff=0)
        nearest = f" (the nearest known value is {known[close[0]][:40]!r})" if close else ""
        others = ", and others," if len(unseen) > 1 else ""
        rows = f"{sum(unseen.values()):,} of {tally.rows:,} rows"
        return f"has the unseen value {value[:40]!r}{nearest}{others} in {rows}"

    def spellings(self) -> dict[str, int]:
        return self.levels
