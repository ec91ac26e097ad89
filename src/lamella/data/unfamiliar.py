"""Tell when new rows are unlike the training rows, as after a change of unit or of names."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lamella.data.columns import MOST_LEVELS, Column

if TYPE_CHECKING:
    from lamella.data.encoding import TableEncoder

_ENOUGH_ROWS = 20  # to speak of a share of them
_SPREADS = 10  # from the centre, where the training range is not known


class UnfamiliarRowsWarning(UserWarning):
    """Many of a column's values are unlike any in training, so the predictions for them are guesses."""


def odd_numbers(encoder: "TableEncoder", x: NDArray[np.float64]) -> Iterator[tuple[Column, str]]:
    """`x` holds the features before scaling, with NaN for a gap."""
    if not x.size:
        return
    centre, many = encoder.moments.centre, len(x) >= _ENOUGH_ROWS
    reach = np.where(many & (encoder.moments.spread > 0), _SPREADS * encoder.moments.spread, np.inf)
    low, high = centre - reach, centre + reach
    least, most = (np.array([knots[0, end] for knots in encoder.knots]) for end in (0, -1))
    low[encoder.ranked], high[encoder.ranked] = least - (most - least) / 2, most + (most - least) / 2
    far, empty = ((x < low) | (x > high)).mean(axis=0), np.isnan(x).mean(axis=0) * (encoder.moments.count > 0)
    empty[encoder.flagged] = 0
    shrunk = (centre > 2) & (np.fmax.reduce(np.abs(x), axis=0) <= 1)
    odd = np.flatnonzero((far > 0.1) | (many & ((empty > 0.5) | shrunk)))
    for feature, owner in zip(odd, encoder.owners()[odd] if len(odd) else (), strict=True):
        if far[feature] > 0.1:
            problem = f"lies far outside its training range in {far[feature]:.0%} of the rows"
        elif empty[feature] > 0.5:
            problem = f"had no gaps in training, and is now {empty[feature]:.0%} gaps"
        else:
            problem = f"was about {centre[feature]:.3g} in training, and now never passes 1"
        yield encoder.columns[owner], problem


def odd_codes(column: Column, codes: NDArray[np.float32]) -> Iterator[tuple[Column, str]]:
    few_levels = 0 < column.level_count < MOST_LEVELS // 4  # among many, rare values are usual
    if few_levels and len(codes) >= _ENOUGH_ROWS and (share := float((codes < 0).mean())) > 0.25:
        yield column, f"has values that were rare or absent in training in {share:.0%} of the rows"


def warn_of(oddities: list[tuple[Column, str]]) -> None:
    problems = list({column.name: f"{column.name!r} {problem}" for column, problem in oddities}.values())
    if problems:
        more = f"; and {len(problems) - 3} more" if len(problems) > 3 else ""
        message = f"Column {'; '.join(problems[:3])}{more}. Check units and spellings: the model can only guess there."
        warnings.warn(message, UnfamiliarRowsWarning, stacklevel=2)
