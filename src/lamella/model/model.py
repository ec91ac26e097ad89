"""A fitted model: an encoder, some networks and a target. It needs no scikit-learn."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella import nn
from lamella.checks import check_float
from lamella.ensemble.examples import Examples
from lamella.ensemble.members import Member
from lamella.ensemble.rows import Subset, encoded_blocks
from lamella.features.columns import Column
from lamella.features.encoder import Encoder, TableEncoder
from lamella.features.target_column import TargetColumn
from lamella.model.targets import Classes, Quantities, Target, as_targets
from lamella.recipes.defaults import Settings
from lamella.recipes.options import Options
from lamella.table.frames import as_input
from lamella.table.table import Table
from lamella.training import History

Floats = NDArray[np.float64]

ERROR_LEVELS = np.concatenate([np.linspace(0, 0.95, 96), np.linspace(0.952, 1, 25)])


@dataclass
class Model:
    options: Options  # as they were given
    settings: Settings
    encoder: Encoder
    target: Target
    members: list[Member]
    seed: int
    naive: Floats  # the prediction that looks at no column
    adapts: bool = False  # begun by partial_fit, so its scaling follows the rows seen
    history: History = field(default_factory=History)  # the mean over the members
    loss_curve: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    source: TargetColumn | None = None  # if it was trained from a file
    rows_seen: int = 0
    validation: dict[str, float] | None = None  # scores on held-out rows
    baseline: dict[str, float] | None = None  # the naive prediction's, on the same rows
    validation_rows: int = 0
    split: int | None = None  # a checksum of the targets and of which rows were held out
    mean_weight: float = 0.0  # Of the training rows, or 0 if it is not known.
    errors: Floats | None = None  # (ERROR_LEVELS, outputs): quantiles of the held-out errors' sizes

    @property
    def column_kinds(self) -> dict[str, str]:
        return {c.name: c.kind for c in self.encoder.columns} if isinstance(self.encoder, TableEncoder) else {}

    @property
    def columns(self) -> list[Column]:
        """For images, a column for each pixel."""
        if isinstance(self.encoder, TableEncoder):
            return self.encoder.columns
        return [Column(f"x{i}", "numeric") for i in range(int(np.prod(self.encoder.row_shape)))]

    def features_of(self, table: Table) -> Table:
        """A model with no names takes its columns by position, so a file's target must go first."""
        names = {column.name for column in self.columns}
        if getattr(self.encoder, "named", False) or not table.names or "x0" not in table.names:
            return table
        return table.without(i for i, name in enumerate(table.names) if name not in names)

    def mean_over(self, nets: Iterable[nn.Layer], x: NDArray[Any]) -> Floats:
        """Probabilities or quantities, for encoded rows."""
        return np.mean([self.target.decode(net(x).astype(np.float64)) for net in nets], axis=0)

    def _by_block(self, X: Any, function: Callable[[NDArray[Any]], NDArray[Any]], quiet: bool = False) -> NDArray[Any]:
        return np.concatenate([function(x) for x in encoded_blocks(self.encoder, as_input(X), quiet)])

    def outputs(self, X: Any, quiet: bool = False) -> Floats:
        """(rows, labels) probabilities, or (rows, outputs) quantities."""
        return self._by_block(X, lambda x: self.mean_over((member.net for member in self.members), x), quiet)

    def log_probabilities(self, X: Any) -> Floats:
        """Finite even where a probability rounds to zero."""
        target = self.target
        assert isinstance(target, Classes)

        def of_block(x: NDArray[Any]) -> Floats:
            each = [target.log_decode(member.net(x).astype(np.float64)) for member in self.members]
            return np.logaddexp.reduce(each, axis=0) - np.log(len(each))

        return self._by_block(X, of_block)

    def hidden_features(self, X: Any) -> NDArray[np.float32]:
        return self._by_block(X, lambda x: np.hstack([member.net[:-1](x) for member in self.members]))

    def interval(self, X: Any, coverage: float) -> Floats:
        coverage, rows = check_float("coverage", coverage, "(0, 1)"), self.validation_rows
        if self.errors is None:
            raise ValueError(
                "Intervals come from held-out errors. Fit afresh with early_stopping=True, or give X_val and y_val."
            )
        level = np.ceil((rows + 1) * coverage) / rows  # the conformal correction for a finite sample
        if level > 1:
            raise ValueError(f"{rows} held-out rows support a coverage of at most {rows / (rows + 1):.3f}.")
        width, centre = (np.array([np.interp(level, ERROR_LEVELS, sizes) for sizes in self.errors.T]), self.outputs(X))
        lowest = 0 if isinstance(self.target, Quantities) and self.target.counts else -np.inf
        return self.target.decide(np.stack([np.maximum(centre - width, lowest), centre + width], axis=-1))

    def evaluate(self, X: Any, y: Any) -> tuple[dict[str, float], dict[str, float]]:
        """The model's scores, and the naive prediction's."""
        predicted = self.outputs(X)
        return self.scores(as_targets(y, len(predicted)), predicted)

    def scores(
        self, y: NDArray[Any], predicted: Floats, weight: NDArray[Any] | None = None
    ) -> tuple[dict[str, float], dict[str, float]]:
        if not len(y):
            raise ValueError("There are no rows to score.")
        naive = np.broadcast_to(self.naive, predicted.shape)
        return self.target.scores(y, predicted, weight), self.target.scores(y, naive, weight)

    def score_held_out(self, examples: Examples, held_out: Sequence[Subset | None]) -> None:
        """Each row is predicted by the members that did not train on it."""
        votes = np.zeros(len(examples.y))
        total = np.zeros((len(votes) if any(held_out) else 0, len(self.naive)))
        for member, subset in zip(self.members, held_out, strict=True):
            if subset is not None:
                total[subset.numbers] += np.concatenate([self.mean_over([member.net], x) for x in subset.inputs()])
                votes[subset.numbers] += 1
        scored = np.flatnonzero(votes)
        self.validation, self.baseline, self.errors, self.validation_rows = None, None, None, len(scored)
        if len(scored):
            y, predicted = examples.y[scored], total[scored] / votes[scored, None]
            weight = None if examples.weight is None else examples.weight[scored]
            self.validation, self.baseline = self.scores(y, predicted, weight)
            if isinstance(self.target, Quantities):
                self.errors = np.quantile(np.abs(self.target.matrix(y) - predicted), ERROR_LEVELS, axis=0)

    def coefficients(self) -> tuple[list[Floats], list[Floats]]:
        """A plain network's weights (inputs by outputs) and biases, with the scaling folded in."""
        s = self.settings
        if s.recipe != "plain" or len(self.members) > 1 or s.normalization != "none" or s.residual:
            raise AttributeError(
                "coefs_ and intercepts_ need one plain network: fit with recipe='plain', or see networks_."
            )
        layers = [layer for layer in self.members[0].net if isinstance(layer, nn.Linear)]
        weights = [layer.weight.T.astype(np.float64) for layer in layers]
        biases = [layer.bias.astype(np.float64) for layer in layers]
        if isinstance(self.encoder, TableEncoder):
            moments, count = self.encoder.moments, len(self.encoder.moments.centre)
            weights[0][:count] *= moments.factor[:, None]
            biases[0] -= moments.centre @ weights[0][:count]
        else:
            weights[0] *= self.encoder.factor
        if isinstance(self.target, Quantities) and self.target.counts:
            biases[-1] += np.log(np.maximum(self.target.moments.centre, 1e-300))
        elif isinstance(self.target, Quantities):
            weights[-1], biases[-1] = weights[-1] * self.target.moments.spread, self.target.decode(biases[-1])
        return weights, biases
