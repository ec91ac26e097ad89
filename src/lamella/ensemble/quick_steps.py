"""partial_fit on one small batch of plain numbers, as a single compiled step.

It does what `partial_fit.py` does, on the network itself, and with none of the set-up that a whole run needs.
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from lamella.ensemble.partial_fit import KEPT_LOSSES, KEPT_RECORDS
from lamella.features.columns.numeric import Numeric
from lamella.features.encoders.standard import StandardEncoder
from lamella.features.encoders.tables import LARGEST_FLOAT32
from lamella.features.privacy import Extent
from lamella.features.scale import Scale
from lamella.model.model import Model, TrainingRecord
from lamella.recipes.optimizers import loss_for
from lamella.recipes.options import Options, option_values
from lamella.training import TrainStep

_FEWEST_CALLS = 3  # A step is compiled only once calls have kept coming.


class QuickSteps:
    def __init__(self, model: Model, options: Options) -> None:
        (self._member,) = model.predictor.members
        assert self._member.optimizer is not None
        self._model = model
        self._options = {name: getattr(options, name) for name in option_values(options)}
        self._rows = 0
        columns: list[Any] = model.encoder.columns
        self._ends = np.array([[column.extent.low, column.extent.high] for column in columns]).T
        self._step = TrainStep(
            self._member.net,
            loss=loss_for(model.recipe, model.head.loss(model.recipe), model.head.width),
            optimizer=self._member.optimizer,
            seed=self._member.seed,
            engine=options.engine,
            threads=options.n_jobs,
            precision=model.recipe.solver.precision,
        )

    @classmethod
    def of(cls, model: Model, options: Options) -> "QuickSteps | None":
        """None unless the model is one network over plain numbers, which `partial_fit` has just trained."""
        encoder = model.encoder
        is_plain = all(type(c) is Numeric and not c.unit and c.extent for c in encoder.columns)
        is_simple = (
            len(model.predictor.members) == 1
            and model.recipe.solver.schedule == "constant"
            and model.training.mean_weight == 1
        )
        has_extras = options.class_weight or options.callbacks or options.verbose or model.recipe.solver.average_epochs
        is_due = model.training.adapts and len(model.training.history) >= _FEWEST_CALLS and options.device == "cpu"
        if (
            isinstance(encoder, StandardEncoder)
            and is_plain
            and is_simple
            and is_due
            and not (has_extras or encoder.flagged)
        ):
            return cls(model, options)
        return None

    def _suits(self, model: Model, options: Options, X: Any, y: Any) -> bool:
        if model is not self._model or any(
            getattr(options, name) is not value for name, value in self._options.items()
        ):
            return False
        are_arrays = type(X) is np.ndarray and type(y) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2
        fits = are_arrays and X.shape[1] == self._ends.shape[1] and 0 < len(X) <= model.recipe.solver.batch_size
        return fits and y.shape[:1] == X.shape[:1] and y.ndim <= 2 and y.dtype.kind in "biufU"

    def train(self, model: Model, options: Options, X: Any, y: Any) -> Model | None:
        """None if anything about the call needs more thought. The model is then as it was."""
        if not self._suits(model, options, X, y):
            return None
        began = time.perf_counter()
        X = X.astype(np.float64)
        low, high = X.min(axis=0), X.max(axis=0)
        if not (low.min() > -LARGEST_FLOAT32 and high.max() < LARGEST_FLOAT32):  # NaN fails this too.
            return None
        y = y[:, 0] if y.shape[1:] == (1,) else y
        encoder: Any = model.encoder
        try:
            head = model.head.updated(y)
            targets = head.encode(y)
        except ValueError:
            return None
        encoder = replace(encoder, scale=encoder.scale.merged(Scale.of(X)))
        if len(X) != self._rows:
            self._rows = len(X)
            self._step.optimizer.l2 = model.recipe.solver.alpha / len(X)
        self._step(encoder.inputs(encoder.scaled_numbers(X), {}).astype(np.float32), targets)
        for position in np.flatnonzero((low < self._ends[0]) | (high > self._ends[1])).tolist():
            column = encoder.columns[position]
            column.extent = column.extent.joined(Extent.of(X[:, position]))
            self._ends[:, position] = column.extent.low, column.extent.high
        predictor = replace(model.predictor, encoder=encoder, head=head)
        training = self._recorded(model.training, len(X), time.perf_counter() - began)
        self._model = Model(predictor, model.evaluation, training, model.provenance, model.source)
        return self._model

    def _recorded(self, training: TrainingRecord, rows: int, seconds: float) -> TrainingRecord:
        records = training.history.records
        figures = self._step.metrics()
        self._step.optimizer.progress(self._member.net).epochs += 1
        records.append(records[-1] | figures | {"epoch": records[-1]["epoch"] + 1, "seconds": seconds})
        del records[:-KEPT_RECORDS]
        loss_curve = np.append(training.loss_curve[1 - KEPT_LOSSES :], np.float32(figures["loss"]))
        return replace(training, loss_curve=loss_curve, rows_seen=training.rows_seen + rows)
