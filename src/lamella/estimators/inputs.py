"""From whatever a user gives an estimator to rows for its model: arrays, frames, single rows, files and pictures."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lamella.checks import warn_if_misaligned
from lamella.datasets.picture_folders import as_pictures, holds_pictures
from lamella.datasets.pictures import Picture, training_stack
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.inputs.from_file import target_of, weighted_as_in_training, with_targets
from lamella.ensemble.inputs.from_pictures import folder_labels, training_part
from lamella.estimators.attributes import FittedAttributes
from lamella.features.columns.target_column import TargetColumn
from lamella.features.encoders.images import ImageEncoder
from lamella.features.encoders.new_files import as_in_training, with_known_names
from lamella.hints import Given
from lamella.model.model import Model
from lamella.readers.files import opened
from lamella.readers.reading import LeftOutWarning, Purpose, Reading
from lamella.table.frames import Input, as_input
from lamella.table.records import only_columns
from lamella.table.table import Table


def warn_left_out(note: str) -> None:
    warnings.warn(note, LeftOutWarning, stacklevel=2)


def say_nothing(note: str) -> None:
    """Bringing pictures to a model's size is no news in Python."""


def require_known_order(X: Given, y: Given) -> None:
    if y is not None and isinstance(X, str | Path) and Path(X).is_dir() and holds_pictures(X):
        raise ValueError(
            "A folder gives its pictures in no order that y could follow. Give a list of their paths as X."
        )


class TakesRows(FittedAttributes):
    def _examples(
        self,
        model: Model | None,
        X: Given,
        y: Given,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Examples:
        """If there is a model already, the columns must be its own."""
        require_known_order(X, y)
        if model and isinstance(X, str | Path) and not holds_pictures(X) and (y is None or isinstance(y, str)):
            rows = self._labelled_file(Path(X), y)
            return Examples.of(rows.X, rows.y, rows.weight if sample_weight is None else sample_weight, groups)
        if y is None and isinstance(X, str | Path) and holds_pictures(X):
            folder = training_part(X, warn_left_out)
            X = folder.paths
            y = folder_labels(folder, model.head.labels if model else None)
        if model is None:
            pictures = as_pictures(X, warn_left_out)
            return Examples.of(
                X if pictures is None else training_stack(pictures, warn_left_out), y, sample_weight, groups
            )
        warn_if_misaligned(X, y=y, sample_weight=sample_weight, groups=groups)
        examples = Examples.of(self._input(X), y, sample_weight, groups)
        return weighted_as_in_training(examples, model.provenance.weights, warn_left_out)

    def _validation(
        self, model: Model | None, training: Input | None, X: Given, y: Given, weight: ArrayLike | None
    ) -> Examples | None:
        """The rows of X_val. There are no `training` rows yet if those are in a file."""
        if X is None:
            return None
        if isinstance(training, np.ndarray) and (pictures := as_pictures(X, warn_left_out)) is not None:
            X = (model.encoder if model else ImageEncoder.fit(training)).from_pictures(pictures, say_nothing)
        elif isinstance(X, str | Path):
            raise TypeError("X_val takes rows, and not a file's path. Read the file with lamella.read_table.")
        examples = Examples.of(X, y, weight)
        return weighted_as_in_training(examples, model.provenance.weights, warn_left_out) if model else examples

    def _as_row(self, X: Any) -> Given:
        """A pandas Series is one row, if its labels are names, or are as many as the model's columns."""
        if not (hasattr(X, "iloc") and X.ndim == 1 and X.index.is_unique):
            return X
        is_row = len(X) == self.n_features_in_ or any(isinstance(label, str) for label in X.index)
        return dict(zip(X.index.tolist(), X.tolist(), strict=True)) if is_row else X

    def _input(self, X: Given) -> Input:
        """It checks that the estimator is fitted, and words a wrong count of columns as scikit-learn does."""
        if not hasattr(self, "model_"):
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self)
        if (pictures := self._pictures(X)) is not None:
            X = self.model_.encoder.from_pictures(pictures, say_nothing)
        elif isinstance(X, str | Path):
            X = self.model_.features_of(self._read(Path(X), self.model_.source))
        elif self.model_.encoder.named:
            X = only_columns(self._as_row(X), list(self.columns_))
        rows = as_input(self._as_row(X))
        by_position = isinstance(rows, Table) and not self.model_.encoder.finds_by_label(rows)
        if by_position and rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return rows

    def _pictures(self, X: Given) -> list[Picture] | None:
        """A table's row may well start with the name of a picture."""
        is_row = hasattr(X, "iloc") and not self.model_.encoder.takes_pictures
        return None if is_row else as_pictures(X, warn_left_out)

    def _read(self, path: Path, target: TargetColumn | None, purpose: Purpose = "predict") -> Table:
        columns = self.model_.file_columns
        with opened(
            path, as_in_training(Reading(), columns, target, purpose, self.model_.labels), stream=False
        ) as file:
            file.warn()
            return with_known_names(file.read(), path.name, columns, target)

    def _labelled_file(self, path: Path, name: str | None) -> Examples:
        model = self.model_
        target = target_of(model, name)
        examples = with_targets(self._read(path, target, "learn"), target, model.labels, warn_left_out)
        return weighted_as_in_training(examples, model.provenance.weights, warn_left_out)

    def _holds_targets(self, X: Given) -> bool:
        """Whether X is a folder of pictures by class, or a file with the column that the model was trained for."""
        source = self.model_.source
        if not isinstance(X, str | Path) or holds_pictures(X):
            return isinstance(X, str | Path)
        return source is not None and self._read(Path(X), source).find(source.name) is not None
