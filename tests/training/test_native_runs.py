"""Threads, processes, memory and signals."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from lamella import losses, nn, optim
from lamella.engines import EngineUnavailableError
from lamella.engines.native import compile as compiler
from lamella.engines.native import target
from lamella.resources import thread_limit
from tests.training.common import X, Y, network, same, train

WIDE_X, WIDE_Y = np.tile(X, (8, 1)), np.tile(Y, 8)


def train_wide(threads, seed=0):
    net = nn.Sequential(nn.Linear(6, 200), nn.LayerNorm(200), nn.GELU(), nn.Linear(200, 6), *network(300))
    optimizer = optim.Muon(0.01, clip_norm=1)
    return train(net, WIDE_X, WIDE_Y, optimizer=optimizer, batch_size=1000, engine="native", threads=threads, seed=seed)


def python(code):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("threads", [2, 8, 64])
def test_identical_weights_on_any_number_of_threads(threads, eager_threads):
    shared, history = train_wide(threads)
    assert history.threads == threads
    assert same(shared, train_wide(1)[0])


def test_threads_follow_the_work():
    assert train(engine="native", threads=8)[1].threads == 1
    assert train_wide(2)[1].threads == 2


def test_fits_side_by_side_keep_apart():
    with ThreadPoolExecutor(4) as pool:
        nets = [net for net, _ in pool.map(lambda seed: train_wide(2, seed), range(4))]
    assert all(same(net, train_wide(2, seed)[0]) for seed, net in enumerate(nets))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fit_after_a_fork():
    code = """
        import os, warnings
        from tests.training.test_native_runs import same, train_wide
        before = train_wide(2)[0]
        if os.fork() == 0:
            os._exit(7 if same(train_wide(2)[0], before) and same(train_wide(3)[0], before) else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(code) == "7"


def test_joblib_workers_share_the_cores():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(thread_limit)(None) for _ in range(2)) == [1, 1]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_affinity_limits_the_threads():
    code = """
        import os
        from lamella.resources import thread_limit
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        print(thread_limit(None))
    """
    assert python(code) == "1"


def test_one_compilation_serves_every_rate_seed_and_row_count():
    train(engine="native")
    compiled = compiler._compiled.cache_info().misses
    for rows in (5, 150):
        optimizer, schedule = optim.Adam(0.1 / rows, weight_decay=0.3), optim.schedules.WarmupCosine()
        train(x=X[:rows], y=Y[:rows], optimizer=optimizer, schedule=schedule, seed=rows, engine="native")
    assert compiler._compiled.cache_info().misses == compiled


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_mapped_arrays_are_not_copied(dtype, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((100_000, 28, 28), dtype))
    x, y = np.load(tmp_path / "x.npy", mmap_mode="r"), np.zeros(100_000, int)
    net = nn.Sequential(nn.Flatten(), nn.Rescale(1 / 255), nn.Linear(784, 2))
    train(net, x[:9], y[:9], engine="native")
    tracemalloc.start()
    train(net, x, y, engine="native", epochs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size / 5


def test_subnormals_are_flushed_and_the_mode_is_restored():
    net, tiny = nn.Rescale(1e-10), np.full((2, 1), 1e-30, "f")
    assert not net.compile()(tiny).any()
    assert (tiny * np.float32(1e-10) > 0).all()


def test_ctrl_c_ends_a_long_epoch():
    """The epoch would take minutes, so the test ends only if the signal gets through."""
    net = nn.Sequential(nn.Linear(1, 2048), nn.Linear(2048, 2048), nn.Linear(2048, 1))
    before, x = net.state_dict(), np.zeros((5_000_000, 1), np.uint8)
    threading.Timer(1.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        train(net, x, x, loss=losses.MSE(), optimizer=optim.SGD(1e-6), engine="native")
    assert all((net.state_dict()[name] == value).all() for name, value in before.items())


def test_auto_falls_back_to_numpy_and_says_so(monkeypatch):
    monkeypatch.setattr("llvmlite.binding.get_process_triple", lambda: "riscv64-unknown-linux-gnu")
    monkeypatch.setattr(target, "supported_targets", target.supported_targets.__wrapped__)
    with pytest.warns(RuntimeWarning, match="NumPy engine.*riscv64"):
        assert train(epochs=200)[1].engine == "numpy"
    with pytest.raises(EngineUnavailableError, match="riscv64"):
        train(engine="native")


def test_importing_loads_nothing_heavy():
    code = """
        import sys, lamella
        from lamella import fit, losses, nn, optim
        nn.Linear(1, 1)([[1]])
        print({"sklearn", "scipy", "llvmlite", "matplotlib", "torch", "rich", "joblib"} & set(sys.modules))
    """
    assert python(code) == "set()"


def test_a_progress_bar_only_when_wanted(capsys):
    train()
    assert capsys.readouterr() == ("", "")
    train(progress=True)
    assert "100%" in capsys.readouterr().err


def test_statistics_are_the_same_from_a_spare_thread():
    seen = []
    aside = train(engine="native", threads=2, epochs=6)[1]
    at_once = train(engine="native", threads=1, epochs=6, callbacks=[lambda run: seen.append(run.history[-1].copy())])
    assert aside.start == at_once[1].start != {}
    assert aside["layers"] == [record["layers"] for record in seen]
    assert all(record["layers"]["0"]["gradient"] > 0 for record in aside)


def test_blas_is_limited_on_any_thread_and_left_as_it_was():
    code = """
        import threadpoolctl
        from lamella.resources import serial_blas
        from tests.training.common import train

        def counts():
            return {library["num_threads"] for library in threadpoolctl.threadpool_info()}

        before = counts()
        train(engine="native", threads=2, epochs=20)
        with serial_blas():
            assert counts() == {1}
        assert counts() == before
        with threadpoolctl.threadpool_limits(1):
            print(counts())
    """
    assert python(code) == "{1}"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_its_blas_threads_back():
    code = """
        import os, numpy, threadpoolctl
        from lamella.resources import serial_blas

        before = threadpoolctl.threadpool_info()
        with serial_blas():
            if os.fork() == 0:
                os._exit(7 if threadpoolctl.threadpool_info() == before else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(code) == "7"
