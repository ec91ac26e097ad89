"""The methods that use a fitted model. They need no scikit-learn, which takes a second or two to import."""

import importlib.util
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.checks import check_float
from lamella.estimators.inputs import TakesRows
from lamella.features.checks.drift import Drift
from lamella.hints import Floats, Given, Labels, Stored
from lamella.model import storage
from lamella.model.explain import explain

if TYPE_CHECKING:
    from lamella.model.explain import Explanation

_MANY_ROWS = 100


class RareClassWarning(UserWarning):
    """No row is predicted to be of a rare class."""


class Predicts(TakesRows):
    def _predicted(self, X: Given, convert: Callable[[Floats], np.ndarray] = np.asarray) -> np.ndarray:
        if (
            hasattr(self, "model_")
            and (row := self.model_.predictor.predicted_for_plain_row(self._as_row(X))) is not None
        ):
            return convert(row)
        rows = self._input(X)
        return self.model_.predictor.predicted(rows, convert)

    def predict(self, X: Given) -> np.ndarray:
        """The label or the amount for each row.

        `X` is anything that `fit` takes, or one row as a dictionary or a Series. Columns are found by name where they
        have names, and extra ones are ignored. Every row gets a prediction, which does not depend on the others.
        """
        return self._predicted(X, lambda predicted: self.model_.head.decide(predicted))

    def __getstate__(self) -> Stored:
        """The model goes in its stored format, so a pickle opens in later releases as a model file does."""
        state = dict(vars(self))
        return state | {"model_": storage.pickled(self.model_)} if "model_" in state else state

    def __setstate__(self, state: Stored) -> None:
        vars(self).update(state | {"model_": storage.unpickled(state["model_"])} if "model_" in state else state)

    def hidden_features(self, X: Given) -> NDArray[np.float32]:
        """The values of the last hidden layer for each row; in a bag, every member's, side by side."""
        rows = self._input(X)
        return self.model_.predictor.hidden_features(rows)

    def explain(self, X: Given) -> "Explanation":
        """Why each row has its prediction: a Shapley value for each column, in the prediction's units.

        The result has `values`, `base_values`, `data` and `feature_names`. A row's values and its base value add up to
        its prediction: for two classes, the second one's probability. With more outputs, there is a last axis for them.
        Where SHAP is installed, the result is its `Explanation`, which its plots take.
        """
        rows = self._input(X)
        drift = Drift()
        explanation = explain(self.model_, rows, drift)
        drift.warn()
        if importlib.util.find_spec("shap") is None:
            return explanation
        return importlib.import_module("shap").Explanation(**vars(explanation))


class PredictsClasses(Predicts):
    """A fitted classifier that cannot be trained. `lamella.load_predictor` gives one."""

    def predict(self, X: Given) -> Labels:
        """The likeliest label for each row.

        `X` is anything that `fit` takes, or one row as a dictionary or a Series.
        """
        labels = super().predict(X)
        decisions = self.model_.evaluation.decisions
        if decisions and len(labels) >= _MANY_ROWS:
            sought = self.classes_.tolist()[decisions.sought]
            if sought not in labels and (why := decisions.why_none_is_flagged(sought)):
                warnings.warn(f"{why} See thresholds_, and use predict_proba.", RareClassWarning, stacklevel=2)
        return labels

    @property
    def thresholds_(self) -> dict[str, Floats]:
        """For two classes, a table of what each "threshold" on the second one's probability gave on held-out rows.

        "flagged" is the share of the rows that get the second class, or the first if that one is rare.
        Its "precision", "recall" and "lift" follow, and "label" names that class.
        """
        decisions = self.model_.evaluation.decisions
        if decisions is None:
            raise AttributeError("thresholds_ needs two classes, and a fit that held rows out.")
        return decisions.table() | {"label": self.classes_[[decisions.sought] * len(decisions.thresholds)]}

    def predict_proba(self, X: Given) -> Floats:
        """The probabilities, with a column for each of `classes_`. For multilabel targets, they are independent."""
        return self._predicted(X)

    def predict_log_proba(self, X: Given) -> Floats:
        """The logarithms of `predict_proba`, which stay finite even where a probability rounds to zero."""
        rows = self._input(X)
        return self.model_.predictor.log_probabilities(rows)

    @property
    def classes_(self) -> Labels:
        """The labels, in the order of `predict_proba`'s columns."""
        return self.model_.head.labels


class PredictsAmounts(Predicts):
    """The same for a regressor."""

    def predict_interval(self, X: Given, coverage: float = 0.9) -> Floats:
        """(rows, 2): lower and upper bounds that hold about `coverage` of new targets.

        Each row has a width of its own, from the errors on held-out rows like it. Several outputs give (rows, outputs,
        2).
        """
        rows = self._input(X)
        return self.model_.head.choose(self.model_.quantiles(rows, self.model_.levels_around(coverage)))

    def predict_quantiles(self, X: Given, quantiles: ArrayLike = (0.1, 0.5, 0.9)) -> Floats:
        """(rows, quantiles), which never cross. Several outputs give (rows, outputs, quantiles)."""
        levels = np.array([check_float("A quantile", level, "(0, 1)") for level in np.ravel(quantiles).tolist()])
        rows = self._input(X)
        return self.model_.head.choose(self.model_.quantiles(rows, levels))
