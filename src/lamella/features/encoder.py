"""From a table or from images to the numbers that a network takes. An encoder is plain data."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella import ops
from lamella.features.blurring import Extent, shared_points
from lamella.features.columns import Column, understand
from lamella.features.drift import empty_rows, odd_codes, odd_numbers, warn_of
from lamella.features.images import ImageEncoder
from lamella.features.scale import LARGEST, Moments
from lamella.ops import Array
from lamella.table.cells import Floats, as_text
from lamella.table.names import match_names
from lamella.table.table import Table

_DATE_CYCLES = (31_556_952.0, 604_800.0, 86_400.0)  # seconds
_FARTHEST = 1e6  # scaled values stop here, which keeps float32 arithmetic finite
_KNOTS = 128
_MOST_RANKED = 500  # in a wider table, embeddings cost more than they give
_BLOCK_VALUES, _CACHED_VALUES = 2**22, 2**15


def _knots(values: Floats) -> Floats:
    """(2, knots): values and their ranks in [0, 1]. A value is as wide as the square root of its count."""
    distinct, counts = np.unique(values, return_counts=True)
    middles = np.cumsum(np.sqrt(counts)) - np.sqrt(counts) / 2
    ranks = (middles - middles[0]) / (middles[-1] - middles[0])
    points = shared_points(distinct, counts)
    ranks = np.interp(points, distinct, ranks)
    wanted = np.minimum(np.searchsorted(ranks, np.linspace(0, 1, _KNOTS)), len(ranks) - 1)
    kept = np.unique(wanted) if len(ranks) > _KNOTS else slice(None)
    return np.stack([points[kept], ranks[kept]])


@dataclass
class TableEncoder:
    """Gives [scaled features, gap flags, ranks, categories].

    `robust` is the table recipe's form: medians, quartiles, a soft limit, ranks, and categories as codes.
    Otherwise features are standardised, there are no ranks, and categories are one-hot.
    """

    columns: list[Column]
    named: bool
    robust: bool
    moments: Moments  # a centre and a spread for each feature
    flagged: list[int] = field(default_factory=list)  # features that had gaps
    ranked: list[int] = field(default_factory=list)
    knots: list[Floats] = field(default_factory=list)
    numbered: bool = False  # It was fitted on a frame with the labels 0, 1, 2 and so on.

    @classmethod
    def fit(
        cls,
        table: Table,
        robust: bool,
        categorical: Collection[int] = (),
        ignored: Collection[int] = (),
        rows: Any = slice(None),
        partial: bool = False,
    ) -> "TableEncoder":
        """Every cell has a say in what kind a column is, but only `rows` in its scale and its levels."""
        names = table.names or [f"x{i}" for i in range(table.shape[1])]
        encoder = cls([], table.names is not None, robust, Moments.joined([]), numbered=table.numbered)
        parts: list[Moments] = []
        for position, name in enumerate(names):
            cells = table.column(position)
            left_out = Column(name, "ignored", note="as asked")
            column = (
                left_out
                if position in ignored
                else understand(name, cells, table.style, position in categorical, partial)
            )
            encoder.columns.append(column)
            if column.kind == "category":
                column.add_levels(cells[rows], table.style, partial)
                column.remember_rare(cells)  # Those of held-out rows are no news either.
            if column.kind not in ("numeric", "date"):
                continue
            for values in _features(column, column.values(cells, table.style, quiet=True)[rows]):
                _require_usable(values[:, None], [name])
                present = values[~np.isnan(values)]
                if 0 < len(present) < len(values):
                    encoder.flagged.append(len(parts))
                inner = len(present) and ((present > present.min()) & (present < present.max())).any()
                if robust and inner and len(names) <= _MOST_RANKED:
                    encoder.ranked.append(len(parts))
                    encoder.knots.append(_knots(present))
                is_lone = len(present) == 1 and not partial  # Its mean would be that one row's cell.
                parts.append(Moments.robust(present) if robust or is_lone else Moments.of(present[:, None]))
        encoder.moments = Moments.joined(parts)
        if partial and not parts and not encoder.categories:  # Later rows will bring levels. Until then, a gap is one.
            for column in (column for column in encoder.columns if column.kind == "category"):
                column.levels[""] = 0
        if not parts and not encoder.categories:
            raise ValueError(
                f"No column can be learned from: {names[0]!r} and any others are identifiers, text or empty."
            )
        return encoder

    def update(self, table: Table) -> None:
        """Take more rows into the means, the spreads and the levels."""
        self.moments = self.moments.merged(Moments.of(self._numbers(table, quiet=True)))
        for column, position in self._located(table, "category"):
            column.add_levels(table.column(position), table.style, partial=True)
        for column, position in self._located(table, "numeric", "date"):
            extent = Extent.of(column.values(table.column(position), table.style, quiet=True))
            column.extent = column.extent.joined(extent) if column.extent else extent

    @property
    def categories(self) -> list[Column]:
        return [column for column in self.columns if column.kind == "category" and column.levels]

    @property
    def numeric_width(self) -> int:
        return len(self.moments.centre) + len(self.flagged)

    @property
    def row_shape(self) -> tuple[int]:
        coded = len(self.categories) if self.robust else sum(column.level_count for column in self.categories)
        return (self.numeric_width + len(self.ranked) + coded,)

    def owners(self) -> NDArray[np.intp]:
        """For each encoded value, the position of the column that it comes from."""
        positions = np.arange(len(self.columns))
        features = np.repeat(
            positions, [{"numeric": 1, "date": 1 + len(_DATE_CYCLES)}.get(c.kind, 0) for c in self.columns]
        )
        coded = np.repeat(positions, [bool(c.levels) if self.robust else c.level_count for c in self.columns])
        return np.concatenate([features, features[self.flagged], features[self.ranked], coded])

    def transform(self, table: Any, quiet: bool = False) -> NDArray[np.float32]:
        if not isinstance(table, Table):
            raise ValueError(f"This model takes a table of {len(self.columns)} columns; got shape {table.shape}.")
        out = np.zeros((table.shape[0], *self.row_shape), np.float32)
        # Text is read whole: its cells settle each other's spelling.
        step = max(1, len(out) if table.matrix is None else _BLOCK_VALUES // table.shape[1])
        for start in range(0, len(out) or 1, step):
            block = slice(start, start + step)
            self._fill(out[block], table if step >= len(out) else table.take(block), quiet)
        return out

    def _fill(self, out: NDArray[np.float32], table: Table, quiet: bool) -> None:
        x = self._numbers(table, quiet)
        oddities = [] if quiet else list(odd_numbers(self, x))
        gaps, count = np.isnan(x), x.shape[1]
        np.copyto(x, self.moments.centre, where=gaps)
        out[:, count : self.numeric_width] = gaps[:, self.flagged]
        at = self.numeric_width
        for feature, knots in zip(self.ranked, self.knots, strict=True):
            out[:, at] = np.interp(x[:, feature], *knots)
            at += 1
        step = max(1, _CACHED_VALUES // max(count, 1))
        for start in range(0, len(x), step):
            out[start : start + step, :count] = self.scaled(x[start : start + step])
        empty = np.asarray(gaps.all(axis=1))
        for column, position in self._located(table, "category"):
            text = as_text(table.column(position))
            codes = column.codes(text)[:, None]
            if column.levels:
                empty &= text.codes < 0
                coded = codes if self.robust else codes == np.arange(column.level_count)
                out[:, at : at + coded.shape[1]] = coded
                at += coded.shape[1]
                oddities += [] if quiet else odd_codes(column, text, codes[:, 0])
        warn_of(oddities, "" if quiet else empty_rows(self, empty))

    def scaled(self, x: Array) -> Array:
        """From features with no gaps, in float64: a timestamp would lose its detail in float32."""
        z = ops.clip((x - self.moments.centre) * self.moments.factor, -_FARTHEST, _FARTHEST)
        return z / ops.sqrt(1 + z * z * (1 / 9)) if self.robust else z  # nearly z if small, and never past ±3

    def _numbers(self, table: Table, quiet: bool) -> Floats:
        located = self._located(table, "numeric", "date")
        if table.matrix is not None and all(column.kind == "numeric" for column, _ in located):
            dense = table.matrix.toarray() if table.is_sparse else table.matrix
            x = np.asarray(dense if len(located) == table.shape[1] else dense[:, [at for _, at in located]]).astype("d")
            names = [column.name for column, _ in located]
        else:
            x, names = np.empty((table.shape[0], len(self.moments.centre)), order="F"), []
            for column, position in located:
                for values in _features(column, column.values(table.column(position), table.style, quiet)):
                    x[:, len(names)] = values
                    names.append(column.name)
        _require_usable(x, names)
        return x

    def _located(self, table: Table, *kinds: str) -> list[tuple[Column, int]]:
        """Columns of these kinds, and where they stand."""
        positions = self.positions_in(table)
        wanted = [column for column in self.columns if column.kind in kinds]
        if absent := [repr(column.name) for column in wanted if column.name not in positions]:
            raise ValueError(f"The model needs the column{'s' * (len(absent) > 1)} {', '.join(absent[:8])}.")
        return [(column, positions[column.name]) for column in wanted]

    def finds_by_label(self, table: Table) -> bool:
        """Whether columns are found by their labels, and not by where they stand."""
        if self.named and table.numbered:
            return {column.name for column in self.columns} <= set(map(str, range(table.shape[1])))
        if self.numbered and table.names is not None:
            return set(map(str, range(len(self.columns)))) <= set(table.names)
        return self.named and table.names is not None

    def positions_in(self, table: Table) -> dict[str, int]:
        names = [column.name for column in self.columns]
        if not self.finds_by_label(table):
            if table.shape[1] != len(names):
                raise ValueError(f"X has {table.shape[1]} columns, but the model takes {len(names)}.")
            return {name: position for position, name in enumerate(names)}
        labels = table.names or [str(position) for position in range(table.shape[1])]
        return match_names(names, labels if self.named else [f"x{label}" for label in labels])


def date_features(seconds: Array) -> list[Array]:
    """The time itself, then how far it is through its year, its week and its day."""
    return [seconds, *((seconds - ops.floor(seconds / cycle) * cycle) / cycle for cycle in _DATE_CYCLES)]


def _features(column: Column, values: Floats) -> list[Floats]:
    return date_features(values) if column.kind == "date" else [values]


def _require_usable(x: Floats, names: list[str]) -> None:
    if x.size and (np.fmax.reduce(x, None) > LARGEST or np.fmin.reduce(x, None) < -LARGEST):
        row, feature = np.argwhere(np.abs(x) > LARGEST)[0]
        raise ValueError(
            f"Column {names[feature]!r} holds {x[row, feature]}, which is infinite or too large to scale. "
            "Replace it, or make it a gap (NaN)."
        )


Encoder = TableEncoder | ImageEncoder
