"""From the options that a user gave to complete, checked settings."""

import itertools
import math
import numbers
import warnings
from typing import Any

import numpy as np

from lamella import nn
from lamella.checks import check_choice, check_float, check_int
from lamella.engines import Placement
from lamella.recipes.defaults import RECIPES, DataSummary, Settings, plain
from lamella.recipes.options import Options, same

SOLVERS = ("muon", "adamw", "adam", "sgd", "lbfgs")
MOST_LAYERS, MOST_MEMBERS = 200, 100
_INTERVALS = {
    "alpha": "[0, inf)",
    "weight_decay": "[0, inf)",
    "learning_rate_init": "(0, inf)",
    "power_t": "[0, inf)",
    "tol": "[0, inf)",
    "momentum": "[0, 1]",
    "beta_1": "[0, 1)",
    "beta_2": "[0, 1)",
    "epsilon": "(0, inf)",
    "validation_fraction": "[0, 1)",
    "quantile": "(0, 1)",
}
_CHOICES = {
    "solver": SOLVERS,
    "learning_rate": ("cosine", "constant", "invscaling", "adaptive"),
    "normalization": ("none", "batch", "layer"),
}
_SWITCHES = ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping", "residual")


def recipe_for(options: Options, images: bool, incremental: bool = False) -> str:
    if check_choice("recipe", options.recipe, {name: name for name in ("auto", *RECIPES)}) != "auto":
        return options.recipe
    return "plain" if incremental or options.solver in ("sgd", "lbfgs") else "image" if images else "table"


def settle(
    options: Options, recipe: str, job: DataSummary, incremental: bool, changes: dict[str, Any] | None
) -> Settings:
    """`changes` replace some of the recipe's defaults."""
    given = {name: value for name, value in options._values().items() if value is not None}
    if isinstance(options.batch_size, str) and options.batch_size == "auto":
        del given["batch_size"]
    # As in scikit-learn. Inverse scaling would all but stop any other solver after one epoch.
    if same(options.learning_rate, "invscaling") and options.solver not in ("sgd", "lbfgs"):
        message = f"learning_rate={given.pop('learning_rate')!r} has no effect here: it needs solver='sgd'."
        warnings.warn(message, UserWarning, stacklevel=4)
    defaults = RECIPES[recipe](job) | (changes or {})
    if incremental:
        defaults |= {"n_members": 1, "learning_rate": "constant", "early_stopping": False, "holds_out": False}
    if given.get("solver") == "adam" and "weight_decay" not in given:  # as scikit-learn means it
        defaults["weight_decay"] = 0.0
    if given.get("solver", "muon") != "muon" and defaults["solver"] == "muon":  # others need smaller steps
        defaults["learning_rate_init"] = 0.003
    if given.get("early_stopping") is False and recipe != "plain":  # nothing then says when to stop
        defaults["n_iter_no_change"] = math.inf
    if given.get("learning_rate") == "adaptive" or "tol" in given:
        defaults["n_iter_no_change"] = 10
    given["recipe"] = recipe
    settings = Settings(**defaults | given)
    if settings.validation_fraction is None:
        settings.validation_fraction = min(1 / max(check_int("n_members", settings.n_members), 5), 20_000 / job.rows)
    _check(settings)
    _refuse_idle_options(options, settings, job)
    return settings


def _check(s: Settings) -> None:
    for name, interval in _INTERVALS.items():
        setattr(s, name, check_float(name, getattr(s, name), interval))
    for name, choices in _CHOICES.items():
        check_choice(name, getattr(s, name), dict.fromkeys(choices))
    for name in _SWITCHES:
        if not isinstance(getattr(s, name), bool | np.bool_):
            raise ValueError(f"{name} must be True or False; got {getattr(s, name)!r}.")
    for name in ("batch_size", "max_iter", "max_fun"):
        setattr(s, name, check_int(name, getattr(s, name)))
    s.n_members = check_int("n_members", s.n_members, most=MOST_MEMBERS)
    if s.n_iter_no_change != math.inf:
        s.n_iter_no_change = check_int("n_iter_no_change", s.n_iter_no_change)
    s.device = Placement.of(s.engine, s.n_jobs, s.device).device
    nn.activation(s.activation), nn.init.initializer(s.init)
    s.hidden_layer_sizes = [check_int("Each of hidden_layer_sizes", size) for size in _listed(s.hidden_layer_sizes)]
    layers = check_int("The number of hidden layers", len(s.hidden_layer_sizes), 0, MOST_LAYERS)
    rates = [check_float("dropout", rate, "[0, 1)") for rate in _listed(s.dropout)]
    if len(rates) not in (1, layers):
        raise ValueError(f"dropout takes one rate, or one for each of the {layers} hidden layers; got {s.dropout!r}.")
    s.dropout = rates * layers if len(rates) == 1 else rates
    if s.early_stopping and not s.validation_fraction:
        raise ValueError("early_stopping needs a validation_fraction above 0.")


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, numbers.Number | str) else list(value)


def _refuse_idle_options(options: Options, s: Settings, job: DataSummary) -> None:
    """An option must do something, unless it merely spells out a default."""
    stepwise, widths = s.solver != "lbfgs", s.hidden_layer_sizes
    if not stepwise and s.recipe != "plain":
        raise ValueError(f"solver='lbfgs' trains the plain recipe, not {s.recipe!r}.")
    needs = {  # option: whether it takes effect, and if not, what it needs
        "quantile": (s.loss == "quantile", "loss='quantile'"),
        "class_weight": (job.classifies, "a classifier"),
        "residual": (any(a == b for a, b in itertools.pairwise(widths)), "two hidden layers of one width"),
        "dropout": (stepwise and bool(widths), "a hidden layer, and a solver other than 'lbfgs'"),
        "normalization": (bool(widths) and (stepwise or s.normalization != "batch"), "a hidden layer and batches"),
        "weight_decay": (stepwise, "a solver other than 'lbfgs', which takes alpha"),
        "clip_norm": (stepwise, "a solver other than 'lbfgs'"),
    }
    inherited = {
        "max_fun": (not stepwise, "solver='lbfgs'"),
        "power_t": (stepwise and options.learning_rate == "invscaling", "learning_rate='invscaling'"),
        "validation_fraction": (s.early_stopping or s.holds_out, "early_stopping=True"),
        **dict.fromkeys(("momentum", "nesterovs_momentum"), (s.solver in ("sgd", "muon"), "solver='sgd' or 'muon'")),
        **dict.fromkeys(("beta_1", "beta_2", "epsilon"), (stepwise and s.solver != "sgd", "a solver like 'adam'")),
        **dict.fromkeys(
            ("batch_size", "learning_rate", "learning_rate_init", "shuffle", "early_stopping", "n_iter_no_change"),
            (stepwise, "a solver other than 'lbfgs'"),
        ),
    }
    usual = Options()._values() | plain(job)
    for name, (effective, need) in (needs | inherited).items():
        value = getattr(options, name)
        if effective or value is None or same(value, usual[name]) or same(value, "auto"):
            continue
        message = f"{name}={value!r} has no effect here: it needs {need}."
        if name in needs or options.solver not in ("adam", "sgd", "lbfgs"):
            raise ValueError(message)
        # scikit-learn ignores it for this solver, and searches over several solvers rely on that.
        warnings.warn(message, UserWarning, stacklevel=5)
    s.early_stopping &= stepwise
