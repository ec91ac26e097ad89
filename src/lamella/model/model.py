"""A fitted model: what predicts, what the held-out rows showed, and how it was trained. It needs no scikit-learn."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lamella.checks import check_float
from lamella.features.checks.drift import Drift
from lamella.features.columns.column import Column
from lamella.features.columns.numeric import Numeric
from lamella.features.columns.target_column import TargetColumn
from lamella.features.encoders.encoder import Encoder
from lamella.features.encoders.tables import MOST_PLAIN_FEATURES
from lamella.hints import Floats, Labels
from lamella.model.conformal import Spread
from lamella.model.evaluation import Evaluation
from lamella.model.heads.head import Head, Scores, Targets, Weights
from lamella.model.predictor import Predictor
from lamella.model.provenance import Provenance
from lamella.recipes.options import Options
from lamella.recipes.recipe import Recipe
from lamella.table.frames import Input
from lamella.table.table import Table
from lamella.training import History


@dataclass(frozen=True)
class TrainingRecord:
    """How training went, and what further training needs to know of it."""

    options: Options  # as they were given
    seed: int
    adapts: bool = False  # It was begun by partial_fit, so its scaling follows the rows seen.
    history: History = field(default_factory=History)  # the mean over the members
    loss_curve: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    rows: int = 0  # the most that one call has given
    rows_seen: int = 0  # by one member, over all epochs
    mean_weight: float = 0.0  # of the training rows, or 0 if that is not known
    split: int | None = None  # a checksum of the targets, and of which rows were held out
    refitted: bool = False  # Once those had been scored, the members learned from them too.
    fidelity: float | None = None  # for a student, how closely it followed its teacher


@dataclass(frozen=True)
class Model:
    predictor: Predictor
    evaluation: Evaluation
    training: TrainingRecord
    provenance: Provenance
    source: TargetColumn | None = None  # if it was trained from a file

    @property
    def labels(self) -> Labels:
        """The classes. A regressor has none."""
        return self.head.labels if self.head.classifies else np.zeros(0)

    @property
    def encoder(self) -> Encoder:
        return self.predictor.encoder

    @property
    def head(self) -> Head:
        return self.predictor.head

    @property
    def recipe(self) -> Recipe:
        return self.predictor.members[0].recipe

    @property
    def file_columns(self) -> list[Column]:
        """The columns of a file of rows to predict. Images have one for each pixel."""
        return self.encoder.columns or [Numeric(f"x{i}") for i in range(self.encoder.column_count)]

    def features_of(self, table: Table) -> Table:
        """A model with no names takes its columns by position, so a file's target must go first."""
        if self.encoder.named or "x0" not in table.labels:
            return table
        names = {column.name for column in self.file_columns}
        return table.without(i for i, name in enumerate(table.labels) if name not in names)

    # Intervals

    def required_spread(self) -> Spread:
        if self.head.classifies:
            raise ValueError("Intervals are for regression. A classifier gives probabilities.")
        if self.evaluation.spread is None:
            raise ValueError(
                "Intervals come from held-out errors. Fit afresh with early_stopping=True, or give X_val and y_val."
            )
        return self.evaluation.spread

    def levels_around(self, coverage: float) -> Floats:
        return self.required_spread().levels_around(check_float("coverage", coverage, "(0, 1)"))

    def quantile_blocks(self, X: Input, levels: Floats, drift: Drift) -> Iterator[tuple[Floats, Floats]]:
        """Blocks of predictions, each with its quantiles, shaped (rows, outputs, levels)."""
        spread = self.required_spread()
        trend = self.predictor.trend
        for scaled, predicted in self.predictor.scaled_and_predicted(X, drift, MOST_PLAIN_FEATURES):
            added = trend.beyond_the_rows()(scaled["numbers"]).added * self.head.unit if trend else 0.0
            yield predicted, spread.quantiles(predicted, spread.sizes(self.encoder, scaled, predicted, added), levels)

    def quantiles(self, X: Input, levels: Floats) -> Floats:
        drift = Drift()
        found = np.concatenate([quantiles for _, quantiles in self.quantile_blocks(X, levels, drift)])
        drift.warn()
        return found

    # Scoring

    def scores(self, y: Targets, predicted: Floats, weight: Weights = None) -> tuple[Scores, Scores]:
        """Those of these predictions, and those of the constant one."""
        return self.evaluation.scores(self.head, y, predicted, weight)
