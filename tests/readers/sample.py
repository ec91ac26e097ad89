"""A small table, and ways to save it."""

import csv
import datetime
import io

import numpy as np

_RNG = np.random.default_rng(0)
HEADER = ["id", "town", "area", "built", "rooms", "price", "sold"]
ROWS = [
    [
        number + 1,
        str(_RNG.choice(["Zürich", "São Paulo", "St. John's, NL"])),
        area := round(float(_RNG.uniform(20, 2000)), 2),
        datetime.date(2020, 1, 1) + datetime.timedelta(int(_RNG.integers(900))),
        int(_RNG.integers(1, 6)) if number % 9 else None,
        int(area * 100 + _RNG.integers(40_000)),
        "yes" if area + _RNG.normal(0, 300) > 1000 else "no",
    ]
    for number in range(90)
]


def changed(column, change):
    at = HEADER.index(column)
    return [[*row[:at], change(row[at], row[0]), *row[at + 1 :]] for row in ROWS]


def as_csv(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()
