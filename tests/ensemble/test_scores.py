"""Scores and intervals come true."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import metrics

import lamella
from tests.estimators.common import VALUE, X, classifier, ignore_drift, regressor

RNG = np.random.default_rng(0)
LONGER = {"max_iter": 40, "hidden_layer_sizes": (32, 32), "n_members": 3}
DAYS = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=1277)})
pytestmark = ignore_drift


def covered(model, rows, y):
    low, high = model.predict_interval(rows).T
    return (low <= y) & (y <= high)


def test_choosing_the_epoch_does_not_lift_the_score_on_coin_flips():
    rng = np.random.default_rng(1)
    scores = [
        classifier(n_members=20, max_iter=12, engine="native").fit(
            rng.normal(size=(400, 10)), rng.integers(2, size=400)
        )
        for _ in range(3)
    ]
    assert np.mean([model.validation_["auc"] for model in scores]) == pytest.approx(0.5, abs=0.06)
    assert min(model.validation_["loss"] for model in scores) > 0.68


def test_later_rows_have_a_score_of_their_own():
    swelling = 8 * np.sin(np.arange(1277) / 150) + np.random.default_rng(3).normal(size=1277)
    model = regressor(**LONGER).fit(DAYS, swelling)
    assert model.validations_["later"]["rmse"] > 1.5 * model.validations_["random"]["rmse"]
    assert model.validation_ == model.validations_["later"]
    inside, after = np.ptp(model.predict_interval({"day": ["2024-06-20", "2024-07-20"]}), axis=1)
    assert after > 1.3 * inside


def test_a_steady_trend_goes_on_through_the_seasons(tmp_path):
    days = np.arange(1277)
    sales = 100 + 0.08 * days + 15 * np.sin(2 * np.pi * days / 365.25) + RNG.normal(0, 3, 1277)
    model = regressor(**LONGER).fit(DAYS[:1095], sales[:1095])
    predicted = model.predict(DAYS[1095:])
    assert metrics.root_mean_squared_error(sales[1095:], predicted) < 5
    assert covered(model, DAYS[1095:], sales[1095:]).mean() > 0.8
    assert model.validations_["random"]["rmse"] == pytest.approx(3, abs=1)
    model.export(tmp_path / "a.onnx")
    seconds = (DAYS[1095:] - pd.Timestamp(0)) / pd.Timedelta("1s")
    (found,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"day": seconds.to_numpy()})
    np.testing.assert_allclose(found, predicted, atol=1e-3)


def test_a_line_goes_on_for_a_while_and_a_plateau_stays_level():
    x = RNG.uniform(0, 100, (1000, 1))
    line = regressor(**LONGER).fit(x, 2 * x[:, 0] + RNG.normal(size=1000))
    assert line.predict([[145]]) == pytest.approx(290, rel=0.05)
    assert line.predict([[1e9]]) < 400
    inside, outside = np.ptp(line.predict_interval([[50], [145]]), axis=1)
    assert outside > 3 * inside
    plateau = regressor(**LONGER).fit(x, np.minimum(x[:, 0], 40) + RNG.normal(size=1000))
    assert plateau.predict([[170]]) == pytest.approx(40, abs=2)


@pytest.mark.parametrize("name", ["customer_id", "k"])
@pytest.mark.parametrize("spell", [int, "C{}".format])
def test_a_repeated_subject_is_found(name, spell):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc")).assign(**{name: list(map(spell, range(200)))})
    rows = pd.concat([people.assign(month=month) for month in range(6)])
    model = classifier(**LONGER).fit(rows, np.tile(rng.integers(2, size=200), 6))
    assert model.validations_["new_groups"]["auc"] < 0.7  # It would be 1 on random rows.
    assert model.validation_ == model.validations_["new_groups"]
    if model.columns_[name] == "category":
        assert model.validations_["random"]["auc"] > 0.9


@pytest.mark.parametrize("copied", [400, 1200])
def test_copies_do_not_flatter_the_score(copied):
    rng = np.random.default_rng(0)
    rows = np.concatenate([np.arange(1200), *[np.arange(copied)] * 3])
    model = classifier(**LONGER).fit(rng.normal(size=(1200, 8))[rows], rng.integers(2, size=1200)[rows])
    assert model.validation_["auc"] < 0.55


def test_intervals_follow_the_noise_and_stay_within_what_can_be():
    x = RNG.uniform(size=(5000, 3))
    y = np.exp(2 * x[:, 0] + (0.05 + 0.6 * x[:, 1]) * RNG.normal(size=5000))
    model = regressor(**LONGER).fit(x[:2500], y[:2500])
    hits = covered(model, x[2500:], y[2500:])
    for column in (0, 1):
        assert [hits[x[2500:, column] // 0.25 == part].mean() for part in range(4)] == pytest.approx(
            [0.9] * 4, abs=0.07
        )
    levels = [0.01, 0.1, 0.5, 0.9]
    quantiles = model.predict_quantiles(x[2500:], levels)
    assert quantiles.min() >= 0
    assert (np.diff(quantiles) >= 0).all()
    assert (y[2500:, None] <= quantiles).mean(axis=0) == pytest.approx(levels, abs=0.04)


@pytest.mark.parametrize(
    ("options", "key", "score"),
    [
        ({"loss": "poisson"}, "deviance", metrics.mean_poisson_deviance),
        ({"loss": "gamma"}, "deviance", metrics.mean_gamma_deviance),
        ({"loss": "tweedie"}, "deviance", lambda *pair: metrics.mean_tweedie_deviance(*pair, power=1.5)),
        ({"loss": "quantile", "quantile": 0.9}, "pinball", lambda *pair: metrics.mean_pinball_loss(*pair, alpha=0.9)),
        ({"loss": "absolute_error"}, "mae", metrics.mean_absolute_error),
    ],
)
def test_each_loss_has_its_own_score(options, key, score):
    y = np.random.default_rng(0).gamma(3, np.exp(0.4 * X[:, 0]))
    model = regressor(**options, n_members=5).fit(X, y)
    assert model.validation_[key] == model.validation_["loss"] == pytest.approx(score(y, model.oob_prediction_))
    assert "no_better_than_baseline" not in [finding.kind for finding in model.diagnose()]


def test_held_out_predictions_stand_in_their_rows_places_and_are_not_saved(tmp_path):
    rare = VALUE > 2.5
    weight = (np.arange(300) % 10 > 0) * 1.0
    model = classifier(n_members=5).fit(X, rare, weight)
    chances = model.oob_decision_function_[:, 1]
    assert np.isnan(chances).tolist() == (weight == 0).tolist()
    expected = metrics.average_precision_score(rare[weight > 0], chances[weight > 0])
    assert model.validation_["average_precision"] == pytest.approx(expected)
    model.save(tmp_path / "a.lamella")
    assert not hasattr(lamella.load(tmp_path / "a.lamella"), "oob_decision_function_")


def test_test_rows_add_to_the_findings():
    model = classifier().fit(X, VALUE > 0)
    assert model.diagnose(X, VALUE > 0) == model.diagnose()
    assert {"no_better_than_baseline", "worse_on_test_rows"} <= {f.kind for f in model.diagnose(X, VALUE < 0)}


def test_the_command_line_says_which_score_applies(cli):
    DAYS.assign(y=RNG.normal(size=1277), w=np.arange(1277) % 2 + 1).to_csv("a.csv", index=False)
    command = "train a.csv --target y --weights w --quantile 0.9 --members 2 --epochs 3 --hidden 8"
    assert "Validation on later rows: pinball loss" in (out := cli(command).out)
    assert "Expect this for rows dated after the training rows" in out
    found = cli(command + " --json").json
    assert list(found["validations"]) == ["random", "later"]
    assert found["columns"]["w"] == "ignored"


def visits(customers, seed):
    own = np.random.default_rng(customers).normal(0, 5, len(customers))
    rng = np.random.default_rng(seed)
    who = rng.integers(len(customers), size=2000)
    frame = pd.DataFrame({"customer_id": [f"Cust-{customers[i]}" for i in who], "x": rng.normal(size=2000)})
    return frame, own[who] + frame.x + rng.normal(size=2000)


def test_intervals_hold_for_known_customers_and_for_new_ones():
    model = regressor(**LONGER).fit(*visits(range(200), 0))
    known, new = visits(range(200), 1), visits(range(1000, 1500), 2)
    assert min(covered(model, *known).mean(), covered(model, *new).mean()) > 0.84
    widths = [np.diff(model.predict_interval(rows)).mean() for rows, _ in (known, new)]
    assert widths[0] < widths[1] / 2


@pytest.mark.parametrize("is_named", [False, True])
def test_a_customer_is_one_group_in_any_letter_case(is_named):
    frame, y = visits(range(100), 0)
    frame = frame.assign(**{f"fixed{k}": frame.customer_id.str[5:].astype(int) * k % 101 / 7 for k in (13, 29, 47)})
    frame.loc[::2, "customer_id"] = frame.customer_id[::2].str.upper()
    model = regressor(**LONGER).fit(frame, y, groups=frame.customer_id if is_named else None)
    assert model.validations_["new_groups"]["r2"] < 0.15


def test_a_stream_has_a_score_for_later_rows(tmp_path):
    swelling = 8 * np.sin(np.arange(1277) / 150) + np.random.default_rng(3).normal(size=1277)
    DAYS.assign(y=swelling).to_parquet(tmp_path / "a.parquet")
    model = regressor(**LONGER).fit(tmp_path / "a.parquet", "y", stream=True)
    assert model.validations_["later"]["rmse"] > 1.5 * model.validations_["random"]["rmse"]
    inside, after = np.ptp(model.predict_interval({"day": ["2024-06-20", "2024-07-20"]}), axis=1)
    assert after > 1.3 * inside


def test_a_stream_has_a_score_for_new_groups(tmp_path):
    """Each customer's amount is their own, with a spread of 5. So nothing can be known of a new one."""
    rng = np.random.default_rng(0)
    customers = rng.integers(300, size=3000)
    rows = pd.DataFrame({"customer_id": [f"C{number}" for number in customers], "x": rng.normal(size=3000)})
    rows.assign(y=rng.normal(0, 5, 300)[customers] + rng.normal(size=3000)).to_parquet(tmp_path / "a.parquet")
    model = regressor(**LONGER).fit(tmp_path / "a.parquet", "y", stream=True)
    assert model.validations_["random"]["rmse"] < 2
    assert model.validation_["rmse"] == pytest.approx(5, rel=0.25)
    strangers = rows.assign(customer_id=[f"D{number}" for number in range(3000)])
    assert covered(model, strangers, rng.normal(0, 26**0.5, 3000)).mean() > 0.75
    assert np.ptp(model.predict_interval(rows), axis=1).mean() < 7
