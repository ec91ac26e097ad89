import json
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lamella
from lamella.cli import main
from lamella.engines.native import compile as compiler
from lamella.engines.native.plan import schedule
from lamella.engines.native.target import TARGETS, supported_targets
from lamella.training import Run

# The tests keep their compiled code apart from the user's. Their processes share it, which saves time.
os.environ.setdefault("LAMELLA_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled"))
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # PyTorch's idle threads would spin on another test's core.
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell turns Ctrl-C off in its background jobs


def pytest_addoption(parser):
    parser.addoption("--all-pairs", action="store_true", help="Run each law on every pair of a kind and a head.")
    parser.addoption("--slow", action="store_true", help="Also run the tests that are marked as slow.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("slow"):
        pytest.skip("it takes --slow")


@pytest.fixture(autouse=True)
def seeded(request, monkeypatch):
    """A test does the same in every run and in any order: its module's `RNG` and Lamella's seeds start afresh."""
    lamella.manual_seed(0)
    for name in {"RNG", "rng"} & vars(request.module).keys():
        monkeypatch.setattr(request.module, name, np.random.default_rng(1))


@pytest.fixture(params=["numpy", "native", "torch"])
def engine(request):
    return request.param


@pytest.fixture(params=list(TARGETS))
def target(request, monkeypatch):
    """Force each instruction set that this CPU runs."""
    if TARGETS[request.param] not in supported_targets():
        pytest.skip(f"this CPU lacks {request.param}")
    monkeypatch.setenv("LAMELLA_TARGET", request.param)
    return TARGETS[request.param]


@pytest.fixture
def eager_threads(monkeypatch):
    """Share even tiny steps among all the threads allowed, in the smallest tasks."""
    monkeypatch.setenv("LAMELLA_CACHE", "off")
    monkeypatch.setattr(schedule, "WORK_PER_THREAD", 1e-3)
    monkeypatch.setattr(schedule, "_duration", lambda phases, threads: 0)
    monkeypatch.setattr(schedule, "SMALLEST_TASK", 1)
    compiler._compiled.cache_clear()
    yield
    compiler._compiled.cache_clear()


@pytest.fixture
def histories(monkeypatch):
    """Those of all the runs that the test starts, in their order."""
    started, train = [], Run.train
    monkeypatch.setattr(Run, "train", lambda run: started.append(run.history) or train(run))
    return started


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command in a scratch folder. Gives its exit code, output and notes."""
    monkeypatch.chdir(tmp_path)

    def run(command, code=0):
        monkeypatch.setattr(sys, "argv", ["lamella", *(command.split() if isinstance(command, str) else command)])
        with pytest.raises(SystemExit) as exited:
            main()
        out, err = capsys.readouterr()
        assert exited.value.code == code, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in command and not code else None)

    return run
