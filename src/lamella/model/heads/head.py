"""What every kind of target offers. A new kind is a subclass in a file of its own, and a line in `__init__.py`.

A head takes targets to what a loss needs, and takes the networks' raw outputs back to a prediction:

    raw outputs → decode → blend → finish → decide

The first two steps are part of the model's float32 program. `finish` runs in float64. All three are `ops` code.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella import schema
from lamella.hints import Floats, Labels, Reals
from lamella.losses import Loss
from lamella.model.heads.calibration import Calibration
from lamella.ops import Array
from lamella.recipes.recipe import Recipe

if TYPE_CHECKING:
    from scipy import sparse

Scores = dict[str, float]
Targets = Labels  # (rows,), or (rows, outputs), as the user gave them
Weights = Floats | None


@dataclass(frozen=True)
class Request:
    """The training targets, and what the user has said of them."""

    y: Targets
    classifies: bool
    loss: str | None
    classes: ArrayLike | None = None  # For partial_fit, every label that will come.
    quantile: float = 0.5


class Head(ABC):
    kind: ClassVar[str]  # It is the name in a model file.
    task: ClassVar[str]  # "binary", "multiclass", "multilabel" or "regression"
    classifies: ClassVar[bool]
    losses: ClassVar[Sequence[str]]  # the values of the option `loss` that it takes
    output_activation: ClassVar[str]  # scikit-learn's name for `decode`
    STORED: ClassVar[dict[str, schema.Field]]

    labels: Labels  # Only a head that classifies has them.

    # Training

    @classmethod
    @abstractmethod
    def of(cls, request: Request) -> Self | None:
        """The head, if the targets are of this kind."""

    def scaled_to(self, y: Targets) -> Self:
        """The head with its scale, if it has one, taken from these training targets alone."""
        return self

    def bounded_by(self, y: Targets) -> Self:
        """For amounts, the head that predicts nothing past the bounds that these targets show."""
        return self

    def allowing(self, y: Targets) -> Self:
        """For further training, the head without a bound that these targets pass."""
        return self

    def updated(self, y: Targets) -> Self:
        """For partial_fit, the head after these targets too."""
        return self

    @property
    @abstractmethod
    def width(self) -> int:
        """How many raw outputs a network needs."""

    @abstractmethod
    def encode(self, y: Targets) -> NDArray[np.float32]:
        """What the loss takes."""

    @abstractmethod
    def outcomes(self, y: Targets) -> "Floats | sparse.csr_matrix":
        """(rows, outputs), for a mean to be taken of: zeros and ones for classes, and standardised amounts.

        With one class a row, it is a sparse matrix.
        """

    @abstractmethod
    def loss(self, recipe: Recipe) -> Loss: ...

    def classes_of(self, y: Targets) -> NDArray[np.intp] | None:
        """Each row's class number, where a row has one class. Folds and class weights go by it."""
        return None

    def calibration(self, weight: Reals | None) -> Calibration | None:
        """A metric that finds the factor for the raw outputs that suits held-out rows best."""
        return None

    # Predicting

    @abstractmethod
    def decode(self, output: Array) -> Array: ...

    def blend(self, outputs: Iterable[Array], weights: Iterable[float]) -> Array:
        """From each member's raw outputs to one answer. The weights add up to 1."""
        first, *others = (weight * self.decode(output) for output, weight in zip(outputs, weights, strict=True))
        return sum(others, start=first)

    def log_blend(self, outputs: Iterable[Array], weights: Iterable[float]) -> Array:
        """For a classifier, the logarithm of `blend`, finite even where that rounds to zero."""
        raise NotImplementedError

    @abstractmethod
    def finish(self, blended: Array) -> Array:
        """The prediction: a probability for each label, or each output in the target's own units."""

    @abstractmethod
    def choose(self, predicted: Array) -> Array:
        """The answer as numbers. For one class a row, it is the class's position among the labels."""

    def decide(self, predicted: Floats) -> Labels:
        """What `predict` returns."""
        return self.choose(predicted)

    @property
    def unit(self) -> Floats | float:
        """For a head that decodes nothing, what a raw output of 1 adds to the prediction."""
        return 1.0

    @property
    def origin(self) -> Floats | float:
        """For such a head, what a raw output of 0 stands for."""
        return 0.0

    def unscale(self, weight: Floats, bias: Floats) -> None:  # noqa: B027
        """Fold the target's scale into the last layer's weights, (inputs, outputs), and bias, in place."""

    # Scoring

    @property
    @abstractmethod
    def shown_scores(self) -> dict[str, str]:
        """The scores worth printing, and their names."""

    @abstractmethod
    def constant_prediction(self, y: Targets, weight: Weights) -> Floats:
        """The prediction that looks at no column."""

    @abstractmethod
    def scores(self, y: Targets, predicted: Floats, weight: Weights = None) -> Scores: ...

    def mean_loss(self, y: Targets, predicted: Floats, weight: Weights = None) -> float:
        """The loss among the `scores`."""
        return self.scores(y, predicted, weight)["loss"]

    @abstractmethod
    def badness(self, y: Targets, predicted: Floats) -> Floats:
        """How wrong each row's prediction is, or 0 where it is right."""
