"""Files laid out as offices, forms and instruments publish them."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import lamella
from lamella.features.columns.kinds import infer_columns
from tests.ensemble.tables import SMALL

pytestmark = pytest.mark.filterwarnings("ignore::lamella.LeftOutWarning")


def read(tmp_path, top, make):
    """Each column's parsed values, by name. `make` gives each of the 60 lines."""
    (tmp_path / "a").write_text(top + "".join(f"{make(number)}\n" for number in range(60)), encoding="utf-8")
    table = lamella.read_table(tmp_path / "a")
    assert table.shape[0] == 60
    return {c.name: (c, c.parse(table.column(at), table.style)) for at, c in enumerate(infer_columns(table))}


def test_a_weather_service_with_four_header_rows(tmp_path):
    top = "Downloaded at 10:00\n\n,Oslo,Oslo,Oslo,Bodø,Bodø\nday,rain,rain,wind,rain,rain\n,,,,,\n,,quality,,,quality\n"
    found = read(tmp_path, top, lambda i: f"2023/{1 + i // 28}/{1 + i % 28},{i / 2},8,{i % 7},{i / 4},8")
    assert list(found) == ["day", "rain Oslo", "rain Oslo quality", "wind", "rain Bodø", "rain Bodø quality"]
    model = lamella.MLPRegressor(**SMALL).fit(tmp_path / "a", "wind")
    assert list(model.columns_) == [name for name in found if name != "wind"]
    assert len(model.predict(tmp_path / "a")) == 60


def test_a_survey_that_lists_each_answer_below_its_question(tmp_path):
    top = "Person,Pets,,Age\n,Cat,Dog,Response\n"
    found = read(
        tmp_path, top, lambda i: f"{900 + i},{'Cat' * (i % 2)},{'Dog' * (i % 3 > 0)},{['young', 'old'][i % 2]}"
    )
    assert list(found) == ["Person", "Pets", "Dog", "Age"]
    assert len(lamella.MLPClassifier(**SMALL).fit(tmp_path / "a", "Age").predict(tmp_path / "a")) == 60


def test_a_long_preamble(tmp_path):
    top = "".join(f"Channel {i} = {i / 8}\n" for i in range(90)) + "t;u;v\n"
    assert read(tmp_path, top, lambda i: f"{i};{i},5;1")["u"][1][3] == 3.5


def test_falling_years_and_flags(tmp_path):
    found = read(
        tmp_path,
        "geo\t2023 \t2022 \t2021 \n",
        lambda i: f"R{i % 9}\t{i} {['', 'e', '', 'bp'][i % 4]}\t{': ' if i == 5 else i}\t1",
    )
    assert found["2023"][1].tolist() == list(range(60))
    assert found["2022"][0].missing == 1


def test_a_few_ranges_count_as_their_middles(tmp_path):
    column, values = read(tmp_path, "area,n\n", lambda i: f"{500 + i if i % 8 else '1133 - 1384'},1")["area"]
    assert (values[:2].tolist(), column.note) == ([1258.5, 501], "ranges count as their middles")


@pytest.mark.parametrize(
    ("form", "shift"),
    [("%Y%m%d", 0), ("%m.%d.%Y", 0), ("%Y/%m/%d 5:30:00 AM GMT+5:30", 0), ("%d %b %Y 12:00 AM UTC-3", 10_800)],
)
def test_dates(form, shift, tmp_path):
    days = pd.date_range("2021-03-01", periods=60, freq="9D")
    _, values = read(tmp_path, "when;n\n", lambda i: f"{days[i].strftime(form)};1")["when"]
    assert values.tolist() == [day.timestamp() + shift for day in days]


def test_a_given_order_holds_for_dots_and_is_kept(tmp_path):
    days = pd.to_datetime([f"2024-{month}-{day}" for month in range(1, 13) for day in range(1, 5)])
    pd.DataFrame({"day": days.strftime("%m.%d.%Y")}).to_csv(tmp_path / "a.csv", index=False)
    model = lamella.MLPRegressor(**SMALL).fit(lamella.read_table(tmp_path / "a.csv", date_order="mdy"), days.month)
    np.testing.assert_array_equal(model.predict(tmp_path / "a.csv"), model.predict({"day": days}))


def test_the_features_of_geojson_are_rows(tmp_path):
    features = [
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": [i, 50]}, "properties": {"n": i * i}}
        for i in range(3)
    ]
    (tmp_path / "a").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    table = lamella.read_table(tmp_path / "a")
    assert {name: table.column(at).tolist() for at, name in enumerate(table.names)} == {
        "longitude": [0, 1, 2],
        "latitude": [50] * 3,
        "n": [0, 1, 4],
    }


def test_a_row_that_adds_up_in_one_column_by_chance_stays(tmp_path):
    (tmp_path / "a").write_text("claims,age\n1,31\n0,44\n2,50\n1,27\n1,35\n0,61\n5,48\n1,39\n")
    assert lamella.read_table(tmp_path / "a").shape == (8, 2)


def test_rows_that_look_like_a_header_or_a_remark_stay(tmp_path):
    (tmp_path / "a").write_text("0,1,2\n" + "5,3,9\n4,4,8\n" * 20 + "0,1,2\n")
    assert lamella.read_table(tmp_path / "a", header=True).shape == (41, 3)
    (tmp_path / "b").write_text("remark\n" + "fine\nlate\n" * 20 + "Note: call back\n")
    model = lamella.MLPRegressor(**SMALL).fit({"remark": ["fine", "late"] * 20}, np.arange(40) % 2)
    assert len(model.predict(tmp_path / "b")) == 41


def test_a_carriage_return_in_a_kept_cell_starts_no_row(cli):
    pd.DataFrame({"x": range(40), "y": np.arange(40) / 3}).to_csv("a.csv", index=False)
    cli("train a.csv --target y --out m --members 1 --epochs 2")
    Path("new.json").write_text(json.dumps([{"note": note, "x": 3} for note in ("ok\r=2+2", "\r=3")]))
    rows = csv.reader(io.StringIO(cli("predict m new.json --keep note").out, newline=""))
    assert [row[0] for row in rows] == ["note", "ok\n=2+2", "'\n=3"]


def test_pictures_of_floats_keep_the_scale_of_training(tmp_path):
    pixels = np.random.default_rng(0).random((40, 8, 8), "f") * np.tile([0.5, 4], 20).astype("f")[:, None, None]
    pictures = list(map(Image.fromarray, pixels))
    model = lamella.MLPClassifier(max_iter=3, random_state=0).fit(pictures, np.arange(40) % 2)
    np.testing.assert_allclose(model.predict_proba(pictures), model.predict_proba(pixels), atol=1e-6)
