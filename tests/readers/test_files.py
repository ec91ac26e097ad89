"""However a table is saved, the network gets the same numbers."""

import csv
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

import lamella
from lamella.features.encoders.robust import RobustEncoder
from lamella.readers import files, plain_text
from lamella.table.cells import as_text
from lamella.table.frames import as_input
from tests.readers.encoding import encoded
from tests.readers.sample import HEADER, ROWS, as_csv, changed

CLEAN = as_csv()
FRAME = pd.DataFrame(ROWS, columns=HEADER)
KINDS = ["ignored", "category", "numeric", "date", "numeric", "numeric", "category"]


def european(value, _):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": as_csv(changed("area", european), delimiter=";"),
    "no header, decimal commas": as_csv(changed("area", european), None, delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "bars": as_csv(delimiter="|"),
    "aligned": as_csv(changed("rooms", lambda v, _: v or "NA"), delimiter=" ").replace(" 20", "    20"),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": as_csv(delimiter="\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": as_csv(lineterminator="\r\n"),
    "CR": as_csv(lineterminator="\r"),
    "blank rows": "\n\n" + CLEAN.replace("\n5,", "\n\n,,,,,,\n5,") + "\n\n",
    "titles": "Houses sold\nExported:,2024-05-01\n\n" + CLEAN,
    "a padded title": "Houses sold,,,,,,\n,,,,,,\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + as_csv(delimiter=";"),
    "no header": as_csv(header=None),
    "padded cells": as_csv(delimiter=";").replace(";", " ;  "),
    "padding before quotes": as_csv(quoting=csv.QUOTE_ALL).replace('","', '",   "'),
    "empty trailing columns": CLEAN.replace("\n", ",,,\n"),
    "joined files": as_csv(ROWS[:40]) + as_csv(ROWS[40:]),
    "a row of units": as_csv([["", "", "m²", "day", "count", "EUR", ""], *ROWS]),
    "a single unit": as_csv([["", "", "-", "", "-", "$", ""], *ROWS]),
    "a fence": f"```csv\n{CLEAN}```\n",
    "curly and wide": CLEAN.replace("'", "’", 2).replace("\n7,", "\n７,"),
    "a row of totals": CLEAN + "Total,,,,,999999,\n",
    "gap words": as_csv(changed("rooms", lambda v, i: v or ["NA", "?", "n/a", "-", "null"][i % 5])),
    "a few stray words": as_csv(changed("rooms", lambda v, _: v or "ask the agent")),
    "currency": as_csv(changed("price", lambda v, _: f"${v:,}")),
    "spaces in numbers": as_csv(changed("price", lambda v, _: f"{v:,} €".replace(",", "\u202f"))),
    "thousands as k": as_csv(changed("price", lambda v, i: f"{v / 1000}k" if i % 2 else f"{v / 1e6}M")),
    "units": as_csv(changed("area", lambda v, _: f"{v} m²")),
    "percent": as_csv(changed("area", lambda v, _: f"{v}%")),
    "letter case": as_csv(changed("sold", lambda v, i: v.upper() if i % 7 == 0 else v)),
    **{
        form: as_csv(changed("built", lambda v, _, form=form: v.strftime(form)))
        for form in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%d-%b-%y",
            "%A, %B %d, %Y",
            "%Y/%m/%d 12:00 AM",
            "%Y-%m-%dT00:00:00Z",
        )
    },
}


def assert_reads_as_the_frame(table):
    encoder = RobustEncoder.fit(table)
    assert [column.kind for column in encoder.columns] == KINDS
    np.testing.assert_allclose(encoded(table), encoded(as_input(FRAME)), atol=1e-6)


@pytest.mark.filterwarnings("ignore::lamella.LeftOutWarning")
@pytest.mark.parametrize("name", SAVED)
def test_text_file(name, tmp_path):
    content = SAVED[name]
    (tmp_path / "a [1].csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = lamella.read_table(tmp_path / "a [1].csv")
    assert table.names == ([f"column{i + 1}" for i in range(7)] if "no header" in name else HEADER)
    assert_reads_as_the_frame(table)


def test_parquet(tmp_path):
    FRAME.set_index(FRAME.index[::-1] * 3 % 91).to_parquet(tmp_path / "it's *.parquet")
    FRAME[:5].to_parquet(tmp_path / "it's another.parquet")
    assert_reads_as_the_frame(lamella.read_table(tmp_path / "it's *.parquet"))


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    book.active.append(["Prices are in euros."])
    sheet = book.create_sheet("Houses")
    for row in (["Houses sold"], [], HEADER, *ROWS):
        sheet.append([None, *row])
    book.save(path := tmp_path / "a.xlsx")
    assert_reads_as_the_frame(lamella.read_table(path))
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(ValueError, match=r"sheet=.*'Houses'"):
        lamella.read_table(path)
    assert_reads_as_the_frame(lamella.read_table(path, sheet="houses"))


def understood(tmp_path, content, **options):
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = lamella.read_table(tmp_path / "a.csv", **options)
    return [
        c.parse(table.column(i), table.style)
        for i, c in enumerate(RobustEncoder.fit(table).columns)
        if c.kind != "category"
    ]


@pytest.mark.parametrize(
    ("content", "message", "option", "first"),
    [
        ("a,b\n01/02/1970,1\n02/03/1970,2\n", "date_order=", {"date_order": "mdy"}, 86_400),
        ("a,b\n70-01-02,1\n70-01-03,2\n70-02-03,2\n", "year first", {"date_order": "ymd"}, 86_400),
        ("a,b\n23-12-31,1\n23-12-14,2\n24-01-05,2\n", "year first", {"date_order": "ymd"}, 1_703_980_800),
        ("a,b\n23.12.31,1\n23.12.14,2\n24.01.05,2\n", "year first", {"date_order": "dmy"}, 1_955_750_400),
        ("a;b\n1,250;1\n2,500;2\n", "decimal=", {"decimal": ","}, 1.25),
        ("a,b\n1,\u0101\u3042\n".encode("utf-32"), "encoding=", {"encoding": "utf-32"}, 1),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path, content, message, option, first):
    with pytest.raises(ValueError, match=message):
        understood(tmp_path, content)
    assert understood(tmp_path, content, **option)[0][0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (as_csv(changed("area", lambda v, i: f"{v} {'m2' if i % 3 else 'sqft'}")), "mixes units: m2, sqft"),
        (CLEAN.replace("\n50,", "\n50,x,"), "more cells than the 7 columns"),
        (CLEAN + CLEAN * 5 + "1,2,3,4,5,6,7,8,9,10,11\n", "Cannot read a.csv|more cells"),
        (as_csv(changed("town", lambda v, _: "x")).replace("\n50,", '\n50,"'), "unterminated quote|unclosed quote"),
        ("", "is empty"),
        (gzip.compress(CLEAN.encode())[:-30], "cut short"),
        (b"PK\x03\x04 broken", "as a workbook"),
        (b"PAR1 broken", "Cannot read a.csv"),
        ("a,b\n1," + "x" * 200_000, "over 131,072 characters"),
        ("," * 25_000 + "a\n", "the limit is 20,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        understood(tmp_path, content)


def test_a_file_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(plain_text, "LARGEST_TEXT", 10_000)
    with pytest.raises(ValueError, match="unpacks to more"):
        understood(tmp_path, gzip.compress(b"1,2\n" * 100_000))


def test_na_values_in_any_spelling(tmp_path):
    (values, _) = understood(tmp_path, "a;b\n-200;1\n-200,0;2\n2,5;3\nnix;4\n", na_values=["-200", "NIX"])
    np.testing.assert_array_equal(values, [np.nan, np.nan, 2.5, np.nan])


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("name,2021,2022,2023\n" + "x,5,1,9\ny,3,7,2\n" * 20, ["name", "2021", "2022", "2023"]),
        ("0,1,2\n" + "0.5,1.5,7\n" * 5, ["0", "1", "2"]),
        (",a,a\n" + "0,1,2\n1,5,6\n", ["unnamed1", "a", "a (2)"]),
        ("colour,shape\n" + "red,round\nblue,square\n" * 20, ["colour", "shape"]),
        ("red,round\nblue,square\n" * 20, ["column1", "column2"]),
        ("?,1,x\n" + "2,3,y\n4,5,x\n" * 5, ["column1", "column2", "column3"]),
        ("a'; DROP TABLE cells; --,b\"\n1,2\n", ["a'; DROP TABLE cells; --", 'b"']),
    ],
)
def test_headers(tmp_path, content, names):
    (tmp_path / "a.csv").write_text(content)
    assert files.read_table(tmp_path / "a.csv").names == names


@pytest.mark.parametrize("name", ["blank rows", "joined files", "a row of totals", "a row of units"])
def test_lines_that_are_left_out_are_reported(tmp_path, name):
    with pytest.warns(lamella.LeftOutWarning, match="left out"):
        understood(tmp_path, SAVED[name])


def test_real_rows_are_not_taken_for_units_or_totals(tmp_path):
    (tmp_path / "a.csv").write_text("grade,a,b\nx,<5,<0.1\n" + "good,7,0.3\n" * 9 + "average,8,0.2\n")
    assert files.read_table(tmp_path / "a.csv").shape == (11, 3)


def test_another_column_does_not_make_points_into_thousands(tmp_path):
    assert understood(tmp_path, 'w,tags\n1.250,"1,2"\n2.500,"3,4"\n')[0].tolist() == [1.25, 2.5]


def test_only_folders_below_the_given_one_name_columns(tmp_path):
    folder = tmp_path / "price=9" / "t"
    FRAME[:5].assign(year=2024).to_parquet(folder, partition_cols=["year"])
    FRAME.to_parquet(folder / "_unfinished.parquet")
    table = files.read_table(folder)
    assert (table.names, table.column(5).tolist()) == ([*HEADER, "year"], FRAME.price[:5].tolist())


def test_long_identifiers_stay_apart(tmp_path):
    frame = pd.DataFrame({"key": [2**60, 2**60 + 1]})
    frame.to_parquet(tmp_path / "a.parquet")
    for table in (as_input(frame), files.read_table(tmp_path / "a.parquet")):
        assert table.column(0).cells() == [str(2**60), str(2**60 + 1)]


@pytest.mark.parametrize("sign", ["€", "₹"])
def test_utf_8_with_only_a_currency_sign_to_tell_it_by(sign, tmp_path):
    content = "plan,fee\n" + "".join(f"Basic,{sign}{i}.25\n" for i in range(60))
    assert understood(tmp_path, content)[0].tolist() == [i + 0.25 for i in range(60)]


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_a_duration_in_parquet_is_in_seconds_as_in_a_frame(unit, tmp_path):
    pd.DataFrame({"wait": np.array([1, 2], "m8[h]").astype(f"m8[{unit}]")}).to_parquet(tmp_path / "a.parquet")
    np.testing.assert_allclose(lamella.read_table(tmp_path / "a.parquet").column(0).seconds, [3600, 7200])


def test_files_may_differ_in_their_units_types_and_columns(tmp_path):
    pd.DataFrame({"wait": np.array([1000], "m8[us]"), "n": [1], "code": [7]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"new": ["x"], "wait": np.array([1000], "m8[ms]"), "n": [0.5], "code": ["B"]}).to_parquet(
        tmp_path / "b.parquet"
    )
    table = lamella.read_table(tmp_path)
    found = {name: as_text(cells).cells() for name, cells in zip(table.names, table.columns, strict=True)}
    assert found == {"wait": ["0.001", "1"], "n": ["1", "0.5"], "code": ["7", "B"], "new": ["", "x"]}


def cells_of(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = files.read_table(tmp_path / "a.txt")
    return dict(zip(table.names, (as_text(column).cells() for column in table.columns), strict=True))


def test_spaces_and_then_a_tab(tmp_path):
    found = cells_of(tmp_path, "".join(f'{i}.5   {i + 1}  7\t"part {i} mk"\n' for i in range(9)))
    assert [cells[1] for cells in found.values()] == ["1.5", "2", "7", "part 1 mk"]
    assert len(cells_of(tmp_path, "".join(f"{i + 1} 250\tx\n" for i in range(9)))) == 2


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_a_header_that_is_one_short_as_r_writes_it(tmp_path, separator):
    text = '"width" "y"\n' + "".join(f'"{i + 1}" 0.{i + 1} 7\n' for i in range(9))
    found = cells_of(tmp_path, text.replace(" ", separator))
    assert {name: cells[0] for name, cells in found.items()} == {"unnamed1": "1", "width": "0.1", "y": "7"}


def test_durations_in_their_usual_spellings(tmp_path):
    spellings = ["1h 30m", "90 min", "1 hour and 30 minutes", "PT1H30M", "0 days 01:30:00", "1:30:00", "5400s", "1.5h"]
    others = {"1 day, 2:00:00": 93_600, "-1 days +23:00:00": -3600, "36:15:00": 130_500}
    (values, _) = understood(tmp_path, "time;n\n" + "".join(f"{text};1\n" for text in [*spellings, *others]))
    assert values.tolist() == [5400] * len(spellings) + list(others.values())


@pytest.mark.parametrize("path", [r"C:\new\a.txt", r'"C:\new\a.txt"', r'"C:\\new\\a.txt"'])
def test_backslashes_are_kept_beside_an_escaped_quote(tmp_path, path):
    found = cells_of(tmp_path, "note,n\n" + r'"a \"b\", c",1' + f"\n{path},2\nx,3\n")
    assert found["note"] == ['a "b", c', r"C:\new\a.txt", "x"]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Казань", "Новосибирск"]),
        ("cp932", ["東京", "大阪府", "さいたま"]),
        ("cp949", ["서울", "부산", "대구광역시"]),
        ("gb18030", ["北京", "上海市", "广州"]),
        ("cp1252", ["£100", "£200", "£300"]),
        ("cp1252", ["Zürich", "Genève", "Bern"]),
        ("cp1252", ["Sí", "No", "Quizá"]),
        ("cp1252", ["Sí", "No", "Ñandú"]),
        ("mac_roman", ["Zürich", "Genève", "Café"]),
        ("cp1252", ["John’s", "“big”", "it’s"]),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk"]),
        ("utf-8", ["é", "a", "b"]),
        ("utf-8", ["男", "女", "b"]),
    ],
)
def test_an_encoding_is_told_from_a_few_words_among_many_numbers(tmp_path, encoding, words):
    text = "town,n\n" + "".join(f"{words[i % 3]},{i * 7919}\n" for i in range(300))
    assert cells_of(tmp_path, text.encode(encoding))["town"][:3] == words


@pytest.mark.parametrize("frequency", ["Y", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min", "s"])
def test_periods_in_parquet_are_spelled_as_in_a_frame(tmp_path, frequency):
    periods = pd.period_range("2023-12-30", periods=5, freq=frequency)
    pd.DataFrame({"when": periods}).to_parquet(tmp_path / "a.parquet")
    assert files.read_table(tmp_path / "a.parquet").column(0).cells() == list(map(str, periods))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1251", "ГОРОД,n\nМОСКВА,1\nКАЗАНЬ,2\nОМСК,3"), ("euc_jp", "とし,n\nとうきょう,1\n大阪,2\nさっぽろ,3")],
)
def test_an_encoding_that_cannot_be_told_is_asked_for(tmp_path, encoding, text):
    with pytest.raises(ValueError, match="encoding="):
        cells_of(tmp_path, text.encode(encoding))


@pytest.mark.parametrize("top", ["sales,sales,kind\n2021,2022,label\n", "a,b,kind\nLength,Area,Kind\ncm,m2,-\n"])
def test_further_header_rows_are_no_rows(tmp_path, top):
    (tmp_path / "a.csv").write_text(top + "".join(f"{i / 7:.2f},{i},{'xy'[i % 2]}\n" for i in range(40)))
    with pytest.warns(UserWarning, match="second header row"):
        assert files.read_table(tmp_path / "a.csv").column(2).cells() == ["x", "y"] * 20
