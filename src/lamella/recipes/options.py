"""The estimators' options. None stands for the recipe's own value."""

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

import numpy as np


@dataclass(eq=False, repr=False)
class Options:
    """`MLPClassifier` describes each one."""

    hidden_layer_sizes: Any = None
    activation: Any = None
    _: KW_ONLY
    recipe: str = "auto"
    # As in scikit-learn
    loss: Any = None
    solver: Any = None
    alpha: Any = None
    batch_size: Any = "auto"
    learning_rate: Any = None
    learning_rate_init: Any = None
    power_t: float = 0.5
    max_iter: Any = None
    shuffle: bool = True
    random_state: Any = None
    tol: Any = None
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: Any = None
    validation_fraction: Any = None
    beta_1: float = 0.9
    beta_2: Any = None
    epsilon: float = 1e-8
    n_iter_no_change: Any = None
    max_fun: int = 15_000
    # Lamella's own
    dropout: Any = None
    weight_decay: Any = None
    normalization: Any = None
    residual: bool = False
    init: Any = None
    clip_norm: float | None = None
    class_weight: Any = None
    quantile: float = 0.5
    n_members: Any = None
    categorical_features: Any = None
    text_features: Any = None
    ignored_features: Any = None
    time_feature: Any = None
    monotonic_cst: Any = None
    time_limit: float | None = None
    callbacks: Any = None
    precision: str | None = None
    engine: str = "auto"
    device: str = "cpu"
    n_jobs: int | None = None


def option_values(options: Options) -> dict[str, Any]:
    """By name. An estimator is its own options, so this also reads one."""
    return {field.name: getattr(options, field.name) for field in fields(Options)}


def kept_options(options: Options) -> Options:
    """What a model keeps. That is not the estimator itself, nor any function of the user's."""
    return replace(Options(**option_values(options)), callbacks=None)


def same(a: Any, b: Any) -> bool:
    """Whether two values of an option are alike, be they numbers, tuples, lists or arrays."""
    return bool(np.array(a, object).tolist() == np.array(b, object).tolist())
