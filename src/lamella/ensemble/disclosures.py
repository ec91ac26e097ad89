"""A model keeps what tells of single training rows only where its held-out rows gain from that.

Its file then says no more of a row's target than its prediction for that row does.
"""

import numpy as np

from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.inputs.fingerprints import Numbers
from lamella.features.encoders.encoder import Encoder
from lamella.features.supervised.lookup import Features
from lamella.features.supervised.outcomes import is_convincing
from lamella.hints import Floats
from lamella.model.predictor import Predictor
from lamella.nn.inputs import inputs_in

_SAMPLE = 20_000  # held-out rows
_ENOUGH = 8000  # of those that a disclosure touches
_FEWEST = 30
_STANDARD_ERRORS = 1.0  # Each disclosure has already passed a stricter test by itself, with no network.
_NOTICEABLE = 2e-4  # of the loss. Many gains of this size add up, though none is beyond chance.


def without_disclosures(predictor: Predictor, bag: TrainedBag) -> Encoder:
    encoder = predictor.encoder
    if bag.held_out is None or not encoder.has_seen_targets:
        return encoder
    places = np.random.default_rng(0).permutation(bag.held_out.places)[:_SAMPLE]
    data = bag.data.scored_inputs.fetch(places)
    features = encoder.features_in(inputs_in(data)).copy()
    judges = np.zeros(len(places), np.intp)  # for each row, a member that held it out
    for number, fold in reversed(list(enumerate(bag.folds)) if bag.data.apart is None else []):
        judges[bag.data.folds.masks[fold][places]] = number
    loss = predictor.head.loss(bag.members[0].recipe)

    def losses(rows: Numbers, features: Features) -> Floats:
        found = np.zeros(len(rows))
        for number in np.unique(judges[rows]).tolist():
            own = judges[rows] == number
            some = {name: part[rows[own]] for name, part in data.items()}
            outputs = bag.members[number].net(encoder.with_features(inputs_in(some), features[own]))
            found[own] = loss.forward(outputs, some["y"]) * some.get("weight", 1)
        return found

    current = losses(np.arange(len(places)), features)
    # They go one at a time. So of two that say the same, the second stays.
    for disclosure in predictor.encoder.disclosures(features):
        rows = np.flatnonzero(disclosure.rows)[:_ENOUGH]
        if bag.data.apart and len(rows) < _FEWEST:  # A user's own validation rows may all be of new values.
            continue
        without = features[rows]
        without[:, disclosure.features] = 0
        gains = losses(rows, without) - current[rows]
        total = gains.sum() * disclosure.rows.sum() / max(len(rows), 1)
        if not is_convincing(gains, _STANDARD_ERRORS) and total <= _NOTICEABLE * abs(current.sum()):
            features[np.ix_(disclosure.rows, disclosure.features)] = 0
            current[disclosure.rows] = losses(np.flatnonzero(disclosure.rows), features[disclosure.rows])
            encoder = disclosure.forget(encoder)
    return encoder
