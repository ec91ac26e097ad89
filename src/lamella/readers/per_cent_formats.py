"""Which cells of a sheet are formatted as per cent. The library that reads the values gives no formats."""

import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

Places = Iterator[tuple[int, int]]  # rows and columns, counted from 0

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def _scales(number_format: str | None) -> bool:
    """A sign in quotes, or after a backslash, is only text."""
    return "%" in re.sub(r'"[^"]*"|\\.', "", number_format or "")


def _in_xlsx(path: Path, sheet: str) -> Places:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        cells = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet]
        cells.reset_dimensions()  # Some writers state a wrong size.
        found = [c for row in cells.iter_rows() for c in row if c.value is not None and _scales(c.number_format)]
    return ((cell.row - 1, cell.column - 1) for cell in found)


def _in_xls(path: Path, sheet: str) -> Places:
    import xlrd

    book = xlrd.open_workbook(path, formatting_info=True, logfile=io.StringIO())
    styles = {i for i, style in enumerate(book.xf_list) if _scales(book.format_map[style.format_key].format_str)}
    cells = book.sheet_by_name(sheet)
    for row in range(cells.nrows if styles else 0):
        yield from ((row, column) for column in range(cells.row_len(row)) if cells.cell_xf_index(row, column) in styles)


def _in_ods(content: bytes, sheet: str) -> Places:
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    row = 0
    for line in next(table for table in tables if table.get(f"{_TABLE}name") == sheet).iter(f"{_TABLE}table-row"):
        rows = range(row, row + int(line.get(f"{_TABLE}number-rows-repeated", 1)))
        column = 0
        for cell in line:
            columns = range(column, column + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
            if cell.get(_VALUE_TYPE) == "percentage":
                yield from itertools.product(rows, columns)
            column = columns.stop
        row = rows.stop


def per_cent_cells(path: Path, sheet: str) -> Places:
    """A second pass over the cells is slow, so it is made only if the workbook has such a format."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return _in_xls(path, sheet)
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if "xl/styles.xml" in names and re.search(
            rb'numFmtId="(9|10)"|formatCode="[^"]*%', archive.read("xl/styles.xml")
        ):
            return _in_xlsx(path, sheet)
        if "content.xml" in names and b'"percentage"' in (content := archive.read("content.xml")):
            return _in_ods(content, sheet)
    return iter(())
