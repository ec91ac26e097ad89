"""What the classifier and the regressor share."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lamella.checks import warn_if_misaligned
from lamella.datasets.picture_folders import holds_pictures
from lamella.diagnosis import Finding
from lamella.ensemble.checking import checked
from lamella.ensemble.clock import deadline_for
from lamella.ensemble.fitting import fit, seed_from
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.inputs.from_file import training_rows, weighted_as_in_training
from lamella.ensemble.inputs.from_pictures import test_pictures
from lamella.ensemble.parallel import Hooks, progress_for
from lamella.ensemble.partial_fit import partial_fit
from lamella.ensemble.warm_start import warm_start
from lamella.estimators.inputs import require_known_order, say_nothing, warn_left_out
from lamella.estimators.predicting import Predicts
from lamella.features.columns.ignored import IDENTIFIER
from lamella.hints import Given
from lamella.model import storage
from lamella.model.drift import MOST_COLUMNS, drift_in
from lamella.model.export import export
from lamella.model.findings import findings_of
from lamella.model.model import Model
from lamella.model.predictor import Predictor
from lamella.model.targets import as_targets
from lamella.readers.files import opened
from lamella.readers.reading import Reading
from lamella.recipes.options import Options, kept_options
from lamella.table.frames import unmasked

_LOCKS: "WeakKeyDictionary[Options, threading.RLock]" = WeakKeyDictionary()


def _turn_of(estimator: Options) -> "threading.RLock":
    """Threads that train one estimator take turns. The lock is kept apart, because it cannot be pickled."""
    return _LOCKS.setdefault(estimator, threading.RLock())


def has_batches(estimator: Options) -> bool:
    return estimator.solver != "lbfgs"


def _say_what_is_left_out(predictor: Predictor) -> None:
    names = [repr(column.name) for column in predictor.encoder.columns if column.note == IDENTIFIER]
    if names:
        warn_left_out(
            f"These columns look like identifiers, and are left out: {', '.join(names[:20])}. To use one, name it in "
            "categorical_features or text_features. Naming it in ignored_features ends this warning."
        )


class Estimator(Options, Predicts, BaseEstimator):  # type: ignore[misc]
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}  # A splitter's groups come to fit as well.
    classifies: ClassVar[bool]

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Given = None,
        y_val: Given = None,
        sample_weight_val: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        stream: bool | None = None,
    ) -> Self:
        """Train, and return the estimator.

        Args:
            X: An array, a sparse matrix, a pandas, Polars or Arrow frame, a dictionary of columns, a list of
                dictionaries, a stack of images, or a list of pictures as paths or Pillow images. It may also be the
                path of a table file, of a folder of Parquet files, or of a folder with a folder of pictures for each
                class.
            y: The targets, in the order of the rows. With a table file, it is the name of the target's column.
                A folder of pictures needs none.
            sample_weight: How much each row counts.
            X_val: Rows to take the place of those that would be held out.
            y_val: Their targets.
            sample_weight_val: Their weights.
            groups: For each row, such as its customer. Rows that share one are held out together.
            stream: Whether a file stays on disk during training. By default, it does if memory would not hold it.
        """
        deadline = deadline_for(self.time_limit)
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("Give both X_val and y_val, or neither.")
        is_file = isinstance(X, str | Path) and not holds_pictures(X)
        if stream and not is_file:
            raise ValueError("stream=True is for a table file. Give its path as X, and the target's name as y.")
        if is_file and (not isinstance(y, str) or sample_weight is not None or groups is not None):
            raise TypeError("With a file, y is the name of the target's column, and there are no weights or groups.")
        with _turn_of(self):
            previous = getattr(self, "model_", None) if self.warm_start else None
            if is_file:
                validation = self._validation(previous, None, X_val, y_val, sample_weight_val)
                self.model_ = self._fitted_to_file(previous, Path(X), y, validation, stream, deadline)
            else:
                examples = self._examples(previous, X, y, sample_weight, groups)
                validation = self._validation(previous, examples.X, X_val, y_val, sample_weight_val)
                self.model_ = self._fitted(previous, self, examples, validation, deadline)
        return self

    def _fitted(
        self,
        previous: Model | None,
        options: Options,
        examples: Examples,
        validation: Examples | None,
        deadline: float | None,
    ) -> Model:
        hooks = Hooks(_say_what_is_left_out, progress=progress_for(self.verbose), callbacks=list(self.callbacks or ()))
        if previous is not None:
            return warm_start(previous, options, examples, validation, hooks, deadline)
        return fit(options, self.classifies, examples, validation, hooks, deadline=deadline)

    def _fitted_to_file(
        self,
        previous: Model | None,
        path: Path,
        target: str,
        validation: Examples | None,
        stream: bool | None,
        deadline: float | None,
    ) -> Model:
        seed = previous.training.seed if previous else seed_from(self.random_state)  # A stream's split follows it too.
        options = replace(kept_options(self), random_state=seed)
        with opened(path, Reading(expected=[target], purpose="learn"), stream) as file:
            file.warn()
            share = 0.0 if validation else self.validation_fraction
            rows = training_rows(
                file, target, self.classifies, seed, warn_left_out, validation_share=share, deadline=deadline
            )
            weights = previous.provenance.weights if previous else ""
            examples = weighted_as_in_training(rows.examples, weights, warn_left_out)
            model = self._fitted(previous, options, examples, validation or rows.validation, deadline)
        name = rows.source.name if rows.source else target
        return replace(
            model,
            source=rows.source,
            provenance=replace(model.provenance, target=name, data=path.name, weights=weights),
        )

    def _partial_fit(
        self, X: Given, y: Given, sample_weight: ArrayLike | None, classes: ArrayLike | None = None
    ) -> Self:
        with _turn_of(self):
            previous = getattr(self, "model_", None)
            examples = self._examples(previous, X, y, sample_weight)
            self.model_ = partial_fit(previous, self, self.classifies, examples, classes)
        return self

    # Using the model

    def score(self, X: Given, y: Given = None, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy for a classifier, and R² for a regressor. With a file, y is the name of the target's column."""
        require_known_order(X, y)
        if y is None and isinstance(X, str | Path) and holds_pictures(X):
            check_is_fitted(self)
            test = test_pictures(X, self.model_.encoder, self.model_.head.labels, say_nothing)
            X = test.X
            y = test.y
        elif isinstance(X, str | Path) and (y is None or isinstance(y, str)):
            check_is_fitted(self)
            test = self._labelled_file(Path(X), y)
            X = test.X
            y = test.y
            sample_weight = test.weight if sample_weight is None else sample_weight
        elif sample_weight is None and hasattr(self, "model_") and self.model_.provenance.weights in self.columns_:
            sample_weight = self._examples(self.model_, X, y).weight
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        metric = accuracy_score if self.classifies else r2_score
        weight = None if sample_weight is None else unmasked(sample_weight)
        predicted = self.predict(X)
        return float(metric(as_targets(y, len(predicted)), predicted, sample_weight=weight))

    def diagnose(self, X: Given = None, y: Given = None, sample_weight: ArrayLike | None = None) -> list[Finding]:
        """What went wrong, if anything: each with its `kind`, `evidence` and `advice`.

        New rows can show more. `X` alone shows drift: which columns have moved. With `y`, the scores count too.
        """
        check_is_fitted(self)
        model = self.model_
        if X is None:
            return findings_of(model)
        if y is not None or self._holds_targets(X):
            return findings_of(model, checked(model, self._examples(model, X, y, sample_weight)))
        has_only_dates = set(self.columns_.values()) - {"ignored"} == {"date"}
        if not (model.evaluation.profiles or has_only_dates):
            raise ValueError(
                f"Without y, rows can only show drift. That needs a model of up to {MOST_COLUMNS:,} columns "
                "that was trained by Lamella 0.3 or later."
            )
        return findings_of(model) + drift_in(model.predictor, model.evaluation.profiles, self._input(X))

    def report(
        self, path: str | Path, X: Given = None, y: Given = None, sample_weight: ArrayLike | None = None
    ) -> None:
        """Write an HTML page. Given rows, it also shows where the model is weak, and its worst mistakes."""
        from lamella.report.model_report import write_report

        check_is_fitted(self)
        given = None if X is None and y is None else self._examples(self.model_, X, y, sample_weight)
        write_report(self.model_, path, given, checked(self.model_, given) if given else None)

    def save(self, path: str | Path) -> None:
        """Write one file, which `lamella.load` opens."""
        check_is_fitted(self)
        storage.save_model(self.model_, path)

    def export(self, path: str | Path) -> None:
        """Write FILE.onnx, or FILE.c and its header. Either takes the raw columns, and answers as `predict` does."""
        check_is_fitted(self)
        export(self.model_, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags
