"""The kinds of column. The first that recognises a column's cells takes it."""

from lamella.features.category import Category
from lamella.features.column import Column, Source
from lamella.features.date import Date
from lamella.features.ignored import Ignored
from lamella.features.numeric import Numeric

KINDS: list[type[Column]] = [Numeric, Date, Category, Ignored]


def infer_column(source: Source) -> Column:
    return next(column for kind in KINDS if (column := kind.infer(source)) is not None)
