"""Weka's ARFF files, through liac-arff. Their attributes say which columns are categories."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from lamella.readers.database import TypedRows, as_category, quoted
from lamella.readers.plain_text import PlainText
from lamella.table.table import Style

# liac-arff knows no dates, and cuts the fractions from an "integer", which Weka takes for any number.
_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+('.*'|".*"|[^\s{]+)\s*(date\b|integer\b|(?=\{))(.*)""")
_DATE_ORDERS = {"dmy": r"\W*d+\W*M", "mdy": r"\W*M+\W*d", "ymd": r"\W*y+\W*M"}


def recognises(text: PlainText) -> bool:
    lines = (line.strip() for line in text.sample.split("\n"))
    return next((line for line in lines if line and line[0] != "%"), "").lower().startswith("@relation")


class _Lines:
    """The file's lines, as the library can take them."""

    def __init__(self, path: Path) -> None:
        self.read = 0
        self.date_formats: list[str] = []
        self._lines = self._tidied(path)

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def _tidied(self, path: Path) -> Iterator[str]:
        with path.open(encoding="utf-8") as file:
            for line in file:
                self.read += 1
                if found := _ATTRIBUTE.match(line):
                    name, kind, rest = found.groups()
                    if kind.lower() == "date":
                        self.date_formats.append(rest)
                    line = f"@attribute {name} " + {"date": "string", "integer": "numeric"}.get(kind.lower(), rest)
                yield re.sub(r"^\s*(@\w+)\t", r"\1 ", line)


def from_arff(text: PlainText) -> TypedRows:
    import arff

    copy = text.path.with_suffix(".rows")
    lines = _Lines(text.path)
    try:
        with copy.open("w", encoding="utf-8", newline="") as out:
            content = arff.load(lines, return_type=arff.DENSE_GEN)
            csv.writer(out, lineterminator="\n").writerows(content["data"])
    except arff.ArffException as error:
        error.line = lines.read
        raise ValueError(f"Cannot read {text.name} as ARFF: {error}") from error
    kinds = dict(content["attributes"])
    types = ", ".join(
        f"a{i}: '{'DOUBLE' if kind in ('NUMERIC', 'REAL') else 'VARCHAR'}'" for i, kind in enumerate(kinds.values())
    )
    options = f"columns={{{types}}}, header=false, auto_detect=false, delim=',', quote='\"', escape='\"'"
    orders = [
        order for order, start in _DATE_ORDERS.items() if any(re.match(start, each) for each in lines.date_formats)
    ]
    return TypedRows(
        f"read_csv({quoted(str(copy))}, {options})",
        {name: f"a{i}" for i, name in enumerate(kinds)},
        {name: as_category for name, kind in kinds.items() if isinstance(kind, list)},
        "ARFF",
        is_slow=True,
        style=Style(date_order=orders[0] if len(orders) == 1 else None),
    )
