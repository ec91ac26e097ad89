"""A column that the network does not see, such as an identifier."""

from dataclasses import dataclass

import numpy as np

from lamella.features.columns.column import Column, Source
from lamella.hints import Floats
from lamella.table.cells import Cells, as_text
from lamella.table.table import Style

# These notes say why a column is left out.
AS_ASKED = "as asked"
IDENTIFIER = "an identifier"
EMPTY = "empty"


@dataclass
class Ignored(Column):
    kind = "ignored"

    @classmethod
    def infer(cls, source: Source) -> "Ignored":
        """It takes whatever no other kind does."""
        return cls(source.name, int((as_text(source.cells).codes < 0).sum()), IDENTIFIER)

    @property
    def width(self) -> int:
        return 0

    def parse(self, cells: Cells, style: Style, quiet: bool = False) -> Floats:
        return np.full(len(cells), np.nan)
