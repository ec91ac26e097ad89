"""A model keeps what tells of single training rows only where its held-out rows gain from that.

Its file then says no more of a row's target than its prediction for that row does.
"""

import numpy as np

from lamella.ensemble.inputs.fingerprints import Numbers
from lamella.ensemble.teams import TrainedTeam
from lamella.features.encoders.encoder import Encoder
from lamella.features.supervised.lookup import Features
from lamella.features.supervised.outcomes import is_convincing
from lamella.hints import Floats
from lamella.model.predictor import Predictor
from lamella.nn.inputs import inputs_in

_SAMPLE = 20_000  # held-out rows
_ENOUGH = 8000  # of those that a telltale touches
_FEWEST = 30
_STANDARD_ERRORS = 1.0  # Each telltale has already passed a stricter test by itself, with no network.
_NOTICEABLE = 2e-4  # of the loss. Many gains of this size add up, though none is beyond chance.


def without_telltales(predictor: Predictor, team: TrainedTeam) -> Encoder:
    encoder = predictor.encoder
    if team.held_out is None or not encoder.has_seen_targets:
        return encoder
    places = np.random.default_rng(0).permutation(team.held_out.places)[:_SAMPLE]
    data = team.data.scored_inputs.fetch(places)
    features = encoder.features_in(inputs_in(data)).copy()
    judges = np.zeros(len(places), np.intp)  # for each row, a member that held it out
    for number, fold in reversed(list(enumerate(team.folds)) if team.data.apart is None else []):
        judges[team.data.folds.masks[fold][places]] = number
    loss = predictor.head.loss(team.members[0].recipe)

    def losses(rows: Numbers, features: Features) -> Floats:
        found = np.zeros(len(rows))
        for number in np.unique(judges[rows]).tolist():
            own = judges[rows] == number
            some = {name: part[rows[own]] for name, part in data.items()}
            outputs = team.members[number].net(encoder.with_features(inputs_in(some), features[own]))
            found[own] = loss.forward(outputs, some["y"]) * some.get("weight", 1)
        return found

    current = losses(np.arange(len(places)), features)
    # They go one at a time. So of two that say the same, the second stays.
    for telltale in predictor.encoder.telltales(features):
        rows = np.flatnonzero(telltale.rows)[:_ENOUGH]
        if team.data.apart and len(rows) < _FEWEST:  # A user's own validation rows may all be of new values.
            continue
        without = features[rows]
        without[:, telltale.features] = 0
        gains = losses(rows, without) - current[rows]
        total = gains.sum() * telltale.rows.sum() / max(len(rows), 1)
        if not is_convincing(gains, _STANDARD_ERRORS) and total <= _NOTICEABLE * abs(current.sum()):
            features[np.ix_(telltale.rows, telltale.features)] = 0
            current[telltale.rows] = losses(np.flatnonzero(telltale.rows), features[telltale.rows])
            encoder = telltale.forget(encoder)
    return encoder
