"""The options for reading a file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from lamella.checks import check_choice
from lamella.readers import grid

Purpose = Literal["read", "learn", "predict"]  # Rows to score count as rows to learn from.


class LeftOutWarning(UserWarning):
    """Some of a file's lines were not taken for rows."""


@dataclass(frozen=True)
class Reading:
    """What settles a doubtful file. `read_table` describes the options."""

    encoding: str | None = None
    sheet: str | None = None
    na_values: Sequence[str] = ()
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    expected: Collection[str] = field(default=(), repr=False)  # names that a header would hold
    known: grid.Known | None = field(default=None, repr=False)  # It is given for new rows.
    purpose: Purpose = field(default="read", repr=False)

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, dict.fromkeys((None, ".", ",")))
        check_choice("date_order", self.date_order, dict.fromkeys((None, "dmy", "mdy", "ymd")))
