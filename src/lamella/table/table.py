"""One form for arrays, sparse matrices, frames and files: named columns of numbers, dates or text."""

import functools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lamella.hints import Selection
from lamella.table.cells import LARGEST_EXACT, Cells, as_text, spelled
from lamella.table.names import match_names, name_key

if TYPE_CHECKING:
    from scipy import sparse


@dataclass(frozen=True)
class Style:
    """How a source writes its cells, as far as is known."""

    typed: bool = True  # False for a file in which every cell is text
    decimal: str | None = None  # "." or ","; "?" where "1,234" could be either
    decimal_given: bool = False  # by the user, and not guessed from other columns
    decimal_commas: bool = False  # Its columns of plain numbers were written with those.
    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    has_header: bool = True
    workbook: bool = False  # There, a cell that shows 25% stands for 0.25.


@dataclass(frozen=True)
class Table:
    """Its cells are in `columns`, or if they are all numbers, perhaps in a dense or CSR `matrix`."""

    names: list[str] | None
    columns: Sequence[Cells] = ()
    matrix: Any = None
    style: Style = field(default_factory=Style)
    numbered: bool = False  # It is a frame whose labels are 0, 1, 2 and so on, which serve as positions or as names.

    @property
    def shape(self) -> tuple[int, int]:
        if self.matrix is not None:
            return self.matrix.shape
        return len(self.columns[0]) if self.columns else 0, len(self.columns)

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.matrix, "toarray")

    @property
    def is_all_numbers(self) -> bool:
        """And dense."""
        return not self.is_sparse and all(isinstance(column, np.ndarray) for column in self.columns)

    @functools.cached_property
    def _by_column(self) -> "sparse.csc_matrix":
        return self.matrix.tocsc()

    def column(self, position: int) -> Cells:
        if self.is_sparse:
            matrix = self._by_column
            cells = np.zeros(self.shape[0])
            span = slice(*matrix.indptr[position : position + 2])
            np.add.at(cells, matrix.indices[span], matrix.data[span])
            return cells
        if self.matrix is None:
            held = self.columns[position]
            return held.astype(np.float64, copy=False) if isinstance(held, np.ndarray) else held
        values = self.matrix[:, position]
        too_long = (
            values.dtype.kind in "iu" and len(values) and max(int(values.max()), -int(values.min())) > LARGEST_EXACT
        )
        return spelled(values, str) if too_long else values.astype(np.float64)

    def take(self, rows: Selection) -> "Table":
        if self.matrix is not None:
            return replace(self, matrix=self.matrix[rows])
        return replace(self, columns=[column[rows] for column in self.columns])

    def without(self, positions: Iterable[int]) -> "Table":
        kept = sorted(set(range(self.shape[1])) - set(positions))
        names = self.names and [self.names[i] for i in kept]
        if self.matrix is not None:
            return replace(self, names=names, matrix=self.matrix[:, kept])
        return replace(self, names=names, columns=[self.columns[i] for i in kept])

    @property
    def labels(self) -> list[str]:
        """The names, or where there are none, the positions as text."""
        return self.names or [str(position) for position in range(self.shape[1])]

    def require_one_spelling(self, used: Collection[int]) -> None:
        """Rows that type a name in two ways make two columns of a frame, and each has gaps for the other's cells."""
        names = self.labels
        spare = {name_key(names[at]): at for at in set(range(len(names))).difference(used)}
        for position in used if spare else ():
            if (twin := spare.get(name_key(names[position]))) is not None:
                own, other = (as_text(self.column(at)).codes >= 0 for at in (position, twin))
                if other.any() and not (own & other).any():
                    raise ValueError(f"Some rows have {names[twin]!r} in place of {names[position]!r}. Use one name.")

    def find(self, name: str) -> int | None:
        """The position of the column with this name or, failing that, of the only one with it typed another way."""
        return match_names([name], self.names or []).get(name)
