"""A shortcut for one row of cells by name, which spares making a table of it."""

import math
from collections.abc import Mapping

import numpy as np

from lamella.engines import Arrays
from lamella.features.encoders.layout import Layout, lookup_name
from lamella.features.scale import LARGEST


class RowReader:
    def __init__(self, layout: Layout) -> None:
        self._columns = {}  # For each kind, its columns with the ends of their usual ranges.
        for group in layout.groups:
            lows = group.low.clip(-LARGEST).tolist()
            highs = group.high.clip(None, LARGEST).tolist()
            self._columns[group.kind.kind] = list(zip(group.columns, lows, highs, strict=True))
        self._lookups = [(lookup, [layout.columns[at].name for at in lookup.positions]) for lookup in layout.lookups]

    def __call__(self, row: Mapping[object, object]) -> Arrays | None:
        """The parsed row, or None if anything about it needs thought."""
        parsed = {}
        has_a_value = False
        cells = {}  # as lookups read them
        for kind, readers in self._columns.items():
            values = []
            for column, low, high in readers:
                value = column.parse_plain(row[column.name]) if column.name in row else None
                if value is None:
                    return None
                if low <= value <= high:
                    has_a_value = True
                elif not (column.missing and math.isnan(value)):
                    return None
                values.append(value)
                cells[column.name] = row[column.name] if column.takes == "text" else value
            parsed[kind] = np.array([values], np.float64)
        for number, (lookup, names) in enumerate(self._lookups):
            found = lookup.parse_plain([cells.get(name, row.get(name, ())) for name in names])
            if found is None:
                return None
            parsed[lookup_name(number)] = found
        return parsed if has_a_value else None
