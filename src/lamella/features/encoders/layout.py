"""Where a table's columns stand: among new rows' columns, among the network's inputs, and beside the training range.

Every encoder has a layout. That of images or of a sparse matrix has no columns, and so finds nothing to report.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.engines import Arrays
from lamella.features.checks.drift import Group
from lamella.features.columns.category import Category
from lamella.features.columns.column import Column
from lamella.features.columns.kinds import KINDS
from lamella.features.columns.measured import Measured
from lamella.features.scale import Scale
from lamella.features.supervised.lookup import CellsOf, Lookup
from lamella.hints import Floats
from lamella.nn.inputs import Inputs, row_count
from lamella.table.cells import Cells
from lamella.table.frames import Input
from lamella.table.names import match_names
from lamella.table.table import Table

Mix = Callable[[Floats, NDArray[np.intp]], Floats]  # From real rows' values, and each one's column, to made-up ones.

_WELL_OUTSIDE = 0.02  # of a range


class Layout:
    columns: list[Column]
    named = False
    numbered = False  # It was fitted on a frame with the labels 0, 1, 2 and so on.
    scale = Scale.joined([])  # a centre and a spread for each number
    flagged: Sequence[int] = ()  # the numbers that had gaps
    ranked: Sequence[int] = ()  # the numbers that also get a rank
    lookups: Sequence[Lookup] = ()
    directions: Sequence[int] = ()  # for each column, if any has a monotonic constraint

    # Among the inputs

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
    def used_columns(self) -> list[int]:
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

    def owners(self) -> Inputs:
        """For each of the network's inputs, the position of the column that it comes from."""
        return {}

    def number_directions(self) -> Floats:
        """For each number, the direction of its column's constraint.

        A date's place in a cycle has none, and gets NaN.
        """
        directions = np.array(self.directions or [0] * len(self.columns), np.float64)[self.number_owners]
        is_first = np.diff(self.number_owners, prepend=-1) > 0
        return np.where(is_first | (directions == 0), directions, np.nan)

    def count_feature(self, position: int) -> tuple[int, float] | None:
        """Which of the lookups' features counts the rows of this column's value, and what it is for a new value."""
        return None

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

    # In parsed and scaled rows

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

    def mixed(self, scaled: Arrays, chosen: Mix, between: Mix) -> Arrays:
        """Made-up scaled rows. Only a number that has a rank may lie between two real ones."""
        owners = self.scaled_owners() | ({"lookups": self.lookup_owners} if self.lookups else {})
        return {name: (between if name == "ranked" else chosen)(scaled[name], owners[name]) for name in owners}

    # In a table

    def finds_by_label(self, table: Table) -> bool:
        """Whether columns are found by their labels, and not by where they stand."""
        if self.named and table.numbered:
            return {column.name for column in self.columns} <= set(map(str, range(table.shape[1])))
        if self.named or table.names is None or not self.columns:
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
        if absent := [repr(self.columns[at].name) for at in self.used_columns if self.columns[at].name not in found]:
            raise ValueError(f"The model needs the column{'s' * (len(absent) > 1)} {', '.join(absent[:8])}.")
        if len(found) < X.shape[1]:
            X.require_one_spelling(found.values())
        return X, found

    def cells_of(self, X: Input) -> CellsOf:
        """What lookups read: a column's cells as they are, or for a number or a date, its values."""
        table, found = self._located(X)

        def cells_of(position: int) -> Cells:
            column = self.columns[position]
            cells = table.column(found[column.name])
            return column.parse(cells, table.style, quiet=True) if isinstance(column, Measured) else cells

        return cells_of

    def in_own_order(self, X: Input) -> Input:
        """The rows, with their columns standing as they did in training."""
        if not self.columns:
            return X
        table, found = self._located(X)
        if table.matrix is not None:
            return table
        empty = np.full(table.shape[0], np.nan)
        cells = [table.columns[found[column.name]] if column.name in found else empty for column in self.columns]
        return replace(table, names=[column.name for column in self.columns], columns=cells)

    # Beside the training range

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

    def scaled_values_of(self, X: Input, number: int) -> Floats:
        """The same in scaled units. A gap counts as the centre, as it does in a prediction."""
        return np.nan_to_num(self.in_scaled_units(number, self.values_of(X, number)))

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

    def distance_outside(self, scaled: Arrays) -> Floats:
        """(rows, 1): how far each row's farthest number lies outside its training range, in lengths of that range."""
        if "numbers" not in scaled:
            return np.zeros((row_count(scaled), 1))
        z = scaled["numbers"]
        low, high = self.ranges
        return (np.maximum(np.maximum(low - z, z - high), 0) / (high - low)).max(axis=1, keepdims=True)


def lookup_name(number: int) -> str:
    """The name of a lookup's array among the parsed ones."""
    return f"lookup {number}"
