"""A target that follows a long-tailed column in a straight line, as a firm's costs follow its sales.

The few largest rows then decide the error, and a network has too few of them to learn the line. So it is given the
line as a trend, and learns what is left.
"""

import numpy as np

from lamella.features.columns.numeric import Numeric
from lamella.features.encoders.robust import RobustEncoder
from lamella.hints import Floats
from lamella.model.trend import Trend, outermost
from lamella.table.frames import Input

_LONG_TAIL = 8.0  # A kurtosis. The normal distribution's is 3.
_MOST_SAY = 2.0  # standard deviations
_FEWEST_ROWS = 100  # for a new line
_CLEARLY_BETTER = 0.8  # A new line must leave under this share of the old one's squared error.
_EXPLAINED = 0.5  # The line must explain this share of the target's variance.


def _standardised(values: Floats, weight: Floats) -> Floats:
    centred = values - np.average(values, 0, weight)
    return centred / np.maximum(np.sqrt(np.average(centred**2, 0, weight)), 1e-300)


def has_a_long_tail(values: Floats, weight: Floats) -> bool:
    return bool(np.average(_standardised(values, weight) ** 4, 0, weight).max() > _LONG_TAIL)


def _scaled(encoder: RobustEncoder, X: Input, number: int) -> Floats:
    """A gap counts as the centre, as it does in a prediction."""
    return np.nan_to_num(encoder.in_scaled_units(number, encoder.values_of(X, number)))


def proposed_column(encoder: RobustEncoder, X: Input, outcomes: Floats, weight: Floats) -> int | None:
    """The position of the column whose line explains most, if it has a long tail and the line keeps its constraint."""
    y = _standardised(outcomes, weight)
    directions = encoder.number_directions()
    explained = {}
    for number, column in encoder.measured.items():
        if isinstance(column, Numeric) and number in encoder.ranked:
            z = _standardised(_scaled(encoder, X, number), weight)
            correlations = np.average(z[:, None] * y, 0, weight)
            share = float((correlations**2).mean())
            if share > _EXPLAINED and has_a_long_tail(z, weight) and (correlations * directions[number] >= 0).all():
                explained[int(encoder.number_owners[number])] = share
    return max(explained, key=explained.__getitem__, default=None)


def line_along(encoder: RobustEncoder, X: Input, outcomes: Floats, weight: Floats, position: int) -> Trend:
    """This column's line, over its training range.

    In least squares, the one largest row could set the slope, and its held-out error would then flatter. So a row's
    say is capped.
    """
    number = int(np.flatnonzero(encoder.number_owners == position)[0])
    z = _scaled(encoder, X, number)
    say = np.clip(_standardised(z, weight), -_MOST_SAY, _MOST_SAY)
    say = weight * (say - np.average(say, weights=weight))
    slope = say @ outcomes / max(float(say @ z), 1e-300)
    slope[slope * encoder.number_directions()[number] < 0] = 0
    return Trend.of([(number, -outermost(-z), outermost(z), slope, 0)])


def with_new_line(trend: Trend, encoder: RobustEncoder, X: Input, outcomes: Floats, weight: Floats) -> Trend:
    """For further training. These rows' own line takes the old one's place, if it suits them clearly better."""

    def error(each: Trend) -> float:
        left = outcomes - each.for_rows(encoder, X)
        return float(np.average((left - np.average(left, 0, weight)) ** 2, 0, weight).sum())

    for number, low, high, _, is_outer in trend.entries if len(outcomes) >= _FEWEST_ROWS else ():
        position = int(encoder.number_owners[int(number)])
        if not is_outer and isinstance(encoder.columns[position], Numeric):
            ((_, new_low, new_high, slope, _),) = line_along(encoder, X, outcomes, weight, position).entries
            others = [entry for entry in trend.entries if entry[0] != number]
            new = Trend.of([(number, min(low, new_low), max(high, new_high), slope, 0), *others])
            return new if error(new) < _CLEARLY_BETTER * error(trend) else trend
    return trend
