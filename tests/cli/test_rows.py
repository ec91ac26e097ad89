"""`predict` gives a row out for every row in."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lamella
from tests.readers.containers import CONTAINERS

RNG = np.random.default_rng(0)
FIRMS = pd.DataFrame(
    {"firm": RNG.choice(["Acme", "Bolt"], 60), "staff": RNG.integers(5, 90, 60), "debt": RNG.random(60).round(2)}
).assign(y=lambda rows: rows.staff * 1.5)
QUICK = "--hidden 8 --members 1 --epochs 2"


def predictions(cli, text, model="m"):
    Path("new.csv").write_text(text)
    return pd.read_csv(io.StringIO(cli(f"predict {model} new.csv").out)).prediction.tolist()


@pytest.mark.parametrize("header", ["firm,staff,debt\n", ""])
@pytest.mark.parametrize("odd", [",,", "Acme,pending,pending", "pending,pending,pending", "Total,40,0.2", "Acme,,"])
def test_an_odd_row_is_still_a_row_wherever_it_stands(cli, header, odd):
    FIRMS.to_csv("a.csv", index=False)
    cli(f"train a.csv --target y --out m {QUICK}")
    lines = FIRMS.iloc[:8, :3].to_csv(index=False, header=False).splitlines()
    usual = predictions(cli, header + "\n".join(lines))
    for at in (0, 4, 8):
        found = predictions(cli, header + "\n".join([*lines[:at], odd, *lines[at:]]) + "\n\n")
        assert found[:at] + found[at + 1 :] == pytest.approx(usual, abs=1e-4)


def test_lines_that_are_no_rows_give_none(cli):
    FIRMS.to_csv("a.csv", index=False)
    cli(f"train a.csv --target y --out m {QUICK}")
    header, *lines = FIRMS.to_csv(index=False).splitlines()
    total = f"Total,{FIRMS.staff.sum()},{FIRMS.debt.sum():.2f},{FIRMS.y.sum()}"
    text = [
        "Firms in 2024",
        "",
        header,
        ",count,%,EUR",
        *lines[:9],
        "",
        "  ",
        header,
        *lines[9:],
        total,
        ",,,",
        "Source: a survey",
    ]
    *found, _for_the_total, _for_the_gaps, _for_the_remark = predictions(cli, "\n".join(text))
    assert found == predictions(cli, Path("a.csv").read_text())
    for stream in ("", "--stream"):
        assert cli(f"evaluate m new.csv --json {stream}").out == cli("evaluate m a.csv --json").out


@pytest.mark.parametrize("container", ["CSV", "workbook"])
@pytest.mark.parametrize("columns", [["staff"], ["staff", "debt"]])
def test_a_row_of_gaps_survives_in_a_workbook_and_in_one_column(cli, container, columns):
    FIRMS[[*columns, "y"]].to_csv("firms.csv", index=False)
    cli(f"train firms.csv --target y --out m {QUICK}")
    rows = FIRMS[columns][:5].astype(float)
    rows.iloc[2] = np.nan
    result = cli(f"predict m {CONTAINERS[container](rows, Path())} --keep staff")
    np.testing.assert_array_equal(pd.read_csv(io.StringIO(result.out)).staff, rows.staff)
    assert "is a gap in 1 of 5 rows, first in row 3" in result.err


def test_summary_rows_below_a_wide_table_are_left_out(cli):
    wide = pd.DataFrame(RNG.integers(99, size=(30, 8)), columns=list("abcdefgy"))
    Path("a.csv").write_text(wide.to_csv(index=False) + ",,,,,,,\n,,,0,0,,,\n,,98,97,,,,\n")
    assert cli(f"train a.csv --target y --out m --json {QUICK}").json["rows"] == 30
    assert len(predictions(cli, Path("a.csv").read_text())) == 33


@pytest.mark.parametrize("target", ["Grade", "Label", "4"])
def test_two_header_rows(cli, target):
    lines = [f"{'big' if i % 3 else 'small'},{i % 7}.5,{i % 5}.1,{'AB'[i % 2]}" for i in range(40)]
    Path("a.csv").write_text("\n".join(["Part,Use,,Grade", "Kind,City (L/100 km),Week 2,Label", *lines]))
    result = cli(f"train a.csv --target {target} --out m --json {QUICK}").json
    assert (result["rows"], result["task"]) == (40, "binary")
    assert len(predictions(cli, Path("a.csv").read_text())) == 40


def test_counts_that_are_mostly_zero_prompt_the_question(cli):
    FIRMS.assign(y=[0] * 40 + [1] * 12 + [2] * 5 + [3, 3, 4]).to_csv("a.csv", index=False)
    assert "--task regress" in cli(f"train a.csv --target y {QUICK}", code=2).err
    for option, task in (("--loss poisson", "regression"), ("--task classify", "multiclass")):
        assert cli(f"train a.csv --target y {option} --json {QUICK}").json["task"] == task


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_streamed_file_gives_what_one_in_memory_does(cli, monkeypatch, name):
    days = pd.date_range("2024-01-01", periods=60)
    FIRMS.assign(day=days.strftime("%m/%d/%Y")).to_csv("train.csv", index=False)
    cli(f"train train.csv --target y --out m {QUICK}")
    # The first piece of the text alone does not show that the day comes first.
    rows = FIRMS.assign(day=days.strftime("%d/%m/%Y") if name == "a.csv" else days)
    rows = pd.concat([rows[:12], *[rows] * 9])
    (rows.to_csv if name == "a.csv" else rows.to_parquet)(name, index=False)
    monkeypatch.setattr("lamella.readers.table_file.PIECE_CELLS", 60)
    for command in (f"predict m {name} --keep firm --interval 0.5", f"evaluate m {name} --json"):
        assert cli(f"{command} --stream").out == cli(command).out


def test_a_message_names_the_option_of_the_interface_in_use(cli):
    Path("a.csv").write_text("day,y\n01/02/2024,1\n02/03/2024,2\n")
    assert (
        "--date-order 'dmy' or 'mdy'. If these are no dates, name the column in --categorical"
        in cli("train a.csv --target y", code=2).err
    )
    with pytest.raises(ValueError, match=r"read_table\(date_order='dmy' or 'mdy'\).*categorical_features"):
        lamella.MLPRegressor().fit("a.csv", "y")


def test_a_firm_called_total_is_a_row_even_if_it_holds_a_sum(cli):
    FIRMS.replace("Bolt", "Total").to_csv("a.csv", index=False)
    cli(f"train a.csv --target y --out m {QUICK}")
    assert len(predictions(cli, "firm,staff,debt\nAcme,10,0.1\nAcme,20,0.2\nTotal,30,0.3\n")) == 3


def test_a_table_that_only_ends_like_predictions_is_not_replaced(cli):
    FIRMS.to_csv("a.csv", index=False)
    cli(f"train a.csv --target y --out m {QUICK}")
    Path("mine.csv").write_text(content := "firm,staff,prediction\nAcme,3,4\n")
    assert "would lose its column 'firm'" in cli("predict m a.csv --out mine.csv", code=2).err
    assert Path("mine.csv").read_text() == content


def test_balanced_says_that_mostly_zero_targets_are_classes(cli):
    FIRMS.assign(y=[0, 0, 0, 0, 1, 2] * 10).to_csv("a.csv", index=False)
    assert '"multiclass"' in cli(f"train a.csv --target y --balanced --json {QUICK}").out
