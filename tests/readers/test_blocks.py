"""A file that is cut into many blocks gives the cells that were written, whichever way each block is split."""

import csv
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lamella
from lamella.readers import blocks, json_lines, table_file
from lamella.readers.files import opened
from lamella.readers.reading import Reading
from lamella.table.cells import as_text
from tests.readers.test_fuzzing import quickly

pytestmark = pytest.mark.filterwarnings("ignore::lamella.LeftOutWarning")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for name, value in {"_BYTES": 400, "_BYTES_A_COLUMN": 1}.items():
        monkeypatch.setattr(blocks, name, value)
    monkeypatch.setattr(table_file, "PIECE_CELLS", 200)
    monkeypatch.setattr(json_lines, "_CHUNK", 50)


def cells_of(path, stream=False, purpose="learn"):
    with opened(path, Reading(purpose=purpose), stream) as file:
        pieces = [[as_text(cells).cells() for cells in piece.columns] for piece in file.pieces()]
        assert file.rows == sum(len(piece[0]) for piece in pieces)
        return {name: [cell for piece in pieces for cell in piece[at]] for at, name in enumerate(file.names)}


@quickly(40)
@given(
    st.lists(st.text('ab,;"é \n', max_size=9).map("x{}x".format), min_size=1, max_size=9),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_what_the_csv_module_writes_reads_back(tmp_path, texts, separator, end, quoting, stream):
    rows = [[str(number), texts[number % len(texts)], str(number % 7 * -3)] for number in range(150)]
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=end, quoting=quoting).writerows(
        [["n", "note", "m"], *rows]
    )
    (tmp_path / "a.csv").write_bytes(text.getvalue().encode())
    assert list(cells_of(tmp_path / "a.csv", stream).values()) == list(map(list, zip(*rows, strict=True)))


LATE = {  # a line that comes after many clean ones, and the cells that it must give
    "a word": ("few,1.5,x", ["few", "1.5", "x"]),
    "a code": ("007,1.5,x", ["007", "1.5", "x"]),
    "a long id": ("9007199254740993,1.5,x", ["9007199254740993", "1.5", "x"]),
    "gap words": (" Null,n/A,#N/A", ["", "", ""]),
    "a short row": ("3", ["3", "", ""]),
    "padding": (" 3 , 1.5 , x ,,", ["3", "1.5", "x"]),
    "inches": ('3,1.5,12" pipe', ["3", "1.5", '12" pipe']),
    "an empty row": (",,", None),
    "a header": ("a,b,c", None),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", LATE)
def test_an_odd_line_far_into_a_file(name, stream, tmp_path):
    line, expected = LATE[name]
    rows = [[str(10**10 + number), f"{number}.25", "xy"[number % 2]] for number in range(400)]
    lines = ["a,b,c", *map(",".join, rows)]
    (tmp_path / "a.csv").write_text("\n".join([*lines[:351], line, *lines[351:]]))
    rows[350:350] = [expected] if expected else []
    assert list(cells_of(tmp_path / "a.csv", stream).values()) == list(map(list, zip(*rows, strict=True)))


def test_a_header_of_years_that_comes_again(tmp_path):
    (tmp_path / "a.csv").write_text(("name,2021,2022,2023\n" + "x,5,1,9\ny,3,7,2\n" * 200) * 2)
    assert cells_of(tmp_path / "a.csv")["2022"] == ["1", "7"] * 400


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,c,y\n" + "1,x,2\n" * 5 + '1,"red,3\n' + "1,x,2\n" * 9 + '1,red",3\n' + "1,x,2\n" * 5, "unclosed quote"),
        ('[{"a": 1}, {"a": 2}', "cut short"),
    ],
)
def test_no_rows_are_lost_in_silence(content, message, tmp_path):
    (tmp_path / "a").write_text(content)
    with pytest.raises(ValueError, match=message):
        lamella.read_table(tmp_path / "a")


def test_parquets_other_types(tmp_path):
    columns = {
        "grade": pyarrow.array([5, 400]).dictionary_encode(),
        "price": [Decimal("0.35"), None],
        "tags": [["a", "b"], []],
        "place": [{"x": 1, "y": "a"}, None],
        "raw": [b"\xff", b"\xfe"],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a")
    expected = [["5", "400"], ["0.35", ""], ["[a, b]", "[]"], ["{'x': 1, 'y': a}", ""], [r"\xFF", r"\xFE"]]
    assert list(cells_of(tmp_path / "a").values()) == expected
    assert lamella.read_table(tmp_path / "a").column(0).categorical


def test_rows_that_are_far_shorter_than_the_first_ones_find_room(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n" + f"1,{'x' * 200}\n" * 300 + "2,y\n" * 3000)
    assert lamella.read_table(tmp_path / "a.csv").column(0).tolist() == [1] * 300 + [2] * 3000


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_total_is_found_in_a_file_on_disk_and_stays_among_rows_to_predict(suffix, tmp_path):
    frame = pd.DataFrame({"shop": ["N", "S"] * 600 + ["Razem"], "n": [*range(1200), 719_400], "m": [2] * 1200 + [2400]})
    getattr(frame, f"to_{suffix}")(path := tmp_path / "a", index=False)
    for stream in (False, True):
        assert cells_of(path, stream)["n"] == list(map(str, range(1200)))
        assert len(cells_of(path, stream, "predict")["n"]) == 1201


@pytest.mark.parametrize("stream", [False, True])
def test_json_whose_keys_and_types_change_late(stream, tmp_path):
    rows = [{"n": 10**10 + number, "x": number} for number in range(300)] + [{"n": "none", "x": 0.5, "new": 'é, "a"'}]
    (tmp_path / "a.json").write_text(json.dumps(rows, indent=1))
    assert cells_of(tmp_path / "a.json", stream) == {key: [str(row.get(key, "")) for row in rows] for key in rows[-1]}


@pytest.mark.parametrize("stream", [False, True])
def test_parquet_with_a_long_id_in_one_piece_and_names_that_differ_in_case(stream, tmp_path):
    frame = pd.DataFrame(
        {"a": [*range(300), 2**60 + 1], "A": np.arange(301) / 4, "kind": ["x", None, "y"] * 100 + [""]}
    )
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=70)
    found = cells_of(tmp_path / "a.parquet", stream)
    assert (found["a"][-2:], found["A"][-2:], found["kind"][-4:]) == (
        ["299", str(2**60 + 1)],
        ["74.75", "75"],
        ["x", "", "y", ""],
    )


def test_parquet_that_cannot_be_read_rightly_is_refused(tmp_path):
    polars.DataFrame({"a": polars.Series([2**100], dtype=polars.Int128)}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="more than 64 bits"):
        lamella.read_table(tmp_path / "a.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta table"):
        lamella.read_table(tmp_path)
