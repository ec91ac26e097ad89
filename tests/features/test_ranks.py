"""A quantile transform keeps only the knots that it needs."""

import numpy as np
from scipy.stats import norm

from lamella.features.ranks import knots_of


def test_a_smooth_column_needs_few_knots_to_follow_its_distribution():
    knots = knots_of(np.random.default_rng(0).normal(size=50_000))
    points = np.linspace(-2, 2, 99)
    assert knots.shape[1] <= 32
    np.testing.assert_allclose(np.interp(points, *knots), norm.cdf(points), atol=0.01)


def test_values_in_clumps_keep_ranks_of_their_own():
    values = np.add.outer(np.arange(30.0) * 100, [0, 1, 2]).ravel()
    np.testing.assert_allclose(np.interp(values, *knots_of(values.repeat(20))), np.linspace(0, 1, 90), atol=0.002)
