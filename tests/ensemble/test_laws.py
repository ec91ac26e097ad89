"""Each law says that two fits, or two predictions, must agree. It runs over every kind of column and of head."""

import functools
import itertools
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import polars
import pytest

import lamella
from tests.ensemble.tables import HEADS, KINDS, PAIRS, answers, loss_of, names, table
from tests.estimators.common import ignore_drift
from tests.model.export.test_c import TABLE_DRIVER, rows_for_c, run

pytestmark = ignore_drift
LONGER = {"max_iter": 30, "n_members": 4, "engine": "native"}
SEED_NOISE = 0.08  # of the loss, for models as small as these


def pytest_generate_tests(metafunc):
    every_pair = list(itertools.product(KINDS, HEADS))
    is_whole = metafunc.config.getoption("slow") or "runtime" in metafunc.function.__name__
    some = PAIRS if is_whole else PAIRS[len(metafunc.function.__name__) % 2 :: 2]  # The other laws share the pairs out.
    metafunc.parametrize(("kind", "head"), every_pair if metafunc.config.getoption("all_pairs") else some)


@functools.cache
def fitted(kind, head):
    return HEADS[head].model(**LONGER).fit(*table(kind, head, 1000))


def fresh(kind, head):
    return table(kind, head, 3000, seed=1)


def test_whole_weights_are_repeated_rows_in_any_order_and_a_zero_is_no_row(kind, head):
    X, y = table(kind, head, 400)
    rng = np.random.default_rng(2)
    weight = rng.integers(4, size=400)
    rows = rng.permutation(np.repeat(np.arange(400), weight))
    weighted = HEADS[head].model(max_iter=3).fit(X, y, weight)
    repeated = HEADS[head].model(max_iter=3).fit(X.iloc[rows], y[rows])
    np.testing.assert_allclose(answers(weighted, X), answers(repeated, X), rtol=1e-6)
    assert weighted.validation_ == pytest.approx(repeated.validation_)


def test_names_change_nothing(kind, head):
    X, y = table(kind, head, 400)
    renamed = X.rename(columns={"shop": "customer"}).rename(columns=str.upper)
    a, b = (HEADS[head].model(max_iter=3).fit(each, y) for each in (X, renamed))
    unknown = X.assign(**dict.fromkeys({"shop"} & set(X), "new"))
    for rows in (X, unknown):
        np.testing.assert_array_equal(answers(a, rows), answers(b, rows.set_axis(renamed.columns, axis=1)))


def test_the_order_of_columns_and_the_names_of_labels_change_little(kind, head):
    def relabelled(y):
        return {"binary": lambda: y == "no", "multiclass": lambda: (y + 1) % 3}.get(head, lambda: y)()

    X, y = table(kind, head, 1000)
    model = HEADS[head].model(**LONGER).fit(X[X.columns[::-1]], relabelled(y))
    rows, truth = fresh(kind, head)
    expected = loss_of(fitted(kind, head), rows, truth)
    assert loss_of(model, rows, relabelled(truth)) == pytest.approx(expected, rel=SEED_NOISE)


def test_idle_columns_change_little(kind, head):
    def padded(X, seed):
        rng = np.random.default_rng(seed)
        days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(300, size=len(X)), "D")
        idle = {"seen": days, "id": rng.permutation(len(X)), "client": names("K", rng.integers(150, size=len(X)))}
        return X.assign(**idle, one=1.0)

    X, y = table(kind, head, 1000)
    model = HEADS[head].model(**LONGER).fit(padded(X, 5), y)
    rows, truth = fresh(kind, head)
    assert loss_of(model, padded(rows, 6), truth) < (1 + SEED_NOISE) * loss_of(fitted(kind, head), rows, truth)


def test_every_container_gives_the_same_model(kind, head, tmp_path):
    X, y = table(kind, head, 300)
    if y.ndim == 1:  # A file has one target.
        whole = X.assign(y=y)
        whole.to_csv(tmp_path / "a.csv", index=False)
        whole.to_parquet(tmp_path / "a.parquet")
        whole.to_excel(tmp_path / "a.xlsx", index=False)
    given = [(polars.from_pandas(X), y), (dict(X.items()), y)] + [(path, "y") for path in sorted(tmp_path.iterdir())]
    expected = answers(HEADS[head].model(max_iter=3).fit(X, y), X)
    for arguments in given:
        np.testing.assert_allclose(answers(HEADS[head].model(max_iter=3).fit(*arguments), X), expected, atol=1e-5)


def varied_rows(kind, head):
    """Known values, and then the same rows respelled, unseen or later."""
    X = fresh(kind, head)[0][:12]
    changes = {
        "shop": lambda shop: [*shop[:6].str.lower(), *["new"] * 6],
        "colour": lambda colour: [*colour[:6].str.upper(), *["pink"] * 6],
        "price": lambda price: [*price[:6] + 0.01, np.nan, -1, 1e9, *price[9:]],
        "store": lambda store: store + 40,
        "review": lambda review: [*review[:6].str.replace(" ", "\xa0"), " n/a", *review[7:] + " cafe\u0301"],
        "day": lambda day: day + pd.Timedelta(days=100),
    }
    return pd.concat([X, X.assign(**{name: change(X[name]) for name, change in changes.items() if name in X})])


def in_onnx(model, X, folder):
    model.export(folder / "m.onnx")
    cells = X.assign(**{name: (X[name] - pd.Timestamp(0, unit="s")).dt.total_seconds() for name in {"day"} & set(X)})
    inputs = {
        name: cells[[name]].fillna("").to_numpy(object) if kind == "category" else cells[[name]].to_numpy(float)
        for name, kind in model.columns_.items()
    }
    return onnxruntime.InferenceSession(folder / "m.onnx").run(None, inputs)[-1]


def assert_alike_in_every_runtime(model, X, folder):
    expected = answers(model, X)
    np.testing.assert_array_equal([answers(model, row)[0] for row in X.to_dict("records")], expected)
    model.save(folder / "m.lamella")
    np.testing.assert_array_equal(answers(lamella.load(folder / "m.lamella"), X), expected)
    tolerance = 5e-4 if "sales" in X else 1e-4  # A rank within a narrow group magnifies float32's last digit.
    if "text" not in model.columns_.values():
        np.testing.assert_allclose(in_onnx(model, X, folder), expected, atol=tolerance)
    if shutil.which("cc"):
        model.export(folder / "m.c")
        found = np.frombuffer(run(folder, TABLE_DRIVER, rows_for_c(model, X))).reshape(expected.shape)
        np.testing.assert_allclose(found, expected, atol=tolerance)


def test_a_row_gets_one_answer_alone_in_a_batch_and_in_every_runtime(kind, head, tmp_path):
    assert_alike_in_every_runtime(fitted(kind, head), varied_rows(kind, head), tmp_path)


def test_the_loss_that_is_shown_comes_true(kind, head):
    model = fitted(kind, head)
    assert model.validations_["random"]["loss"] == pytest.approx(loss_of(model, *fresh(kind, head)), rel=0.17)


def test_noise_is_never_learned_whatever_the_copies_and_the_further_training(kind, head):
    X, y = table(kind, head, 500, signal=0)
    rows = np.random.default_rng(3).integers(500, size=1500)
    model = HEADS[head].model(warm_start=True, **LONGER).fit(X.iloc[rows], y[rows])
    shown = [*model.model_.evaluation.validations.values()]
    shown += model.fit(X.iloc[rows], y[rows]).model_.evaluation.validations.values()
    assert all(each.scores["loss"] > 0.97 * each.baseline["loss"] for each in shown)
    noise = table(kind, head, 2000, seed=1, signal=0)
    before = loss_of(model, *noise)
    assert model.fit(X.round({"x": 2})[:300], y[:300]).partial_fit(X, y).validation_ is None
    assert loss_of(model, *noise) < 1.05 * before
