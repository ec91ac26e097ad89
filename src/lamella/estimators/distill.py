"""`lamella.distill`."""

import warnings
from typing import Any

import numpy as np

from lamella.ensemble.columns import positions_of
from lamella.ensemble.imitation import imitation
from lamella.estimators.classifier import MLPClassifier
from lamella.estimators.predicting import Predicts
from lamella.estimators.regressor import MLPRegressor
from lamella.hints import Floats, Given, Keywords
from lamella.model.heads import Request, head_for
from lamella.recipes.options import kept_options
from lamella.table.frames import as_input
from lamella.table.table import Table

_FEWEST_ROWS = 10
_FEW_TIES = 0.02  # of the rows
# A student learns every answer alike, on rows that are made up, until its epochs are over.
_IDLE_OPTIONS = ("class_weight", "early_stopping", "validation_fraction", "time_limit", "time_feature", "callbacks")
_NAMING_OPTIONS = {"ignored_features": "ignored", "categorical_features": "category", "text_features": "text"}


def _inherited(teacher: Predicts, table: Table) -> tuple[Keywords, tuple[int, ...]]:
    """The options that a student takes from a Lamella teacher, and the positions of the columns that have a trend."""
    encoder = teacher.model_.encoder
    trend = teacher.model_.predictor.trend
    found = [
        table.find(column.name) if table.names and encoder.named else at for at, column in enumerate(encoder.columns)
    ]
    kinds = {at: column.kind for at, column in zip(found, encoder.columns, strict=True)}
    options: Keywords = {
        option: [at for at in range(table.shape[1]) if kinds.get(at, "ignored") == kind] or None
        for option, kind in (_NAMING_OPTIONS.items() if kinds else ())
    }
    directions = {at: direction for at, direction in zip(found, encoder.directions, strict=False) if direction}
    owners = encoder.number_owners[trend.numbers[trend.slopes.any(axis=1)].astype(int)].tolist() if trend else []
    trending = [found[owner] for owner in owners]
    return options | {"monotonic_cst": directions or None}, tuple(at for at in trending if at is not None)


def _unread_by(teacher: object, table: Table) -> Keywords:
    """CatBoost picks its columns from a frame by their names. Another, such as the target, must not become an input."""
    names = set(getattr(teacher, "feature_names_", None) or ())
    if not (names and names < set(table.names or ())):
        return {}
    return {"ignored_features": [at for at, name in enumerate(table.names or ()) if name not in names]}


def _combined(inherited: Keywords, given: Keywords, table: Table) -> Keywords:
    """The columns that the user names are as the user says, and the others stay as the teacher has them."""
    named = {option: positions_of(option, given.get(option), table) for option in _NAMING_OPTIONS}
    claimed = set().union(*named.values())
    directions = {at: sign for at, sign in (inherited.get("monotonic_cst") or {}).items() if at not in claimed}
    kinds = {option: sorted((set(inherited.get(option) or ()) - claimed) | named[option]) or None for option in named}
    return {"monotonic_cst": directions or None} | given | kinds


def distill(teacher: Any, X: Given, **options: Any) -> MLPClassifier | MLPRegressor:
    """One network that answers as another fitted model does. It predicts, explains, saves and exports as usual.

    Its `fidelity_` is from rows of X that it did not learn from: the share that get the teacher's label, or R².

    Args:
        teacher: A model with `predict_proba` and `classes_`, or else with `predict`. It is asked about made-up rows,
            each of which mixes two rows of X.
        X: A sample of its inputs, as an array or a frame. Its training rows will do, and no targets are needed.
        options: Those of `MLPClassifier` and `MLPRegressor`.
    """
    if not hasattr(teacher, "predict") and not hasattr(teacher, "predict_proba"):
        raise TypeError(f"A teacher needs predict_proba or predict, and a {type(teacher).__name__} has neither.")
    if isinstance(X, list | tuple):  # Beside texts, NumPy would make texts of the numbers too.
        X = np.array(X, object if np.asarray(X).dtype.kind == "U" else None)
    is_a_frame = hasattr(type(X), "columns") or hasattr(X, "column_names")
    if not (is_a_frame or isinstance(X, np.ndarray)) or not isinstance(table := as_input(X), Table):
        raise TypeError("distill takes X as a frame, or as a dense array of rows and columns.")
    if table.shape[0] < _FEWEST_ROWS:
        raise ValueError(f"distill needs at least {_FEWEST_ROWS} rows to mix; X has {table.shape[0]}.")
    for name in (name for name in _IDLE_OPTIONS if options.get(name)):
        raise ValueError(f"{name} has no effect on a student, which only follows its teacher.")
    if options.get("n_members") not in (None, 1):
        raise ValueError("A student is one network, so n_members can only be 1.")

    inherited, trending = (
        _inherited(teacher, table) if isinstance(teacher, Predicts) else (_unread_by(teacher, table), ())
    )
    options = _combined(inherited, options, table)

    classes = getattr(teacher, "classes_", None)
    classifies = classes is not None and len(classes) > 0  # CatBoost's regressor has an empty list.
    student = (MLPClassifier if classifies else MLPRegressor)(**options)
    if classifies and np.ndim(classes[0]):  # type: ignore[index]
        raise ValueError("This teacher has several targets, each with classes of its own. Distil one at a time.")
    labels = np.asarray(classes if classifies else [])
    labels = labels.astype(str) if labels.dtype == object and all(isinstance(each, str) for each in labels) else labels
    own = np.asarray(teacher.predict(X)) if classifies and hasattr(teacher, "predict") else None
    is_multilabel = own is not None and own.shape[1:] == (len(labels),)

    def answers(rows: Given) -> Floats:
        if classifies and hasattr(teacher, "predict_proba"):
            found = np.asarray(teacher.predict_proba(rows), np.float64)
        else:
            found = np.asarray(teacher.predict(rows))
            found = found.reshape(len(found), -1)
            found = found == labels if classifies and not is_multilabel else found
        if found.dtype.kind not in "biuf" or not np.isfinite(found).all():
            raise ValueError("The teacher's answers must be finite numbers, or labels among its classes_.")
        return found[:, np.argsort(labels)].astype(np.float64) if classifies else found.astype(np.float64)

    predicted = answers(X)
    y = labels if classifies and not is_multilabel else predicted
    head = head_for(Request(y, classifies, student.loss, quantile=student.quantile))
    decided = head.decide(predicted)
    if own is not None and np.isin(own, labels).all():
        differing = np.mean(own.reshape(decided.shape) != decided)
        decided = own.reshape(decided.shape)
        if differing > _FEW_TIES:
            message = (
                f"For {differing:.0%} of the rows, the teacher's label is not its likeliest class. "
                "The student learns only its probabilities, so apply the same threshold to predict_proba."
            )
            warnings.warn(message, UserWarning, stacklevel=2)
    student.model_ = imitation(kept_options(student), head, answers, X, predicted, decided, trending)
    return student
