"""The statistics of large categories, with no network."""

import numpy as np
import pytest
import scipy.sparse

from lamella.features.supervised.keys import RangeKey, ValueKey
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.supervised.target_statistics import TargetStatistics
from lamella.table.cells import Text


def outcomes(values, are_classes=False):
    rows = values.shape[0]
    return Outcomes(values, np.ones(rows), np.ones(rows), are_classes, np.arange(rows) % 10)


def cells(shops, numbers):
    return [Text.of(f"S{shop}" for shop in shops), np.asarray(numbers, float)].__getitem__


def fitted(shops, numbers, learned):
    cells_of = cells(shops, numbers)
    keys = [ValueKey.fit(0, cells_of(0), True), RangeKey.fit(1, cells_of(1), 1)]
    return TargetStatistics.fit(keys, cells_of, learned, lambda reduced: reduced.values - reduced.mean)


def said(lookup, shops, numbers):
    return lookup.features(lookup.parse(cells(shops, numbers)))


def pairs(rng, rows, first):
    shops, numbers = first + rng.integers(40, size=rows), -first + rng.integers(3, size=rows)
    return shops, numbers, (np.sin(shops * 3.0 + numbers * shops) + rng.normal(0, 0.1, rows))[:, None]


def test_a_rows_own_target_and_those_held_out_never_reach_its_features():
    shops, numbers, y = pairs(np.random.default_rng(0), 1000, 0)
    lookup = fitted(shops, numbers, outcomes(y))
    usable = np.arange(1000) < 800
    changed = np.where((np.arange(1000) % 10 == 0) | ~usable, 9, y[:, 0])[:, None]
    before, after = (lookup.cross_fit(cells(shops, numbers), outcomes(each))(usable) for each in (y, changed))
    np.testing.assert_allclose(after[::10], before[::10], atol=1e-6)
    assert np.abs(after[1::10] - before[1::10]).max() > 0.5


def test_new_values_leave_the_old_ones_and_their_combinations_as_they_were():
    rng = np.random.default_rng(0)
    shops, numbers, y = pairs(rng, 2000, 0)
    lookup = fitted(shops, numbers, outcomes(y))
    assert [statistic.keys for statistic in lookup.statistics] == [[0], [1], [0, 1]]
    new_shops, new_numbers, new_y = pairs(rng, 2000, 100)
    grown = lookup.updated(cells(new_shops, new_numbers), outcomes(new_y), 2000)
    np.testing.assert_array_equal(said(grown, shops, numbers), said(lookup, shops, numbers))
    assert np.corrcoef(said(grown, new_shops, new_numbers)[:, -1], new_y[:, 0])[0, 1] > 0.95


def test_the_same_rows_again_and_again_change_next_to_nothing():
    shops, numbers, y = pairs(np.random.default_rng(0), 2000, 0)
    again = lookup = fitted(shops, numbers, outcomes(y))
    for rows in [slice(None), slice(100)] * 10:
        again = again.updated(cells(shops[rows], numbers[rows]), outcomes(y[rows]), 2000)
    np.testing.assert_allclose(said(again, shops, numbers), said(lookup, shops, numbers), atol=0.1)


@pytest.mark.parametrize("classes", [20, 300])
def test_every_class_can_be_told_from_the_features(classes):
    shops = np.arange(3000) // 5
    one_hot = scipy.sparse.csr_array((np.ones(3000), (np.arange(3000), shops % classes)))
    features = said(fitted(shops, shops * 0, outcomes(one_hot, True)), range(classes), [0] * classes)
    distances = np.abs(features[:, None] - features).sum(axis=2) + 9 * np.eye(classes)
    assert distances.min() > 1


def test_a_number_that_one_row_holds_cannot_be_read():
    numbers = np.r_[np.arange(400) % 40 + 1003, 1100, 1777]
    lookup = fitted(numbers * 0, numbers, outcomes(np.random.default_rng(0).normal(size=(402, 1))))
    (key,) = (key for key in lookup.keys if isinstance(key, RangeKey))
    assert (lookup.statistics[0].codes + key.first).tolist() == list(range(1003, 1043))
    assert not {key.first, key.first + key.count - 1} & {1003, 1777}
