"""Growing models, on 20 noisy points.

Too small a model misses the curve: it underfits. Too large a model follows the noise: its training
error goes on falling while its validation error rises. The validation rows pick the model, which
makes their score a little too kind. So untouched test rows score the one that was picked.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from lamella import MLPRegressor
from lamella.checks import check_float
from lamella.hints import Keywords

WIDTHS = (1, 2, 3, 5, 10, 40)


def run(figure: Figure, *, rows: int = 20, noise: float = 0.3, seed: int = 0) -> Mapping[str, object]:
    rng = np.random.default_rng(seed)
    x = np.r_[np.linspace(-3, 3, rows), rng.uniform(-3, 3, 400)][:, None]
    y = np.sin(1.5 * x[:, 0]) + rng.normal(0, check_float("noise", noise), len(x))
    train = slice(0, rows)
    validation = slice(rows, rows + 200)
    test = slice(rows + 200, None)
    options: Keywords = {"activation": "tanh", "solver": "lbfgs", "alpha": 0, "init": "he", "tol": 0}
    models = {
        width: MLPRegressor(hidden_layer_sizes=width, max_iter=1500, random_state=seed, **options).fit(
            x[train], y[train]
        )
        for width in WIDTHS
    }

    def error(width: int, rows: slice) -> float:
        return float(np.mean((models[width].predict(x[rows]) - y[rows]) ** 2))

    errors = {
        name: [error(w, rows) for w in WIDTHS] for name, rows in (("training", train), ("validation", validation))
    }
    best = WIDTHS[int(np.argmin(errors["validation"]))]

    fits, curves = figure.subplots(1, 2)
    line = np.linspace(-3, 3, 300)[:, None]
    for width in (WIDTHS[0], best, WIDTHS[-1]):
        fits.plot(line, models[width].predict(line), label=f"width {width}")
    fits.scatter(x[train], y[train], color="black", s=14, zorder=3)
    fits.set(ylim=(-2.2, 2.8), xlabel="x", ylabel="y")
    for name, values in errors.items():
        curves.plot(list(map(str, WIDTHS)), values, marker="o", label=name)
    curves.set(xlabel="Width", ylabel="Mean squared error")
    fits.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    curves.legend()
    return {"widths": WIDTHS, **errors, "chosen_width": best, "test_error": error(best, test)}
