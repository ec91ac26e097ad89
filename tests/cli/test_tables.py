import csv
import io
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lamella
from tests.datasets.images import write_idx_folder
from tests.readers.sample import HEADER, ROWS, as_csv, changed
from tests.readers.test_files import SAVED

QUICK = "--hidden 16 --members 2 --epochs 30"


@pytest.fixture(autouse=True)
def houses(cli):
    Path("houses.csv").write_text(as_csv(), encoding="utf-8")


def table(text):
    return list(csv.reader(io.StringIO(text)))


def test_from_a_file_to_predictions_and_onnx(cli):
    result = cli(f"train houses.csv --target SOLD --out m.lamella --test-fraction 0.2 --json {QUICK}").json
    assert (result["task"], result["rows"]) == ("binary", 90)
    assert list(result["columns"].values()) == ["ignored", "category", "numeric", "date", "numeric", "numeric"]
    assert result["validation"]["accuracy"] > 0.7 > result["baseline"]["accuracy"]
    header, *rows = table(cli("predict m.lamella houses.csv --keep id,town").out)
    assert header == ["id", "town", "prediction", "probability_no", "probability_yes"]
    assert [row[:2] for row in rows] == [[str(row[0]), row[1]] for row in ROWS]
    right = np.mean([row[2] == original[-1] for row, original in zip(rows, ROWS, strict=True)])
    assert cli("evaluate m.lamella houses.csv --json").json["accuracy"] == pytest.approx(right)
    cli("export m.lamella m.onnx")
    assert sorted(path.name for path in Path().iterdir()) == ["houses.csv", "m.lamella", "m.onnx"]


def test_what_was_understood_is_shown(cli):
    rows = [[*row, row[5] * 2] for row in changed("price", lambda v, i: v)]
    for row in rows[:3]:
        row[5] = "NA"
    Path("a.csv").write_text(as_csv(rows * 3, [*HEADER, "tax\x1b[2J"]), encoding="utf-8")
    result = cli(f"train a.csv --target 6 --ignore town --categorical rooms {QUICK}")
    for part in (
        "9 of 270 rows have no 'price'",
        "261 rows",
        "regression",
        "--ignore 'tax\\x1b[2J'",
        "as asked",
        "5 values",
    ):
        assert part in result.err
    assert result.out.startswith("Validation: RMSE")
    assert "Test" not in result.out


def test_a_new_file_is_read_however_it_is_saved(cli):
    cli(f"train houses.csv --target sold --out m {QUICK}")
    expected = np.array([row[1:] for row in table(cli("predict m houses.csv").out)[1:]], float)
    forms = [SAVED[name] for name in ("semicolons and decimal commas", "no header", "titles", "%m/%d/%y", "gap words")]
    forms.append(
        as_csv([row[::-1] for row in changed("town", lambda v, _: v.upper())], [n.title() for n in HEADER[::-1]])
    )
    forms += [as_csv(ROWS[:1]), as_csv([ROWS[0][:-1]], None), as_csv([row[1:-1] for row in ROWS[:2]], HEADER[1:-1])]
    for content in forms:
        Path("new.csv").write_text(content, encoding="utf-8")
        cli("predict m new.csv --out p.csv")
        got = np.array([row[1:] for row in table(Path("p.csv").read_text())[1:]], float)
        assert len(got) in (1, 2, 90)
        np.testing.assert_allclose(got, expected[: len(got)], atol=1e-5)


def test_another_unit_at_predict_is_never_taken_for_the_same(cli):
    for name, unit in (("a.csv", "m2"), ("b.csv", "sqft")):
        Path(name).write_text(as_csv(changed("area", lambda v, _, unit=unit: f"{v} {unit}")), encoding="utf-8")
    cli(f"train a.csv --target price --out m {QUICK}")
    assert table(cli("predict m a.csv --interval 0.8").out)[0] == ["prediction", "lower", "upper"]
    assert "numbers in m2" in cli("predict m b.csv", code=2).err


def test_formulas_stay_text(cli):
    rows = [[f"00{row[0]}", *row[1:]] for row in changed("sold", lambda v, _: "=1+1" if v == "yes" else "-5")]
    Path("a.csv").write_text(as_csv(rows), encoding="utf-8")
    cli(f"train a.csv --target sold --out m {QUICK}")
    _, *lines = table(cli("predict m a.csv --keep id").out)
    assert {line[1] for line in lines} == {"'=1+1", "-5"}
    assert lines[6][0] == "007"


def test_test_rows_influence_nothing(cli):
    for name, factor in (("a", 1), ("b", 1000)):
        Path("test.csv").write_text(as_csv(changed("area", lambda v, _, factor=factor: v * factor)), encoding="utf-8")
        assert (
            cli(f"train houses.csv --target price --test test.csv --out {name} --json {QUICK}").json["test"]["rmse"] > 0
        )
    assert cli("predict a houses.csv").out == cli("predict b houses.csv").out


def test_images_predict_and_evaluate(cli):
    write_idx_folder(Path("images"))
    trained = cli("train images --hidden 16 --epochs 30 --out m --report r.html --json").json
    assert cli("evaluate m images --json").json["loss"] == trained["test"]["loss"]
    assert len(table(cli("predict m images").out)) == 31


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train houses.csv", "--target: id, town"),
        ("train houses.csv --target pryce", "Did you mean 'price'"),
        ("train houses.csv --target town --task regress", "holds text"),
        ("train houses.csv --target price --ignore nope", "--ignore 'nope'"),
        ("train houses.csv --target price --out houses.csv", "would overwrite"),
        ("train houses.csv --target price --out a --report ./a", "would overwrite"),
        ("train houses.csv --target price --out no/such/m", "Cannot write"),
        ("train houses.csv --target price --resume", "needs the --out"),
        ("train houses.csv --target price --hidden 99999,99999", "the limit is"),
        ("predict houses.csv houses.csv", "not a Lamella file"),
        ("predict m houses.csv --out houses.csv", "would overwrite"),
        ("export nothing m.onnx", "No such file"),
    ],
)
def test_errors(cli, command, message):
    assert message in cli(command, code=2).err
    assert Path("houses.csv").read_text(encoding="utf-8") == as_csv()


# The command, saving a checkpoint after every epoch.
EAGER = "import lamella.training.checkpoint as c; c.Checkpoint.due = True; import lamella.__main__"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_resuming_ends_as_an_unbroken_run(cli, stop):
    command = "train houses.csv --target sold --hidden 16 --members 3 --epochs 150 --threads 1 --out"
    with subprocess.Popen([sys.executable, "-c", EAGER, *command.split(), "broken"], stderr=subprocess.PIPE) as process:
        while process.poll() is None and not list(Path().glob("broken.checkpoint/*/member-2")):
            time.sleep(0.002)
        process.send_signal(getattr(signal, stop))
        assert b"Traceback" not in process.communicate()[1]
    assert not Path("broken").exists()
    assert "other options" in cli(f"{command} broken --resume --lr 0.5", code=2).err
    assert "other data" in cli(f"{command} broken --resume --target town", code=2).err
    assert "Resuming" in cli(f"{command} broken --resume --threads 2").err
    cli(f"{command} whole")
    broken, whole = (lamella.load(name) for name in ("broken", "whole"))
    assert broken.loss_curve_ == whole.loss_curve_
    assert cli("predict broken houses.csv").out == cli("predict whole houses.csv").out
    assert not Path("broken.checkpoint").exists()


def test_na_among_codes_is_a_class(cli):
    Path("a.csv").write_text(as_csv(changed("sold", lambda v, i: ["NA", "EU", "AS"][i % 3])), encoding="utf-8")
    assert cli(f"train a.csv --target sold --json {QUICK}").json["rows"] == 90


def test_what_a_new_file_leaves_in_doubt_is_an_error(cli):
    Path("a.csv").write_text(as_csv(changed("area", lambda v, _: f"{v}%")), encoding="utf-8")
    cli(f"train a.csv --target price --out m {QUICK}")
    pd.DataFrame(changed("area", lambda v, _: 0.25), columns=HEADER).to_excel("b.xlsx", index=False)
    assert "looks like a fraction" in cli("predict m b.xlsx", code=2).err
    Path("b.csv").write_text(as_csv(changed("area", lambda v, _: "1,250")[:1], delimiter=";"), encoding="utf-8")
    assert "--decimal" in cli("predict m b.csv", code=2).err


# The command, which at last prints the bytes that it took of what `ulimit -d` counts.
MEASURED = """
import atexit, psutil
atexit.register(lambda: print(psutil.Process().memory_info().data))
import lamella.__main__
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux counts memory so.")
def test_a_small_file_does_not_use_up_a_limit_on_memory(monkeypatch):
    monkeypatch.delenv("ARROW_DEFAULT_MEMORY_POOL", raising=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Each thread reserves a buffer.
    command = f"train houses.csv --target sold {QUICK} --threads 1 --out m"
    output = subprocess.check_output([sys.executable, "-c", MEASURED, *command.split()])
    assert int(output.split()[-1]) < 2**30
