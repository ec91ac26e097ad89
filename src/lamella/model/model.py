"""A fitted model: an encoder, some members and a head. It needs no scikit-learn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella import nn
from lamella.checks import check_float
from lamella.engines import Arrays
from lamella.features.checks.drift import Drift
from lamella.features.columns.column import Column
from lamella.features.columns.numeric import Numeric
from lamella.features.columns.target_column import TargetColumn
from lamella.features.encoders.encoder import Encoder
from lamella.features.encoders.tables import MOST_PLAIN_FEATURES, TableEncoder
from lamella.model.compiled import ModelPredictor
from lamella.model.conformal import Spread
from lamella.model.heads.head import Head, Scores, Targets, Weights
from lamella.model.member import HeldOutPredictions, Member
from lamella.model.program import Answer, ModelProgram, blended, hidden_features, log_probabilities, trace_model
from lamella.model.targets import as_targets
from lamella.model.thresholds import Decisions
from lamella.model.trend import Trend
from lamella.recipes.options import Options
from lamella.recipes.recipe import Recipe
from lamella.table.cells import Floats
from lamella.table.frames import Input, one_row
from lamella.table.table import Table
from lamella.training import History


@dataclass(frozen=True)
class Validation:
    """How the model did on rows that were held out."""

    rows: int
    scores: Scores
    baseline: Scores  # those of the constant prediction


@dataclass
class Model:
    options: Options  # as they were given
    encoder: Encoder
    head: Head
    members: list[Member]
    seed: int
    constant_prediction: Floats
    adapts: bool = False  # It was begun by partial_fit, so its scaling follows the rows seen.
    history: History = field(default_factory=History)  # the mean over the members
    loss_curve: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    source: TargetColumn | None = None  # if it was trained from a file
    rows_seen: int = 0
    mean_weight: float = 0.0  # of the training rows, or 0 if that is not known
    validations: dict[str, Validation] = field(default_factory=dict)  # "random", "later" and "new_groups"
    spread: Spread | None = None
    trend: Trend | None = None
    seen: NDArray[np.uint32] = field(default_factory=lambda: np.zeros(0, np.uint32))  # checksums of the lookups' rows
    background: Arrays = field(default_factory=dict)  # Made-up parsed rows, with which an explanation compares a row.
    decisions: Decisions | None = None
    out_of_bag: HeldOutPredictions | None = None  # It tells of single rows, so nothing stores it.
    predicted_out_of_bag: Floats | None = None  # the same, for every row that was given, with NaN where there is none
    split: int | None = None  # a checksum of the targets, and of which rows were held out

    def __post_init__(self) -> None:
        self._predictors: dict[Answer, ModelPredictor] = {}
        self._networks_lent = False

    # Its parts

    @property
    def recipe(self) -> Recipe:
        return self.members[0].recipe

    @property
    def validation(self) -> Validation | None:
        """The worst of the validations."""
        return max(self.validations.values(), key=lambda validation: validation.scores["loss"], default=None)

    @property
    def column_kinds(self) -> dict[str, str]:
        return self.encoder.column_kinds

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

    def lend_networks(self) -> list[nn.Sequential]:
        """The caller may write to them at any time. So from now on, each prediction looks for a change."""
        self._networks_lent = True
        self._predictors = {}
        return [member.net for member in self.members]

    def learned(self, encoder: Encoder, head: Head, rows: int) -> None:
        """Its networks have just been trained in place, on so many rows, which have also moved the scales."""
        self.encoder = encoder
        self.head = head
        self.rows_seen += rows
        self._predictors = {}

    def coefficients(self) -> tuple[list[Floats], list[Floats]]:
        """A plain network's weights (inputs by outputs) and biases, with the scaling folded in."""
        shape = self.recipe.architecture
        if self.recipe.name != "plain" or len(self.members) > 1 or shape.normalization != "none" or shape.residual:
            raise AttributeError(
                "coefs_ and intercepts_ need one plain network: fit with recipe='plain', or see networks_."
            )
        layers = [layer for layer in self.members[0].net if isinstance(layer, nn.Linear)]
        weights = [layer.weight.T.astype(np.float64) for layer in layers]
        biases = [layer.bias.astype(np.float64) for layer in layers]
        self.encoder.unscale(weights[0], biases[0])
        self.head.unscale(weights[-1], biases[-1])
        return weights, biases

    # Predicting

    def program(self, answer: Answer = blended) -> ModelProgram:
        return trace_model(self.encoder, self.head, self.members, self.trend, answer)

    def _predictor(self, answer: Answer) -> ModelPredictor:
        predictor = self._predictors.get(answer)
        if predictor is None or (self._networks_lent and not predictor.is_current()):
            predictor = ModelPredictor(self.program(answer), self.options.engine, self.options.n_jobs)
            self._predictors[answer] = predictor
        return predictor

    def _answers(self, answer: Answer, X: Input, drift: Drift | None) -> Iterator[NDArray[np.float32]]:
        predictor = self._predictor(answer)
        predictor.expect(X.shape[0])
        for parsed in self.encoder.parsed_blocks(X, self.encoder.block_rows(predictor.width), drift):
            yield predictor(self.encoder.scaled(self.encoder.looked_up(parsed)))

    def trend_for(self, X: Input) -> Floats | None:
        """What the trend adds to each row's raw outputs."""
        if self.trend is None or not isinstance(self.encoder, TableEncoder):
            return None
        return self.trend.for_rows(self.encoder, X)

    def _finished(self, block: NDArray[np.float32]) -> Floats:
        return self.head.finish(block.astype(np.float64))

    def predicted_blocks(self, X: Input, drift: Drift | None) -> Iterator[Floats]:
        """Probabilities or amounts, a few rows at a time. The caller gives the warning that `drift` may come to."""
        return map(self._finished, self._answers(blended, X, drift))

    def _gathered(
        self, answer: Answer, X: Input, convert: Callable[[NDArray[np.float32]], NDArray[Any]]
    ) -> NDArray[Any]:
        """Each block goes straight into the result, so little else is ever in memory."""
        drift = Drift()
        result = None
        done = 0
        for block in map(convert, self._answers(answer, X, drift)):
            if result is None:
                result = np.empty((X.shape[0], *block.shape[1:]), block.dtype)
            result[done : done + len(block)] = block
            done += len(block)
        drift.warn()
        assert result is not None  # Even no rows are one block.
        return result

    def predicted(self, X: Input, convert: Callable[[Floats], NDArray[Any]] = np.asarray) -> NDArray[Any]:
        """(rows, labels) probabilities, or (rows, outputs) amounts; or what `convert` makes of those."""
        return self._gathered(blended, X, lambda block: convert(self._finished(block)))

    def predicted_for_parsed(self, parsed: Arrays, expected: int = 0) -> Floats:
        """For rows that are parsed already. `expected` rows are yet to come."""
        predictor = self._predictor(blended)
        predictor.expect(expected)
        return self._finished(predictor(self.encoder.scaled(self.encoder.looked_up(parsed))))

    def predicted_for_plain_row(self, X: Any) -> Floats | None:
        """The same for one labelled row with nothing odd about it, with no table made. Any other X gives None."""
        row = one_row(X)
        parsed = None if row is None else self.encoder.parse_plain_row(row)
        return None if parsed is None else self.predicted_for_parsed(parsed)

    def log_probabilities(self, X: Input) -> Floats:
        return self._gathered(log_probabilities, X, lambda block: np.minimum(block, 0, dtype=np.float64))

    def hidden_features(self, X: Input) -> NDArray[np.float32]:
        return self._gathered(hidden_features, X, np.asarray)

    def _with_error_sizes(self, X: Input, drift: Drift | None) -> Iterator[tuple[Floats, Floats]]:
        """Blocks of predictions, each with the usual sizes of their errors."""
        encoder = self.encoder
        predictor = self._predictor(blended)
        predictor.expect(X.shape[0])
        for parsed in encoder.parsed_blocks(X, encoder.block_rows(predictor.width + MOST_PLAIN_FEATURES), drift):
            scaled = encoder.scaled(encoder.looked_up(parsed))
            predicted = self._finished(predictor(scaled))
            if self.spread is None:
                yield predicted, np.ones_like(predicted)
                continue
            added = self.trend.beyond_the_rows()(scaled["numbers"]) if self.trend else np.zeros_like(predicted)
            yield predicted, self.spread.sizes(encoder, scaled, predicted, added * self.head.unit)

    def predicted_with_error_sizes(self, X: Input) -> tuple[Floats, Floats]:
        predicted, sizes = zip(*self._with_error_sizes(X, None), strict=True)
        return np.concatenate(predicted), np.concatenate(sizes)

    def required_spread(self) -> Spread:
        if self.head.classifies:
            raise ValueError("Intervals are for regression. A classifier gives probabilities.")
        if self.spread is None:
            raise ValueError(
                "Intervals come from held-out errors. Fit afresh with early_stopping=True, or give X_val and y_val."
            )
        return self.spread

    def levels_around(self, coverage: float) -> Floats:
        return self.required_spread().levels_around(check_float("coverage", coverage, "(0, 1)"))

    def quantile_blocks(self, X: Input, levels: Floats, drift: Drift) -> Iterator[tuple[Floats, Floats]]:
        """Blocks of predictions, each with its quantiles, shaped (rows, outputs, levels)."""
        spread = self.required_spread()
        return ((block, spread.quantiles(block, sizes, levels)) for block, sizes in self._with_error_sizes(X, drift))

    def quantiles(self, X: Input, levels: Floats) -> Floats:
        drift = Drift()
        found = np.concatenate([quantiles for _, quantiles in self.quantile_blocks(X, levels, drift)])
        drift.warn()
        return found

    # Scoring

    def evaluate(self, X: Input, y: Any) -> tuple[Scores, Scores]:
        """The model's scores, and the constant prediction's."""
        return self.scores(as_targets(y, X.shape[0]), self.predicted(X))

    def scores(self, y: Targets, predicted: Floats, weight: Weights = None) -> tuple[Scores, Scores]:
        if not len(y):
            raise ValueError("There are no rows to score.")
        constant = np.broadcast_to(self.constant_prediction, predicted.shape)
        return self.head.scores(y, predicted, weight), self.head.scores(y, constant, weight)
