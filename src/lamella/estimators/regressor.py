"""`lamella.MLPRegressor`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from lamella.estimators.base import OPTIONS_HELP, Estimator, has_batches


@dataclass(eq=False, repr=False)
class _LossFirst:
    """scikit-learn's regressor takes `loss` as its first argument."""

    loss: Any = None


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, Estimator, _LossFirst):  # type: ignore[misc]
    __doc__ = (
        "Multilayer perceptrons for one numeric target or several, which come back in their own units.\n" + OPTIONS_HELP
    )
    __module__ = "lamella"  # A pickle then names the class as users do.

    loss: Any = "squared_error"
    classifies = False
    score = Estimator.score

    @available_if(has_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch on these rows."""
        return self._partial_fit(X, y, sample_weight)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.float64]:
        """(rows, 2): lower and upper bounds that hold about `coverage` of new targets. For several
        outputs, (rows, outputs, 2). The width comes from the held-out errors, and is the same for every row."""
        check_is_fitted(self)
        interval_of = self.model_.interval_of(coverage)
        return self._predicted(X, lambda predicted: self.model_.head.choose(interval_of(predicted)))
