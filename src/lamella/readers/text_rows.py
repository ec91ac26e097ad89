"""The SQL that brings a text file's rows into the database, and takes out the lines that are no rows."""

import glob
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from lamella.readers import totals
from lamella.readers.database import quoted
from lamella.readers.delimited import LONGEST_CELL, Delimited
from lamella.readers.totals import LONGEST_FOOTER, MOST_SUMMED, SHEET_ROWS
from lamella.table.cells import folded

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?")
_REMARK = re.compile(r"```|(source|notes?): .*")
_FEWEST_COLUMNS = 6  # In a narrower table, a row with few cells is no sign of a footer.


def _counted(count: int, what: str) -> list[str]:
    return [f"{count:,} {what}{'s' * (count > 1)}"] if count else []


class TextRows:
    """The table `cells`. Each method that removes lines says what it left out."""

    def __init__(self, database: Any, file: Delimited, cells: list[str]) -> None:
        self._database = database
        self._cells = cells
        self._filled = f"coalesce({', '.join(cells)}) IS NOT NULL"
        trimmed = ", ".join(f"nullif(trim({c}, ' \t\n\u00a0'), '') AS {c}" for c in cells)
        dialect = f"delim={quoted(file.separator)}, quote={quoted(file.quote)}, escape={quoted(file.escape)}"
        # No cell is NULL but those that pad a short line. So a line of spaces differs from a row of empty cells.
        database.execute(
            f"""CREATE TABLE cells AS SELECT {trimmed} FROM read_csv(
                {quoted(glob.escape(str(file.path)))}, {dialect}, columns={dict.fromkeys(cells, "VARCHAR")},
                header=false, comment='', auto_detect=false, null_padding=true, parallel=false, nullstr=chr(1),
                max_line_size={16 * LONGEST_CELL}
            ) AS line WHERE line.c1 IS NOT NULL OR line.c0 = '' OR trim(line.c0, ' \t') <> ''"""
        )
        file.path.unlink()

    def _ask(self, query: str) -> Any:
        return self._database.execute(query).fetchone()

    def _remove(self, condition: str) -> int:
        return self._ask(f"DELETE FROM cells WHERE {condition}")[0]

    def remove_top(self, count: int) -> None:
        """Remove everything up to the last of the first `count` rows that are not empty."""
        if count:
            last = f"SELECT rowid FROM cells WHERE {self._filled} ORDER BY rowid LIMIT 1 OFFSET {count - 1}"
            self._remove(f"rowid <= ({last})")

    def remove_repeated(self, header: list[str]) -> list[str]:
        if sum(map(bool, header)) < 2:
            return []
        same = [f"coalesce({c}, '') = {quoted(name)}" for c, name in zip(self._cells, header[:50], strict=False)]
        return _counted(self._remove(" AND ".join(same)), "repeated header")

    def remove_empty(self) -> list[str]:
        self._remove(f"rowid > (SELECT max(rowid) FROM cells WHERE {self._filled})")
        self._remove(f"rowid < (SELECT min(rowid) FROM cells WHERE {self._filled})")
        return _counted(self._remove(f"NOT ({self._filled})"), "empty row")

    def remove_padding(self) -> list[str]:
        """A spreadsheet pads its export with empty rows. A single one at the end is a row of gaps."""
        trailing = f"rowid > (SELECT max(rowid) FROM cells WHERE {self._filled})"
        (count,) = self._ask(f"SELECT count(*) FROM cells WHERE {trailing}")
        return _counted(self._remove(trailing), "trailing empty row") if count > 1 else []

    def _column(self, cell: str, condition: str = "true") -> list[Any]:
        query = f"SELECT {cell} FROM cells WHERE {self._filled} AND {condition} ORDER BY rowid"
        return [value for (value,) in self._database.execute(query).fetchall()]

    def remove_sums(self, levels: Collection[str]) -> list[str]:
        """Subtotals, and then a total with whatever follows it. A total that starts with one of `levels` stays."""
        if self._ask("SELECT count(*) FROM cells")[0] > SHEET_ROWS:
            return []
        return self._remove_subtotals() + self._remove_total(levels)

    def _remove_subtotals(self) -> list[str]:
        tests = (f"coalesce(regexp_full_match({c}, {quoted(totals.SUBTOTAL)}), false)" for c in self._cells[:3])
        marked = f"({' OR '.join(tests)})"
        (first, count) = self._ask(f"SELECT min(rowid), count(*) FROM cells WHERE {marked}")
        if (
            not count
            or self._ask(f"SELECT count(*) FROM cells WHERE {self._filled} AND rowid > {first}")[0] < LONGEST_FOOTER
        ):
            return []
        is_marked = np.array(self._column(marked))
        end = (
            np.flatnonzero(is_marked)[:10][-1] + 1
        )  # The first few sections show which columns are worth reading whole.
        (last,) = self._ask(f"SELECT rowid FROM cells WHERE {self._filled} ORDER BY rowid LIMIT 1 OFFSET {end - 1}")
        for cell in self._cells[:MOST_SUMMED]:
            starts_so = totals.are_subtotals(self._column(cell, f"rowid <= {last}"), is_marked[:end])
            if starts_so and totals.are_subtotals(self._column(cell), is_marked):
                return _counted(self._remove(marked), "subtotal")
        return []

    def _remove_total(self, levels: Collection[str]) -> list[str]:
        cells = self._cells[:MOST_SUMMED]
        query = f"SELECT rowid, {', '.join(cells)} FROM cells WHERE {self._filled} ORDER BY rowid DESC LIMIT 60"
        last = self._database.execute(query).fetchall()
        for place in reversed(range(min(LONGEST_FOOTER, len(last) - 1))):
            row = last[place]
            labels = [each[1] or "" for each in last]
            start = next((at for at in range(place + 1, len(last)) if not totals.STATISTIC.fullmatch(labels[at])), 0)
            if not start or len(last) - start < totals.FEWEST_ROWS or folded(labels[place]) in levels:
                continue
            for at, cell in enumerate(cells, 1):
                could_be = totals.is_far_larger(row[at], [each[at] for each in last[start:]])
                if could_be and totals.is_total(row[at], self._column(cell, f"rowid <= {last[start][0]}")):
                    self._remove(f"rowid > {last[start][0]}")
                    return [
                        f"the last row, {labels[0]!r}"
                        if start == 1 and labels[0]
                        else f"{start} of the last rows, as totals"
                    ]
        return []

    def remove_footer(self, for_training: bool, levels: Collection[str]) -> list[str]:
        """A last row that starts with one of a model's `levels` is a row, whatever it looks like."""
        query = f"SELECT rowid, * FROM cells WHERE {self._filled} ORDER BY rowid DESC LIMIT {LONGEST_FOOTER + 20}"
        last = self._database.execute(query).fetchall()
        if len(last) < 3:
            return []
        usual = [i for i in range(1, len(last[0])) if sum(row[i] is not None for row in last) > len(last) / 2]
        summary = self._summary_rows(last, usual)
        first = last[0][1]
        is_remark = _REMARK.fullmatch(folded(first or "")) and not any(last[0][2:])
        is_total = _TOTAL.fullmatch(folded(first or "")) and self._is_total(last[0], usual, for_training)
        if folded(first or "") in levels or not (summary or is_remark or is_total):
            return []
        self._remove(f"rowid > {last[max(summary, 1)][0]}")
        return _counted(summary, "summary row") or [f"the last row, {first!r}"]

    def _summary_rows(self, last: list[Any], usual: list[int]) -> int:
        """How many half-empty rows, with no first cell, stand below the table and apart from it."""
        if len(usual) < _FEWEST_COLUMNS or 1 not in usual:
            return 0
        for count, row in enumerate(last[: min(LONGEST_FOOTER, len(last) - 1)], 1):
            if row[1] is not None or sum(row[i] is not None for i in usual) > len(usual) / 2:
                break
            if row[0] - last[count][0] > 1:
                return count
        return 0

    def _is_total(self, row: Any, usual: list[int], for_training: bool) -> bool:
        """A firm may be called Total. A row of totals is mostly empty, or holds the sum of a column."""
        if self._ask(f"SELECT count(*) FROM cells WHERE c0 = {quoted(row[1])}")[0] > 1:
            return False
        others = [i for i in usual if i > 1]
        if sum(row[i] is None for i in others) > len(others) / 2:
            return True
        for at in (at for at in others[:MOST_SUMMED] if row[at] is not None):
            above = self._column(self._cells[at - 1], f"rowid BETWEEN {row[0] - SHEET_ROWS} AND {row[0] - 1}")
            if totals.is_total(row[at], above) or (for_training and totals.is_far_larger(row[at], above)):
                return True
        return False
