"""For partial_fit, a date's trend keeps up with later rows, as in Holt's exponential smoothing (1957).

A few steps cannot teach a network that the level has moved. The batch's errors can tell the trend at once.
"""

from dataclasses import replace

import numpy as np

from lamella.ensemble.rows import Rows
from lamella.hints import Floats
from lamella.model.model import Model
from lamella.model.trend import Trend

_STEPS = 32  # An edge moves in steps of this part of a trend's reach, so that it is no row's own date.
_MEMORY = 0.25  # An error changes the slope as if it had grown over this share of the reach.


def _level_error(model: Model, rows: Rows) -> Floats:
    """What should be added to the raw outputs of these rows, less what chance could explain."""
    head = model.head
    predicted = np.vstack(list(model.predictor.predicted_blocks(rows.X, None)))
    errors = (head.encode(rows.y) - head.encode(predicted)).astype(np.float64)
    error = head.loss(model.recipe).best_constant(errors, rows.weight)
    assert error is not None
    chance = np.linalg.norm(rows.weight) / rows.weight.sum()  # A row's noise is at most about 1 in these units.
    return np.sign(error) * np.maximum(np.abs(error) - chance, 0)


def with_tracked_trend(model: Model, rows: Rows) -> Model:
    encoder = model.encoder
    if model.predictor.trend is None:
        return model
    for place, (number, edge, end, slope, is_outer) in enumerate(model.predictor.trend.entries):
        if not (is_outer and end > edge and encoder.measured[int(number)].kind == "date"):
            continue
        times = encoder.in_scaled_units(int(number), encoder.values_of(rows.X, int(number)))
        reach = end - edge
        if len(later := np.flatnonzero((times > edge) & (times < end + reach))):  # A wild date moves nothing.
            length = np.ceil(_STEPS * (times[later].max() - edge) / reach) * reach / _STEPS
            error = _level_error(model, rows.take(later))
            # The first slope takes up the whole error by the new edge. The second, more cautious, goes on from there.
            slopes = slope + error / np.array([[length], [max(length, _MEMORY * reach)]])
            slopes[slopes * encoder.number_directions()[int(number)] < 0] = 0
            trend = model.predictor.trend
            assert trend is not None
            entries = trend.entries
            entries[place] = (number, edge + length, end + length, slopes[1], 1)
            entries.append((number, edge, edge + length, slopes[0], 0))
            model = replace(model, predictor=replace(model.predictor, trend=Trend.of(entries, trend.exposure)))
    return model
