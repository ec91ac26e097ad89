"""A student takes a teacher's place: the bag's by default, and any model's through `lamella.distill`."""

import copy
import functools
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import lamella
from lamella.ensemble import fitting
from lamella.ensemble.distillation import distilled
from lamella.ensemble.mixing import Mixtures
from tests.ensemble.tables import HEADS, answers, loss_of, table
from tests.ensemble.test_laws import assert_alike_in_every_runtime, varied_rows
from tests.estimators.common import ignore_drift

pytestmark = ignore_drift
BY_DEFAULT = {"n_members": None, "max_iter": 20, "engine": "native"}
QUICK = {"hidden_layer_sizes": (16, 16), "max_iter": 3, "random_state": 0, "engine": "numpy"}


def fitted(kind, head, **options):
    X, y = table(kind, head, 1000)
    return HEADS[head].model(**BY_DEFAULT | options).fit(X, y, np.resize([1, 1.5, 0.7], 1000))


@pytest.mark.parametrize(
    ("kind", "head"),
    [("large category", "multilabel"), pytest.param("date", "counts", marks=pytest.mark.slow), ("number", "median")],
)
def test_a_student_does_as_well_as_its_bag_in_every_runtime(kind, head, tmp_path, monkeypatch):
    given = []
    monkeypatch.setattr(fitting, "distilled", lambda *arguments: given.append(arguments) or distilled(*arguments))
    student = fitted(kind, head)
    bag = copy.copy(student)
    bag.model_ = replace(student.model_, predictor=given[0][1])
    assert (len(student.networks_), len(bag.networks_)) == (1, 8)
    assert 0.9 < student.fidelity_ <= 1
    X, y = table(kind, head, 3000, seed=1)
    assert loss_of(student, X, y) < 1.006 * loss_of(bag, X, y)
    rows = varied_rows(kind, head)  # They have new values and later days.
    np.testing.assert_allclose(answers(student, rows), answers(bag, rows), atol=0.15, rtol=0.15)
    assert_alike_in_every_runtime(student, rows, tmp_path)
    before = loss_of(student, X, y)
    assert loss_of(student.partial_fit(*table(kind, head, 1000)), X, y) < 1.02 * before


@pytest.mark.slow
def test_the_bag_stays_where_a_student_would_cost_too_much():
    X = np.random.default_rng(0).normal(size=(400, 6))
    model = HEADS["amount"].model(n_members=None, max_iter=60, engine="native").fit(X, np.sin(X).sum(axis=1))
    assert len(model.networks_) == 8


@pytest.mark.parametrize("options", [{"warm_start": True}, {"n_members": 8}])
def test_a_user_who_asks_for_members_gets_the_bag(options):
    model = fitted("number", "binary", max_iter=2, **options)
    assert (len(model.networks_), hasattr(model, "fidelity_")) == (8, False)


def test_a_student_keeps_a_constraint():
    model = fitted("number", "amount", monotonic_cst={"amount": 1})
    assert len(model.networks_) == 1
    assert np.diff(model.predict({"amount": np.linspace(-9, 9, 200), "x": np.zeros(200)})).min() >= -1e-6


@functools.cache
def linear_teacher(head):
    X, y = table("large category", head, 600)
    encoding = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    return make_pipeline(encoding, Ridge() if head == "amounts" else LogisticRegression()).fit(X, y), X


@pytest.mark.parametrize("head", ["binary", "multiclass", "amounts"])
def test_a_student_answers_as_any_teacher_does(head, tmp_path):
    teacher, X = linear_teacher(head)
    student = lamella.distill(teacher, X, **QUICK)
    rows, _ = table("large category", head, 1000, seed=1)
    assert np.abs(answers(student, rows) - answers(teacher, rows)).mean() < (0.15 if head == "amounts" else 0.04)
    assert student.fidelity_ == pytest.approx(student.score(rows, teacher.predict(rows)), abs=0.08)
    assert student.validation_ is None
    assert_alike_in_every_runtime(student, rows[:5], tmp_path)
    assert lamella.load(tmp_path / "m.lamella").fidelity_ == student.fidelity_
    assert student.explain(rows[:2]).feature_names == ["shop", "x"]


def test_a_teacher_may_give_only_labels_and_may_list_its_classes_in_any_order():
    X, y = table("number", "binary", 500)
    X = X.fillna(0).to_numpy()
    svm = LinearSVC().fit(X, y)
    logistic = LogisticRegression().fit(X, y)

    class Backwards:
        classes_ = ("yes", "no")

        def predict_proba(self, rows):
            return logistic.predict_proba(rows)[:, ::-1]

    assert lamella.distill(svm, X, **QUICK).score(X, svm.predict(X)) > 0.97
    assert lamella.distill(Backwards(), X, **QUICK).score(X, logistic.predict(X)) > 0.97


def test_a_teachers_own_threshold_brings_a_warning_and_shows_in_the_fidelity():
    X, y = table("priced", "binary", 600)
    teacher = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(X, y)
    with pytest.warns(UserWarning, match="same threshold"):
        assert lamella.distill(teacher, X, **QUICK | {"max_iter": 1}).fidelity_ < 0.7


def test_a_teacher_meets_only_the_codes_that_it_knows():
    X = np.random.default_rng(0).integers(60, size=(900, 1)) + 0.1
    teacher = make_pipeline(OneHotEncoder(), Ridge()).fit(X, np.sin(X[:, 0]))
    assert lamella.distill(teacher, X.tolist(), categorical_features=[0], **QUICK).fidelity_ > 0.95


@pytest.mark.parametrize("convert", [lambda frame: frame, polars.from_pandas])
def test_made_up_rows_have_the_types_and_the_codes_of_the_real_ones(convert):
    rng = np.random.default_rng(0)
    columns = {"code": rng.choice([1.5, 4.5], 99), "count": rng.integers(500, size=99), "x": rng.random(99, np.float32)}
    frame = pd.DataFrame(columns, index=np.arange(99) * 2).assign(kind=pd.Categorical(rng.choice(["a", "b"], 99)))
    X = convert(frame.assign(day=pd.date_range("2024", periods=99), gappy=frame.x.where(frame.x < 0.5)))
    made = Mixtures.of(np.ones(99), 500, 6, rng).like(X, range(6))
    assert (made.shape, list(made.dtypes)) == ((500, 6), list(X.dtypes))
    assert all(set(made[name]) <= set(X[name]) for name in ("code", "count", "kind", "day"))
    assert len(set(made["x"])) > 150


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((object(), np.ones((20, 2))), {}, "has neither"),
        ((Ridge(), np.ones((20, 2, 2))), {}, "dense array"),
        ((Ridge(), np.ones((3, 2))), {}, "at least 10 rows"),
        ((Ridge(), np.ones((20, 2))), {"n_members": 3}, "one network"),
        ((Ridge(), np.ones((20, 2))), {"time_limit": 3}, "no effect"),
    ],
)
def test_what_cannot_be_distilled_gets_a_clear_error(arguments, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        lamella.distill(*arguments, **options)


def test_a_predictor_loads_without_scikit_learn(tmp_path):
    model = fitted("date", "binary", n_members=1, max_iter=2)
    model.save(tmp_path / "m")
    row = {"day": "2024-02-03", "x": 0.5}
    program = f"import sys, lamella; p = lamella.load_predictor(sys.argv[1]).predict_proba({row})[0, 1]"
    program += "; print(p, 'sklearn' in sys.modules)"
    found, has_imported = subprocess.check_output([sys.executable, "-c", program, tmp_path / "m"], text=True).split()
    assert (float(found), has_imported) == (model.predict_proba(row)[0, 1], "False")


def test_a_student_keeps_its_teachers_trend_and_constraint():
    rng = np.random.default_rng(0)
    days = np.sort(rng.integers(850, size=1000))
    X = pd.DataFrame({"day": pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D"), "price": rng.uniform(1, 9, 1000)})
    y = 0.05 * days - 1.5 * X.price
    is_old = days < 700
    options = QUICK | {"max_iter": 30, "n_members": 1, "monotonic_cst": {"price": -1}}
    teacher = lamella.MLPRegressor(**options).fit(X[is_old], (y + rng.normal(size=1000))[is_old])
    student = lamella.distill(teacher, X[is_old][["price", "day"]], **QUICK | {"max_iter": 1})
    assert np.abs(student.predict(X[~is_old]) - y[~is_old]).mean() < 1.5  # Levelling off would miss by 3.75.
    assert (np.diff(student.predict({"day": [X.day[9]] * 500, "price": np.linspace(-5, 20, 500)})) <= 1e-6).all()


def test_a_student_reads_only_its_teachers_columns_and_as_the_same_kinds():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"zone": rng.integers(30, size=300), "size": rng.normal(size=300)})
    frame["price"] = frame.zone % 2 + frame["size"]
    options = QUICK | {"max_iter": 1}
    teacher = lamella.MLPRegressor(**options, n_members=1, categorical_features=["zone"])
    student = lamella.distill(teacher.fit(frame[["size", "zone"]], frame.price), frame, **options)
    assert student.columns_ == {"zone": "category", "size": "numeric", "price": "ignored"}

    picks_by_name = SimpleNamespace(feature_names_=["size"], predict=lambda rows: 2 * rows["size"])
    assert lamella.distill(picks_by_name, frame, **options).columns_["price"] == "ignored"


def test_columns_that_are_named_for_a_student_add_to_its_teachers():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=["size", "age", "price"])
    options = QUICK | {"max_iter": 1}
    teacher = lamella.MLPRegressor(**options, n_members=1, monotonic_cst={"age": -1})
    teacher.fit(frame[["size", "age"]], frame.price)
    student = lamella.distill(teacher, frame, ignored_features=["age"], **options)
    assert student.columns_ == {"size": "numeric", "age": "ignored", "price": "ignored"}
