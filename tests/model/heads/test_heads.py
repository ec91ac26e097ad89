"""The kinds of target, with no network."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, r2_score

from lamella.model.heads import Request, head_for

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("y", "task"), [(["a", "b", "a"], "binary"), ([3, 5, 7], "multiclass"), ([[0, 1], [1, 1], [0, 0]], "multilabel")]
)
def test_the_labels_choose_the_head(y, task):
    assert head_for(Request(np.array(y), True, None)).task == task


def test_a_score_of_classes_is_scikit_learns():
    y, predicted, weight = RNG.choice(["a", "b", "c"], 60), RNG.dirichlet(np.ones(3), 60), RNG.random(60)
    loss = head_for(Request(y, True, None)).scores(y, predicted, weight)["loss"]
    assert loss == pytest.approx(log_loss(y, predicted, sample_weight=weight))


def test_an_amount_gets_its_units_back_and_scikit_learns_score():
    y, weight = RNG.normal(1e6, 50, 60), RNG.random(60)
    head = head_for(Request(y, False, None)).scaled_to(y)
    np.testing.assert_allclose(head.finish(head.encode(y).astype(np.float64))[:, 0], y, atol=1e-3)
    predicted = y + RNG.normal(0, 20, 60)
    assert head.scores(y, predicted[:, None], weight)["r2"] == pytest.approx(
        r2_score(y, predicted, sample_weight=weight)
    )
