"""Folds, and the record of held-out rows."""

import numpy as np
import pytest
from sklearn import metrics

from lamella.ensemble.validation.folds import Folds
from lamella.ensemble.validation.held_out import HeldOut
from lamella.model.evaluation import Evaluation
from lamella.model.heads import Request, head_for
from tests.ensemble.test_rows import settled


def test_a_units_rows_share_their_fold_and_their_part():
    units = np.random.default_rng(0).integers(50, size=500)
    folds = Folds.of(units, 5, 0.2, 0, None)
    assert (np.sum(folds.masks, axis=0) == 1).all()
    for labels in (np.argmax(folds.masks, axis=0), folds.parts):
        assert len(set(zip(units.tolist(), labels.tolist(), strict=True))) == 50


def test_sample_weights_count_in_every_score_and_class_weights_only_in_the_loss():
    rng = np.random.default_rng(0)
    y = rng.random(200) < 0.2
    rows = settled(rng.normal(size=(200, 1)), y, rng.random(200), class_weight={True: 9, False: 1})
    chances = rng.random(200)
    head = head_for(Request(y, True, None))
    predicted = np.c_[1 - chances, chances]
    scores, _ = Evaluation(np.array([0.8, 0.2]), rows.class_weights).scores(head, rows.y, predicted, rows.weight)
    assert scores["loss"] == HeldOut.inside(rows, np.arange(200), predicted).loss(head)
    assert scores == pytest.approx(
        {
            "loss": metrics.log_loss(rows.y, chances, sample_weight=rows.weight * np.where(rows.y, 9, 1)),
            "accuracy": metrics.accuracy_score(rows.y, chances > 0.5, sample_weight=rows.weight),
            "auc": metrics.roc_auc_score(rows.y, chances, sample_weight=rows.weight),
            "average_precision": metrics.average_precision_score(rows.y, chances, sample_weight=rows.weight),
        }
    )


def test_records_join_by_their_mean_and_go_back_to_the_rows_as_given():
    rows = settled(np.tile([[0.5], [1.5], [0.5], [2.5], [3.5]], 9), [5.5, 6.5, 5.5, 7.5, 8.5], [1, 1, 1, 0, 1], False)
    first, second, _, _, _ = rows.places
    records = [
        HeldOut.inside(rows, np.array([first]), np.array([[1.0]])),
        HeldOut.inside(rows, np.array([first, second]), np.array([[5.0], [7.0]])),
    ]
    np.testing.assert_array_equal(HeldOut.joined(records).for_given_rows()[:, 0], [3, 7, 3, np.nan, np.nan])
