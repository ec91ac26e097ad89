"""What the encoders of tables share: finding the columns, and parsing and scaling those of each kind together."""

import copy
import functools
import math
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella import ops, schema
from lamella.engines import Arrays
from lamella.features.checks.drift import Drift, Group
from lamella.features.columns.category import Category
from lamella.features.columns.column import Column, Source
from lamella.features.columns.kinds import KINDS, infer_columns
from lamella.features.columns.measured import Measured
from lamella.features.encoders.encoder import Encoder
from lamella.features.scale import COLUMN_SCALE, LARGEST, Scale
from lamella.features.supervised.bag_of_words import BagOfWords, HashedWords
from lamella.features.supervised.group_ranks import GroupRanks
from lamella.features.supervised.lookup import CellsOf, Lookup
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.supervised.proposals import Extras
from lamella.features.supervised.target_statistics import TargetStatistics
from lamella.hints import Floats, Selection
from lamella.nn.inputs import Inputs
from lamella.ops import Array
from lamella.ops.functions import bounded, take_columns
from lamella.table.cells import Cells
from lamella.table.frames import Input
from lamella.table.names import match_names
from lamella.table.table import Table

FARTHEST = 1e6  # A scaled value stops here before the network sees it, which keeps float32 arithmetic finite.
LARGEST_FLOAT32 = 1e30
MOST_PLAIN_FEATURES = 300
_PARSED_CELLS = 2**20  # A table is parsed this many cells at a time.
_WELL_OUTSIDE = 0.02  # of a range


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
    named: bool
    numbered: bool  # It was fitted on a frame with the labels 0, 1, 2 and so on.
    scale: Scale  # a centre and a spread for each number
    flagged: list[int] = field(default_factory=list)  # the numbers that had gaps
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

    # The layout

    @property
    def column_count(self) -> int:
        return len(self.columns)

    def _owners_of(self, what: str, positions: Collection[int]) -> NDArray[np.intp]:
        """For each of the "numbers" or "codes" of these columns, the position of its column."""
        widths = [self.columns[at].width if self.columns[at].gives == what else 0 for at in positions]
        return np.repeat(np.array(positions, np.intp), widths)

    @functools.cached_property
    def number_owners(self) -> NDArray[np.intp]:
        return self._owners_of("numbers", range(len(self.columns)))

    @functools.cached_property
    def code_owners(self) -> NDArray[np.intp]:
        return self._owners_of("codes", range(len(self.columns)))

    @functools.cached_property
    def level_counts(self) -> list[int]:
        """How many values each code takes."""
        return [self.columns[at].level_count for at in self.code_owners]

    @functools.cached_property
    def lookup_owners(self) -> NDArray[np.intp]:
        return np.array([position for lookup in self.lookups for position in lookup.owners], np.intp)

    @functools.cached_property
    def used(self) -> list[int]:
        """The positions of the columns that a prediction depends on."""
        looked_up = {position for lookup in self.lookups for position in lookup.positions}
        return [position for position, column in enumerate(self.columns) if column.width or position in looked_up]

    def parsed_owners(self) -> dict[str, NDArray[np.intp]]:
        """For each parsed value of a row, the position of its column."""
        owners = {group.kind.kind: group.positions for group in self.groups}
        owners |= {lookup_name(number): lookup.positions for number, lookup in enumerate(self.lookups)}
        return {name: np.array(positions) for name, positions in owners.items()}

    def scaled_owners(self) -> dict[str, NDArray[np.intp]]:
        """The same for each scaled value that follows from one cell, as all but the lookups' features do."""
        owners = {"numbers": self.number_owners, "gaps": self.number_owners[self.flagged], "codes": self.code_owners}
        return {name: positions for name, positions in owners.items() if len(positions)}

    @abstractmethod
    def owners(self) -> Inputs:
        """For each of the network's inputs, the position of the column that it comes from."""

    @functools.cached_property
    def _numbered_things(self) -> set[int]:
        """The columns whose numbers stand for things, such as stores. A new one may lie anywhere."""
        numeric = (position for position, column in enumerate(self.columns) if column.kind == "numeric")
        return {position for position in numeric if self.count_feature(position)} if self.lookups else set()

    @functools.cached_property
    def groups(self) -> list[Group]:
        groups = []
        # Nothing was learned of a number that never varied, so no value of it is a surprise.
        varied = {
            *self.number_owners[self.scale.spread > 0].tolist(),
            *self.code_owners.tolist(),
        } - self._numbered_things
        for kind in KINDS:
            if positions := [at for at, column in enumerate(self.columns) if type(column) is kind and column.width]:
                ranges = [self.columns[at].usual_range if at in varied else (-np.inf, np.inf) for at in positions]
                groups.append(Group(kind, [self.columns[at] for at in positions], positions, *np.array(ranges).T))
        return groups

    @functools.cached_property
    def _table_order(self) -> dict[str, NDArray[np.intp] | None]:
        """Features come group by group. These orders put them as the table has them, or are None if they are so."""
        positions = [at for group in self.groups for at in group.positions]
        orders = {what: np.argsort(self._owners_of(what, positions), kind="stable") for what in ("numbers", "codes")}
        return {what: order if (np.diff(order) != 1).any() else None for what, order in orders.items()}

    # From a table to scaled numbers

    def finds_by_label(self, table: Table) -> bool:
        """Whether columns are found by their labels, and not by where they stand."""
        if self.named and table.numbered:
            return {column.name for column in self.columns} <= set(map(str, range(table.shape[1])))
        if self.named or table.names is None:
            return self.named and table.names is not None
        numbers = set(map(str, range(len(self.columns))))
        has_all_numbers = numbers <= set(table.names) if self.numbered else numbers == set(table.names)
        return has_all_numbers or {column.name for column in self.columns} == set(table.names)

    def positions_in(self, table: Table) -> dict[str, int]:
        names = [column.name for column in self.columns]
        if not self.finds_by_label(table):
            if table.shape[1] != len(names):
                raise ValueError(f"X has {table.shape[1]} columns, but the model takes {len(names)}.")
            return {name: position for position, name in enumerate(names)}
        return match_names(
            names, table.labels if self.named else [f"x{label.removeprefix('x')}" for label in table.labels]
        )

    def _located(self, X: Input) -> tuple[Table, dict[str, int]]:
        if not isinstance(X, Table):
            raise ValueError(f"This model takes a table of {len(self.columns)} columns; got shape {X.shape}.")
        found = self.positions_in(X)
        if absent := [repr(self.columns[at].name) for at in self.used if self.columns[at].name not in found]:
            raise ValueError(f"The model needs the column{'s' * (len(absent) > 1)} {', '.join(absent[:8])}.")
        return X, found

    def in_own_order(self, X: Input) -> Input:
        table, found = self._located(X)
        if table.matrix is not None:
            return table
        empty = np.full(table.shape[0], np.nan)
        cells = [table.columns[found[column.name]] if column.name in found else empty for column in self.columns]
        return replace(table, names=[column.name for column in self.columns], columns=cells)

    @functools.cached_property
    def measured(self) -> dict[int, Measured]:
        """The columns of numbers and of dates that varied, by the place of their own value among the numbers."""
        positions, places = np.unique(self.number_owners, return_index=True)
        columns = {int(place): self.columns[position] for position, place in zip(positions, places, strict=True)}
        return {at: column for at, column in columns.items() if isinstance(column, Measured) and self.scale.spread[at]}

    def values_of(self, X: Input, number: int) -> Floats:
        """The parsed values of the column that one of the numbers comes from."""
        table, found = self._located(X)
        column = self.columns[self.number_owners[number]]
        return column.parse(table.column(found[column.name]), table.style, quiet=True)

    def in_scaled_units(self, number: int, values: ArrayLike) -> Floats:
        return (np.asarray(values) - self.scale.centre[number]) * self.scale.factor[number]

    @functools.cached_property
    def ranges(self) -> Floats:
        """(2, numbers): roughly the least and the greatest scaled value in training, or infinities if any is usual."""
        ranges = np.array([[-np.inf], [np.inf]]).repeat(len(self.number_owners), axis=1)
        for number, column in self.measured.items():
            if column.extent is not None and self.number_owners[number] not in self._numbered_things:
                ranges[:, number] = self.in_scaled_units(number, [column.extent.low, column.extent.high])
        return ranges

    def share_outside(self, X: Input) -> float:
        """The share of these rows with a number or a date well outside its training range."""
        is_outside = np.zeros(X.shape[0], bool)
        for number, column in self.measured.items():
            if column.extent is not None:
                margin = _WELL_OUTSIDE * (column.extent.high - column.extent.low)
                values = self.values_of(X, number)
                is_outside |= (values < column.extent.low - margin) | (values > column.extent.high + margin)
        return float(is_outside.mean())

    def as_unknown(self, parsed: Arrays, position: int) -> Arrays:
        """The same parsed rows, as if training had never seen this column's values."""
        owners = self.parsed_owners()
        numbered = (name for name, part in parsed.items() if name == Category.kind or part.dtype.kind == "i")
        return parsed | {name: np.where(owners[name] == position, -1, parsed[name]) for name in numbered}

    def with_a_blank_row(self, parsed: Arrays) -> Arrays:
        """The parsed rows, and then one with a gap for each number and an unknown value for each category."""
        measured = {group.kind.kind for group in self.groups if issubclass(group.kind, Measured)}
        blanks = {name: np.nan if name in measured else 0 for name in parsed}
        blanks |= {name: -1 for name, part in parsed.items() if name == Category.kind or part.dtype.kind == "i"}
        return {name: np.pad(part, [(0, 1), (0, 0)], constant_values=blanks[name]) for name, part in parsed.items()}

    def with_number(self, scaled: Arrays, number: int, value: Floats | float) -> Arrays:
        """The same scaled rows, but for one number."""
        numbers = scaled["numbers"].copy()
        numbers[:, number] = value
        return scaled | {"numbers": numbers}

    def distance_outside(self, scaled: Arrays) -> Floats:
        if "numbers" not in scaled:
            return super().distance_outside(scaled)
        z = scaled["numbers"]
        low, high = self.ranges
        return (np.maximum(np.maximum(low - z, z - high), 0) / (high - low)).max(axis=1, keepdims=True)

    def cells_of(self, X: Input) -> CellsOf:
        """What lookups read: a column's cells as they are, or for a number or a date, its values."""
        table, found = self._located(X)

        def cells_of(position: int) -> Cells:
            column = self.columns[position]
            cells = table.column(found[column.name])
            return column.parse(cells, table.style, quiet=True) if isinstance(column, Measured) else cells

        return cells_of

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
        """For a file that is read in pieces, so that each piece is read as the whole would be."""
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
    def _plain_readers(self) -> dict[str, list[tuple[Column, float, float]]]:
        return {
            group.kind.kind: list(
                zip(
                    group.columns,
                    group.low.clip(-LARGEST).tolist(),
                    group.high.clip(None, LARGEST).tolist(),
                    strict=True,
                )
            )
            for group in self.groups
        }

    @functools.cached_property
    def _looked_up_names(self) -> list[list[str]]:
        return [[self.columns[at].name for at in lookup.positions] for lookup in self.lookups]

    def parse_plain_row(self, row: Mapping[object, object]) -> Arrays | None:
        if not self.named:
            return None
        parsed = {}
        has_a_value = False
        cells = {}  # as lookups read them
        for kind, readers in self._plain_readers.items():
            values = []
            for column, low, high in readers:
                value = column.parse_plain(row[column.name]) if column.name in row else None
                if value is None:
                    return None
                if low <= value <= high:
                    has_a_value = True
                elif not (column.missing and math.isnan(value)):
                    return None
                values.append(value)
                cells[column.name] = row[column.name] if column.takes == "text" else value
            parsed[kind] = np.array([values], np.float64)
        for number, lookup in enumerate(self.lookups):
            found = lookup.parse_plain([cells.get(name, row.get(name, ())) for name in self._looked_up_names[number]])
            if found is None:
                return None
            parsed[lookup_name(number)] = found
        return parsed if has_a_value else None

    def empty(self) -> Arrays:
        parsed = {group.kind.kind: np.empty((0, len(group.columns))) for group in self.groups}
        return parsed | ({"lookups": np.empty((0, len(self.lookup_owners)), np.float32)} if self.lookups else {})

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
        return parsed | {"lookups": np.hstack(features)}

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


def lookup_name(number: int) -> str:
    """The name of a lookup's array among the parsed ones."""
    return f"lookup {number}"


def _require_usable(parsed: Floats, columns: list[Column]) -> None:
    if parsed.size and (np.fmax.reduce(parsed, None) > LARGEST or np.fmin.reduce(parsed, None) < -LARGEST):
        row, number = np.argwhere(np.abs(parsed) > LARGEST)[0]
        raise ValueError(
            f"Column {columns[number].name!r} holds {parsed[row, number]}, which is infinite or too large to scale. "
            "Replace it, or make it a gap (NaN)."
        )
