"""Drift: columns whose values are spread otherwise than in training, ranked by what that does to the predictions."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from lamella.diagnosis import Finding
from lamella.engines import Arrays
from lamella.features.checks.profile import UNSEEN, Move, Profile
from lamella.features.columns.column import Column
from lamella.features.encoders.encoder import Encoder
from lamella.hints import Floats
from lamella.model.background import parsed_sample
from lamella.model.predictor import Predictor
from lamella.table.frames import Input

MOST_COLUMNS = 1000
_SAMPLE = 5000  # rows
_PREDICTED = 500  # of those, for each column's effect
_NAMED = 5  # columns
_ONE_ROW = 0.45  # A value's count feature lies within this of an unknown one's, if at most one training row held it.
_NO_ROW = 0.1


def _values(encoder: Encoder, parsed: Arrays, margin: float, subjects: Collection[str]) -> dict[int, Floats]:
    """The parsed values of each column but the dates, since time is meant to move on. So are new subjects to come."""
    features = encoder.looked_up(parsed).get("lookups")
    found = {}
    for group in (group for group in encoder.groups if group.kind.kind != "date"):
        for position, values in zip(group.positions, parsed[group.kind.kind].T, strict=True):
            count = encoder.count_feature(position)
            if count and features is not None and group.kind.gives == "codes":
                values = np.where((features[:, count[0]] < count[1] + margin) & ~np.isnan(values), UNSEEN, values)
            if encoder.columns[position].name not in subjects:
                found[position] = values
    return found


def profiles_of(
    encoder: Encoder, X: Input, weight: Floats, stretches: NDArray[np.intp], left_out: Collection[str]
) -> list[Profile]:
    """From the training rows. A value that just one of them holds stands for those that new rows will bring."""
    if not 0 < len(encoder.used_columns) <= MOST_COLUMNS:
        return []
    rows, parsed = parsed_sample(encoder, X, _SAMPLE)
    return [
        Profile.of(position, values, encoder.columns[position].gives == "codes", weight[rows], stretches[rows])
        for position, values in _values(encoder, parsed, _ONE_ROW, left_out).items()
    ]


def _effect(predictor: Predictor, parsed: Arrays, position: int, values: Floats) -> float:
    """How far the predictions move if the column gets back its training spread, with its rows in the same order."""
    background = predictor.background
    if not background:
        return 0.0
    places = {name: np.flatnonzero(owners == position) for name, owners in predictor.encoder.parsed_owners().items()}
    usual = next(background[name][:, found[0]] for name, found in places.items() if len(found))
    ranks = np.argsort(np.argsort(values, kind="stable"))
    donors = np.argsort(usual, kind="stable")[ranks * len(usual) // len(ranks)]
    restored = {name: part.copy() for name, part in parsed.items()}
    for name, found in places.items():
        restored[name][:, found] = background[name][:, found][donors]
    before, after = (predictor.predicted_for_parsed(rows) for rows in (restored, parsed))
    return float(np.abs(after - before).max(axis=1).mean())


def _in_words(column: Column, move: Move) -> str:
    if np.isnan(move.high):
        return "is a gap"
    if spellings := column.spellings():
        named = next((spelling for spelling, code in spellings.items() if code == move.low == move.high), None)
        return f"is {named[:40]!r}" if named else "is new to the model" if move.high < -1 else "is rare or new"
    length = " bytes long" if column.kind == "text" else ""
    if move.low == move.high:
        return f"is {move.high:.4g}{length}"
    if np.isinf(move.high):
        return f"is over {move.low:.4g}{length}" if np.isfinite(move.low) else "has a value"
    if np.isinf(move.low):
        return f"is {'at most' if move.has_ends else 'under'} {move.high:.4g}{length}"
    return f"is between {move.low:.4g} and {move.high:.4g}{length}"


def drift_in(predictor: Predictor, profiles: list[Profile], X: Input) -> list[Finding]:
    """One finding, or none."""
    encoder = predictor.encoder
    if not (profiles and X.shape[0]):
        return []
    _, parsed = parsed_sample(encoder, X, _SAMPLE)
    values = _values(encoder, parsed, _NO_ROW, ())
    moves = {each.position: move for each in profiles if (move := each.move_in(values[each.position]))}
    if not moves:
        return []
    some = {name: part[:_PREDICTED] for name, part in parsed.items()}
    effects = {at: _effect(predictor, some, at, values[at][:_PREDICTED]) for at in moves}
    ranking = sorted(moves, key=lambda at: (-effects[at], -moves[at].size))
    sentences = []
    for at in ranking[:_NAMED]:
        column = encoder.columns[at]
        effect = (
            f"a probability by {effects[at]:.1%}" if predictor.head.classifies else f"a prediction by {effects[at]:.3g}"
        )
        sentences.append(
            f"{column.name!r} {_in_words(column, moves[at])} in {moves[at].now:.0%} of these rows, against "
            f"{moves[at].before:.0%} in training. That moves {effect} on average."
        )
    if others := [repr(encoder.columns[at].name) for at in ranking[_NAMED:]]:
        sentences.append(f"With less effect, these have moved too: {', '.join(others)}.")
    advice = "Check the source of each, from the first on. If the change is real, train again on rows like these."
    return [Finding("drift", " ".join(sentences), advice, {})]
