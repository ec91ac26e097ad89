"""What a table's encoder does in Python, as C: from one row's numbers and texts to its parsed values."""

import functools
import unicodedata

import numpy as np

from lamella.features import tokens
from lamella.features.columns.column import Column
from lamella.features.columns.ignored import Ignored
from lamella.features.encoders.tables import TableEncoder
from lamella.features.supervised.bag_of_words import BagOfWords, HashedWords
from lamella.features.supervised.keys import Key, ValueKey
from lamella.features.supervised.target_statistics import TargetStatistics
from lamella.formats import c_text
from lamella.formats.c_source import Source
from lamella.table.cells import folded
from lamella.table.spellings import by_loose_spelling

_SPACE_SHIFT = -(2**31)
_HELPERS_STACK = 2400  # bytes, for a tally of tokens or a spelling


def cells_of(encoder: TableEncoder) -> dict[int, str]:
    """For each column's position, where the caller puts its cell."""
    cells: dict[int, str] = {}
    for takes in ("number", "text"):
        positions = [at for at, c in enumerate(encoder.columns) if c.takes == takes and not isinstance(c, Ignored)]
        cells |= {position: f"{takes}s[{number}]" for number, position in enumerate(positions)}
    return cells


@functools.cache
def _all_folds() -> dict[str, str]:
    """Each character that `folded` changes, and each letter typed apart from its accent. The longest come first."""
    characters = [chr(code) for code in range(128, tokens.PLANE) if not 0xD800 <= code < 0xE000]
    apart = [unicodedata.normalize("NFD", character) for character in characters if character < "\u2000"]
    folds = {typed: folded(f"x {typed} x")[2:-2] or " " for typed in sorted({*characters, *apart})}
    return {typed: folds[typed] for typed in sorted(folds, key=len, reverse=True) if folds[typed] != typed}


class RowParser:
    def __init__(self, source: Source, encoder: TableEncoder) -> None:
        self._source = source
        self._encoder = encoder
        self._cells = cells_of(encoder)

    def statements(self) -> list[str]:
        """They fill an array for each of the encoder's parsed names."""
        lines = []
        for group in self._encoder.groups:
            for number, (position, column) in enumerate(zip(group.positions, group.columns, strict=True)):
                value = self._parsed(position, column)
                lines.append(f"{group.kind.kind}[{number}] = {value}; /* {c_text.in_comment(column.name)} */")
        start = 0
        for lookup in self._encoder.lookups:
            cell = self._cells[lookup.positions[0]]
            match lookup:
                case TargetStatistics():
                    lines += self._statistics(lookup, start)
                case BagOfWords():
                    lines.append(f"bag_of_words({cell}, &alphabet, {self._words(lookup)}, lookups + {start});")
                case HashedWords():
                    lines.append(f"hashed_words({cell}, &alphabet, lookups + {start});")
                case _:
                    raise ValueError(f"The lookup {lookup.kind!r} cannot be exported to C.")
            start += len(lookup.owners)
        if any(column.takes == "text" for column in self._encoder.columns):
            self._source.stack_bytes += _HELPERS_STACK
        reads_words = not all(isinstance(lookup, TargetStatistics) for lookup in self._encoder.lookups)
        return [self._alphabet(), *lines] if reads_words else lines

    def _parsed(self, position: int, column: Column) -> str:
        cell = self._cells[position]
        spellings = column.spellings()
        if spellings is None:
            return cell if column.takes == "number" else f"text_length({cell})"
        exact = self._levels(f"levels_{position}", spellings)
        loose = self._levels(f"loose_levels_{position}", by_loose_spelling(spellings))
        return f"category_code({cell}, {exact}, {loose}, {self._folds})"

    def _levels(self, name: str, codes: dict[str, int]) -> str:
        rows = [(c_text.string(text), str(code)) for text, code in codes.items() if "\0" not in text]
        return self._source.records(name, "Level", rows)

    @functools.cached_property
    def _folds(self) -> str:
        """Only those that could lead to a known value. Of hashed values, any could."""
        folds = _all_folds()
        if not any(isinstance(lookup, TargetStatistics) for lookup in self._encoder.lookups):
            known = [text for column in self._encoder.columns for text in by_loose_spelling(column.spellings() or {})]
            letters = set(" .".join(["", "", *known]))
            folds = {typed: plain for typed, plain in folds.items() if letters.issuperset(plain)}
        return self._source.records("folds", "Fold", (list(map(c_text.string, pair)) for pair in folds.items()))

    def _key(self, key: Key) -> str:
        cell = self._cells[key.position]
        if not isinstance(key, ValueKey):
            return f"range_key({cell} / {float(key.step)}, {key.first}, {key.count})"
        hashes = self._source.constant(f"value_hashes_{key.position}", key.hashes)
        keys = self._source.constant(f"value_keys_{key.position}", key.numbers)
        return f"value_key({cell}, {hashes}, {keys}, {len(key.hashes)}, {self._folds})"

    def _statistics(self, lookup: TargetStatistics, start: int) -> list[str]:
        used = sorted({key for statistic in lookup.statistics for key in statistic.keys})
        lines = ["", "/* The count and the mean target of each value, or of each combination of values. */"]
        lines += [f"const int64_t key_{key} = {self._key(lookup.keys[key])};" for key in used]
        lines.append("int32_t place;")
        for statistic in lookup.statistics:
            code = f"key_{statistic.keys[0]}"
            for key in statistic.keys[1:]:
                code = f"combined({code}, key_{key}, {lookup.counts[key]})"
            codes = self._source.constant("codes", statistic.codes)
            width = statistic.table.shape[1]
            value = f"{self._source.constant('statistics', statistic.table)}[place * {width} + i]"
            if silent := [f"key_{key} == 0" for key in statistic.keys if not lookup.keys[key].had_gaps]:
                value = f"{' || '.join(silent)} ? 0 : {value}"
            lines.append(f"place = place_of_code({code}, {codes}, {len(statistic.codes)});")
            lines.append(f"for (int32_t i = 0; i < {width}; i++)\n    lookups[{start} + i] = {value};")
            start += width
        return lines

    def _words(self, bag: BagOfWords) -> str:
        arrays = {"tokens": bag.hashes, "idf": bag.idf, "token_vectors": bag.vectors}
        known, idf, vectors = (self._source.constant(f"{name}_{bag.position}", part) for name, part in arrays.items())
        return f"{int(bag.pieces)}, {known}, {len(bag.hashes)}, {idf}, {vectors}, {bag.vectors.shape[1]}"

    def _alphabet(self) -> str:
        """The table of characters, as runs that are shifted alike."""
        table = np.append(tokens.character_table(), tokens.PLANE | tokens.ALONE).astype(np.int64)
        shifts = np.where(table == tokens.SPACE, _SPACE_SHIFT, table - np.arange(len(table)))
        starts = np.flatnonzero(np.diff(shifts, prepend=0.5))
        constants = {"SPACE": tokens.SPACE, "ALONE": tokens.ALONE, "MULTIPLIER": tokens.MULTIPLIER}
        constants |= {"SHORTEST_PIECE": min(tokens.PIECES), "LONGEST_PIECE": max(tokens.PIECES)}
        self._source.macros |= {name: f"{value}u" for name, value in constants.items()}
        names = [self._source.constant("alphabet", part.astype(np.int32)) for part in (starts, shifts[starts])]
        return f"const Alphabet alphabet = {{{', '.join(names)}, {len(starts)}}};"
