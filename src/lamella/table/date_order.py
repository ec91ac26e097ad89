"""Whether a column of dates puts the day, the month or the year first."""

import re
from collections.abc import Sequence
from typing import NoReturn

from lamella.table.cells import Times
from lamella.table.dates import read_dates
from lamella.table.numbers import outweighs

SHORT_DATE = re.compile(r"\d\d([-/.])\d\d?\1\d\d?\b")  # no part of it is plainly the year


def dates_in_order(name: str, texts: Sequence[str], given: str | None, trained: str) -> tuple[Times, str]:
    """Each text's time, and the order that later files are taken to have. Raises where it could be another."""
    short = next(filter(SHORT_DATE.match, texts), None)
    if short and (given or trained) == "ymd":
        return read_dates(texts, year_first=True).times("ymd"), "ymd"
    given, trained = ("" if order == "ymd" else order for order in (given or "", trained))
    dates = read_dates(texts)
    if given:
        return dates.times(given), given
    if short and not trained:
        other = read_dates(texts, year_first=True)  # in the wrong order, days pose as years, and the span grows
        gained = int(other.valid.sum()) - int(dates.valid.sum())
        differs = (other.day_first != dates.day_first)[other.valid].any()
        if gained > 1 or (gained >= 0 and differs and other.span <= dates.span):
            _ask(name, short, "the year first", "'ymd' or 'dmy' or 'mdy'")
    evidence = dates.evidence()
    doubtful = int(dates.ambiguous.sum())
    order = next(iter(evidence), trained)
    if len(evidence) > 1 or (doubtful and not (order and (order == trained or outweighs(evidence[order], doubtful)))):
        _ask(name, texts[int(dates.ambiguous.argmax())], "the day or the month first", "'dmy' or 'mdy'")
    return dates.times(order), order or ("dmy" if short and "." in short else "")


def _ask(name: str, example: str, doubt: str, choices: str) -> NoReturn:
    raise ValueError(
        f"In column {name!r}, {example!r} could have {doubt}. Say which with read_table(date_order={choices}). "
        "If these are no dates, name the column in categorical_features."
    )
