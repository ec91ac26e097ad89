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
from lamella.table.cells import Text
from lamella.table.frames import as_input
from lamella.table.table import Style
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
    assert (values[:2].tolist(), column.note) == ([1258.5, 501], "ranges count as their middles, and <5 as 5")


@pytest.mark.parametrize(
    ("form", "shift"),
    [
        ("%Y%m%d", 0),
        ("%m.%d.%Y", 0),
        ("%Y/%m/%d 5:30:00 AM GMT+5:30", 0),
        ("%d %b %Y 12:00 AM UTC-3", 10_800),
        ("%a %b %d 00:00:00 %Y", 0),
        ("%a %b %d 02:00:00 +0200 %Y", 0),
        ("%Y-%m-%d 00:00:00 EST", 18_000),
    ],
)
def test_dates(form, shift, tmp_path):
    days = pd.date_range("2021-03-01", periods=60, freq="9D")
    _, values = read(tmp_path, "when;n\n", lambda i: f"{days[i].strftime(form)};1")["when"]
    assert values.tolist() == [day.timestamp() + shift for day in days]


@pytest.mark.parametrize("form", ["%b-%y", "%m/%Y", "%m.%Y", "%Y%m"])
def test_months(form, tmp_path):
    months = pd.date_range("2019-01-01", periods=60, freq="MS")
    _, values = read(tmp_path, "month,n\n", lambda i: f"{months[i].strftime(form)},1")["month"]
    assert values.tolist() == [month.timestamp() for month in months]


def test_an_exchange_rate_is_no_month(tmp_path):
    column, values = read(tmp_path, "rate,n\n", lambda i: f"1.{2000 + i},1")["rate"]
    assert column.kind == "numeric"
    assert values == pytest.approx(1.2 + np.arange(60) / 10_000)


@pytest.mark.parametrize("first", [1938, 1990, 2001])
def test_a_year_of_two_digits_gets_the_century_of_the_others(first, tmp_path):
    days = [pd.Timestamp(first + i, 3, 15) for i in range(60)]
    _, values = read(tmp_path, "born,n\n", lambda i: f"{days[i]:%d-%b-%y},1")["born"]
    assert values.tolist() == [day.timestamp() for day in days]
    column, _ = read(tmp_path, "born,n\n", lambda i: f"{days[i]:%Y-%m-%d},1")["born"]
    for day in (days[0], days[-1]):
        assert column.parse(Text.of([f"{day:%d-%b-%y}"]), Style()).item() == day.timestamp()


def test_births_that_all_lie_before_1969_are_not_in_the_future(tmp_path):
    days = pd.date_range("1931-01-15", periods=60, freq="170D")
    _, values = read(tmp_path, "born,n\n", lambda i: f"{days[i]:%d-%b-%y},1")["born"]
    assert values.tolist() == [day.timestamp() for day in days]


@pytest.mark.parametrize(
    ("cell", "value"), [('" $(1,234.00)"', -1234), ("$ (7)", -7), (" $-   ", 0), ("#DIV/0!", np.nan), ("<$5", 5)]
)
def test_a_spreadsheets_own_spellings(cell, value, tmp_path):
    _, values = read(tmp_path, "sum,n\n", lambda i: f"{f' $   {i}.50 ' if i % 8 else cell},1")["sum"]
    np.testing.assert_array_equal(values[:2], [value, 1.5])


def test_race_times_leave_out_the_hour_where_there_is_none(tmp_path):
    column, values = read(tmp_path, "time,n\n", lambda i: f"{'1:' * (i < 20)}{i:02}:30,1")["time"]
    assert values.tolist() == [3600 * (i < 20) + 60 * i + 30 for i in range(60)]
    assert column.parse(Text.of(["50:00", "61:30"]), Style()).tolist() == [3000, 3690]
    assert read(tmp_path, "worked,n\n", lambda i: f"{20 + i}:30,1")["worked"][1][0] == 20.5 * 3600


def test_a_first_race_time_over_an_hour_shows_that_the_others_were_minutes(tmp_path):
    column, _ = read(tmp_path, "time,n\n", lambda i: f"{35 + i // 3}:{i:02},1")["time"]
    with pytest.warns(lamella.ConventionWarning, match="If those were minutes"):
        column.parse(Text.of(["41:00", "1:00:05"]), Style())


@pytest.mark.parametrize(
    ("top", "later"),
    [
        ("a,b,c", "B,A,C"),
        ("a,b,c", "\ufeffb,a,c"),
        ("a,b,c", '\ufeff"b","a","c"'),
        (",b,c", ",c,b"),
        ("a,b,c", "z,c,b"),
    ],
)
def test_joined_files_must_have_their_columns_in_one_order(top, later, tmp_path):
    with pytest.raises(ValueError, match="another order"):
        read(tmp_path, top + "\n", lambda i: f"{later}\n" * (i == 30) + f"{i},{i % 7},{i / 2}")
    found = read(tmp_path, top + "\n", lambda i: f"\ufeff{top.upper()}\n" * (i == 30) + f"{i},{i % 7},{i / 2}")
    assert found["c"][1].tolist() == [i / 2 for i in range(60)]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda i: f"{i + 1}00k,1" if i < 9 else f"{i / 8}m,1", "mixes units"),
        (lambda i: f"{i + 1}.50{' CR' * (i % 2)},1", "mixes units"),
        (lambda i: f"{200 + 97 * i:,} €".replace(",", ".") + ",1", "decimals or for thousands"),
        (lambda i: f"{200 + 97 * i:,}".replace(",", ".") + ",1", "decimals or for thousands"),
        (lambda i: "n,sum" if i == 30 else f"{i},1", "another order"),
    ],
)
def test_a_file_that_could_be_misread_names_the_cause(make, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, "sum,n\n", make)


@pytest.mark.parametrize("label", ["Total", "All regions"])
@pytest.mark.parametrize("subtotals", [False, True])
def test_totals_above_their_rows_are_left_out(label, subtotals, tmp_path):
    def lines(i):
        return f"Subtotal,{sum(range(i, i + 20))}\n" * (subtotals and i % 20 == 0) + f"R{i // 20},{i}"

    assert read(tmp_path, f"region,sales\n{label},1770\n", lines)["sales"][1].tolist() == list(range(60))


def test_small_per_cents_may_not_become_fractions_and_dashes_bring_a_warning(tmp_path):
    found = read(tmp_path, "rate,fee\n", lambda i: f"{i / 20:.2f}%,{i}")
    with pytest.raises(ValueError, match="looks like a fraction"):
        found["rate"][0].parse(np.arange(60) / 2000, Style())
    with pytest.warns(lamella.UnreadCellsWarning, match="not as zeros"):
        found["fee"][0].parse(Text.of(["-", "3"]), Style())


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


@pytest.mark.parametrize("long_form", [lambda hours: hours >= 24, lambda hours: hours == 9])
def test_hours_and_minutes_stay_so_beside_a_few_with_seconds(long_form, tmp_path):
    _, values = read(tmp_path, "worked,n\n", lambda i: f"{2 + i // 2}:{i:02}{':00' * long_form(2 + i // 2)},1")[
        "worked"
    ]
    assert values.tolist() == [3600 * (2 + i // 2) + 60 * i for i in range(60)]


def test_loans_that_end_in_two_digit_years_end_in_the_future(tmp_path):
    days = pd.date_range("2031-01-15", periods=60, freq="170D")
    _, values = read(tmp_path, "maturity,n\n", lambda i: f"{days[i]:%d-%b-%y},1")["maturity"]
    assert values.tolist() == [day.timestamp() for day in days]


@pytest.mark.parametrize("make", [lambda i: f"2024{1 + i % 12:02},1", lambda i: f"{2005 + i // 4}0{1 + i % 4},1"])
def test_weeks_and_quarters_are_no_months(make, tmp_path):
    assert read(tmp_path, "period,n\n", make)["period"][0].kind == "numeric"


@pytest.mark.parametrize(
    ("name", "kind"), [("amount_paid", "numeric"), ("bid", "numeric"), ("order_no", "ignored"), ("TicketNr", "ignored")]
)
def test_only_a_word_of_its_own_names_a_serial_number(name, kind, tmp_path):
    assert infer_columns(as_input(pd.DataFrame({name: 100 + 7 * np.arange(60) % 60})))[0].kind == kind


@pytest.mark.parametrize("top", ["Email,Phone,Post,renewed\n", ""])
def test_a_form_whose_ticked_boxes_hold_their_names(top, tmp_path):
    def ticks(i):
        return ",".join(name * (i % every == 0) for name, every in [("Email", 2), ("Phone", 3), ("Post", 5)])

    columns = read(tmp_path, top, lambda i: f"{ticks(i)},{'yes' if i % 7 else 'no'}")
    assert list(columns) == (top.strip().split(",") if top else ["column1", "column2", "column3", "column4"])


def test_a_flag_in_the_first_row_makes_no_header(tmp_path):
    assert list(read(tmp_path, "", lambda i: f"see you in room {i},{'spam' * (i % 3 == 0)}")) == ["column1", "column2"]


def test_a_row_that_holds_its_columns_names_is_no_header(tmp_path):
    lines = [f"{'word,answer' if i == 30 else 'cat,dog'},{i}" for i in range(60)]
    (tmp_path / "a").write_text("\n".join(["word,answer,score", *lines]), encoding="utf-8")
    assert lamella.read_table(tmp_path / "a", header=True).column(2).tolist() == list(range(60))
