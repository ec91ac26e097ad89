"""From rows to a network's inputs, with no network."""

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from lamella.features.encoders.images import ImageEncoder
from lamella.features.encoders.robust import RobustEncoder
from lamella.features.encoders.standard import StandardEncoder
from lamella.table.frames import as_input

RNG = np.random.default_rng(0)


def test_the_standard_encoder_scales_as_scikit_learn_does():
    X = RNG.lognormal(size=(200, 3))
    table = as_input(X)
    np.testing.assert_allclose(
        StandardEncoder.fit(table).transform(table), StandardScaler().fit_transform(X), atol=1e-5
    )


def test_ranks_spread_a_skewed_column_evenly():
    x = RNG.lognormal(0, 3, 2000)
    table = as_input(x[:, None])
    ranks = RobustEncoder.fit(table).transform(table)["ranks"][:, 0]
    np.testing.assert_allclose(ranks, x.argsort().argsort() / 2000, atol=0.03)


def test_columns_are_found_by_name_and_a_missing_one_is_named():
    columns = {"a": RNG.normal(size=40), "b": RNG.choice(["p", "q"], 40)}
    encoder = StandardEncoder.fit(as_input(columns))
    swapped = as_input({"B": columns["b"], "extra": np.ones(40), "a": columns["a"]})
    np.testing.assert_array_equal(encoder.transform(swapped), encoder.transform(as_input(columns)))
    with pytest.raises(ValueError, match="needs the column 'b'"):
        encoder.transform(as_input({"a": columns["a"]}))


def test_the_layout_of_images_has_nothing_to_report():
    images = RNG.random((5, 4, 4))
    encoder = ImageEncoder.fit(images)
    assert (encoder.used_columns, encoder.groups, encoder.share_outside(images)) == ([], [], 0)
    assert encoder.in_own_order(images) is images
