"""The models behind scikit-learn's interface."""

import threading
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from lamella import nn
from lamella.checks import warn_if_misaligned
from lamella.diagnosis import Finding
from lamella.ensemble.examples import Examples
from lamella.ensemble.fitting import fit_model
from lamella.ensemble.from_file import training_rows
from lamella.features.encoder import TableEncoder
from lamella.features.new_files import as_in_training, with_known_names
from lamella.model import storage
from lamella.model.model import Model
from lamella.model.targets import Classes, as_targets
from lamella.readers.files import LeftOutWarning, Reading, opened
from lamella.recipes.options import Options
from lamella.table.frames import as_input, unmasked
from lamella.table.table import Table
from lamella.training import History


def _has_batches(estimator: Options) -> bool:
    return estimator.solver != "lbfgs"


def _warn(note: str) -> None:
    warnings.warn(note, LeftOutWarning, stacklevel=2)


_LOCKS: "WeakKeyDictionary[Options, threading.RLock]" = WeakKeyDictionary()


def _turn_of(estimator: Options) -> "threading.RLock":
    """Training replaces the model, so threads that train one estimator take turns. A lock cannot be pickled with it."""
    return _LOCKS.setdefault(estimator, threading.RLock())


class _ReadOnly(list[NDArray[np.float64]]):
    """Copies of the weights. A write to one would be lost, so it raises."""

    def __init__(self, arrays: list[NDArray[np.float64]]) -> None:
        super().__init__(arrays)
        for array in arrays:
            array.flags.writeable = False

    def __setitem__(self, *args: Any) -> NoReturn:
        raise TypeError("coefs_ and intercepts_ are read-only copies. Write to the layers of networks_ instead.")


class _Estimator(Options, BaseEstimator):  # type: ignore[misc]
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}  # A splitter's groups come to fit as well.
    classifies: ClassVar[bool]
    model_: Model

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        stream: bool | None = None,
    ) -> Self:
        """Train on a table or a stack of images.

        `X_val` and `y_val` take the place of the rows that would be held out. Rows that share an
        entry of `groups` are held out together.

        `X` may be the path of a table file or of a folder of Parquet files, with the target's column
        name as `y`. If memory would not hold it, or with `stream=True`, it is streamed from disk.
        """
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        validation = None if X_val is None else Examples.of(X_val, y_val)
        with _turn_of(self):
            return self._fit(X, y, sample_weight, groups, validation, stream)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, validation: Examples | None, stream: bool | None
    ) -> Self:
        previous = getattr(self, "model_", None) if self.warm_start else None
        if not isinstance(X, str | Path):
            if stream:
                raise ValueError("stream=True is for a file. Give its path as X, and the target's name as y.")
            examples = (self._examples if previous else Examples.of)(X, y, sample_weight, groups)
            self.model_ = fit_model(self, self.classifies, examples, validation, previous=previous)
            return self
        if not isinstance(y, str) or sample_weight is not None or groups is not None:
            raise TypeError("With a file, y is the name of the target's column, and there are no weights or groups.")
        with opened(Path(X), Reading(expected=[y]), stream) as file:
            file.warn()
            share = 0.0 if validation else self.validation_fraction
            rows = training_rows(file, y, self.classifies, 0, _warn, validation_share=share)
            model = fit_model(self, self.classifies, rows.examples, validation or rows.validation, previous=previous)
        model.source, self.model_ = rows.source, model
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        with _turn_of(self):
            previous = getattr(self, "model_", None)
            examples = (self._examples if previous else Examples.of)(X, y, sample_weight)
            self.model_ = fit_model(
                self, self.classifies, examples, previous=previous, incremental=True, classes=classes
            )
        return self

    def _input(self, X: Any) -> Any:
        """Checks that the model is fitted, and words a wrong column count as scikit-learn does."""
        check_is_fitted(self)
        X, encoder = self._read(Path(X)) if isinstance(X, str | Path) else as_input(X), self.model_.encoder
        by_position = isinstance(X, Table) and not (isinstance(encoder, TableEncoder) and encoder.finds_by_label(X))
        if by_position and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X

    def _read(self, path: Path) -> Table:
        model = self.model_
        with opened(path, as_in_training(Reading(), model.columns, model.source), stream=False) as file:
            file.warn()
            return model.features_of(with_known_names(file.read(), path.name, model.columns, model.source))

    def _examples(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Examples:
        """Rows for a fitted model, whose columns are checked first."""
        warn_if_misaligned(X, y=y, sample_weight=sample_weight, groups=groups)
        return Examples.of(self._input(X), y, sample_weight, groups)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, and R² for a regressor."""
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        metric = accuracy_score if self.classifies else r2_score
        weight = None if sample_weight is None else unmasked(sample_weight)
        predicted = self.predict(X)
        return float(metric(as_targets(y, len(predicted)), predicted, sample_weight=weight))

    def predict(self, X: Any) -> NDArray[Any]:
        X = self._input(X)
        return self.model_.target.decide(self.model_.outputs(X))

    def hidden_features(self, X: Any) -> NDArray[np.float32]:
        """The last hidden layer's values; for several members, side by side."""
        X = self._input(X)
        return self.model_.hidden_features(X)

    def diagnose(self) -> list[Finding]:
        """What went wrong in training, if anything: each with its `kind`, `evidence` and `advice`."""
        check_is_fitted(self)
        return self.history_.diagnose()

    def report(self, path: str | Path, X: Any = None, y: Any = None) -> None:
        """Write an HTML page. Given test rows, it also shows the predictions and the worst mistakes."""
        from lamella.report.model_report import write_report

        check_is_fitted(self)
        write_report(self.model_, path, None if X is None and y is None else self._examples(X, y))

    def save(self, path: str | Path) -> None:
        """Write one file, which `lamella.load` opens."""
        check_is_fitted(self)
        storage.save_model(self.model_, path)

    def export(self, path: str | Path) -> None:
        """Write an ONNX graph that takes the raw columns."""
        from lamella.model.export import export_model

        check_is_fitted(self)
        export_model(self.model_, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    # What a fitted estimator shows

    @property
    def history_(self) -> History:
        return self.model_.history

    @property
    def networks_(self) -> list[nn.Sequential]:
        return [member.net for member in self.model_.members]

    @property
    def recipe_(self) -> str:
        return self.model_.settings.recipe

    @property
    def columns_(self) -> dict[str, str]:
        return self.model_.column_kinds

    @property
    def validation_(self) -> dict[str, float] | None:
        """Scores on the rows held out, each predicted by members that did not train on it."""
        return self.model_.validation

    @property
    def n_features_in_(self) -> int:
        encoder = self.model_.encoder
        return len(encoder.columns) if isinstance(encoder, TableEncoder) else int(np.prod(encoder.row_shape))

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if not getattr(self.model_.encoder, "named", False):
            raise AttributeError("The training rows had no column names.")
        return np.array(list(self.columns_), object)

    @property
    def n_iter_(self) -> int:
        return self.history_[-1]["epoch"]

    @property
    def t_(self) -> int:
        return self.model_.rows_seen

    @property
    def loss_curve_(self) -> list[float]:
        return self.model_.loss_curve.tolist()

    @property
    def loss_(self) -> float:
        return self.loss_curve_[-1]

    @property
    def best_loss_(self) -> float:
        return min(self.loss_curve_)

    @property
    def validation_scores_(self) -> list[float] | None:
        """Each epoch's held-out accuracy; or under the squared error, R² against the training variance."""
        s, records = self.model_.settings, [r for r in self.history_ if "validation_loss" in r]
        if not records or not (self.classifies or s.loss in (None, "squared_error")):
            return None
        scale = 2 / self.n_outputs_ if s.recipe == "plain" else 1
        return [r["validation_accuracy"] if self.classifies else 1 - scale * r["validation_loss"] for r in records]

    @property
    def best_validation_score_(self) -> float | None:
        scores = self.validation_
        return None if scores is None else scores["accuracy" if self.classifies else "r2"]

    @property
    def n_layers_(self) -> int:
        return len(self.model_.settings.hidden_layer_sizes) + 2

    @property
    def n_outputs_(self) -> int:
        return self.model_.target.outputs

    @property
    def out_activation_(self) -> str:
        if not self.classifies:
            return "exp" if self.model_.settings.loss == "poisson" else "identity"
        return "softmax" if self.model_.target.task == "multiclass" else "logistic"

    @property
    def coefs_(self) -> list[NDArray[np.float64]]:
        return _ReadOnly(self.model_.coefficients()[0])

    @property
    def intercepts_(self) -> list[NDArray[np.float64]]:
        return _ReadOnly(self.model_.coefficients()[1])


class MLPClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Multilayer perceptrons for binary, multiclass and multilabel targets.

    Numbers, strings, dates and gaps need no preparation. An option left at None takes its recipe's
    value; docs/estimators.md lists them all.
    """

    classifies = True
    score = _Estimator.score

    @available_if(_has_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch on these rows. The first call needs `classes`: every label that will come."""
        if not hasattr(self, "model_"):
            if classes is None and np.asarray(y).shape[1:] in ((), (1,)):
                raise ValueError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and set(np.asarray(classes).tolist()) != set(self.classes_.tolist()):
            raise ValueError(f"classes={classes!r} is not the same as on the first call: {self.classes_!r}.")
        return self._partial_fit(X, y, sample_weight, classes)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`. For multilabel targets, the columns are independent."""
        X = self._input(X)
        return self.model_.outputs(X)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        X = self._input(X)
        return self.model_.log_probabilities(X)

    @property
    def classes_(self) -> NDArray[Any]:
        assert isinstance(self.model_.target, Classes)
        return self.model_.target.labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(eq=False, repr=False)
class _LossFirst:
    """scikit-learn's regressor takes `loss` as its first argument."""

    loss: Any = None


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, _Estimator, _LossFirst):  # type: ignore[misc]
    """Multilayer perceptrons for one numeric target or several, which come back in their own units.

    Numbers, strings, dates and gaps need no preparation. An option left at None takes its recipe's
    value; docs/estimators.md lists them all.
    """

    loss: Any = "squared_error"
    classifies = False
    score = _Estimator.score

    @available_if(_has_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch on these rows."""
        return self._partial_fit(X, y, sample_weight)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.float64]:
        """(rows, 2): lower and upper bounds that hold about `coverage` of new targets. For several
        outputs, (rows, outputs, 2). The width comes from the held-out errors, and is the same for every row."""
        X = self._input(X)
        return self.model_.interval(X, coverage)
