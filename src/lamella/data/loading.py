"""The SQL that brings a file's rows into the database."""

import glob
import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lamella.data.database import quoted
from lamella.data.table import folded
from lamella.data.text_files import LONGEST_CELL, Delimited

_FOOTER = re.compile(r"(grand |sub)?totals?:?|sum:?|```|(source|notes?): .*")


def parquet_source(path: Path) -> tuple[str, list[str]]:
    """A file, or all those in a folder; and their quoted names. A subfolder like year=2024 stands for a column."""
    by_keys = defaultdict(list)
    for file in sorted(path.rglob("*.parquet")) if path.is_dir() else [path]:
        parts = file.relative_to(path).parts
        if not any(part.startswith(("_", ".")) for part in parts):  # a writer's scratch
            keys = tuple(tuple(map(unquote, part.split("=", 1))) for part in parts[:-1] if "=" in part)
            by_keys[keys].append(quoted(glob.escape(str(file.absolute()))))
    if not by_keys:
        raise ValueError(f"{path.name} holds no .parquet files.")
    selects = []
    for keys, files in by_keys.items():
        named = [(quoted(name, '"'), quoted(value)) for name, value in keys]
        constants = "".join(f", nullif({value}, '__HIVE_DEFAULT_PARTITION__') AS {name}" for name, value in named)
        others = f"COLUMNS(lambda c: c NOT IN ({', '.join(quoted(name) for name, _ in keys)}))" if keys else "*"
        reader = f"read_parquet([{', '.join(files)}], hive_partitioning=false, union_by_name=true)"
        selects.append(f"SELECT {others}{constants} FROM {reader}")
    return f"({' UNION ALL BY NAME '.join(selects)})", [file for files in by_keys.values() for file in files]


def load_text(database: Any, file: Delimited, cells: list[str], skipped: int, header: list[str]) -> list[str]:
    """Make the table `cells`, without the first `skipped` non-empty rows. Returns what else was left out."""
    trimmed = ", ".join(f"nullif(trim({c}, ' \t\n\u00a0'), '') AS {c}" for c in cells)
    dialect = f"delim={quoted(file.separator)}, quote={quoted(file.quote)}, escape={quoted(file.escape)}"
    database.execute(
        f"""CREATE TABLE cells AS SELECT {trimmed} FROM read_csv(
            {quoted(glob.escape(str(file.path)))}, {dialect}, columns={dict.fromkeys(cells, "VARCHAR")},
            header=false, comment='', auto_detect=false, null_padding=true, parallel=false,
            max_line_size={16 * LONGEST_CELL}
        )"""
    )
    file.path.unlink()

    def remove(condition: str) -> int:
        return database.execute(f"DELETE FROM cells WHERE {condition}").fetchone()[0]

    filled = f"coalesce({', '.join(cells)}) IS NOT NULL"
    rows = f"SELECT rowid FROM cells WHERE {filled} ORDER BY rowid"
    ends = f"SELECT ({rows} LIMIT 1 OFFSET {skipped}), ({rows} DESC LIMIT 1)"
    first, last = database.execute(ends).fetchone()
    remove("true" if first is None else f"rowid NOT BETWEEN {first} AND {last}")
    same = " AND ".join(f"coalesce({c}, '') = {quoted(name)}" for c, name in zip(cells, header[:50], strict=False))
    counts = {"empty row": remove(f"NOT ({filled})"), "repeated header": sum(map(bool, header)) > 1 and remove(same)}
    left_out = [f"{count:,} {what}{'s' * (count > 1)}" for what, count in counts.items() if count]

    final = database.execute(f"FROM cells WHERE rowid = {last or 0}").fetchone()
    is_footer = final and last - first > 1 and _FOOTER.fullmatch(folded(final[0] or ""))
    if is_footer and remove(f"rowid = {last} AND (SELECT count(*) FROM cells WHERE c0 = {quoted(final[0])}) = 1"):
        left_out.append(f"the last row, {final[0]!r}")
    return left_out
