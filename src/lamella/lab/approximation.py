"""One hidden layer can follow any continuous curve, if it is wide enough.

Each tanh unit adds one bend. So the error falls as the layer widens.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from lamella import MLPRegressor
from lamella.checks import check_int


def run(
    figure: Figure, *, widest: int = 16, frequency: float = 3.0, epochs: int = 1000, seed: int = 0
) -> Mapping[str, object]:
    x = np.linspace(-3, 3, 200)[:, None]
    y = np.sin(frequency * x[:, 0]) + 0.3 * x[:, 0]
    errors = {}
    for width, ax in zip(
        (1, 2, 4, check_int("widest", widest, 5)), figure.subplots(2, 2, sharex=True, sharey=True).flat, strict=True
    ):
        model = MLPRegressor(
            hidden_layer_sizes=width,
            activation="tanh",
            solver="lbfgs",
            alpha=0,
            init="he",
            max_iter=epochs,
            tol=0,
            random_state=seed,
        )
        predicted = model.fit(x, y).predict(x)
        errors[str(width)] = np.sqrt(np.mean((predicted - y) ** 2))
        ax.plot(x, y, color="lightgrey", linewidth=4)
        ax.plot(x, predicted)
        ax.set(title=f"Width {width}: error {errors[str(width)]:.3f}")
    return {"rmse_by_width": errors}
