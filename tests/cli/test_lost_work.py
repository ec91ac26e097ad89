"""No command replaces, deletes or leaves behind what it should not."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import lamella
from lamella.training.checkpoint import Checkpoint
from tests.readers.sample import as_csv

TRAIN = "train houses.csv --target sold --hidden 8 --members 3 --epochs 3 --threads 1"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def houses(cli):
    for name in ("houses.csv", "other.csv", "notes", "mine.c"):
        Path(name).write_text(as_csv(), encoding="utf-8")


def test_only_a_file_of_the_same_kind_is_replaced(cli):
    commands = [f"{TRAIN} --out a.lamella --report page", f"{TRAIN} --out b", "export b graph.onnx", "export b graph.c"]
    for command in 2 * [*commands, "predict b houses.csv --keep id --out p.csv"]:
        cli(command)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command in (
        f"{TRAIN} --out other.csv",
        f"{TRAIN} --out notes",
        f"{TRAIN} --out graph.h",
        f"{TRAIN} --report b",
        "export b mine.c",
        "predict b houses.csv --out other.csv",
        "predict b houses.csv --out a.lamella",
    ):
        assert "remove that file first" in cli(command, code=2).err
    model = lamella.load("b")
    for write, name in ((model.save, "other.csv"), (model.export, "mine.c"), (model.report, "b")):
        with pytest.raises(FileExistsError):
            write(name)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.fixture
def interrupted(cli, monkeypatch):
    """The members' checkpoints, after Ctrl-C came while the third was being saved."""
    save = Checkpoint.save

    def save_and_stop(self, state, finished):
        save(self, state, finished)
        if self.path.name == "member-3":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_stop)
        cli(f"{TRAIN} --out m", code=130)
    return sorted(Path().glob("m.checkpoint/*/member-*"))


def test_a_damaged_checkpoint_costs_only_its_own_member(cli, interrupted, monkeypatch):
    interrupted[1].write_bytes(interrupted[1].read_bytes()[:500])
    trained = []
    monkeypatch.setattr(Checkpoint, "due", property(lambda self: trained.append(self.path.name)))
    assert "member-2 is damaged" in cli(f"{TRAIN} --out m --resume").err
    assert set(trained) == {"member-2"}
    cli(f"{TRAIN} --out whole")
    assert cli("predict m houses.csv").out == cli("predict whole houses.csv").out


def test_a_run_without_resume_deletes_no_checkpoint(cli, interrupted):
    before = [path.read_bytes() for path in interrupted]
    assert "--resume would go on" in cli(f"{TRAIN} --out m").err
    assert [path.read_bytes() for path in interrupted] == before
    assert len(before) == 3


# It holds a scratch copy of the table and an unfinished output, and waits.
BUSY = """
import time
from pathlib import Path
import lamella.readers.text_file
from lamella.formats import atomic, kinds

def wait(*arguments):
    with atomic.writing("m.lamella", kinds.MODEL):
        Path("ready").touch()
        time.sleep(60)

lamella.readers.text_file.TextFile.read = wait
lamella.read_table("houses.csv")
"""


@posix_only
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGKILL"])
def test_scratch_files_do_not_outlive_their_process(cli, stop, monkeypatch):
    (scratch := Path("scratch").absolute()).mkdir()
    with subprocess.Popen([sys.executable, "-c", BUSY], env=os.environ | {"TMPDIR": str(scratch)}) as process:
        while process.poll() is None and not Path("ready").exists():
            time.sleep(0.01)
        assert len([*scratch.iterdir(), *Path().glob(".*.part")]) == 2
        process.send_signal(getattr(signal, stop))
    assert process.returncode == -getattr(signal, stop)
    if stop == "SIGKILL":
        monkeypatch.setattr("tempfile.tempdir", str(scratch))
        cli(f"{TRAIN} --out m.lamella --resume")
    assert [*scratch.iterdir(), *Path().glob(".*.part")] == []
