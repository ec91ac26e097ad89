"""What the encoders of tables share: parsing and scaling the columns of each kind together."""

import copy
import functools
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from lamella import ops, schema
from lamella.engines import Arrays
from lamella.features.checks.drift import Drift
from lamella.features.columns.category import Category
from lamella.features.columns.column import Column, Source
from lamella.features.columns.kinds import KINDS, infer_columns
from lamella.features.columns.measured import Measured
from lamella.features.encoders.encoder import Encoder, Players
from lamella.features.encoders.layout import lookup_name
from lamella.features.encoders.one_row import RowReader
from lamella.features.scale import COLUMN_SCALE, LARGEST, Scale
from lamella.features.supervised.bag_of_words import BagOfWords, HashedWords
from lamella.features.supervised.group_ranks import GroupRanks
from lamella.features.supervised.lookup import CellsOf, Lookup
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.supervised.proposals import Extras
from lamella.features.supervised.target_statistics import TargetStatistics
from lamella.hints import Floats, Selection
from lamella.ops import Array
from lamella.ops.functions import bounded, take_columns
from lamella.table.frames import Input
from lamella.table.table import Table

FARTHEST = 1e6  # A scaled value stops here before the network sees it, which keeps float32 arithmetic finite.
LARGEST_FLOAT32 = 1e30
MOST_PLAIN_FEATURES = 300
_PARSED_CELLS = 2**20  # A table is parsed this many cells at a time.


@dataclass
class TableEncoder(Encoder):
    """`scaled` gives "numbers", "gaps" (a flag for each number that had gaps in training), "lookups" and "codes".

    Each is in the table's order, and is left out if it would be empty.
    """

    STORED: ClassVar = {
        "columns": schema.sequence(schema.one_of(KINDS)),
        "named": schema.FLAG,
        "numbered": schema.FLAG,
        "scale": COLUMN_SCALE,
        "flagged": schema.sequence(schema.WHOLE),
        "lookups": schema.sequence(schema.one_of([TargetStatistics, BagOfWords, HashedWords, GroupRanks])),
    }
    has_statistics: ClassVar[bool] = False

    columns: list[Column]
    named: bool = field()  # `field` keeps the layout's value from becoming a default.
    numbered: bool = field()
    scale: Scale = field()
    flagged: list[int] = field(default_factory=list)
    lookups: list[Lookup] = field(default_factory=list)

    # Fitting

    @classmethod
    def fit(
        cls, table: Table, columns: list[Column] | None = None, rows: Selection = slice(None), partial: bool = False
    ) -> Self:
        """Every cell has had a say in what kind a column is, but only `rows` have one in its scale and its levels."""
        encoder = cls(columns or infer_columns(table), table.names is not None, table.numbered, Scale.joined([]))
        scales: list[Scale] = []
        for position, column in enumerate(encoder.columns):
            source = Source(
                column.name, table.column(position), table.style, partial=partial, has_statistics=cls.has_statistics
            )
            column.learn(source, rows)
            if column.width and column.gives == "numbers":
                parsed = column.parse(source.cells, table.style, quiet=True)[rows, None]
                _require_usable(parsed, [column])
                for values in column.features([column], parsed).T:
                    present = values[~np.isnan(values)]
                    if 0 < len(present) < len(values):
                        encoder.flagged.append(len(scales))
                    scales.append(encoder._learn_number(len(scales), present, table.shape[1]))
        encoder.scale = Scale.joined(scales)
        encoder._require_inputs(partial, table.shape[0])
        return encoder

    @abstractmethod
    def with_lookups(self, table: Table, outcomes: Outcomes, keyed: Collection[int], extras: Extras) -> Self:
        """The encoder, with what it learns of text, of large categories, and of the `keyed` numbers and dates."""

    @abstractmethod
    def _learn_number(self, number: int, values: Floats, columns: int) -> Scale:
        """The scale of one number, from its training values."""

    def with_new_values(self, X: Input) -> Self:
        return self._having_seen(X, self._open_columns)

    @functools.cached_property
    def _open_columns(self) -> list[int]:
        return [at for at in range(len(self.columns)) if self._takes_new_values(at)]

    def _having_seen(self, X: Input, positions: list[int]) -> Self:
        """With copies of these columns, which have learned from these rows too."""
        if not positions:
            return self
        table, found = self._located(X)
        columns = list(self.columns)
        for position in (position for position in positions if columns[position].name in found):
            columns[position] = column = copy.deepcopy(columns[position])
            column.learn(Source(column.name, table.column(found[column.name]), table.style, partial=True), slice(None))
        return replace(self, columns=columns)

    def _takes_new_values(self, position: int) -> bool:
        """A number keeps its range, so that a change of its unit still brings a warning."""
        return self.columns[position].kind in ("category", "date")

    def _require_inputs(self, partial: bool, rows: int) -> None:
        if not any(column.width for column in self.columns):
            for column in self.columns:  # Later rows will bring levels, or a lookup will stand for them.
                if isinstance(column, Category) and (partial or (self.has_statistics and rows > 100)):
                    column.levels[""] = 0
        if not any(column.width for column in self.columns):
            first = self.columns[0].name
            raise ValueError(f"No column can be learned from: {first!r} and any others are identifiers or empty.")

    # From a table to scaled numbers

    def _cells_beside(self, parsed: Arrays, table: Table) -> CellsOf:
        """As `cells_of`, but a number or a date that is among the `parsed` ones is not parsed again."""
        cells_of = self.cells_of(table)
        values = {
            position: parsed[group.kind.kind][:, number]
            for group in self.groups
            if issubclass(group.kind, Measured)
            for number, position in enumerate(group.positions)
        }
        return lambda position: values[position] if position in values else cells_of(position)

    def _for_lookups(self, cells_of: CellsOf) -> Arrays:
        return {lookup_name(number): lookup.parse(cells_of) for number, lookup in enumerate(self.lookups)}

    def adapted_to(self, sample: Table) -> Self:
        _, found = self._located(sample)
        columns = [
            column.adapted_to(sample.column(found[column.name]), sample.style) if column.width else column
            for column in self.columns
        ]
        return replace(self, columns=columns)

    def parsed_blocks(self, X: Input, rows: int, drift: Drift | None) -> Iterator[Arrays]:
        table, found = self._located(X)
        positions = [[found[column.name] for column in group.columns] for group in self.groups]
        step = rows if table.matrix is not None else rows * max(1, _PARSED_CELLS // (rows * len(self.columns)))
        # Cells settle each other's spelling, so each part of a large table must be read as the whole would be.
        encoder = self.adapted_to(table) if step < table.shape[0] and table.matrix is None else self
        for start in range(0, table.shape[0] or 1, step):
            part = table if step >= table.shape[0] else table.take(slice(start, start + step))
            parsed = {}
            for group, places in zip(encoder.groups, positions, strict=True):
                parsed[group.kind.kind] = values = group.kind.parse_all(
                    group.columns, part, places, quiet=drift is None
                )
                _require_usable(values, group.columns)
            if drift is not None:
                drift.add(self.groups, parsed, part, found)
            if self.lookups:
                parsed |= self._for_lookups(encoder._cells_beside(parsed, part))
            for at in range(0, part.shape[0] or 1, rows):
                yield {kind: values[at : at + rows] for kind, values in parsed.items()}

    @functools.cached_property
    def _row_reader(self) -> RowReader:
        return RowReader(self)

    def parse_plain_row(self, row: Mapping[object, object]) -> Arrays | None:
        return self._row_reader(row) if self.named else None

    def empty(self) -> Arrays:
        parsed = {group.kind.kind: np.empty((0, len(group.columns))) for group in self.groups}
        return parsed | ({"lookups": np.empty((0, len(self.lookup_owners)), np.float32)} if self.lookups else {})

    def typical_row(self) -> Arrays:
        """The centre of each number, and the commonest value of each category."""
        centres = dict(zip(self.number_owners[::-1].tolist(), self.scale.centre[::-1], strict=True))
        row = {name: np.zeros((1, len(owners)), np.int64) for name, owners in self.parsed_owners().items()}
        for group in self.groups:
            row[group.kind.kind] = np.array([[centres.get(at, 0) for at in group.positions]], np.float64)
        return row

    def scattered_rows(self, count: int, rng: np.random.Generator) -> Arrays:
        rows = super().scattered_rows(count, rng)
        for group in self.groups:
            for values, column in zip(rows[group.kind.kind].T, group.columns, strict=True):
                if isinstance(column, Measured) and column.extent:
                    values[:] = rng.uniform(column.extent.low, column.extent.high, count)
                elif column.level_count:
                    values[:] = rng.integers(column.level_count, size=count)
        return rows

    def players(self) -> Players:
        looked_up = {name: at for name, at in self.parsed_owners().items() if name not in self.empty()}
        owners = {
            name: np.searchsorted(self.used_columns, at) for name, at in (looked_up | self.scaled_owners()).items()
        }
        return Players(self.used_columns, np.arange(len(self.used_columns)), owners)

    def renumbered(self, parsed: Arrays, earlier: Self) -> Arrays:
        pairs = {
            lookup_name(number): pair for number, pair in enumerate(zip(self.lookups, earlier.lookups, strict=True))
        }
        return parsed | {
            name: new.renumbered(parsed[name], old) for name, (new, old) in pairs.items() if name in parsed
        }

    def looked_up(self, parsed: Arrays) -> Arrays:
        if not self.lookups:
            return parsed
        features = [lookup.features(parsed[lookup_name(number)]) for number, lookup in enumerate(self.lookups)]
        return parsed | {"lookups": np.concatenate(features, axis=1) if len(features) > 1 else features[0]}

    def features(self, parsed: Mapping[str, Array]) -> dict[str, Array]:
        """The "numbers" before scaling, and the "codes"."""
        parts: dict[str, list[Array]] = {}
        for group in self.groups:
            parts.setdefault(group.kind.gives, []).append(group.kind.features(group.columns, parsed[group.kind.kind]))
        features = {}
        for what, arrays in parts.items():
            joined = ops.concatenate(arrays, axis=1) if len(arrays) > 1 else arrays[0]
            order = self._table_order[what]
            features[what] = joined if order is None else take_columns(joined, order)
        return features

    @functools.cached_property
    def _centre(self) -> Floats:
        return self.scale.without_lone_cells().centre

    def scaled_numbers(self, x: Array) -> dict[str, Array]:
        present = ops.equal(x, x)  # NaN differs from itself.
        z = (ops.where(present, x, self._centre) - self._centre) * self.scale.factor
        numbers = {"numbers": bounded(z, -LARGEST_FLOAT32, LARGEST_FLOAT32)}
        return numbers | ({"gaps": 1 - take_columns(present, np.array(self.flagged))} if self.flagged else {})

    def scaled(self, parsed: Mapping[str, Array]) -> dict[str, Array]:
        features = self.features(parsed)
        if "numbers" in features:
            features |= self.scaled_numbers(features["numbers"])
        if self.lookups:
            features["lookups"] = parsed["lookups"]
        return features


def _require_usable(parsed: Floats, columns: list[Column]) -> None:
    if parsed.size and (np.fmax.reduce(parsed, None) > LARGEST or np.fmin.reduce(parsed, None) < -LARGEST):
        row, number = np.argwhere(np.abs(parsed) > LARGEST)[0]
        raise ValueError(
            f"Column {columns[number].name!r} holds {parsed[row, number]}, which is infinite or too large to scale. "
            "Replace it, or make it a gap (NaN)."
        )
