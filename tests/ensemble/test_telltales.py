"""A model says no more of a row's target than its prediction for that row does."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import lamella
from tests.ensemble.tables import SMALL, names

OPTIONS = SMALL | {"max_iter": 25, "n_members": 4}


def what_lookups_say(model, X):
    """(rows, features): all that the file's tables hold for each row."""
    encoder = model.model_.encoder
    inputs = encoder.transform(model._input(X))
    return encoder.features_in(inputs) if encoder.has_seen_targets else np.zeros((X.shape[0], 1))


def noise_tables():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    words = np.array(names("w", range(4000)))
    yield pd.DataFrame({"x": x, "shop": names("S", rng.integers(900, size=1500))})
    yield pd.DataFrame({"x": x, "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=1500), "D")})
    yield pd.DataFrame({"x": x, "note": [" ".join(rng.choice(words, 12)) for _ in x]})
    yield scipy.sparse.random(1500, 4000, density=0.003, random_state=0, format="csr")


@pytest.mark.parametrize("X", list(noise_tables()), ids=["category", "days", "text", "sparse"])
@pytest.mark.parametrize("options", [{}, {"early_stopping": False}], ids=["held out", "none held out"])
def test_targets_that_no_column_predicts_cannot_be_read(X, options):
    y = np.random.default_rng(1).normal(size=1500)
    model = lamella.MLPRegressor(
        text_features=["note"] if "note" in getattr(X, "columns", ()) else None, **OPTIONS | options
    )
    for _ in range(2):
        found = what_lookups_say(model.fit(X, y) if not hasattr(model, "model_") else model.partial_fit(X, y), X)
        assert max(abs(np.corrcoef(each, y)[0, 1]) if each.std() else 0 for each in found.T) < 0.15


def test_lone_values_go_where_another_column_says_all_that_they_do():
    rng = np.random.default_rng(0)
    shop = rng.integers(1500, size=3000)
    size = rng.normal(size=1500)[shop]
    X = pd.DataFrame({"shop": names("S", shop), "size": size})
    noise = rng.normal(size=3000)
    model = lamella.MLPRegressor(**OPTIONS).fit(X, 3 * size + noise)
    is_lone = np.bincount(shop)[shop] == 1
    assert not what_lookups_say(model, X)[is_lone, 1].any()


def test_lone_values_that_help_are_kept_coarsely():
    rng = np.random.default_rng(0)
    shop = rng.integers(1500, size=3000)
    X = pd.DataFrame({"shop": names("S", shop), "x": rng.normal(size=3000)})
    y = rng.normal(0, 2, 1500)[shop] + rng.normal(size=3000)
    is_lone = np.bincount(shop)[shop] == 1
    said = what_lookups_say(lamella.MLPRegressor(**OPTIONS).fit(X, y), X)[is_lone, 1]
    assert np.corrcoef(said, y[is_lone])[0, 1] > 0.9
    assert len(np.unique(said)) < is_lone.sum() / 12
