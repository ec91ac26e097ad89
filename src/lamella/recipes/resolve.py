"""From the options that a user gave to a complete, checked recipe."""

import math
import numbers
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from lamella import nn
from lamella.checks import check_choice, check_float, check_int
from lamella.engines import Placement
from lamella.engines.precision import PRECISIONS
from lamella.features.encoders.encoder import InputStage
from lamella.hints import Keywords
from lamella.recipes.defaults import RECIPES, DataSummary
from lamella.recipes.idle_options import refuse_idle_options
from lamella.recipes.options import Options, option_values, same
from lamella.recipes.recipe import Architecture, Recipe, Solver, Stopping

SOLVERS = ("muon", "adamw", "adam", "sgd", "lbfgs")
MOST_LAYERS = 200
MOST_MEMBERS = 100
FOR_PARTIAL_FIT = {"n_members": 1, "learning_rate": "constant", "early_stopping": False, "holds_out": False}
# A small table's high learning rate, and the fewer epochs that go with it, suit only these options.
_FOR_A_HIGH_RATE = {"solver": "muon", "learning_rate": "cosine", "learning_rate_init": None, "warm_start": False}
_RATE_AFTER_COSINE = 0.1
_FULL_BATCH = 128  # A step is as long for few rows as for many, so fewer than this get a rate in proportion.


def recipe_name(options: Options, data: DataSummary | None = None) -> str:
    if check_choice("recipe", options.recipe, {name: name for name in ("auto", *RECIPES)}) != "auto":
        return options.recipe
    if options.solver in ("sgd", "lbfgs"):
        return "plain"
    return "image" if data and len(data.row_shape) > 1 else "table"


def resolve(options: Options, data: DataSummary, name: str | None = None, changes: Keywords | None = None) -> Recipe:
    """The recipe of this `name`, or else the one that suits. `changes` replace some of its defaults."""
    name = name or recipe_name(options, data)
    given = _given(options)
    if any(not same(given.get(option, usual), usual) for option, usual in _FOR_A_HIGH_RATE.items()):
        data = replace(data, allows_high_rate=False)
    values = (
        dict.fromkeys(option_values(options)) | _defaults(RECIPES[name](data) | (changes or {}), given, name) | given
    )
    _flag(values, "warm_start")
    Placement.of(options.engine, options.n_jobs, options.device)  # It raises now, before any work is done.
    members = check_int("n_members", values["n_members"], most=MOST_MEMBERS)
    if values["validation_fraction"] is None:  # Each member holds out one fold.
        values["validation_fraction"] = min(1 / max(members, 5), 20_000 / data.rows)
    quantile = check_float("quantile", values["quantile"], "(0, 1)")
    recipe = Recipe(name, members, values["loss"], quantile, _architecture(values), _solver(values), _stopping(values))
    refuse_idle_options(options, recipe, data)
    return recipe


def for_one_epoch(recipe: Recipe, rows: int) -> Recipe:
    """For partial_fit, which holds no rows out. A cosine has run its course, so a small, steady rate follows it."""
    solver = replace(recipe.solver, epochs=1)
    if solver.schedule == "cosine":
        rate = _RATE_AFTER_COSINE * solver.rate * min(rows / _FULL_BATCH, 1)
        solver = replace(solver, schedule="constant", rate=rate)
    return replace(recipe, solver=solver, stopping=replace(recipe.stopping, held_out=0.0))


def _given(options: Options) -> Keywords:
    given = {name: value for name, value in option_values(options).items() if value is not None}
    if same(options.batch_size, "auto"):
        del given["batch_size"]
    # This is as in scikit-learn. Inverse scaling would all but stop any other solver after one epoch.
    if same(options.learning_rate, "invscaling") and options.solver not in ("sgd", "lbfgs"):
        message = f"learning_rate={given.pop('learning_rate')!r} has no effect here: it needs solver='sgd'."
        warnings.warn(message, UserWarning, stacklevel=6)
    return given


def _defaults(defaults: Keywords, given: Keywords, name: str) -> Keywords:
    """Some of a recipe's defaults suit only its other defaults, and so follow the options that were given."""
    if given.get("solver") == "adam":  # scikit-learn's Adam has no weight decay.
        defaults["weight_decay"] = 0.0
    if given.get("solver", "muon") != "muon" and defaults["solver"] == "muon":  # Others need smaller steps.
        defaults["learning_rate_init"] = 0.003
    if given.get("early_stopping") is False and name != "plain":  # Nothing then says when to stop.
        defaults["n_iter_no_change"] = math.inf
    if given.get("learning_rate") == "adaptive" or "tol" in given:
        defaults["n_iter_no_change"] = 10
    return defaults


def _flag(values: Keywords, name: str) -> bool:
    if not isinstance(values[name], bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {values[name]!r}.")
    return bool(values[name])


def _one_of(values: Keywords, name: str, *choices: str) -> str:
    return check_choice(name, values[name], {choice: choice for choice in choices})


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, numbers.Number | str) else list(value)


def _architecture(values: Keywords) -> Architecture:
    nn.activation(values["activation"])
    nn.init.initializer(values["init"])
    hidden = tuple(check_int("Each of hidden_layer_sizes", size) for size in _listed(values["hidden_layer_sizes"]))
    layers = check_int("The number of hidden layers", len(hidden), 0, MOST_LAYERS)
    rates = tuple(check_float("dropout", rate, "[0, 1)") for rate in _listed(values["dropout"]))
    if len(rates) not in (1, layers):
        raise ValueError(
            f"dropout takes one rate, or one for each of the {layers} hidden layers; got {values['dropout']!r}."
        )
    return Architecture(
        inputs=InputStage(values["input_dropout"], values["embedding_dim"], values["bins"], values["shift"]),
        hidden=hidden,
        dropout=rates * layers if len(rates) == 1 else rates,
        activation=str(values["activation"]),
        normalization=_one_of(values, "normalization", "none", "batch", "layer"),
        residual=_flag(values, "residual"),
        init=values["init"],
    )


def _solver(values: Keywords) -> Solver:
    def number(name: str, interval: str = "[0, inf)") -> float:
        return check_float(name, values[name], interval)

    return Solver(
        name=_one_of(values, "solver", *SOLVERS),
        epochs=check_int("max_iter", values["max_iter"]),
        batch_size=check_int("batch_size", values["batch_size"]),
        shuffle=_flag(values, "shuffle"),
        rate=number("learning_rate_init", "(0, inf)"),
        schedule=_one_of(values, "learning_rate", "cosine", "constant", "invscaling", "adaptive"),
        power_t=number("power_t"),
        momentum=number("momentum", "[0, 1]"),
        nesterov=_flag(values, "nesterovs_momentum"),
        betas=(number("beta_1", "[0, 1)"), number("beta_2", "[0, 1)")),
        epsilon=number("epsilon", "(0, inf)"),
        ns_steps=values["ns_steps"],
        alpha=number("alpha"),
        weight_decay=number("weight_decay"),
        clip_norm=None if values["clip_norm"] is None else number("clip_norm", "(0, inf)"),
        average_epochs=values["average_epochs"],
        max_fun=check_int("max_fun", values["max_fun"]),
        precision=_one_of(values, "precision", *PRECISIONS),
    )


def _stopping(values: Keywords) -> Stopping:
    share = check_float("validation_fraction", values["validation_fraction"], "[0, 1)")
    if _flag(values, "early_stopping") and not share:
        raise ValueError("early_stopping needs a validation_fraction above 0.")
    early = bool(values["early_stopping"]) and values["solver"] != "lbfgs"
    patience = values["n_iter_no_change"]
    return Stopping(
        held_out=share if early or values["holds_out"] else 0.0,
        early=early,
        metric=values["metric"],
        patience=math.inf if same(patience, math.inf) else check_int("n_iter_no_change", patience),
        tolerance=check_float("tol", values["tol"]),
    )
