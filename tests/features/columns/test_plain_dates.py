"""The shortcut for one row's date gives what a whole column does."""

import datetime

import numpy as np
import pandas as pd
import pytest

import lamella
from tests.ensemble.tables import SMALL

NOON = pd.Timestamp("2024-03-31 12:30:15.25")
CELLS = [NOON, NOON.to_pydatetime(), datetime.date(2024, 3, 3), "2024-03-03", "2024-03-03 07:05", "2024-03-03T07:05:09"]
CELLS += [NOON.tz_localize("Asia/Tokyo"), pd.NaT, None, "9999-12-31", datetime.datetime(9999, 12, 31)]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_date_alone_is_read_as_among_others(zone):
    X = pd.DataFrame({"when": pd.date_range("2024-03-01", periods=90, freq="11h", tz=zone), "x": np.arange(90) % 7})
    model = lamella.MLPRegressor(**SMALL).fit(X, X.when.dt.hour)
    for cell in CELLS:
        assert model.predict({"when": cell, "x": 1}) == model.predict({"when": [cell] * 2, "x": [1, 1]})[0], cell
