"""Weights must not be lost between a fit, its validation rows and further training."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, r2_score

import lamella
from tests.estimators.common import FRAME, LABEL, VALUE, classifier, regressor


def survey(rows, seed):
    """Half of the rows are positive, and stand for 1 in 11 of the population."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    return rng.normal(size=(rows, 2)) + 0.5 * y[:, None], y, np.where(y, 0.1, 1.0) * rng.uniform(0.9, 1.1, rows)


def test_validation_rows_count_by_their_own_weights():
    X_val, y_val, weight = survey(400, 1)
    model = classifier(n_members=1).fit(*survey(600, 0), X_val=X_val, y_val=y_val, sample_weight_val=weight)
    probabilities = model.predict_proba(X_val)
    assert model.validation_["loss"] == pytest.approx(log_loss(y_val, probabilities, sample_weight=weight), rel=0.03)
    assert np.average(probabilities[:, 1], weights=weight) == pytest.approx(1 / 11, abs=0.04)


def test_unweighted_validation_rows_of_a_survey_do_not_undo_its_weights():
    X_val, y_val, weight = survey(400, 1)
    with pytest.warns(UserWarning, match="sample_weight_val"):
        model = classifier().fit(*survey(600, 0), X_val=X_val, y_val=y_val)
    assert np.average(model.predict_proba(X_val)[:, 1], weights=weight) == pytest.approx(1 / 11, abs=0.04)


def test_validation_rows_of_the_population_stay_unweighted():
    X_val, y_val, _ = survey(2000, 1)
    rows = (y_val == 0) | (np.arange(2000) < 200)
    model = classifier(n_members=1).fit(*survey(600, 0), X_val=X_val[rows], y_val=y_val[rows])
    assert model.validation_["loss"] == pytest.approx(log_loss(y_val[rows], model.predict_proba(X_val[rows])), rel=0.03)


def test_a_column_of_weights_counts_in_a_frame_too(cli, tmp_path):
    frame = FRAME[["size", "colour"]].assign(wt=np.where(VALUE > 0, 0.3, 2.5))
    frame.assign(y=VALUE).to_csv(tmp_path / "rows.csv", index=False)
    cli(f"train {tmp_path}/rows.csv --target y --weights wt --epochs 3 --out {tmp_path}/m.lamella")
    model = lamella.load(tmp_path / "m.lamella")
    assert model.score(frame, VALUE) == pytest.approx(r2_score(VALUE, model.predict(frame), sample_weight=frame.wt))
    given = lamella.load(tmp_path / "m.lamella").partial_fit(frame, VALUE, frame.wt)
    np.testing.assert_array_equal(model.partial_fit(frame, VALUE).predict(frame), given.predict(frame))
    with pytest.warns(UserWarning, match="weighted by 'wt'"):
        model.partial_fit(frame.drop(columns="wt"), VALUE)


def test_partial_fit_keeps_the_balance_of_the_first_fit():
    balance = {label: 0.5 / share for label, share in pd.Series(LABEL).value_counts(normalize=True).items()}
    models = [classifier(class_weight=weights).fit(FRAME, LABEL) for weights in ("balanced", balance)]
    first, second = (model.partial_fit(FRAME[:20], LABEL[:20]).predict_proba(FRAME) for model in models)
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_a_student_keeps_its_scores_through_a_warm_start_on_the_same_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = X[:, 0] + rng.normal(size=600)
    model = regressor(n_members=None, max_iter=None, hidden_layer_sizes=None).fit(X, y)
    assert len(model.networks_) == 1
    before = model.validation_
    assert model.set_params(warm_start=True).fit(X, y).validation_ == before
    assert model.predict_interval(X).shape == (600, 2)
