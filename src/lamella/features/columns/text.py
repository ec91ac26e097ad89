"""A column of free text. It parses to each text's length, and `bag_of_words.py` gives the network what it says."""

import math
import re
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lamella import schema
from lamella.features.columns.column import Column, Source
from lamella.features.columns.identifiers import names_a_person_or_file
from lamella.features.plain_texts import plain_texts
from lamella.features.tokens import word_counts
from lamella.hints import Floats
from lamella.table.cells import Cells, Text
from lamella.table.table import Style

_SAMPLE = 1000  # texts
_FEWEST_TEXTS = 20
_PROSE = 8  # Texts of this many words are free text, even where many rows repeat one.
_SPACED_WORD = re.compile(r"(?<!\S)\W*[^\W\d_]{2,}\W*(?!\S)")


def words_in(text: Text) -> float:
    """The mean number of words in its texts, or 0 if they are codes, whose parts never come again."""
    sample = [value[:1000] for value in text.values[:: max(1, len(text.values) // _SAMPLE)]]
    if len(sample) < _FEWEST_TEXTS:
        return 0.0
    count, shared = word_counts(sample)
    # An address on the web, or a code such as "AB-1234-C", has parts but no spaces.
    has_words = [(" " in value and bool(_SPACED_WORD.search(value))) or not value.isascii() for value in sample]
    return count if shared > 0.2 and np.mean(has_words) > 0.4 else 0.0


@dataclass
class FreeText(Column):
    kind = "text"
    takes = "text"
    STORED: ClassVar = Column.STORED | {"tidies": schema.FLAG}

    tidies: bool = True  # as for `plain_texts`. Its length is then in characters, and otherwise in bytes.

    @classmethod
    def infer(cls, source: Source) -> Column | None:
        text = source.cells
        if not source.text and (source.categorical or not isinstance(text, Text) or text.categorical):
            return None
        text = plain_texts(text, tidies=True)
        present = int((text.codes >= 0).sum())
        words = words_in(text)
        is_varied = len(text.values) > present / 2 or (words >= _PROSE and len(text.values) > max(present / 20, 200))
        is_a_name = words < 3 and names_a_person_or_file(source.name)
        if source.text or (words >= (3 if source.partial else 1.5) and is_varied and not is_a_name):
            return cls(source.name, len(text) - present, f"about {words:.0f} words" if words else "")
        return None

    @property
    def is_looked_up(self) -> bool:
        return True

    def parse(self, cells: Cells, style: Style, quiet: bool = False) -> Floats:
        text = plain_texts(cells, self.tidies)
        lengths = [len(value if self.tidies else value.encode(errors="replace")) for value in text.values]
        return text.spread(np.array(lengths, np.float64), np.nan)

    def parse_plain(self, value: object) -> float | None:
        if type(value) is str:
            return self.parse(Text.of([value]), Style()).item()
        return math.nan if value is None else None
