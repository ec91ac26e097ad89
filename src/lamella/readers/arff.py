"""Weka's ARFF files, through liac-arff. Their attributes say which columns are categories."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from lamella.readers.plain_text import PlainText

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


def _as_array(cells: list[object], kind: object) -> pa.Array:
    array = pa.array(cells, pa.float64() if kind in ("NUMERIC", "REAL") else pa.string())
    return array.dictionary_encode() if isinstance(kind, list) else array


def as_parquet(text: PlainText, folder: Path) -> tuple[Path, str | None]:
    """Also the order of its dates, if its attributes name one."""
    import arff

    from lamella.readers.parquet import write_pieces

    lines = _Lines(text.path)
    try:
        content = arff.load(lines, return_type=arff.DENSE_GEN)
        kinds = content["attributes"]

        def as_columns(rows: list[Sequence[object]]) -> dict[str, pa.Array]:
            return {name: _as_array([row[at] for row in rows], kind) for at, (name, kind) in enumerate(kinds)}

        write_pieces(content["data"], len(kinds), as_columns, folder)
    except arff.ArffException as error:
        error.line = lines.read
        raise ValueError(f"Cannot read {text.name} as ARFF: {error}") from error
    orders = [
        order for order, start in _DATE_ORDERS.items() if any(re.match(start, each) for each in lines.date_formats)
    ]
    return folder, orders[0] if len(orders) == 1 else None
