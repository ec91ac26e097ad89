"""The made-up rows with which an explanation compares a row.

Each column has its own values, spread as in training, and shuffled by itself. So no row of it was ever a real one.
"""

import numpy as np

from lamella.engines import Arrays
from lamella.features.columns.measured import Measured
from lamella.features.encoders.encoder import Encoder
from lamella.features.encoders.images import ImageEncoder
from lamella.features.encoders.tables import TableEncoder
from lamella.table.cells import Floats
from lamella.table.frames import Input, take_rows

_SAMPLE = 2000  # rows
_GROUP = 4  # A number is the mean of so many neighbours, unless another row has it too.
_MOST_VALUES = 2**22


def background_of(encoder: Encoder, X: Input, weight: Floats) -> Arrays:
    """Parsed arrays, or none where the rows are too few or are sparse. For images, it is their mean."""
    if isinstance(encoder, ImageEncoder) and X.shape[0] >= 2 * _GROUP:
        some = slice(None, None, 1 + X.shape[0] // _SAMPLE)
        mean = np.average(encoder.transform(take_rows(X, some)), axis=0, weights=weight[some], keepdims=True)
        return {"pixels": mean.astype(np.float32)}
    if not isinstance(encoder, TableEncoder) or X.shape[0] < 2 * _GROUP:
        return {}
    rng = np.random.default_rng(0)
    rows = rng.permutation(X.shape[0])[: min(_SAMPLE, max(_MOST_VALUES // X.shape[1], 50))]
    (parsed,) = encoder.parsed_blocks(take_rows(X, rows), len(rows), None)
    count = 32 if len(encoder.used) <= 30 else 16 if len(encoder.used) <= 100 else 8
    levels = (np.arange(count) + 0.5) / count * weight[rows].sum()
    background = {name: np.empty((count, part.shape[1]), part.dtype) for name, part in parsed.items()}
    owners = encoder.parsed_owners()
    for position in encoder.used:
        places = {name: np.flatnonzero(owners[name] == position) for name in parsed}
        first = next(parsed[name][:, found[0]] for name, found in places.items() if len(found))
        order = np.argsort(first, kind="stable")
        middles = np.searchsorted(np.cumsum(weight[rows][order]), levels)
        starts = np.clip(middles - 1, 0, len(rows) - _GROUP)
        neighbours = order[rng.permutation(starts)[:, None] + np.arange(_GROUP)]
        for name, found in places.items():
            values = parsed[name][:, found][neighbours]  # (count, _GROUP, values)
            is_code = name == "category" or values.dtype.kind == "i"
            is_shared = is_code | (values[:, 1] == values[:, 2]).all(axis=1, keepdims=True)
            background[name][:, found] = np.where(is_shared, values[:, 1], values.mean(axis=1))
    return background


def plain_background(encoder: Encoder) -> Arrays:
    """One row, for a model that has none: the centre of each number and the commonest value of each category."""
    if not isinstance(encoder, TableEncoder):
        return {name: np.zeros((1, *part.shape[1:]), part.dtype) for name, part in encoder.empty().items()}
    centres = dict(zip(encoder.number_owners[::-1].tolist(), encoder.scale.centre[::-1], strict=True))
    types = {name: np.float64 if name in encoder.empty() else np.int64 for name in encoder.parsed_owners()}
    return {
        name: np.array([[centres.get(at, 0) if name in encoder.empty() else 0 for at in owners.tolist()]], types[name])
        for name, owners in encoder.parsed_owners().items()
    }


def scattered_rows(encoder: Encoder) -> Arrays:
    """For such a model, a few rows whose values are drawn evenly from each column's range."""
    rng = np.random.default_rng(0)
    rows = {name: part.repeat(16, axis=0) for name, part in plain_background(encoder).items()}
    if isinstance(encoder, ImageEncoder):
        return {name: rng.random(part.shape, np.float32) / encoder.factor for name, part in rows.items()}
    for group in encoder.groups if isinstance(encoder, TableEncoder) else ():
        for values, column in zip(rows[group.kind.kind].T, group.columns, strict=True):
            if isinstance(column, Measured) and column.extent:
                values[:] = rng.uniform(column.extent.low, column.extent.high, len(values))
            elif column.level_count:
                values[:] = rng.integers(column.level_count, size=len(values))
    return rows
