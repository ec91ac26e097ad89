"""A target that follows a long-tailed column in a straight line, as a firm's costs follow its sales.

The few largest rows then decide the error, and a network has too few of them to learn the line. So it is given the
line as a trend, and learns what is left. Where that grows with the column too, the column is also an exposure.
"""

import numpy as np

from lamella.features.columns.numeric import Numeric
from lamella.features.encoders.encoder import Encoder
from lamella.hints import Floats
from lamella.model.exposure import Exposure
from lamella.model.trend import Trend, outermost
from lamella.table.frames import Input, take_rows

_LONG_TAIL = 8.0  # A kurtosis. The normal distribution's is 3.
_CLIP = 2.0  # standard deviations
_FEWEST_ROWS = 100  # for a new line
_CLEARLY_BETTER = 0.8  # A new line must leave under this share of the old one's squared error.
_EXPLAINED = 0.5  # The line must explain this share of the target's variance.


def _standardised(values: Floats, weight: Floats) -> Floats:
    centred = values - np.average(values, 0, weight)
    return centred / np.maximum(np.sqrt(np.average(centred**2, 0, weight)), 1e-300)


def has_a_long_tail(values: Floats, weight: Floats) -> bool:
    return bool(np.average(_standardised(values, weight) ** 4, 0, weight).max() > _LONG_TAIL)


def proposed_column(encoder: Encoder, X: Input, outcomes: Floats, weight: Floats) -> int | None:
    """The position of the column whose line explains most, if it has a long tail and the line keeps its constraint."""
    y = _standardised(outcomes, weight)
    directions = encoder.number_directions()
    explained = {}
    for number, column in encoder.measured.items():
        if isinstance(column, Numeric) and number in encoder.ranked:
            z = _standardised(encoder.scaled_values_of(X, number), weight)
            correlations = np.average(z[:, None] * y, 0, weight)
            share = float((correlations**2).mean())
            if share > _EXPLAINED and has_a_long_tail(z, weight) and (correlations * directions[number] >= 0).all():
                explained[int(encoder.number_owners[number])] = share
    return max(explained, key=explained.__getitem__, default=None)


def _growth(z: Floats, errors: Floats, weight: Floats) -> float:
    """From a regression of the errors' sizes on |z| (Glejser, 1969). The mean row's factor is at most 2."""
    sizes = np.abs(errors - np.median(errors, axis=0)).mean(axis=1)
    slope, intercept = np.polyfit(np.abs(z), sizes, 1, w=np.sqrt(weight))
    most = 1 / np.average(np.abs(z), weights=weight)
    return float(np.clip(slope / max(intercept, 1e-300), 0, most))


def line_along(encoder: Encoder, X: Input, outcomes: Floats, weight: Floats, position: int) -> Trend:
    """This column's line, over its training range.

    In least squares, the one largest row could set the slope, and its held-out error would then flatter. So the
    slope is that of an instrumental variable: the column itself, clipped.
    """
    number = int(np.flatnonzero(encoder.number_owners == position)[0])
    z = encoder.scaled_values_of(X, number)
    instrument = np.clip(_standardised(z, weight), -_CLIP, _CLIP)
    instrument = weight * (instrument - np.average(instrument, weights=weight))
    slope = instrument @ outcomes / max(float(instrument @ z), 1e-300)
    direction = encoder.number_directions()[number]
    slope[slope * direction < 0] = 0
    low = -outermost(-z)
    high = outermost(z)
    # A factor that grows with the column could turn the outputs against its constraint.
    growth = 0 if direction else _growth(z, outcomes - np.outer(z, slope), weight)
    return Trend.of([(number, low, high, slope, 0)], Exposure(number, low, high, growth) if growth else None)


def with_new_line(trend: Trend, encoder: Encoder, X: Input, outcomes: Floats, weight: Floats) -> Trend:
    """For further training. These rows' own line takes the old one's place, if held-out halves clearly gain from it."""

    def error(each: Trend, rows: slice) -> float:
        left = outcomes[rows] - each.for_rows(encoder, take_rows(X, rows)).added
        return float(np.average((left - np.average(left, 0, weight[rows])) ** 2, 0, weight[rows]).sum())

    numbers = [int(number) for number in trend.numbers[trend.outer == 0]]
    number = next((each for each in numbers if isinstance(encoder.measured[each], Numeric)), None)
    if number is None or len(outcomes) < _FEWEST_ROWS:
        return trend
    z = encoder.scaled_values_of(X, number)
    ((_, low, high, _, _),) = (entry for entry in trend.entries if entry[0] == number and not entry[4])
    low = min(low, -outermost(-z))
    high = max(high, outermost(z))
    others = [entry for entry in trend.entries if entry[0] != number]

    def drawn_on(rows: slice) -> Trend:
        position = int(encoder.number_owners[number])
        line = line_along(encoder, take_rows(X, rows), outcomes[rows], weight[rows], position)
        return Trend.of([(number, low, high, line.slopes[0], 0), *others], trend.exposure)

    even = slice(0, None, 2)
    odd = slice(1, None, 2)
    held_out_error = error(drawn_on(even), odd) + error(drawn_on(odd), even)
    is_better = held_out_error < _CLEARLY_BETTER * (error(trend, odd) + error(trend, even))
    return drawn_on(slice(None)) if is_better else trend
