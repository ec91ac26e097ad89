"""What a table's encoder does in Python, as C: from one row's numbers and texts to its parsed values."""

import functools

import numpy as np

from lamella.features import tokens
from lamella.features.columns.column import Column
from lamella.features.columns.ignored import Ignored
from lamella.features.columns.text import FreeText
from lamella.features.encoders.encoder import Encoder
from lamella.features.plain_texts import compositions
from lamella.features.supervised.bag_of_words import BagOfWords, HashedWords
from lamella.features.supervised.group_ranks import GroupRanks
from lamella.features.supervised.keys import GapKey, Key, ValueKey
from lamella.features.supervised.target_statistics import TargetStatistics
from lamella.formats.c import text as c_text
from lamella.formats.c.source import Source
from lamella.table.spellings import GAP_WORDS, with_other_spellings

_SPACE_SHIFT = -(2**31)
_HELPERS_STACK = 2400  # bytes, for a tally of tokens


def cells_of(encoder: Encoder) -> dict[int, str]:
    """For each column's position, where the caller puts its cell."""
    cells: dict[int, str] = {}
    for takes in ("number", "text"):
        positions = [at for at, c in enumerate(encoder.columns) if c.takes == takes and not isinstance(c, Ignored)]
        cells |= {position: f"{takes}s[{number}]" for number, position in enumerate(positions)}
    return cells


class RowParser:
    def __init__(self, source: Source, encoder: Encoder) -> None:
        self._source = source
        self._encoder = encoder
        self._cells = cells_of(encoder)
        self._tidies = any(isinstance(column, FreeText) and column.tidies for column in encoder.columns)

    def statements(self) -> list[str]:
        """They fill an array for each of the encoder's parsed names."""
        lines = []
        for group in self._encoder.groups:
            for number, (position, column) in enumerate(zip(group.positions, group.columns, strict=True)):
                value = self._parsed(position, column)
                lines.append(f"{group.kind.kind}[{number}] = {value}; /* {c_text.in_comment(column.name)} */")
        start = 0
        for lookup in self._encoder.lookups:
            cell = self._free_text(lookup.positions[0])
            match lookup:
                case TargetStatistics():
                    lines += self._statistics(lookup, start)
                case GroupRanks():
                    lines += self._group_ranks(lookup, start)
                case BagOfWords():
                    lines.append(f"bag_of_words({cell}, &alphabet, {self._words(lookup)}, lookups + {start});")
                case HashedWords():
                    lines.append(f"hashed_words({cell}, &alphabet, lookups + {start});")
                case _:
                    raise ValueError(f"The lookup {lookup.kind!r} cannot be exported to C.")
            start += len(lookup.owners)
        if any(column.takes == "text" for column in self._encoder.columns):
            self._source.stack_bytes += _HELPERS_STACK
        reads_words = any(isinstance(lookup, BagOfWords | HashedWords) for lookup in self._encoder.lookups)
        return [self._alphabet(), *lines] if reads_words or self._tidies else lines

    def _free_text(self, position: int) -> str:
        return f"unless_gap({self._cells[position]}, {self._gap_words})" if self._tidies else self._cells[position]

    @functools.cached_property
    def _gap_words(self) -> str:
        return self._levels("gap_words", dict.fromkeys(sorted(GAP_WORDS), 0))

    def _parsed(self, position: int, column: Column) -> str:
        cell = self._cells[position]
        spellings = column.spellings()
        if spellings is not None:  # The spellings of training come first, and so are found soonest.
            levels = self._levels(f"levels_{position}", spellings | with_other_spellings(spellings))
            return f"category_code({cell}, {levels})"
        if column.takes == "number":
            return cell
        return f"character_count({self._free_text(position)}, &alphabet)" if self._tidies else f"byte_count({cell})"

    def _levels(self, name: str, codes: dict[str, int]) -> str:
        rows = [(c_text.string(text), str(code)) for text, code in codes.items() if "\0" not in text]
        return self._source.records(name, "Level", rows)

    def _key(self, key: Key) -> str:
        cell = self._cells[key.position]
        if isinstance(key, GapKey):
            return f"isnan({cell}) != 0"
        if not isinstance(key, ValueKey):
            return f"range_key({cell} / {float(key.step)} - ({float(key.first)}), {key.count})"
        hashes = self._source.constant(f"value_hashes_{key.position}", key.hashes)
        keys = self._source.constant(f"value_keys_{key.position}", key.numbers)
        return f"value_key({cell}, {hashes}, {keys}, {len(key.hashes)})"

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

    def _group_ranks(self, lookup: GroupRanks, start: int) -> list[str]:
        table = self._source.constant("group_ranks", np.roll(lookup.table, 1, axis=0))  # An unknown value comes first.
        place = f"const int64_t group_{start} = {self._key(lookup.key)} + 1;"
        return [place, f"for (int32_t i = 0; i < 2; i++)\n    lookups[{start} + i] = {table}[group_{start} * 2 + i];"]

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
        pairs = sorted((ord(pair[0]) << 16 | ord(pair[1]), ord(both)) for pair, both in compositions().items())
        joins = [self._source.constant("accents", part) for part in np.array(pairs, np.uint32).T]
        members = [*names, len(starts), *([*joins, len(pairs)] if self._tidies else ["NULL", "NULL", 0])]
        return f"const Alphabet alphabet = {{{', '.join(map(str, members))}}};"
