import numpy as np
import pandas as pd
import pytest

import lamella

QUICK = {"hidden_layer_sizes": (16, 16), "max_iter": 16, "n_members": 2, "random_state": 0}
RNG = np.random.default_rng(0)
X = RNG.standard_normal((300, 3)).astype("f").astype("d")
VALUE = 2 * X[:, 0] - X[:, 1] + 0.1 * RNG.standard_normal(300)
CLASS = np.digitize(VALUE, [-1.5, 0, 1.5])
COLOUR = RNG.choice(["red", "green", "blue"], 300)
LABEL = np.where(X[:, 0] + 2 * (COLOUR == "red") > 0.5, "yes", "no")
FRAME = pd.DataFrame(
    {
        "size": X[:, 0],
        "noise": np.where(X[:, 2] > 1, np.nan, X[:, 1]),
        "colour": COLOUR,
        "flag": X[:, 2] > 0,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(400, size=300), "D"),
    }
)


def classifier(**options):
    return lamella.MLPClassifier(**QUICK | options)


def regressor(**options):
    return lamella.MLPRegressor(**QUICK | options)


def plain(kind=lamella.MLPClassifier, **options):
    return kind(
        **{
            "recipe": "plain",
            "hidden_layer_sizes": (16,),
            "learning_rate_init": 0.02,
            "max_iter": 30,
            "random_state": 0,
        }
        | options
    )


def weights(model):
    return np.concatenate([array.ravel() for net in model.networks_ for array in net.parameters()])


ignore_drift = pytest.mark.filterwarnings("ignore:.*can only guess there")
