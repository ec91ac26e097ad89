"""Tables from files. The kind of a file follows from its content, and not from its name."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lamella.readers.reading import Reading
from lamella.table.table import Table
from lamella.temporary_files import scratch_path

if TYPE_CHECKING:
    from lamella.readers.table_file import TableFile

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
def opened(path: Path, reading: Reading, stream: bool | None) -> Iterator["TableFile"]:
    """With `stream`, the cells stay on disk. If it is None, they do when memory would not hold them."""
    import pyarrow as pa  # A program that reads no file starts sooner without it.

    with scratch_path(Path(tempfile.gettempdir()), "lamella-") as folder:
        folder.mkdir(mode=0o700)
        try:
            yield _open(path, reading, stream, folder)
        except pa.ArrowMemoryError as error:
            raise MemoryError(f"There is not enough memory to read {path.name}.") from error
        except (pa.ArrowException, RecursionError, UnicodeError) as error:
            raise ValueError(f"Cannot read {path.name}: {str(error)[:600]}") from error


def _open(path: Path, reading: Reading, stream: bool | None, folder: Path) -> "TableFile":
    from lamella.readers import arff, delimited, json_lines, libsvm, plain_text, signatures, workbooks
    from lamella.readers.text_file import TextFile

    def parquet(source: Path, kind: str = "", date_order: str | None = None) -> "TableFile":
        from lamella.readers.parquet import ParquetFile  # A command that reads a CSV starts sooner without it.

        ordered = replace(reading, date_order=reading.date_order or date_order)
        return ParquetFile(path.name, ordered, stream, folder, source, kind)

    start = b"PAR1" if path.is_dir() else b""
    if path.is_file():  # A pipe can be read only once.
        with path.open("rb") as raw:
            start = raw.read(4)
    if reading.sheet is not None and start not in _WORKBOOKS:
        raise ValueError(f"read_table(sheet=) is for workbooks, and {path.name} is not one.")
    if start == b"PAR1":
        return parquet(path)
    if start in _WORKBOOKS:
        signatures.require_no_other_zip(path)
        return TextFile(
            path.name, reading, stream, folder, workbooks.from_workbook(path, reading.sheet, folder / "text")
        )
    text = plain_text.as_plain_text(path, reading.encoding, folder / "text")
    if arff.recognises(text):
        pieces, order = arff.as_parquet(text, folder / "pieces")
        return parquet(pieces, "ARFF", order)
    if json_lines.recognises(text):
        pieces = json_lines.as_parquet(text, folder / "pieces", reading.known.names if reading.known else ())
        return parquet(pieces, "JSON")
    if libsvm.recognises(text):
        return libsvm.SparseFile(path.name, reading, stream, folder, text)
    return TextFile(path.name, reading, stream, folder, delimited.from_text(text))
