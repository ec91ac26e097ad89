"""The estimators' options. None stands for the recipe's own value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from lamella.hints import Keywords
from lamella.nn.init import Initializer

Columns = ArrayLike  # names, positions or a mask
ClassWeight = Literal["balanced"] | Mapping[Any, float] | None


@dataclass(eq=False, repr=False)
class Options:
    """`MLPClassifier` describes each one."""

    hidden_layer_sizes: int | Sequence[int] | None = None
    activation: str | None = None
    _: KW_ONLY
    recipe: str = "auto"
    # As in scikit-learn
    loss: str | None = None
    solver: str | None = None
    alpha: float | None = None
    batch_size: int | Literal["auto"] = "auto"
    learning_rate: str | None = None
    learning_rate_init: float | None = None
    power_t: float = 0.5
    max_iter: int | None = None
    shuffle: bool = True
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    tol: float | None = None
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool | None = None
    validation_fraction: float | None = None
    beta_1: float = 0.9
    beta_2: float | None = None
    epsilon: float = 1e-8
    n_iter_no_change: float | None = None
    max_fun: int = 15_000
    # Lamella's own
    dropout: float | Sequence[float] | None = None
    weight_decay: float | None = None
    normalization: str | None = None
    residual: bool = False
    init: str | Initializer | None = None
    clip_norm: float | None = None
    class_weight: ClassWeight = None
    quantile: float = 0.5
    n_members: int | None = None
    categorical_features: Columns | None = None
    text_features: Columns | None = None
    ignored_features: Columns | None = None
    time_feature: str | int | None = None
    monotonic_cst: Mapping[Any, int] | Sequence[int] | None = None
    time_limit: float | None = None
    callbacks: Sequence[Callable[..., object]] | None = None
    precision: str | None = None
    engine: str = "auto"
    device: str = "cpu"
    n_jobs: int | None = None


def option_values(options: Options) -> Keywords:
    """By name. An estimator is its own options, so this also reads one."""
    return {field.name: getattr(options, field.name) for field in fields(Options)}


def kept_options(options: Options) -> Options:
    """What a model keeps. That is not the estimator itself, nor any function of the user's."""
    return replace(Options(**option_values(options)), callbacks=None)


def same(a: object, b: object) -> bool:
    """Whether two values of an option are alike, be they numbers, tuples, lists or arrays."""
    return bool(np.array(a, object).tolist() == np.array(b, object).tolist())
