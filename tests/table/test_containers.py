"""A value means the same in training and in prediction, whatever holds it."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow.parquet
import pytest

import lamella
from tests.readers.containers import CONTAINERS, save_workbook

RNG = np.random.default_rng(0)
ROWS = 80
FRAME = pd.DataFrame(
    {
        "size": np.where(RNG.random(ROWS) < 0.1, np.nan, RNG.normal(50, 9, ROWS).round(3)),
        "plan": RNG.choice(["One year", "Two year", None], ROWS),
        "paid": RNG.random(ROWS) < 0.5,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(300, size=ROWS), "D"),
        "seen": pd.date_range("2024-02-01", periods=ROWS, freq="31h", tz="America/Denver"),
        "wait": pd.to_timedelta(RNG.integers(3000, size=ROWS), "min").astype("m8[ms]"),
        "month": pd.PeriodIndex.from_ordinals(RNG.integers(640, 660, ROWS), freq="M"),
        "quarter": pd.PeriodIndex.from_ordinals(RNG.integers(216, 220, ROWS), freq="Q"),
        "key": (2**60 + RNG.integers(3, size=ROWS)) * RNG.choice([-1, 1], ROWS),
    }
)
Y = RNG.normal(size=ROWS).round(3)
KINDS = ["numeric", "category", "numeric", "date", "date", "numeric", "date", "category", "category"]


def fitted(X, y=Y):
    model = lamella.MLPRegressor(hidden_layer_sizes=8, n_members=1, max_iter=2, random_state=0, engine="numpy")
    return model.fit(X, "y" if isinstance(X, Path) else y)


@pytest.fixture(scope="module")
def expected():
    return fitted(FRAME).predict(FRAME)


@pytest.mark.parametrize("trained_on", CONTAINERS)
def test_every_pairing_of_containers_gives_the_same_predictions(trained_on, tmp_path, expected):
    held = CONTAINERS[trained_on](FRAME, tmp_path)
    model = fitted(CONTAINERS[trained_on](FRAME.assign(y=Y), tmp_path) if isinstance(held, Path) else held)
    assert list(model.columns_.values()) == KINDS
    for name, hold in CONTAINERS.items():
        np.testing.assert_allclose(model.predict(hold(FRAME, tmp_path)), expected, atol=1e-4, err_msg=name)
        np.testing.assert_allclose(model.predict(hold(FRAME[3:4], tmp_path)), expected[3:4], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("trained_on", ["pandas", "CSV", "Parquet from Polars"])
def test_clock_times_are_read_in_the_training_zone(trained_on, tmp_path):
    times = FRAME[["seen"]]
    model = fitted(times if trained_on == "pandas" else CONTAINERS[trained_on](times.assign(y=Y), tmp_path))
    for same in (times.seen.dt.tz_localize(None), times.seen.dt.tz_convert("Asia/Tokyo")):
        np.testing.assert_array_equal(model.predict(same.to_frame()), model.predict(times))


def test_a_zone_that_training_lacked_is_pointed_out():
    clock = FRAME.seen.dt.tz_localize(None).to_frame()
    model = fitted(clock)
    with pytest.warns(UserWarning, match="no time zone in training"):
        np.testing.assert_array_equal(model.predict(FRAME[["seen"]]), model.predict(clock))


def test_serial_numbers_stand_for_dates(tmp_path):
    days = FRAME[["day"]]
    serials = (days.day - pd.Timestamp("1899-12-30")).dt.days.to_frame()
    mixed = pd.DataFrame({"day": [str(serials.day[i] if i % 2 else days.day[i].date()) for i in range(ROWS)]})
    for model in (fitted(days), fitted(serials)):
        np.testing.assert_array_equal(model.predict(serials), model.predict(days))
        np.testing.assert_array_equal(model.predict(mixed), model.predict(days))
    with pytest.raises(ValueError, match="was date in training, and now holds 7"):
        fitted(days).predict(pd.DataFrame({"day": [7]}))


RATES = pd.DataFrame(
    {"rate": [*RNG.integers(1, 99, ROWS - 1) / 100, 1.8], "fee": RNG.integers(900, 9000, ROWS), "y": Y}
)


def save_rates(frame, path):
    """As a spreadsheet that shows 25% and $1,200 saves itself."""
    if path.suffix == ".csv":
        shown = frame.rate.map(lambda rate: rate if rate == "-" else f"{rate:.0%}")
        frame.assign(rate=shown, fee=frame.fee.map("${:,}".format)).to_csv(path, index=False)
    elif path.suffix == ".xlsx":
        save_workbook(frame, path, {"rate": "0%", "fee": "$#,##0"})
    elif path.suffix == ".xls":
        import xlwt

        sheet = (book := xlwt.Workbook()).add_sheet("rates")
        for row, cells in enumerate([list(frame.columns), *frame.to_numpy().tolist()]):
            for column, cell in enumerate(cells):
                sheet.write(row, column, cell, xlwt.easyxf(num_format_str="0.0" if column else "0%"))
        book.save(path)
    else:
        from odf import opendocument, table, text

        book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="rates")
        for cells in [list(frame.columns), *frame.to_numpy().tolist()]:
            sheet.addElement(row := table.TableRow())
            for column, value in enumerate(cells):
                kind = {"valuetype": "float" if column else "percentage", "value": value}
                row.addElement(cell := table.TableCell(**({"valuetype": "string"} if isinstance(value, str) else kind)))
                cell.addElement(text.P(text=str(value)))
        book.spreadsheet.addElement(sheet)
        book.save(path)
    return path.name


@pytest.mark.parametrize("trained_on", ["csv", "xlsx"])
def test_per_cent_mean_the_same_in_a_text_file_and_in_a_workbook(cli, trained_on):
    cli(f"train {save_rates(RATES, Path('a.' + trained_on))} --target y --out m --hidden 8 --members 1 --epochs 2")
    rows = RATES.assign(rate=["-", *RATES.rate[1:]])
    found = [
        pd.read_csv(io.StringIO(cli(f"predict m {save_rates(rows, Path('b.' + suffix))} {keep}").out)).prediction
        for suffix in ("csv", "xlsx", "xls", "ods")
        for keep in ("", "--keep fee")
    ]
    assert found[0].std() > 1e-3
    np.testing.assert_allclose(found, [found[0]] * 8, atol=1e-5)


@pytest.mark.parametrize("scale", [1, 100])
def test_per_cent_signs_meet_a_model_of_bare_numbers(scale, tmp_path):
    bare = RATES[["rate", "fee"]] * [scale, 1]
    model = fitted(bare)
    for name in ("a.csv", "a.xlsx"):
        for rows in (slice(None), slice(1)):
            path = tmp_path / save_rates(RATES[rows], tmp_path / name)
            np.testing.assert_allclose(model.predict(path), model.predict(bare[rows]), atol=1e-5)


def test_fractions_where_training_had_per_cent_are_refused(tmp_path):
    model = fitted(tmp_path / save_rates(RATES, tmp_path / "a.csv"))
    for rows in (RATES, RATES[:1]):
        with pytest.raises(ValueError, match="looks like a fraction"):
            model.predict(rows)


@pytest.mark.parametrize("labels", [[2021, 2022, 2023], [0, 1, 2], [2, 0, 1]])
def test_columns_named_by_whole_numbers_are_found_by_name(labels, tmp_path):
    frame = pd.DataFrame(RNG.normal(size=(ROWS, 3)), columns=labels)
    model = fitted(frame)
    for order in (labels[::-1], sorted(labels)):
        np.testing.assert_array_equal(model.predict(frame[order]), model.predict(frame.to_numpy()))
    if labels != [0, 1, 2]:
        path = CONTAINERS["CSV"](frame[labels[::-1]], tmp_path)
        np.testing.assert_allclose(model.predict(path), model.predict(frame), atol=1e-6)


def test_a_name_is_found_however_it_is_typed_unless_it_has_a_rival(tmp_path):
    frame = pd.DataFrame(RNG.normal(size=(ROWS, 3)), columns=["tax_rate", "b", "B"])
    model, retyped = fitted(frame), frame.rename(columns={"tax_rate": "Tax Rate"})
    for rows in (retyped, CONTAINERS["CSV"](retyped, tmp_path)):
        np.testing.assert_allclose(model.predict(rows), model.predict(frame), atol=1e-6)
    for rows, name in ((retyped.assign(TaxRate=1), "tax_rate"), (frame.drop(columns="b"), "b")):
        with pytest.raises(ValueError, match=f"needs the column '{name}'"):
            model.predict(rows)


def test_long_whole_numbers_stay_apart_in_arrays_and_lists():
    keys = 2**60 + np.arange(ROWS)[:, None] % 2
    for X in (keys, keys.astype(object), [[key, 0.5] for key in keys[:, 0].tolist()]):
        assert len(set(fitted(X).predict(X).round(5))) == 2


def test_one_large_fraction_does_not_hide_the_others(tmp_path):
    model = fitted(tmp_path / save_rates(RATES[:-1], tmp_path / "a.csv"))
    for rates in ([0.25, 0.5, 1.6], ["25%", 0.25]):
        with pytest.raises(ValueError, match="looks like a fraction"):
            model.predict([{"rate": rate, "fee": 1000} for rate in rates])


def test_a_spreadsheet_counts_durations_in_days():
    waits = FRAME[["wait"]]
    days = waits / pd.Timedelta(days=1)
    for model in (fitted(waits), fitted(days)):
        np.testing.assert_allclose(model.predict(days), model.predict(waits), atol=1e-5)


def test_periods_keep_their_meaning_in_arrow_and_polars(tmp_path):
    months = FRAME[["month", "quarter"]]
    months.to_parquet(path := tmp_path / "a.parquet")
    model = fitted(months)
    for table in (pyarrow.parquet.read_table(path), polars.read_parquet(path)):
        np.testing.assert_array_equal(model.predict(table), model.predict(months))


def test_a_word_for_a_gap_means_the_same_in_a_frame_as_in_its_file(tmp_path):
    frame = pd.DataFrame({"risk": ["NA", "low", "high", "low"] * 20, "size": Y})
    frame.assign(y=Y).to_csv(path := tmp_path / "a.csv", index=False)
    model = fitted(path)
    np.testing.assert_allclose(model.predict(frame), model.predict(path), atol=1e-6)


def test_labelled_rows_are_never_read_by_position():
    frame = pd.DataFrame(RNG.normal(size=(ROWS, 3)), columns=["x0", "x1", "x2"])
    turned = frame[["x2", "x0", "x1"]][:3]
    forms = [turned.to_dict(), [row for _, row in turned.iterrows()], list(turned.itertuples(index=False))]
    for model in (fitted(frame), fitted(frame.to_numpy())):
        for rows in forms:
            np.testing.assert_array_equal(model.predict(rows), model.predict(frame[:3].to_numpy()))


def test_extra_keys_may_hold_anything_and_a_list_may_be_empty():
    model = fitted(FRAME[["size", "day"]])
    row = {"size": 50, "day": "2024-03-01"}
    assert model.predict(row | {"tags": ["a", "b"]}) == model.predict(row)
    assert model.predict([row | {"meta": {"a": 1}}] * 2).tolist() == model.predict([row] * 2).tolist()
    assert model.predict([]).shape == (0,)


def test_no_row_changes_the_reading_of_another(tmp_path):
    model = fitted(pd.DataFrame({"day": FRAME.day.dt.strftime("%d/%m/%Y"), "n": 30 * FRAME["size"]}))
    mixed = {"day": ["03/04/2024", "04/25/2024"], "n": [1500, 1500]}
    with pytest.raises(ValueError, match="date order 'dmy' in training"):
        model.predict(mixed)
    with pytest.raises(ValueError, match=r"decimal mark '\.' in training"):
        model.predict({"day": ["25/04/2024"] * 20, "n": ["1,234"] + [f"15{i:02},5" for i in range(19)]})
    with pytest.warns(lamella.ConventionWarning, match="whole file is read that way"):
        found = model.predict(CONTAINERS["CSV"](pd.DataFrame(mixed), tmp_path))
    np.testing.assert_array_equal(found, model.predict(mixed | {"day": ["2024-03-04", "2024-04-25"]}))
