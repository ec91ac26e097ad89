"""What differs from one platform to another, checked without that platform."""

import gc
import subprocess
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch

import lamella
from lamella import losses, nn, optim, resources
from lamella.engines import EngineUnavailableError
from lamella.engines.native import cache
from lamella.engines.native.codegen.runtime import Runner
from lamella.engines.native.target import TARGETS
from lamella.engines.torch import session
from lamella.engines.torch.ranks import Ranks


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/memory.max": "1000", "job/step/memory.max": "max"}),
        ("5:cpu:/\n4:memory:/job/step\n0::/", {"memory/job/memory.limit_in_bytes": "1000"}),
    ],
)
def test_a_parent_control_groups_limit_counts(tmp_path, groups, files):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert resources._control_group_limits(tmp_path) == [1000]


def test_arm_waits_with_isb():
    assert "llvm.aarch64.isb" in Runner(TARGETS["neon"]).code.text()


def test_every_onnx_node_has_its_own_name(tmp_path):
    lamella.export(nn.Sequential(nn.Linear(2, 2), nn.ReLU()), tmp_path / "a.onnx", (2,))
    names = [node.name for node in onnx.load(tmp_path / "a.onnx").graph.node]
    assert len(set(names) - {""}) == len(names) > 2


def test_sessions_are_freed_when_a_fit_ends_with_no_collection(monkeypatch):
    sessions, close = [], session.TorchSession.close
    monkeypatch.setattr(session.TorchSession, "close", lambda self: (sessions.append(weakref.ref(self)), close(self)))
    X = np.ones((4, 2), "f")
    with session._no_collection():
        lamella.fit(nn.Linear(2, 2), X, X, loss=losses.MSE(), optimizer=optim.SGD(), validation=(X, X), engine="torch")
        assert [reference() for reference in sessions] == [None, None]
    assert gc.isenabled()


@pytest.mark.skipif(torch.cuda.is_available(), reason="There is a card.")
def test_processes_with_no_card_say_so():
    with pytest.raises(EngineUnavailableError, match="0 CUDA cards"):
        Ranks("cuda")


@pytest.mark.parametrize(
    ("cause", "raised"), [("Connection closed by peer", ConnectionError), ("Invalid scalar type", RuntimeError)]
)
def test_only_a_lost_connection_is_called_one(cause, raised):
    ranks = object.__new__(Ranks)
    ranks.rank = 0
    with pytest.raises(raised), ranks._talking():
        raise RuntimeError(cause)


def test_unsigned_data_is_counted_at_its_size_on_the_device():
    array = np.array([65535], np.uint16)
    assert session._tensor(array).element_size() == session._stored_type(array).itemsize == 4
    assert session._tensor(array).item() == 65535


def test_macos_may_use_all_the_memory_that_is_not_wired(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=9000, wired=1000, available=50))
    assert resources.free_memory() == 8000


@pytest.mark.parametrize(("home", "found"), [(".", b"code"), ("elsewhere", None)])
def test_windows_trusts_only_a_cache_in_the_users_own_folder(home, found, tmp_path, monkeypatch):
    monkeypatch.setenv("LAMELLA_CACHE", str(tmp_path / "cache"))
    cache.store({"key": b"code"})
    monkeypatch.setattr(cache, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(cache.Path, "home", lambda: tmp_path / home)
    assert cache.load("key") == found


def test_a_locked_cache_costs_only_a_compile(tmp_path, monkeypatch):
    def locked(*arguments):
        raise PermissionError

    monkeypatch.setenv("LAMELLA_CACHE", str(tmp_path))
    monkeypatch.setattr(cache.Path, "replace", locked)
    cache.store({"key": b"code"})
    assert (cache.load("key"), list(tmp_path.iterdir())) == (None, [])


def test_the_table_recipe_stays_on_the_cpu_beside_a_card(monkeypatch):
    monkeypatch.setattr("lamella.engines.choice._has_cuda", lambda: True)
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = lamella.MLPRegressor(device="auto", max_iter=1, n_members=2).fit(X, X[:, 0])
    assert model.history_.engine != "torch"


def test_with_no_llvmlite_numpy_serves():
    code = """
import sys; sys.modules["llvmlite"] = None
import lamella, numpy as np
X = np.random.default_rng(0).normal(size=(3000, 3))
model = lamella.MLPRegressor(n_members=2, max_iter=8, random_state=0).fit(X, X[:, 0])
assert model.history_.engine == "numpy" and model.score(X, X[:, 0]) > 0.9 and len(model.predict(X[:1])) == 1
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True)
