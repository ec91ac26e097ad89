"""`lamella.MLPClassifier`."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from lamella.estimators.base import Estimator, has_batches
from lamella.estimators.help import OPTIONS_HELP

_MANY_ROWS = 100


class RareClassWarning(UserWarning):
    """No row is predicted to be of a rare class."""


class MLPClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    __doc__ = "Multilayer perceptrons for binary, multiclass and multilabel targets.\n" + OPTIONS_HELP
    __module__ = "lamella"  # A pickle then names the class as users do.

    classifies = True
    score = Estimator.score

    @available_if(has_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch on these rows. The first call needs `classes`: every label that will come."""
        if not hasattr(self, "model_"):
            if classes is None and np.asarray(y).shape[1:] in ((), (1,)):
                raise ValueError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and set(np.asarray(classes).tolist()) != set(self.classes_.tolist()):
            raise ValueError(f"classes={classes!r} is not the same as on the first call: {self.classes_!r}.")
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: Any) -> NDArray[Any]:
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
    def thresholds_(self) -> dict[str, NDArray[Any]]:
        """For two classes, a table of what each "threshold" on the second one's probability gave on held-out rows.

        "flagged" is the share of the rows that get the second class, or the first if that one is rare.
        Its "precision", "recall" and "lift" follow, and "label" names that class.
        """
        decisions = self.model_.evaluation.decisions
        if decisions is None:
            raise AttributeError("thresholds_ needs two classes, and a fit that held rows out.")
        return decisions.table() | {"label": self.classes_[[decisions.sought] * len(decisions.thresholds)]}

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probabilities, with a column for each of `classes_`. For multilabel targets, they are independent."""
        return self._predicted(X)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """The logarithms of `predict_proba`, which stay finite even where a probability rounds to zero."""
        rows = self._input(X)
        return self.model_.predictor.log_probabilities(rows)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of `predict_proba`'s columns."""
        return self.model_.head.labels

    @property
    def oob_decision_function_(self) -> NDArray[np.float64]:
        """Each training row's probabilities from the members that held it out, or NaN if none did. It is not saved."""
        return self._out_of_bag()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
