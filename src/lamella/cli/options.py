"""Options that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

from lamella.cli.signatures import Argument, Option

Data = Annotated[
    str,
    Argument(
        "DATA",
        "A table (CSV, Excel, Parquet, JSON, ARFF, LIBSVM), pictures, IDX files, .npz, or a name like digits.",
    ),
]
ModelFile = Annotated[Path, Argument("MODEL", "A file written by `lamella train --out`.")]
Json = Annotated[bool, Option("Print one JSON object.", "--json")]
Encoding = Annotated[str | None, Option("The text's encoding, such as shift_jis.")]
Sheet = Annotated[str | None, Option("A workbook's sheet, by name or number.")]
NaValues = Annotated[str, Option("More values that stand for a gap, such as -200,unknown.")]
Header = Annotated[bool | None, Option("Whether the first row names the columns.")]
Decimal = Annotated[str | None, Option("The decimal mark: . or ,")]
DateOrder = Annotated[str | None, Option("dmy, mdy or ymd, for dates like 01/02/2024 or 24-02-01.")]
Stream = Annotated[bool | None, Option("Keep the rows on disk. By default, if memory would not hold them.")]
T = TypeVar("T")


def listed(text: str | None) -> list[str]:
    return [part.strip() for part in (text or "").split(",") if part.strip()]


def numbers(option: str, text: str | None, kind: Callable[[str], T]) -> tuple[T, ...] | None:
    try:
        return None if text is None else tuple(map(kind, listed(text)))
    except ValueError:
        raise ValueError(f"{option} takes numbers with commas between them; got {text!r}.") from None
