"""`lamella.MLPRegressor`."""

from dataclasses import dataclass
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from lamella.estimators.base import Estimator, has_batches
from lamella.estimators.help import OPTIONS_HELP
from lamella.estimators.predicting import PredictsAmounts
from lamella.hints import Floats, Given


@dataclass(eq=False, repr=False)
class _LossFirst:
    """scikit-learn's regressor takes `loss` as its first argument."""

    loss: str | None = None


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, Estimator, PredictsAmounts, _LossFirst):  # type: ignore[misc]
    __doc__ = (
        "Multilayer perceptrons for one numeric target or several, which come back in their own units.\n" + OPTIONS_HELP
    )
    __module__ = "lamella"  # A pickle then names the class as users do.

    loss: str = "squared_error"
    classifies = False
    score = Estimator.score

    @available_if(has_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Given, y: Given, sample_weight: ArrayLike | None = None) -> Self:
        """One epoch on these rows."""
        return self._partial_fit(X, y, sample_weight)

    @property
    def oob_prediction_(self) -> Floats:
        """Each training row's prediction by the members that held it out, or NaN if none did. It is not saved."""
        return self.model_.head.choose(self._out_of_bag())
