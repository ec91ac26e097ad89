"""Whether a column of dates puts the day, the month or the year first."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from lamella.hints import Floats
from lamella.table.cells import Times
from lamella.table.dates import Dates
from lamella.table.numbers import outweighs

_DOTTED_MDY = "m.d.y"  # It is the order of a column that had the month first even between points.


def _span(readings: Floats) -> float:
    return float(np.fmax.reduce(readings) - np.fmin.reduce(readings))


def dates_in_order(
    name: str, texts: Sequence[str], dates: Dates, given: str | None, trained: str
) -> tuple[Times, str, bool]:
    """Each text's time, from the `dates` that it may be. It raises where the order is in doubt.

    It also gives the order for later cells, and whether some of these were read otherwise than the `trained` one says.
    """
    short = texts[int(dates.is_short.argmax())] if dates.is_short.any() else None
    if short and (given or trained) == "ymd":
        return Times(np.where(dates.is_short, dates.year_first, dates.day_first), dates.offsets), "ymd", False
    given, trained = ("" if order == "ymd" else order for order in (given or "", trained))
    dots_show_mdy = (dates.is_dotted & dates.valid & np.isnan(dates.day_first)).any()
    is_dotted_mdy = dates.is_dotted.any() and (given == "mdy" or trained == _DOTTED_MDY or dots_show_mdy)
    if not is_dotted_mdy:
        dates = replace(dates, month_first=np.where(dates.is_dotted, dates.day_first, dates.month_first))
    usual = trained.replace(".", "")
    if short and not (given or usual):  # In the wrong order, days pose as years, and the span grows.
        is_valid = ~np.isnan(dates.year_first)
        gained = int(is_valid.sum()) - int(dates.valid.sum())
        differs = (dates.year_first != dates.day_first)[is_valid].any()
        if gained > 1 or (
            gained >= 0 and differs and not _span(dates.year_first) > _span(np.fmin(dates.day_first, dates.month_first))
        ):
            _ask(name, short, "the year first", "'ymd' or 'dmy' or 'mdy'")
    evidence = {} if given else dates.evidence()
    doubtful = 0 if given else int(dates.ambiguous.sum())
    order = given or next(iter(evidence), usual)
    if len(evidence) > 1 or (doubtful and not (order and (order == usual or outweighs(evidence[order], doubtful)))):
        _ask(name, texts[int(dates.ambiguous.argmax())], "the day or the month first", "'dmy' or 'mdy'")
    kept = _DOTTED_MDY if is_dotted_mdy and order == "mdy" else order or "dmy" * bool(dates.is_dotted.any())
    return dates.times(order), kept, bool(doubtful) and usual not in ("", order)


def _ask(name: str, example: str, doubt: str, choices: str) -> NoReturn:
    raise ValueError(
        f"In column {name!r}, {example!r} could have {doubt}. Say which with read_table(date_order={choices}). "
        "If these are no dates, name the column in categorical_features."
    )
