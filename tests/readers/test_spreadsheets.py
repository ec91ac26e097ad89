"""Totals, thousands and months, as spreadsheets in several languages write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lamella
from lamella.table.dates import read_dates
from tests.estimators.common import regressor

pytestmark = pytest.mark.filterwarnings("ignore::lamella.LeftOutWarning")
SALES = np.random.default_rng(0).integers(100, 900, 60)
ROWS = [f"{'NSW'[i // 20]};{i % 7};{sales}" for i, sales in enumerate(SALES)]


def written(tmp_path, rows, header="shop;size;sales"):
    path = tmp_path / "t.csv"
    path.write_text("\n".join([header, *rows, ""]), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "footer",
    [
        "Summe;;{}",
        "Total 2024;174;{}",
        ";174;{}",
        "Total;174;{}\nAverage;3;500",
        "Average;3;500\nTotal;174;{}",
        "Gesamt;174;{}\n\nExported 05.01.2025",
    ],
)
def test_a_total_is_left_out_with_what_follows_it(footer, tmp_path):
    table = lamella.read_table(written(tmp_path, [*ROWS, footer.format(SALES.sum())]))
    np.testing.assert_array_equal(table.column(2), SALES)


def test_subtotals_are_left_out_and_a_firm_called_total_is_not(tmp_path):
    sections = [[*ROWS[at : at + 20], f"{'NSW'[at // 20]} Total;;{SALES[at : at + 20].sum()}"] for at in (0, 20, 40)]
    rows = [row for section in sections for row in section] + [f"Grand Total;;{SALES.sum()}"]
    np.testing.assert_array_equal(lamella.read_table(written(tmp_path, rows)).column(2), SALES)
    rows = [row.replace("S;", "Total;") if at % 3 else row for at, row in enumerate(ROWS)] + ["W;3;9000"]
    assert lamella.read_table(written(tmp_path, rows)).shape[0] == 61


@pytest.mark.parametrize("unit", ["", " €"])
def test_a_point_before_three_digits_beside_semicolons(unit, tmp_path):
    rows = [f"{size};{size * 40:,}{unit}".replace(",", ".") for size in range(10, 90)]
    path = written(tmp_path, rows, "size;price")
    with pytest.raises(ValueError, match="decimals or for thousands"):
        regressor().fit(path, "price")
    frame = pd.DataFrame({"size": range(10, 90), "price": range(400, 3600, 40)})
    model = regressor().fit(frame, frame.price)
    with pytest.warns(UserWarning, match="decimal mark"):
        np.testing.assert_array_equal(model.predict(path), model.predict(frame))
    frame["price"] = np.where(frame.price < 1000, frame.price / 200, frame.price / 1000)
    model = regressor().fit(frame, frame.price)
    np.testing.assert_array_equal(model.predict(written(tmp_path, rows[20:], "size;price")), model.predict(frame[20:]))


def test_months_in_other_languages():
    texts = ["1. Mär 2023", "1 mars 2023", "1 de marzo de 2023", "1er mars 2023", "1 mrt 2023", "1 março 2023"]
    assert read_dates(texts).day_first.tolist() == [pd.Timestamp("2023-03-01").timestamp()] * 6
    assert read_dates(["1 jui 2023", "1 juil 2023", "3. Dez 2023"]).valid.tolist() == [False, True, True]


def test_a_file_and_its_targets_name_serve_for_scores_too(tmp_path):
    path = written(tmp_path, ROWS)
    model = regressor().fit(path, "sales")
    assert model.score(path, "sales") == model.score(path) == model.score(path, SALES)
    model.report(tmp_path / "r.html", path, "sales")
    assert "On 60 training rows" in Path(tmp_path / "r.html").read_text("utf-8")
