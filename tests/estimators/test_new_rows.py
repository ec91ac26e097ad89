"""Rows to predict that differ from the training rows, in spelling or in kind."""

import numpy as np
import pytest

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
