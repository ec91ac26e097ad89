"""The kinds of column. The first that recognises a column's cells takes it."""

from collections.abc import Collection

from lamella.features.columns.category import Category
from lamella.features.columns.column import Column, Source
from lamella.features.columns.date import Date
from lamella.features.columns.ignored import AS_ASKED, Ignored
from lamella.features.columns.numeric import Numeric
from lamella.features.columns.text import FreeText
from lamella.table.table import Table

KINDS: list[type[Column]] = [Numeric, Date, FreeText, Category, Ignored]


def infer_column(source: Source) -> Column:
    kinds = [FreeText] if source.text else KINDS
    return next(column for kind in kinds if (column := kind.infer(source)) is not None)


def infer_columns(
    table: Table,
    categorical: Collection[int] = (),
    text: Collection[int] = (),
    ignored: Collection[int] = (),
    partial: bool = False,
    time: Collection[int] = (),
) -> list[Column]:
    """A column for each of the table's. The collections hold the positions of those that the user has named."""
    columns: list[Column] = []
    for at, name in enumerate(table.names or [f"x{i}" for i in range(table.shape[1])]):
        source = Source(name, table.column(at), table.style, at in categorical, at in text, partial, at in time)
        columns.append(Ignored(name, note=AS_ASKED) if at in ignored else infer_column(source))
    return columns
