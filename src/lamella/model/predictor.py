"""All that a prediction, an explanation or an export needs: an encoder, some networks and a head."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lamella import nn
from lamella.engines import Arrays
from lamella.features.checks.drift import Drift
from lamella.features.encoders.encoder import Encoder
from lamella.hints import Floats, Given
from lamella.model.background import ImportanceSample
from lamella.model.compiled import CompiledProgram
from lamella.model.heads.head import Head
from lamella.model.member import Member
from lamella.model.program import Answer, ModelProgram, blended, hidden_features, log_probabilities, trace_model
from lamella.model.specialists import Setting, Specialty
from lamella.model.trend import Trend
from lamella.resources import side_by_side
from lamella.table.frames import Input
from lamella.table.records import one_row


@dataclass
class _Loan:
    """Whether a user has been given the networks, and so may write to them at any time."""

    is_open: bool = False


@dataclass(frozen=True)
class Predictor:
    encoder: Encoder
    head: Head
    members: list[Member]
    specialties: dict[Setting, Specialty] = field(default_factory=dict)
    trend: Trend | None = None
    background: Arrays = field(default_factory=dict)  # Made-up parsed rows, with which an explanation compares a row.
    importance_sample: ImportanceSample | None = None
    engine: str = "auto"
    threads: int | None = None
    _loan: _Loan = field(default_factory=_Loan, repr=False)
    _compiled: dict[Answer, CompiledProgram] = field(default_factory=dict, init=False, repr=False)

    def lend_networks(self) -> list[nn.Sequential]:
        """From now on, each prediction looks for a change in them."""
        self._loan.is_open = True
        return [member.net for member in self.members]

    def coefficients(self) -> tuple[list[Floats], list[Floats]]:
        """A plain network's weights (inputs by outputs) and biases, with the scaling folded in."""
        recipe = self.members[0].recipe
        shape = recipe.architecture
        if recipe.name != "plain" or len(self.members) > 1 or shape.normalization != "none" or shape.residual:
            raise AttributeError(
                "coefs_ and intercepts_ need one plain network: fit with recipe='plain', or see networks_."
            )
        layers = [layer for layer in self.members[0].net if isinstance(layer, nn.Linear)]
        weights = [layer.weight.T.astype(np.float64) for layer in layers]
        biases = [np.array(layer.bias, np.float64) for layer in layers]
        self.encoder.unscale(weights[0], biases[0])
        self.head.unscale(weights[-1], biases[-1])
        return weights, biases

    def program(self, answer: Answer = blended) -> ModelProgram:
        return trace_model(self.encoder, self.head, self.members, self.specialties, self.trend, answer)

    def _code_for(self, answer: Answer) -> CompiledProgram:
        code = self._compiled.get(answer)
        if code is None or (self._loan.is_open and not code.is_current()):
            code = CompiledProgram(self.program(answer), self.engine, self.threads)
            self._compiled[answer] = code
        return code

    def _answers(
        self, answer: Answer, X: Input, drift: Drift | None, other_values: int = 0
    ) -> Iterator[tuple[Arrays, NDArray[np.float32]]]:
        """Blocks of scaled rows, each with its answers."""
        code = self._code_for(answer)
        code.expect(X.shape[0])
        threads = code.threads_for(X.shape[0])
        rows = min(self.encoder.block_rows(code.width + other_values), max(-(-X.shape[0] // threads), 1))

        def answered(parsed: Arrays) -> tuple[Arrays, NDArray[np.float32]]:
            scaled = self.encoder.scaled(self.encoder.looked_up(parsed))
            return scaled, code(scaled)

        return side_by_side(answered, self.encoder.parsed_blocks(X, rows, drift), threads)

    def _finished(self, block: NDArray[np.float32]) -> Floats:
        return self.head.finish(block.astype(np.float64))

    def scaled_and_predicted(self, X: Input, drift: Drift | None, other_values: int) -> Iterator[tuple[Arrays, Floats]]:
        """Blocks of scaled rows with their predictions, which leave room for so many other values a row."""
        return ((scaled, self._finished(block)) for scaled, block in self._answers(blended, X, drift, other_values))

    def predicted_blocks(self, X: Input, drift: Drift | None) -> Iterator[Floats]:
        """Probabilities or amounts, a few rows at a time. The caller gives the warning that `drift` may come to."""
        return (predicted for _, predicted in self.scaled_and_predicted(X, drift, 0))

    def _gathered(self, answer: Answer, X: Input, convert: Callable[[NDArray[np.float32]], np.ndarray]) -> np.ndarray:
        """Each block goes straight into the result, so little else is ever in memory."""
        drift = Drift()
        result = None
        done = 0
        for _, answers in self._answers(answer, X, drift):
            block = convert(answers)
            if result is None:
                result = np.empty((X.shape[0], *block.shape[1:]), block.dtype)
            result[done : done + len(block)] = block
            done += len(block)
        drift.warn()
        assert result is not None  # Even no rows are one block.
        return result

    def predicted(self, X: Input, convert: Callable[[Floats], np.ndarray] = np.asarray) -> np.ndarray:
        """(rows, labels) probabilities, or (rows, outputs) amounts; or what `convert` makes of those."""
        return self._gathered(blended, X, lambda block: convert(self._finished(block)))

    def expect(self, rows: int) -> int:
        """Say that so many parsed or scaled rows are coming. It gives how many threads should share them."""
        code = self._code_for(blended)
        code.expect(rows)
        return code.threads_for(rows)

    def predicted_for_scaled(self, scaled: Arrays) -> Floats:
        return self._finished(self._code_for(blended)(scaled))

    def predicted_for_parsed(self, parsed: Arrays) -> Floats:
        return self.predicted_for_scaled(self.encoder.scaled(self.encoder.looked_up(parsed)))

    def predicted_for_plain_row(self, X: Given) -> Floats | None:
        """The same for one labelled row with nothing odd about it, with no table made. Any other X gives None."""
        row = one_row(X)
        parsed = None if row is None else self.encoder.parse_plain_row(row)
        return None if parsed is None else self.predicted_for_parsed(parsed)

    def log_probabilities(self, X: Input) -> Floats:
        return self._gathered(log_probabilities, X, lambda block: np.minimum(block, 0, dtype=np.float64))

    def hidden_features(self, X: Input) -> NDArray[np.float32]:
        return self._gathered(hidden_features, X, np.asarray)
