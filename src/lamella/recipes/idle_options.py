"""An option must do something, unless it merely spells out a default."""

import itertools
import warnings

from lamella.recipes.defaults import DataSummary, plain
from lamella.recipes.options import Options, option_values, same
from lamella.recipes.recipe import Recipe


def refuse_idle_options(options: Options, recipe: Recipe, data: DataSummary) -> None:
    solver = recipe.solver.name
    stepwise = solver != "lbfgs"
    widths = recipe.architecture.hidden
    if not stepwise and recipe.name != "plain":
        raise ValueError(f"solver='lbfgs' trains the plain recipe, not {recipe.name!r}.")
    needs = {  # Each says whether the option takes effect, and if not, what it needs.
        "quantile": (recipe.loss == "quantile", "loss='quantile'"),
        "class_weight": (data.classifies, "a classifier"),
        "residual": (any(a == b for a, b in itertools.pairwise(widths)), "two hidden layers of one width"),
        "dropout": (stepwise and bool(widths), "a hidden layer, and a solver other than 'lbfgs'"),
        "normalization": (
            bool(widths) and (stepwise or recipe.architecture.normalization != "batch"),
            "a hidden layer and batches",
        ),
        "weight_decay": (stepwise, "a solver other than 'lbfgs', which takes alpha"),
        "precision": (stepwise or options.precision == "auto", "a solver other than 'lbfgs'"),
        "clip_norm": (stepwise, "a solver other than 'lbfgs'"),
    }
    inherited = {
        "max_fun": (not stepwise, "solver='lbfgs'"),
        "power_t": (stepwise and options.learning_rate == "invscaling", "learning_rate='invscaling'"),
        "validation_fraction": (recipe.stopping.held_out > 0 or recipe.stopping.early, "early_stopping=True"),
        **dict.fromkeys(("momentum", "nesterovs_momentum"), (solver in ("sgd", "muon"), "solver='sgd' or 'muon'")),
        **dict.fromkeys(("beta_1", "beta_2", "epsilon"), (stepwise and solver != "sgd", "a solver like 'adam'")),
        **dict.fromkeys(
            ("batch_size", "learning_rate", "learning_rate_init", "shuffle", "early_stopping", "n_iter_no_change"),
            (stepwise, "a solver other than 'lbfgs'"),
        ),
    }
    usual = option_values(Options()) | plain(data)
    for name, (effective, need) in (needs | inherited).items():
        value = getattr(options, name)
        if effective or value is None or same(value, usual[name]) or same(value, "auto"):
            continue
        message = f"{name}={value!r} has no effect here: it needs {need}."
        if name in needs or options.solver not in ("adam", "sgd", "lbfgs"):
            raise ValueError(message)
        # scikit-learn ignores it for this solver, and searches over several solvers rely on that.
        warnings.warn(message, UserWarning, stacklevel=5)
