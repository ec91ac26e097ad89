"""LIBSVM files, through scikit-learn. They stay sparse. The column with index 3 is called "x3"."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lamella.readers.blocks import Block
from lamella.readers.grid import Known
from lamella.readers.plain_text import PlainText
from lamella.readers.reading import Reading
from lamella.readers.table_file import TableFile
from lamella.resources import require_memory
from lamella.table.cells import Cells, as_text
from lamella.table.frames import MOST_COLUMNS
from lamella.table.table import Table

if TYPE_CHECKING:
    from scipy import sparse

LABEL = "label"
_PAIR = r"(0|[1-9]\d*):(?!0\d)[-+.\w]+"  # It is no time of day, such as 12:05.
_LINE = re.compile(rf"[-+.,\deE]*(\s+qid:\d+)?((^|\s+){_PAIR})*")
_MEMORY_PER_CHARACTER = 4


def recognises(text: PlainText) -> bool:
    lines = [line.partition("#")[0].strip() for line in text.sample.split("\n", 200)[:200]]
    whole = lines[:-1] or lines  # The sample may end in the middle of a line.
    return any(":" in line for line in whole) and all(_LINE.fullmatch(line) for line in whole)


class SparseFile(TableFile):
    """Its one piece is a sparse matrix, whose first column holds the labels."""

    first_index: int

    def __init__(self, name: str, reading: Reading, stream: bool | None, folder: Path, text: PlainText) -> None:
        from scipy import sparse
        from sklearn.datasets import load_svmlight_file

        super().__init__(name, reading, stream, folder)
        if stream or reading.na_values:
            raise ValueError(f"{text.name} is LIBSVM, which is read whole, and has no gaps. Leave out those options.")
        require_memory(f"Reading {text.name}", _MEMORY_PER_CHARACTER * text.path.stat().st_size)
        try:
            X, y = load_svmlight_file(text.path, zero_based=True)
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"Cannot read {text.name} as LIBSVM: {str(error)[:200]}. Each line needs one number as its label, "
                "and then index:value pairs with rising indices."
            ) from error
        if X.shape[1] > MOST_COLUMNS + 1:
            raise ValueError(f"{text.name} has {X.shape[1] - 1:,} columns; the limit is {MOST_COLUMNS:,}.")
        if known := reading.known:
            X, names = self._as_in_training(X, known)
        else:
            self.first_index = 0 if (X.indices == 0).any() else 1
            names = [LABEL, *(f"x{index}" for index in range(self.first_index, X.shape[1]))]
        self._table = Table(
            names, matrix=sparse.hstack([sparse.csr_matrix(y[:, None]), X[:, self.first_index :]], "csr")
        )
        self.names = names
        self.rows = len(y)
        self.description = "LIBSVM"
        self.usual_target = LABEL

    def _as_in_training(self, X: "sparse.csr_matrix", known: Known) -> tuple["sparse.csr_matrix", list[str]]:
        """A file says nothing of the columns that none of its rows fills, and so nothing of where the first is."""
        names = [name for name in known.names if name != known.target]
        if known.first_index is not None:
            self.first_index = known.first_index
        elif (has_zero := bool((X.indices == 0).any())) or X.shape[1] == len(names) + 1:
            self.first_index = 0 if has_zero else 1
        else:
            raise ValueError(
                f"The model was not trained on a LIBSVM file, and {self.name} does not show whether its indices "
                "count from 0 or from 1. Load it with scikit-learn's load_svmlight_file, and give the matrix."
            )
        if beyond := int((X.indices >= len(names) + self.first_index).sum() + (X.indices < self.first_index).sum()):
            self.left_out.append(f"{beyond:,} values at indices that training did not have")
        X.resize(X.shape[0], len(names) + self.first_index)
        return X, [known.target or LABEL, *names]

    def _blocks(self) -> Iterator[Block]:
        raise NotImplementedError  # It is never on disk.

    def _columns(self, block: Block) -> list[Cells]:
        raise NotImplementedError

    def as_written(self, positions: Sequence[int]) -> Iterator[tuple[str, ...]]:
        return zip(*(as_text(self.read().column(at)).cells() for at in positions), strict=True)
