"""Tables from files. The kind of a file follows from its content, and not from its name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lamella.readers import arff, json_lines, libsvm
from lamella.readers.database import open_database
from lamella.readers.delimited import from_text
from lamella.readers.parquet import from_parquet
from lamella.readers.plain_text import as_plain_text
from lamella.readers.reading import Reading
from lamella.readers.signatures import require_no_other_zip
from lamella.readers.table_file import TableFile
from lamella.readers.workbooks import from_workbook
from lamella.table.table import Table

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: str | Path,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    na_values: Sequence[str] = (),
    header: bool | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Table:
    """Read delimited text, a workbook, Parquet, JSON lines, ARFF or LIBSVM into a table that the estimators take.

    Each option is found by itself where the file makes it plain. Otherwise an error names the one to give.

    Args:
        path: A file, or a folder of Parquet files.
        encoding: The text's encoding, such as "shift_jis".
        sheet: A workbook's sheet, by its name or by its number from "1".
        na_values: More values that stand for a gap, such as ["-200", "unknown"].
        header: Whether the first row names the columns.
        decimal: The decimal mark, "." or ",".
        date_order: "dmy", "mdy" or "ymd", for dates like 01/02/2024.
    """
    with opened(Path(path), Reading(encoding, sheet, na_values, header, decimal, date_order), stream=False) as file:
        file.warn()
        return file.read()


@contextmanager
def opened(path: Path, reading: Reading, stream: bool | None) -> Iterator[TableFile]:
    """With `stream`, the cells stay on disk. If it is None, they do when memory would not hold them."""
    start = b"PAR1" if path.is_dir() else b""
    if path.is_file():  # A pipe can be read only once.
        with path.open("rb") as raw:
            start = raw.read(4)
    if reading.sheet is not None and start not in _WORKBOOKS:
        raise ValueError(f"read_table(sheet=) is for workbooks, and {path.name} is not one.")
    with open_database(path.name) as (database, folder):
        file = TableFile(path, reading, stream, database, folder)
        if start == b"PAR1":
            file.open_typed(from_parquet(path, database))
        elif start in _WORKBOOKS:
            if start.startswith(b"PK"):
                require_no_other_zip(path)
            file.open_delimited(from_workbook(path, reading.sheet, folder / "text"))
        elif arff.recognises(text := as_plain_text(path, reading.encoding, folder / "text")):
            file.open_typed(arff.from_arff(text))
        elif json_lines.recognises(text):
            file.open_typed(json_lines.from_json(text, database))
        elif libsvm.recognises(text):
            file = libsvm.SparseFile(path, reading, stream, database, folder).holding(text)
        else:
            file.open_delimited(from_text(text, database))
        yield file
