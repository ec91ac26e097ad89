"""What a fitted estimator shows of its model."""

from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from lamella import nn
from lamella.hints import Floats
from lamella.model.explain import Explainer
from lamella.model.model import Model
from lamella.training import History


class _ReadOnly(list[Floats]):
    """Copies of the weights. A write to one would be lost, so it raises."""

    def __init__(self, arrays: list[Floats]) -> None:
        super().__init__(arrays)
        for array in arrays:
            array.flags.writeable = False

    def __setitem__(self, *args: object) -> NoReturn:
        raise TypeError("coefs_ and intercepts_ are read-only copies. Write to the layers of networks_ instead.")


class FittedAttributes:
    model_: Model

    @property
    def history_(self) -> History:
        """A record for each epoch, as the mean over the members."""
        return self.model_.training.history

    @property
    def networks_(self) -> list[nn.Sequential]:
        """The members' networks themselves: a write to their weights changes the predictions."""
        return self.model_.predictor.lend_networks()

    @property
    def recipe_(self) -> str:
        """The recipe that was used: "table", "image" or "plain"."""
        return self.model_.recipe.name

    @property
    def columns_(self) -> dict[str, str]:
        """The kind of each column: "numeric", "date", "category", "text" or "ignored"."""
        return self.model_.encoder.column_kinds

    @property
    def validation_(self) -> dict[str, float] | None:
        """The scores to expect: the worst entry of `validations_`, or None if no rows were held out."""
        return None if self.model_.evaluation.worst is None else self.model_.evaluation.worst.scores

    @property
    def validations_(self) -> dict[str, dict[str, float]]:
        """Scores on held-out rows, under those of these names that apply.

        "random" is for rows like the training rows, "later" for rows of a later date, and "new_groups" for
        customers, patients or other groups that training never saw.
        """
        return {name: validation.scores for name, validation in self.model_.evaluation.validations.items()}

    @property
    def fidelity_(self) -> float:
        """How closely a student follows its teacher or its bag, on rows that it did not learn from.

        It is the share of the rows that get the same label, or R² for amounts.
        """
        if self.model_.training.fidelity is None:
            raise AttributeError("fidelity_ is for a student, and this model's networks learned from targets.")
        return self.model_.training.fidelity

    @property
    def feature_importances_(self) -> Floats:
        """For each column, the usual size of its Shapley values. They add up to 1."""
        try:
            return Explainer(self.model_).importances()
        except ValueError as error:
            raise AttributeError(str(error)) from None

    def _out_of_bag(self) -> Floats:
        found = self.model_.evaluation.out_of_bag
        if found is None or not found.is_for_training_rows:
            raise AttributeError("Held-out predictions come from a fit that holds out some of X, and are not saved.")
        return found.predicted

    @property
    def n_features_in_(self) -> int:
        """The number of columns, or of pixels, in training."""
        return self.model_.encoder.column_count

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns in training, if they had names."""
        if not self.model_.encoder.named:
            raise AttributeError("The training rows had no column names.")
        return np.array(list(self.columns_), object)

    @property
    def n_iter_(self) -> int:
        """The number of epochs so far."""
        return self.history_[-1]["epoch"]

    @property
    def t_(self) -> int:
        """The number of rows that a member has trained on, over all epochs."""
        return self.model_.training.rows_seen

    @property
    def loss_curve_(self) -> list[float]:
        """The training loss of each epoch."""
        return self.model_.training.loss_curve.tolist()

    @property
    def loss_(self) -> float:
        """The last epoch's training loss."""
        return self.loss_curve_[-1]

    @property
    def best_loss_(self) -> float:
        """The lowest training loss of any epoch."""
        return min(self.loss_curve_)

    @property
    def validation_scores_(self) -> list[float] | None:
        """Each epoch's held-out accuracy; or under the squared error, R² against the training variance."""
        records = [record for record in self.history_ if "validation_loss" in record]
        if records and self.model_.head.classifies:
            return [record["validation_accuracy"] for record in records]
        if not records or self.model_.recipe.loss not in (None, "squared_error"):
            return None
        scale = 2 / self.n_outputs_ if self.recipe_ == "plain" else 1
        return [1 - scale * record["validation_loss"] for record in records]

    @property
    def best_validation_score_(self) -> float | None:
        """The model's accuracy or R² on the rows held out."""
        scores = self.validation_
        return None if scores is None else scores["accuracy" if self.model_.head.classifies else "r2"]

    @property
    def n_layers_(self) -> int:
        """The number of hidden layers plus two, as scikit-learn counts."""
        return len(self.model_.recipe.architecture.hidden) + 2

    @property
    def n_outputs_(self) -> int:
        """The number of a network's outputs."""
        return self.model_.head.width

    @property
    def out_activation_(self) -> str:
        """What turns those into a prediction: "logistic", "softmax", "identity" or "exp"."""
        return self.model_.head.output_activation

    @property
    def coefs_(self) -> list[Floats]:
        """For one plain network, each layer's weights (inputs by outputs), with the scaling folded in. Read-only."""
        return _ReadOnly(self.model_.predictor.coefficients()[0])

    @property
    def intercepts_(self) -> list[Floats]:
        """For one plain network, each layer's biases, with the scaling folded in. Read-only."""
        return _ReadOnly(self.model_.predictor.coefficients()[1])
