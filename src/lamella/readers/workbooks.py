"""Excel and OpenDocument workbooks, as rows of text."""

import datetime
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lamella.readers.delimited import Delimited, write_rows
from lamella.readers.limits import LARGEST_UNPACKED
from lamella.readers.per_cent_formats import per_cent_cells
from lamella.resources import require_memory
from lamella.table.cells import folded, label

if TYPE_CHECKING:
    from python_calamine import CalamineSheet


def _cell(value: object) -> str:
    if isinstance(value, datetime.timedelta):  # With its days, so that it is not taken for a time of day.
        return f"{value.days} days {value - datetime.timedelta(value.days)}"
    return label(value).strip()


def _is_table(sheet: "CalamineSheet") -> bool:
    return min(sheet.height, sheet.width) > 1  # not a page of notes


def _rows(sheet: "CalamineSheet", path: Path) -> list[list[Any]]:
    """A cell formatted as per cent gets its sign. A cell merged down over several rows belongs to each of them."""
    rows: list[list[Any]] = sheet.to_python()
    top, left = sheet.start or (0, 0)
    for row, column in per_cent_cells(path, sheet.name):
        if 0 <= row - top < len(rows) and 0 <= column - left < len(rows[0]):
            value = rows[row - top][column - left]
            rows[row - top][column - left] = f"{100 * value:.15g}%" if type(value) in (int, float) else value
    merged = [] if path.suffix.lower() == ".ods" else sheet.merged_cell_ranges or []
    for (first, column), (last, _) in merged:
        if top <= first < top + len(rows) and 0 <= column - left < len(rows[0]):
            for cells in rows[first - top + 1 : last - top + 1]:
                cells[column - left] = rows[first - top][column - left] if any(cell != "" for cell in cells) else ""
    return rows


def from_workbook(path: Path, sheet: str | None, scratch: Path) -> Delimited:
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(entry.file_size for entry in archive.infolist())
            if size > LARGEST_UNPACKED:
                raise ValueError(f"{path.name} unpacks to more than the limit of {LARGEST_UNPACKED:,} bytes.")
            require_memory(f"Reading {path.name}", 3 * size)
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
            found = (
                [name for name in shown if _is_table(book.get_sheet_by_name(name, load_merged_cells=False))]
                if len(shown) > 1
                else shown
            )
        else:
            found = [name for name in names if folded(name) == folded(sheet)]
            found = found or [name for number, name in enumerate(names, 1) if str(number) == sheet]
        if len(found) != 1:
            raise ValueError(
                f"Choose one of the sheets of {path.name} with read_table(sheet=): {', '.join(map(repr, names))}."
            )
        rows = _rows(book.get_sheet_by_name(found[0], load_merged_cells=path.suffix.lower() != ".ods"), path)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"Cannot read {path.name} as a workbook: {error}") from error
    return replace(
        write_rows(path.name, (list(map(_cell, row)) for row in rows), scratch, f"sheet {found[0]!r}"), workbook=True
    )
