"""Rows to predict that differ from the training rows, in spelling or in kind."""

import json

import numpy as np
import pandas as pd
import pytest

import lamella
from lamella.features.checks.drift import DriftWarning
from tests.estimators.common import FRAME, LABEL, classifier

ROWS = FRAME.assign(paid=np.where(FRAME.flag, "Yes", "No"), rate=np.linspace(5, 40, 300), account_no=range(1000, 1300))


@pytest.fixture(scope="module")
def model():
    return classifier(max_iter=2).fit(ROWS, LABEL)


@pytest.mark.parametrize(
    "change",
    [
        {"paid": ROWS.flag},
        {"paid": ROWS.flag.astype(int)},
        {"paid": ROWS.paid.str[0]},
        {"flag": ROWS.paid},
        {"account_no": 7},
    ],
)
def test_another_spelling_or_another_id_changes_nothing(model, change):
    np.testing.assert_array_equal(model.predict_proba(ROWS.assign(**change)), model.predict_proba(ROWS))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rate": ROWS.rate * 100}, "'rate' lies far outside"),
        ({"rate": ROWS.rate / 100}, "'rate' was about 2[23].*never passes 1"),
        ({"size": np.nan}, "'size' had no gaps"),
        ({"day": ROWS.day + np.timedelta64(9000, "D")}, "'day' lies far outside"),
        ({"colour": ROWS.colour.replace("red", "rouge")}, "'colour' has the unseen value 'rouge'"),
    ],
)
def test_a_column_unlike_in_training_is_named(model, change, message):
    with pytest.warns(DriftWarning, match=message):
        model.predict(ROWS.assign(**change))


@pytest.mark.parametrize("rows", [1, 300])
def test_one_unseen_value_is_named_with_the_nearest_known_one(model, rows):
    table = ROWS[:rows].assign(colour=["gren", *ROWS.colour[1:rows]])
    with pytest.warns(DriftWarning, match=f"'colour'.*'gren'.*nearest known value is 'green'.* 1 of {rows} rows"):
        model.predict(table)


RECORDS = [
    {"user": {"size": size, "colour": colour}, "rate": 0.5 + at / 1000}
    for at, (size, colour) in enumerate(zip(FRAME["size"], FRAME.colour, strict=True))
]


def as_json(rows, path):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture(scope="module")
def of_records():
    return classifier(max_iter=2).fit(RECORDS, LABEL)


def test_a_record_reads_alike_alone_in_a_list_and_in_a_file(of_records, tmp_path):
    flat = {"user.size": FRAME["size"][:3], "user.colour": FRAME.colour[:3], "rate": [0.5, 0.501, 0.502]}
    expected = of_records.predict_proba(flat)
    rows = [RECORDS[0], {"user": RECORDS[1]["user"], "Rate": 0.501}, RECORDS[2]]
    np.testing.assert_allclose(of_records.predict_proba(rows), expected, atol=1e-6)
    np.testing.assert_allclose(of_records.predict_proba(rows[1]), expected[1:2], atol=1e-6)
    np.testing.assert_allclose(of_records.predict_proba(as_json(rows, tmp_path / "new.json")), expected, atol=1e-6)


def test_keys_that_differ_in_case_are_two_columns_only_if_a_row_has_both(tmp_path):
    one = lamella.read_table(as_json([{"x": 1}, {"X": 2}], tmp_path / "one.json"))
    two = lamella.read_table(as_json([{"x": 1}, {"X": 2}, {"x": 3, "X": 4}], tmp_path / "two.json"))
    assert (one.names, one.column(0).tolist(), two.names) == (["x"], [1, 2], ["x", "X"])


def test_a_frame_that_splits_a_column_between_two_spellings_is_refused(of_records):
    flat = {"user.size": 1.0, "user.colour": "red"}
    with pytest.raises(ValueError, match="'Rate' in place of 'rate'"):
        of_records.predict(pd.DataFrame([flat | {"rate": 0.5}, flat | {"Rate": 0.6}]))
    both = pd.DataFrame([flat | {"rate": 0.5, "Rate": 9.0}] * 2)
    np.testing.assert_allclose(of_records.predict_proba(both), of_records.predict_proba(both.drop(columns="Rate")))


def test_a_mistyped_key_among_right_ones_is_named(of_records):
    with pytest.warns(UserWarning, match="'ratte' and no 'rate'"):
        of_records.predict([*RECORDS[:5], {"user": RECORDS[0]["user"], "ratte": 0.5}])


def test_one_decimal_comma_does_not_make_thousands_of_the_other_rows(of_records, tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("user.size,user.colour,rate\n" + "1,red,1.205\n" * 3 + '1,red,"0,59"\n')
    with pytest.raises(ValueError, match="decimals or for thousands"):
        of_records.predict(path)


def test_a_time_alone_is_no_date(model):
    rows = ROWS[:5].astype({"day": str})
    with pytest.warns(UserWarning, match="1 cell says '02:27'"):
        found = model.predict_proba(rows.assign(day=["02:27", *rows.day[1:]]))
    np.testing.assert_array_equal(found, model.predict_proba(rows.assign(day=[None, *rows.day[1:]])))


def test_the_category_none_survives_pandas_reading_it_as_a_gap():
    rows = FRAME.assign(colour=FRAME.colour.replace("red", "None"))
    model = classifier(max_iter=2).fit(rows, LABEL)
    np.testing.assert_array_equal(model.predict_proba(rows.replace("None", None)), model.predict_proba(rows))


def test_a_student_needs_no_column_that_its_teacher_ignores():
    teacher = classifier(max_iter=2, ignored_features=["colour"]).fit(FRAME, LABEL)
    assert lamella.distill(teacher, FRAME, max_iter=1, random_state=0).columns_["colour"] == "ignored"
