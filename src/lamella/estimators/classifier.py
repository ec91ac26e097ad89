"""`lamella.MLPClassifier`."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from lamella.estimators.base import Estimator, has_batches
from lamella.estimators.help import OPTIONS_HELP
from lamella.estimators.predicting import PredictsClasses
from lamella.hints import Floats, Given


class MLPClassifier(ClassifierMixin, Estimator, PredictsClasses):  # type: ignore[misc]
    __doc__ = "Multilayer perceptrons for binary, multiclass and multilabel targets.\n" + OPTIONS_HELP
    __module__ = "lamella"  # A pickle then names the class as users do.

    classifies = True
    score = Estimator.score

    @available_if(has_batches)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Given, y: Given, sample_weight: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """One epoch on these rows. The first call needs `classes`: every label that will come."""
        if not hasattr(self, "model_"):
            if classes is None and np.asarray(y).shape[1:] in ((), (1,)):
                raise ValueError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and set(np.asarray(classes).tolist()) != set(self.classes_.tolist()):
            raise ValueError(f"classes={classes!r} is not the same as on the first call: {self.classes_!r}.")
        return self._partial_fit(X, y, sample_weight, classes)

    @property
    def oob_decision_function_(self) -> Floats:
        """Each training row's probabilities from the members that held it out, or NaN if none did. It is not saved."""
        return self._out_of_bag()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
