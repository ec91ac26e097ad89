"""Targets and weights that used to mislead a fit in silence."""

import threading

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, cross_val_score

import lamella
from lamella import MLPClassifier, MLPRegressor, losses, nn, optim

RNG = np.random.default_rng(0)
X = RNG.standard_normal((600, 3))
Y = X[:, 0] + 0.05 * RNG.standard_normal(600)
QUICK = {"hidden_layer_sizes": 8, "n_members": 1, "max_iter": 2, "random_state": 0}


def test_a_masked_value_is_a_gap():
    masked = np.ma.masked_equal(np.where(np.arange(600) % 5, Y, -9999), -9999)
    model = MLPRegressor(**QUICK).fit(X, Y)
    for call in (model.fit, model.partial_fit, model.score):
        with pytest.raises(ValueError, match=r"masked.*row 0"):
            call(X, masked)
    words = np.ma.masked_array(np.array([["a"], ["b"], ["c"]] * 200), [[0], [0], [1]] * 200)
    for rows, gaps in ((masked[:, None], masked.filled(np.nan)[:, None]), (words, words.astype(object).filled(""))):
        predicted = [MLPRegressor(**QUICK).fit(table, Y).predict(table) for table in (rows, gaps, list(rows))]
        np.testing.assert_array_equal(predicted[1:], [predicted[0]] * 2)


def test_the_same_labels_in_another_order_are_pointed_out():
    frame, y = pd.DataFrame(X), pd.Series(Y)
    model, moved = MLPRegressor(**QUICK).fit(frame, y), frame.sort_values(0)
    bare = {"loss": losses.MSE(), "optimizer": optim.SGD(), "epochs": 1}
    for call in (model.fit, model.partial_fit, model.score, lambda X, y: lamella.fit(nn.Linear(3, 1), X, y, **bare)):
        with pytest.warns(UserWarning, match=r"same index labels in another order.*y.loc\[X.index\]"):
            call(moved, y)


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_one_wild_target_does_not_spoil_a_robust_loss(loss):
    model = MLPRegressor(loss=loss, n_members=2, random_state=0).fit(X, np.append(999_999, Y[1:]))
    assert np.sqrt(np.mean((model.predict(X) - Y) ** 2)) < 0.09  # The noise alone gives 0.05.


@pytest.mark.parametrize("recipe", ["table", "plain"])
@pytest.mark.parametrize("batch_size", [4, 16, 256])
def test_balanced_classes_with_no_signal_are_even_at_any_batch_size(recipe, batch_size):
    y = np.arange(2000) % 50 == 0
    options = {"recipe": recipe, "batch_size": batch_size, "max_iter": 12, "n_members": 1, "random_state": 0}
    model = MLPClassifier((8, 8), class_weight="balanced", **options).fit(np.zeros((2000, 1)), y)
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(0.5, abs=0.05)


def test_class_weights_hold_across_small_calls_to_partial_fit():
    model = MLPClassifier((), class_weight={0: 1, 1: 49}, learning_rate_init=0.01, random_state=0)
    for y in np.tile(np.arange(400) % 50 == 0, 10).reshape(-1, 16):
        model.partial_fit(np.zeros((16, 1)), y.astype(int), classes=[0, 1])
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(0.5, abs=0.05)


def test_class_weight_may_name_a_class_that_these_rows_lack():
    y = (Y > 0).astype(int)
    wide, exact = (MLPClassifier(class_weight=w, **QUICK).fit(X, y) for w in ({0: 1, 1: 3, 2: 5}, {0: 1, 1: 3}))
    np.testing.assert_array_equal(wide.predict_proba(X), exact.predict_proba(X))
    with pytest.raises(ValueError, match="class_weight"):
        MLPClassifier(class_weight={0: 1, "1": 3}, **QUICK).fit(X, y)


def test_a_rare_class_is_no_explosion():
    rows = RNG.standard_normal((2000, 3))
    model = MLPClassifier(recipe="plain", max_iter=30, random_state=0).fit(rows, np.arange(2000) % 200 == 0)
    assert model.loss_curve_[0] > 8 * model.history_.setup["baseline"]
    assert "exploding_gradients" not in [finding.kind for finding in model.diagnose()]


def test_adam_ignores_inverse_scaling_as_in_scikit_learn():
    options = QUICK | {"recipe": "plain", "solver": "adam", "max_iter": 20}
    with pytest.warns(UserWarning, match="no effect"):
        model = MLPRegressor(learning_rate="invscaling", **options).fit(X, Y)
    assert model.loss_curve_ == MLPRegressor(**options).fit(X, Y).loss_curve_


def test_groups_are_routed_to_the_splitter_and_to_fit():
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(MLPRegressor(**QUICK), X, Y, cv=GroupKFold(2), params={"groups": np.arange(600) % 20})
    assert np.isfinite(scores).all()


def test_no_update_is_lost():
    model = MLPRegressor(**QUICK).partial_fit(X, Y)
    threads = [threading.Thread(target=lambda: [model.partial_fit(X, Y) for _ in range(5)]) for _ in range(2)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert model.t_ == 11 * 600
    with pytest.raises(ValueError, match="read-only"):
        model.coefs_[0][0, 0] = 1
    with pytest.raises(TypeError, match="read-only"):
        model.intercepts_[0] = np.zeros(8)


def test_images_in_another_range_or_polarity_are_refused():
    images = np.zeros((60, 8, 8), np.uint8)
    images[:, 2:6, 2:6] = RNG.integers(256, size=(60, 4, 4))
    y = np.arange(60) % 2
    of_bytes, of_fractions = (MLPClassifier(**QUICK).fit(rows, y) for rows in (images, images / 255))
    np.testing.assert_allclose(of_bytes.predict_proba(images.astype(float)), of_bytes.predict_proba(images))
    for model, rows, cause in (
        (of_bytes, images / 255, "range 0 to 255"),
        (of_bytes, 255 - images[:1], "dark background"),
        (of_fractions, images, "range 0 to 1"),
        (of_fractions, images / 127.5 - 1, "range 0 to 1"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.predict(rows)


def sales():
    return pd.DataFrame({"region": np.repeat(["North", "South", "East"], 200), "units": np.exp(X[:, 1]), "y": Y + 9})


def with_a_total(rows):
    return pd.concat([rows, pd.DataFrame([{"region": "Alle", **rows[["units", "y"]].sum()}])], ignore_index=True)


def with_subtotals(rows):
    parts = [with_a_total(part).replace("Alle", f"{name} Total") for name, part in rows.groupby("region", sort=False)]
    return pd.concat([*parts, with_a_total(rows)[-1:]], ignore_index=True)


@pytest.mark.parametrize("summed", [with_a_total, with_subtotals])
def test_totals_in_a_frame_or_in_parquet_are_no_rows(summed, tmp_path):
    clean = sales()
    expected = MLPRegressor(**QUICK).fit(clean.drop(columns="y"), clean["y"])
    rows = summed(clean)
    rows.to_parquet(tmp_path / "a.parquet")
    for given in ((tmp_path / "a.parquet", "y"), (rows.drop(columns="y"), rows["y"])):
        with pytest.warns(UserWarning, match="left out"):
            model = MLPRegressor(**QUICK).fit(*given)
        np.testing.assert_array_equal(model.predict(clean.drop(columns="y")), expected.predict(clean.drop(columns="y")))
    is_row = rows["region"].isin(clean["region"])
    np.testing.assert_array_equal(model.oob_prediction_[is_row], expected.oob_prediction_)
    assert np.isnan(model.oob_prediction_[~is_row]).all()


def test_a_count_that_is_a_sum_by_chance_stays():
    rare = np.zeros(600)
    rare[[5, 50, 500, 599]] = 1, 1, 1, 3
    rows = pd.DataFrame(X, columns=list("abc")).assign(rare=rare)
    model = MLPRegressor(**QUICK | {"n_members": 2, "validation_fraction": 0.5}).fit(rows, Y)
    assert np.isfinite(model.oob_prediction_).all()
