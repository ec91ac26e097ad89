"""Tell when new rows are unlike the training rows, as after a change of unit or of names."""

import difflib
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lamella.features.columns import Column
from lamella.table.cells import Floats, Text, folded

if TYPE_CHECKING:
    from lamella.features.encoder import TableEncoder

_ENOUGH_ROWS = 20  # to speak of a share of them


class UnfamiliarRowsWarning(UserWarning):
    """Some values are unlike any in training, so the predictions for their rows are guesses."""


def odd_numbers(encoder: "TableEncoder", x: Floats) -> Iterator[tuple[Column, str]]:
    """`x` holds the features before scaling, with NaN for a gap."""
    if not x.size:
        return
    moments = encoder.moments
    owners, firsts = np.unique(encoder.owners()[: x.shape[1]], return_index=True)  # A date's first is the time itself.
    columns, x = [encoder.columns[owner] for owner in owners], x if len(firsts) == x.shape[1] else x[:, firsts]
    low, high = np.array([(c.extent.low, c.extent.high) if c.extent else (-np.inf, np.inf) for c in columns]).T
    margin = np.where(moments.spread[firsts] > 0, (high - low) / 2, np.inf)
    far = ((x < low - margin) | (x > high + margin)).mean(axis=0)
    empty = np.isnan(x).mean(axis=0) * [not column.missing for column in columns] * (moments.count[firsts] > 0)
    centre = moments.centre[firsts]
    shrunk = (len(x) >= _ENOUGH_ROWS) & (centre > 2) & (np.fmax.reduce(np.abs(x), axis=0) <= 1)
    for number in np.flatnonzero((far > 0.1) | (empty > 0.5) | shrunk):
        if far[number] > 0.1:
            problem = f"lies far outside its training range in {far[number]:.0%} of the rows"
        elif empty[number] > 0.5:
            problem = f"had no gaps in training, and is now {empty[number]:.0%} gaps"
        else:
            problem = f"was about {centre[number]:.3g} in training, and now never passes 1"
        yield columns[number], problem


def _nearest(value: str, column: Column) -> str:
    known = {folded(level): level for level in column.levels if level}
    close = difflib.get_close_matches(folded(value)[:100], known, 1, cutoff=0)
    return f" (the nearest known value is {known[close[0]][:40]!r})" if close else ""


def odd_codes(column: Column, text: Text, codes: NDArray[np.float32]) -> Iterator[tuple[Column, str]]:
    uncoded = text[codes < 0]
    as_usual = len(codes) < _ENOUGH_ROWS or len(uncoded) / len(codes) < column.rare_share + 0.25
    if column.rare is None and as_usual:  # Training had so many rare values that new ones are to be expected.
        return
    counts = dict(zip(uncoded.values, uncoded.counts().tolist(), strict=True))
    unseen = {value: count for value, count in counts.items() if not column.remembers(value)}
    if unseen:
        value, rows = max(unseen, key=unseen.__getitem__), sum(unseen.values())
        others = f", and {len(unseen) - 1:,} more such," if len(unseen) > 1 else ""
        yield (
            column,
            f"has the unseen value {value[:40]!r}{_nearest(value, column)}{others} in {rows:,} of {len(codes):,} rows",
        )
    elif not column.missing and (share := (uncoded.codes < 0).sum() / max(len(codes), 1)) > 0.5:
        yield column, f"had no gaps in training, and is now {share:.0%} gaps"


def empty_rows(encoder: "TableEncoder", empty: NDArray[np.bool_]) -> str:
    used = [column for column in encoder.columns if column.kind != "ignored"]
    if not empty.any() or (len(used) == 1 and used[0].missing):
        return ""
    names = ", ".join(repr(column.name) for column in used[:3]) + ", …" * (len(used) > 3)
    rows = f"{empty.sum():,} of {len(empty):,} rows, first in row {empty.argmax() + 1:,}"
    return f"Every column ({names}) is a gap in {rows}."


def warn_of(oddities: list[tuple[Column, str]], about_rows: str) -> None:
    problems = list({column.name: f"{column.name!r} {problem}" for column, problem in oddities}.values())
    sentences = [about_rows] if about_rows else []
    if problems:
        more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
        sentences.append(f"Column {'; '.join(problems[:3])}{more}. Check units and spellings.")
    if sentences:
        warnings.warn(" ".join([*sentences, "The model can only guess there."]), UnfamiliarRowsWarning, stacklevel=2)
