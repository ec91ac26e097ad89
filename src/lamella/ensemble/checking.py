"""A model's figures on rows that a user gives it afterwards."""

import numpy as np

from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.sketch import origin_of
from lamella.model.drift import drift_in
from lamella.model.findings import Checked, Origin
from lamella.model.model import Model
from lamella.model.reliability import Miscalibration


def checked(model: Model, examples: Examples, known: Origin | None = None) -> Checked:
    """Their origin is worked out, unless it is `known`."""
    origin, is_whole = (known, False) if known else origin_of(model.encoder, model.provenance.sketch, examples.X)
    predicted = model.predictor.predicted(examples.X)
    weight = np.ones(len(predicted)) if examples.weight is None else examples.weight
    scores, baseline = model.scores(examples.y, predicted, weight)
    miscalibration = Miscalibration.of(model.head, examples.y, predicted, weight, model.evaluation.focus)
    drift = [] if origin == "training" else drift_in(model.predictor, model.evaluation.profiles, examples.X)
    return Checked(origin, is_whole, predicted, scores, baseline, miscalibration, drift)
