"""The shared suite on the torch engine, and what capturing a CUDA graph depends on."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import lamella
from lamella import losses, optim
from lamella.engines import EngineUnavailableError
from lamella.engines.torch import session as torch_session
from lamella.engines.torch.session import TorchSession
from lamella.engines.torch.step import Step
from tests.engines import test_compositions as compositions
from tests.engines.harness import assert_engines_agree
from tests.engines.test_operations import CASES, as_step, random_inputs
from tests.estimators.common import FRAME, LABEL, classifier
from tests.optim.test_against_pytorch import X, Y, network
from tests.training.common import same, train

needs_cuda = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return request.param


@pytest.mark.parametrize("name", CASES)
def test_operation(name, device):
    for seed in range(3):
        assert_engines_agree(
            as_step(CASES[name]), *random_inputs(np.random.default_rng(seed)), engine="torch", device=device
        )


@pytest.mark.parametrize("seed", range(20))
def test_random_program(seed, device):
    step, inputs = compositions.random_step(seed), compositions.random_inputs(seed)
    assert_engines_agree(step, *inputs, tolerance=1e-4, engine="torch", device=device)


def fit_every_layer(**placement):
    net, optimizer, schedule = network(), optim.Muon(0.003, clip_norm=1), optim.schedules.WarmupCosine()
    options = {"epochs": 2, "batch_size": 100, "average": 0.9, "schedule": schedule, "validation": (X, Y), "seed": 0}
    lamella.fit(net, X, Y, loss=losses.CrossEntropy(), optimizer=optimizer, **options | placement)
    return net


def test_every_layer_trains_as_on_numpy(device):
    np.testing.assert_allclose(
        fit_every_layer(engine="torch", device=device)(X), fit_every_layer(engine="numpy")(X), atol=1e-4
    )


def test_data_that_does_not_fit_goes_over_in_blocks(device, monkeypatch):
    whole = train(engine="torch", device=device)[0]
    monkeypatch.setattr(TorchSession, "_room", lambda self: 0)
    monkeypatch.setattr(torch_session, "_BLOCK_BYTES", 2000)
    assert same(train(engine="torch", device=device)[0], whole)


@pytest.mark.slow
def test_a_step_is_the_same_kernels_on_the_same_memory_with_no_read_back(monkeypatch):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.calls.append((str(function), [tuple(a.shape) if torch.is_tensor(a) else None for a in args]))
            return function(*args, **(kwargs or {}))

    seen, call = {}, Step.__call__

    def recorded(step, rows):
        with Recorder() as recorder:
            recorder.calls = []
            call(step, rows)
        addresses = [tensor.data_ptr() for tensor in (step.cursor, *step.state.values(), *step.buffers.values())]
        seen.setdefault((step, rows), []).append((recorder.calls, addresses))

    monkeypatch.setattr(Step, "__call__", recorded)
    fit_every_layer(engine="torch")
    assert sorted(map(len, seen.values())) == [2, 2, 8]  # validation, the short batch, the full batches
    for first, *later in seen.values():
        assert all(other == first for other in later)
        host = ("_local_scalar_dense", "nonzero", "lift_fresh", "masked_select", "unique", "rand")
        assert not [name for name, _ in first[0] if any(part in name for part in host)]


@pytest.mark.slow
def test_a_step_recorded_once_can_be_replayed(monkeypatch):
    """Recording freezes every Python number, as capture does. So rate, step and masks must be tensors."""
    expected, graphs, call = fit_every_layer(engine="torch"), {}, Step.__call__

    def replayed(step, rows):
        tensors = step.state, step.buffers, step.cursor
        if (step, rows) not in graphs:

            def on(*given):
                twin = copy.copy(step)
                twin.state, twin.buffers, twin.cursor = given
                call(twin, rows)

            graphs[step, rows] = make_fx(on)(*copy.deepcopy(tensors))
        graphs[step, rows](*tensors)

    monkeypatch.setattr(Step, "__call__", replayed)
    assert same(fit_every_layer(engine="torch"), expected)


def test_an_absent_device_or_a_wrong_engine_is_named():
    with pytest.raises(EngineUnavailableError, match="no device 'cuda:99'"):
        train(device="cuda:99")
    with pytest.raises(ValueError, match="needs the torch engine"):
        train(device="cuda", engine="native")


def test_a_full_card_is_a_memory_error(monkeypatch):
    def full(step, rows):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Step, "__call__", full)
    with pytest.raises(MemoryError, match="smaller batch_size"):
        train(engine="torch")


def test_the_model_predicts_without_pytorch(device, tmp_path):
    model = classifier(engine="torch", device=device, max_iter=2).fit(FRAME[["size"]], LABEL)
    model.save(tmp_path / "m")
    code = f"""
import sys, lamella
model = lamella.load({str(tmp_path / "m")!r})
print(model.history_.engine, model.predict_proba([[0.5]])[0, 1], "torch" in sys.modules)"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["torch", str(model.predict_proba([[0.5]])[0, 1]), "False"]
