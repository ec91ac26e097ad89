"""The made-up rows with which an explanation compares a row.

Each column has its own values, spread as in training, and shuffled by itself. So no row of it was ever a real one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lamella import schema
from lamella.engines import Arrays
from lamella.features.encoders.encoder import Encoder
from lamella.features.supervised.lookup import Features
from lamella.hints import Floats
from lamella.table.frames import Input, take_rows

_SAMPLE = 2000  # rows
MOST_EXPLAINED = 2000  # columns
_GROUP = 4  # A number is the mean of so many neighbours, unless another row has it too.
_MOST_VALUES = 2**22
_EXTREME = 0.25  # This share of a telling sample is of the rows with the most extreme predictions.


@dataclass(frozen=True)
class ImportanceSample:
    """Made-up rows on which importances are measured. Rare values that matter are among them, with small weights."""

    rows: Arrays  # parsed
    weights: Floats  # (rows, the columns that are used). Each column's add up to 1.


IMPORTANCE_SAMPLE = schema.record(
    ImportanceSample, {"rows": schema.mapping(schema.TEXT, schema.ARRAY), "weights": schema.ARRAY}
)


def _affordable(X: Input, rows: int) -> int:
    return min(rows, max(_MOST_VALUES // X.shape[1], 50))


def parsed_sample(encoder: Encoder, X: Input, most: int) -> tuple[NDArray[np.intp], Arrays]:
    rows = np.random.default_rng(0).permutation(X.shape[0])[: _affordable(X, most)]
    (parsed,) = encoder.parsed_blocks(take_rows(X, rows), len(rows), None)
    return rows, parsed


def _extremeness(predicted: Floats, weight: Floats) -> Floats:
    """How far each prediction is from the mean one, in usual distances."""
    distances = np.abs(predicted - np.average(predicted, axis=0, weights=weight)).mean(axis=1)
    return distances / (np.average(distances, weights=weight) or 1)


def telling_sample(predicted: Floats, weight: Floats, count: int) -> tuple[NDArray[np.intp], Floats]:
    """Some rows, with weights that make them stand for all. Chance alone could miss the few that matter most."""
    if len(weight) <= count:
        return np.arange(len(weight)), weight
    extreme, others = np.split(np.argsort(-_extremeness(predicted, weight) * weight), [int(_EXTREME * count)])
    drawn = np.random.default_rng(0).permutation(others)[: count - len(extreme)]
    return np.concatenate([extreme, drawn]), np.concatenate([weight[extreme], weight[drawn] * len(others) / len(drawn)])


def _made_up(
    encoder: Encoder, parsed: Arrays, weight: Floats, emphasis: Floats | float, count: int
) -> ImportanceSample:
    """Each column's sorted values are cut into so many stretches of equal weight times emphasis. Each gives one."""
    rng = np.random.default_rng(0)
    rows = {name: np.empty((count, part.shape[1]), part.dtype) for name, part in parsed.items()}
    weights = np.empty((count, len(encoder.used_columns)))
    owners = encoder.parsed_owners()
    for number, position in enumerate(encoder.used_columns):
        places = {name: np.flatnonzero(owners[name] == position) for name in parsed}
        chief = max(places, key=lambda name: len(places[name]))  # A text goes by its score, and not by its length.
        order = np.argsort(parsed[chief][:, places[chief][0]], kind="stable")
        true, stressed = (np.append(0, np.cumsum(each[order]) / each.sum()) for each in (weight, weight * emphasis))
        edges = np.interp(np.linspace(0, 1, count + 1), stressed, true)
        middles = np.searchsorted(true, (edges[:-1] + edges[1:]) / 2) - 1
        shuffle = rng.permutation(count)
        weights[:, number] = np.diff(edges)[shuffle]
        neighbours = order[np.clip(middles - 1, 0, len(order) - _GROUP)[shuffle, None] + np.arange(_GROUP)]
        for name, found in places.items():
            values = parsed[name][:, found][neighbours]  # (count, _GROUP, values)
            is_code = name == "category" or values.dtype.kind == "i"
            is_shared = is_code | (values[:, 1] == values[:, 2]).all(axis=1, keepdims=True)
            rows[name][:, found] = np.where(is_shared, values[:, 1], values.mean(axis=1))
    return ImportanceSample(rows, weights)


def _can_make_up(encoder: Encoder, rows: int) -> bool:
    return rows >= 2 * _GROUP and 0 < len(encoder.used_columns) <= MOST_EXPLAINED


def _count_for(encoder: Encoder) -> int:
    return 32 if len(encoder.used_columns) <= 30 else 16 if len(encoder.used_columns) <= 100 else 8


def importance_sample_of(
    encoder: Encoder,
    X: Input,
    places: NDArray[np.intp],
    predicted: Floats,
    weight: Floats,
    cross_fitted: Features | None,
) -> ImportanceSample | None:
    """From the predictions for some held-out rows of X, and their weights. `cross_fitted` is for all of X."""
    if not _can_make_up(encoder, len(places)):
        return None
    rows, weights = telling_sample(predicted, weight, _affordable(X, _SAMPLE))
    (parsed,) = encoder.parsed_blocks(take_rows(X, places[rows]), len(rows), None)
    if cross_fitted is not None:
        parsed = encoder.as_unseen(parsed, cross_fitted[places[rows]])
    return _made_up(encoder, parsed, weights, 1 + _extremeness(predicted, weight)[rows], 2 * _count_for(encoder))


def background_of(encoder: Encoder, X: Input, weight: Floats) -> Arrays:
    """Parsed arrays, or none where the rows are too few or are sparse. For images, it is their mean."""
    if encoder.takes_pictures and X.shape[0] >= 2 * _GROUP:
        some = slice(None, None, 1 + X.shape[0] // _SAMPLE)
        mean = np.average(encoder.transform(take_rows(X, some)), axis=0, weights=weight[some], keepdims=True)
        return {"pixels": mean.astype(np.float32)}
    if not _can_make_up(encoder, X.shape[0]):
        return {}
    rows, parsed = parsed_sample(encoder, X, _SAMPLE)
    return _made_up(encoder, parsed, weight[rows], 1.0, _count_for(encoder)).rows
