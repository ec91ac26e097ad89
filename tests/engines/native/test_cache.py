"""Compiled code on disk: a sound entry spares a compile, and any other costs one and nothing else."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest

from lamella import nn
from lamella.engines.native import cache
from lamella.engines.native import compile as compiler

X = np.random.default_rng(0).standard_normal((5, 3), "f")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LAMELLA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """A function that predicts as a new process would, and says whether it had to compile."""
    built, build = [], compiler.build
    monkeypatch.setattr(compiler, "build", lambda plan: built.append(plan) or build(plan))

    def predict(width=4):
        compiler._compiled.cache_clear()
        built.clear()
        net = nn.Sequential(nn.TableInput(2, [], [3]), nn.Linear(5, width))  # It has fixed arrays as well as weights.
        np.testing.assert_allclose(net.compile()(X), net(X), atol=1e-5)
        return bool(built)

    return predict


def programs_in(folder):
    """The other entries are single kernels."""
    return {path for path in folder.iterdir() if b'"facts"' in path.read_bytes()}


def test_another_table_compiles_only_the_kernels_that_differ(monkeypatch):
    counts, object_files = [], compiler.object_files
    monkeypatch.setattr(
        compiler, "object_files", lambda units, target: counts.append(len(units)) or object_files(units, target)
    )
    compiler._compiled.cache_clear()
    for columns in (3, 2):
        net = nn.Sequential(nn.Linear(columns, 40), nn.Tanh(), nn.Linear(40, 50), nn.ReLU(), nn.Linear(50, 2))
        np.testing.assert_allclose(net.compile()(X[:, :columns]), net(X[:, :columns]), atol=1e-5)
    assert 0 < counts[1] <= counts[0] - 4  # The two later products, the export and the shuffle are the same.


def test_hidden_layers_of_other_widths_share_their_kernels(monkeypatch):
    counts, object_files = [], compiler.object_files
    monkeypatch.setattr(
        compiler, "object_files", lambda units, target: counts.append(len(units)) or object_files(units, target)
    )
    compiler._compiled.cache_clear()
    for first, second in ((200, 400), (392, 208)):  # They leave the same remainders in any target's panels.
        net = nn.Sequential(nn.Linear(3, first), nn.Tanh(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, 2))
        np.testing.assert_allclose(net.compile()(X), net(X), atol=1e-5)
    assert counts[1] == 0  # All three products have other sizes.


def test_a_damaged_kernel_is_compiled_again(compiles, folder):
    compiles()
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:-300] + bytes(300))
    assert [compiles(), compiles()] == [True, False]


def test_a_second_process_does_not_compile(compiles):
    assert [compiles(), compiles(), compiles(width=5), compiles()] == [True, False, True, False]


@pytest.mark.parametrize(
    "harm",
    [
        lambda path, other: path.write_bytes(path.read_bytes()[:-9]),
        lambda path, other: path.write_bytes(path.read_bytes()[:900] + b"x" + path.read_bytes()[901:]),
        lambda path, other: path.write_bytes(b""),
        lambda path, other: other.replace(path),
        pytest.param(
            lambda path, other: path.chmod(0o666), marks=pytest.mark.skipif(sys.platform == "win32", reason="POSIX")
        ),
    ],
    ids=["cut short", "changed", "empty", "another program's", "writable by others"],
)
def test_a_doubtful_entry_is_compiled_again(compiles, folder, harm):
    compiles()
    (path,) = programs_in(folder)
    compiles(width=5)
    (other,) = programs_in(folder) - {path}
    harm(path, other)
    assert [compiles(), compiles()] == [True, False]


def test_another_compilers_entry_is_not_used(compiles, monkeypatch):
    compiles()
    monkeypatch.setattr(cache, "_compiler_digest", lambda: b"a later release")
    assert compiles()


def test_it_can_be_off_or_unwritable(compiles, folder, monkeypatch):
    folder.write_text("A file stands where the folder should.")
    assert [compiles(), compiles()] == [True, True]
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("LAMELLA_CACHE", "off")
    assert [compiles(), compiles()] == [True, True]
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 2700), ("MOST_ENTRIES", 2)])
def test_the_entries_used_longest_ago_make_room(folder, monkeypatch, limit, value):
    monkeypatch.setattr(cache, limit, value)
    folder.mkdir()
    (folder / "notes.txt").write_text("It is not the cache's.")
    found = []
    for key in "abacab":
        for entry in folder.iterdir():  # A file system's clock may be too coarse to tell these uses apart.
            os.utime(entry, (entry.stat().st_mtime - 10,) * 2)
        found.append(cache.load(key) is not None)
        if not found[-1]:
            cache.store({key: bytes(1000)})
    assert found == [False, False, True, False, True, False]
    assert len(list(folder.iterdir())) == 3


def test_a_folder_that_is_seldom_listed_stays_near_its_limit(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 64)
    sizes = []
    for number in range(100):
        cache.store({str(number): b"code"})
        sizes.append(len(list(folder.iterdir())))
    assert 64 <= sizes[-1] <= max(sizes) <= 64 + 4


@pytest.mark.parametrize("collects", [True, False])
def test_a_compile_leaves_the_garbage_collector_as_it_was(compiles, collects):
    (gc.enable if collects else gc.disable)()
    try:
        assert compiles()
        assert gc.isenabled() == collects
    finally:
        gc.enable()


def test_processes_share_it_at_the_same_time(folder):
    program = "from lamella import nn; print(nn.Linear(3, 1, init='constant:2').compile()([[1., 2, 3]] * 2).sum())"
    processes = [subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) for _ in range(3)]
    assert [float(process.communicate()[0]) for process in processes] == [24] * 3
    assert len(programs_in(folder)) == 1
    assert {path.suffix for path in folder.iterdir()} == {".lamella-code"}
