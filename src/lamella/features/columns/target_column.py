"""A file's target column: finding it, telling labels from quantities, and reading it again later."""

import difflib
from dataclasses import dataclass, field

import numpy as np

from lamella import schema
from lamella.features.columns.column import Source
from lamella.features.columns.date import Date
from lamella.features.columns.numeric import Numeric
from lamella.hints import Labels, Mask
from lamella.table.cells import Text, as_text, label
from lamella.table.spellings import looked_up, normal_form, usual_spellings
from lamella.table.table import Table

_MOST_NUMBERED_CLASSES = 10


def position_of(table: Table, column: str, option: str) -> int:
    """From a name in any letter case, or a position counted from 1."""
    names = table.names or []
    position = table.find(column)
    if position is None and column.isdecimal() and 1 <= int(column) <= table.shape[1]:
        return int(column) - 1
    if position is None:
        close = difflib.get_close_matches(column, names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {', '.join(map(repr, names[:30]))}."
        raise ValueError(f"{option} {column!r} is not a column's name, or a position from 1 to {len(names)}. {hint}")
    return position


def look_like_classes(values: Labels) -> bool:
    if values.dtype.kind not in "iuf":
        return True
    distinct = np.unique(values[~np.isnan(values)])
    few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, max(2, len(values) // 2))
    return few and bool((distinct == np.floor(distinct)).all())


@dataclass
class TargetColumn:
    """Stored with a model, so that later files are read as the training file was."""

    name: str
    position: int
    numbers: Numeric | None  # It parses a target of amounts. Labels need none.
    na_values: list[str] = field(default_factory=list)
    second_header: list[int] = field(default_factory=list)  # fingerprints of its cells
    first_index: int | None = None  # For LIBSVM, the index of the first column.

    @property
    def classifies(self) -> bool:
        return self.numbers is None

    @classmethod
    def of(cls, table: Table, name: str, classifies: bool | None) -> "TargetColumn":
        position = position_of(table, name, "The target")
        source = Source(table.labels[position], table.column(position), table.style)
        if classifies:
            return cls(source.name, position, None)
        found = Numeric.with_values(source)
        if found is not None and (classifies is False or not look_like_classes(found[1])):
            return cls(source.name, position, found[0])
        if found is None and Date.infer(source):
            raise ValueError(
                f"The target {source.name!r} holds dates. Turn them into numbers, or ask for a classifier."
            )
        if classifies is False:
            raise ValueError(f"Regression needs numbers, and {source.name!r} holds text.")
        return cls(source.name, position, None)

    def read(self, table: Table, known: Labels | None = None) -> tuple[Labels, Mask]:
        """The targets that there are, and which rows have one. Labels take the spelling of `known` ones."""
        position = table.find(self.name)
        if position is None:
            raise ValueError(f"The file has no column {self.name!r} to take the true values from.")
        cells = table.column(position)
        if self.numbers is not None:
            values = self.numbers.parse(cells, table.style, quiet=known is None)
            return values[~np.isnan(values)], ~np.isnan(values)
        text = as_text(cells)
        labels = labels_of(text, typed=table.style.typed) if known is None else as_known(text, known)
        return labels[text.codes[text.codes >= 0]], text.codes >= 0


TARGET_COLUMN = schema.record(
    TargetColumn,
    {
        "name": schema.TEXT,
        "position": schema.WHOLE,
        "numbers": schema.optional(schema.one_of([Numeric])),
        "na_values": schema.sequence(schema.TEXT),
        "second_header": schema.sequence(schema.WHOLE),
        "first_index": schema.optional(schema.WHOLE),
    },
)


def labels_of(text: Text, typed: bool) -> Labels:
    whole = [normal_form(value) for value in text.values]
    padded = any(len(value) > 1 and value[0] == "0" and value.isdecimal() for value in text.values)
    if not padded and all(value.removeprefix("-").isdecimal() and len(value) < 19 for value in whole):
        return np.array(whole, np.int64)
    usual = usual_spellings(dict(zip(text.values, text.counts().tolist(), strict=True)))
    return np.array([value if typed else usual[value] for value in text.values], object)


def as_known(text: Text, known: Labels) -> Labels:
    labels = looked_up(text.values, {label(value): value for value in known.tolist()})
    if None in labels:
        raise ValueError(
            f"The label {text.values[labels.index(None)]!r} is not among those trained on: {known.tolist()[:20]}."
        )
    return np.array(labels, known.dtype)
