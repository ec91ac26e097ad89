"""What changes between steps counts, and a loop can be stored and resumed."""

import copy
import functools
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import lamella
from lamella import losses, nn, ops, optim

RNG = np.random.default_rng(0)
X = RNG.standard_normal((16, 3)).astype("f")
Y = RNG.standard_normal((16, 1)).astype("f")
WEIGHT = 1.0


def network(seed=0):
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)).initialize(seed=seed)


def regressing(net, optimizer):
    return lamella.TrainStep(net, loss=losses.MSE(), optimizer=optimizer)


def measuring(objective):
    return lamella.TrainStep(network(), objective=objective, optimizer=optim.SGD(0.0))


def after(steps, step):
    for _ in range(steps):
        step(X, Y)
    return step.net(X)


class Fourier(nn.Layer):
    def __init__(self):
        self.frequencies = RNG.standard_normal((3, 4)).astype("f")
        self.scale = RNG.random()
        self.heads = [[nn.Linear(4, 1)]]

    def forward(self, x):
        return self.scale * self.heads[0][0](ops.sin(x @ self.frequencies))


def test_plain_arrays_and_numbers_are_saved(tmp_path):
    net = nn.Sequential(Fourier())
    lamella.save(net, tmp_path / "f")
    np.testing.assert_array_equal(lamella.load(tmp_path / "f", layers=[Fourier])(X), net(X))


def test_a_write_to_a_plain_array_counts():
    net = Fourier()
    step = regressing(net, optim.SGD(0.0))
    step(X, Y)
    net.frequencies[:] = 0
    assert step(X, Y) == pytest.approx(np.mean((net.scale * net.heads[0][0].bias - Y) ** 2))


def test_an_array_in_a_list_may_be_replaced():
    class Masked(nn.Layer):
        def forward(self, x):
            return x * self.masks[0]

    net = nn.Sequential(Masked(), nn.Linear(3, 1, bias=False))
    net[0].masks = [np.ones(3)]
    step = regressing(net, optim.SGD(0.0))
    step(X, Y)
    net[0].masks[0] = np.zeros(3)
    assert step(X, Y) == pytest.approx(np.mean(Y**2))


def test_one_optimizer_keeps_a_state_for_each_network():
    shared = optim.Adam(0.01)
    steps = [regressing(network(seed), shared) for seed in (0, 1)]
    for step in steps * 20:
        step(X, Y)
    np.testing.assert_array_equal(steps[0].net(X), after(20, regressing(network(), optim.Adam(0.01))))


def test_a_step_that_an_earlier_release_pickled_goes_on_as_it_did():
    step = pickle.loads((Path(__file__).parent / "step-0.2.2.pickle").read_bytes())
    x = np.random.default_rng(0).standard_normal((16, 3)).astype("f")
    assert [step(x, x[:, :1] * x[:, 1:2]) for _ in range(3)] == pytest.approx(
        [0.6095359325408936, 0.5229666233062744, 0.48722702264785767]
    )


def test_steps_of_several_kinds_share_one_state():
    def trained(engine):
        net, optimizer, loss = network(), optim.Adam(0.05), losses.MSE()
        steps = [lamella.TrainStep(net, loss=loss, optimizer=optimizer, engine=engine) for _ in range(2)]
        for step in [steps[0], steps[0], steps[1], steps[0]] * 2:
            step(X, Y)
            with pytest.raises(lamella.DivergenceError):
                step(X, 1e30 * Y)
            step(X, Y)
            optimizer.step(net, step.gradients(X, -Y))
        return net(X)

    np.testing.assert_allclose(trained("native"), trained("numpy"), atol=1e-4)


@pytest.mark.parametrize("how", ["pickle", "deepcopy", "apart"])
def test_a_stored_loop_goes_on_as_if_unbroken(how, tmp_path):
    step = regressing(network(), optim.Adam(0.01))
    after(5, step)
    stored = copy.deepcopy(step) if how == "deepcopy" else pickle.loads(pickle.dumps(step))
    if how == "apart":
        lamella.save(step.net, tmp_path / "n")
        stored = regressing(lamella.load(tmp_path / "n"), pickle.loads(pickle.dumps(step.optimizer)))
    np.testing.assert_array_equal(after(5, stored), after(5, step))


@pytest.mark.parametrize("how", ["step", "fit", "tape"])
def test_a_thawed_layer_counts_its_own_steps_as_in_pytorch(how):
    net, optimizer = network(), optim.Adam(0.003)
    module = lamella.to_torch(net)
    peer = torch.optim.Adam(module.parameters(), 0.003)
    step = regressing(net, optimizer)
    for is_frozen, count in [(True, 60), (False, 5), (True, 20), (False, 5)]:
        net[0].freeze(is_frozen)
        module[0].requires_grad_(not is_frozen)
        for _ in range(count):
            peer.zero_grad()
            torch.nn.functional.mse_loss(module(torch.tensor(X)), torch.tensor(Y)).backward()
            peer.step()
            if how == "tape":
                output, tape = net.record(X)
                optimizer.step(net, tape.backward(losses.MSE().gradient(output, Y)))
        if how == "fit":
            lamella.fit(net, X, Y, loss=losses.MSE(), optimizer=optimizer, epochs=count, batch_size=16)
        after(count * (how == "step"), step)
    np.testing.assert_allclose(net[0].weight, module[0].weight.detach(), atol=1e-5)


def test_a_groups_rate_and_a_losss_setting_may_change():
    net, loss = network(), losses.Huber(1.0)
    optimizer = optim.SGD(0.0, groups=[optim.Group(net[0], lr=0.1)])
    step = lamella.TrainStep(net, loss=loss, optimizer=optimizer)
    before = after(1, step)
    optimizer.groups[0].lr = 0
    np.testing.assert_array_equal(after(1, step), before)
    loss.delta = 0.001
    assert step(X, Y) == pytest.approx(np.mean(0.001 * (np.abs(before - Y) - 0.0005)), rel=1e-4)


def test_what_an_objective_reads_may_change(monkeypatch):
    closed, options, items, array, target = 1.0, SimpleNamespace(k=1.0, unread=0), {"k": 1.0}, np.ones(1), network(1)

    def objective(net, batch):
        return WEIGHT * closed * options.k * items["k"] * ops.mean(array * (net(batch["x"]) - target(batch["x"])) ** 2)

    value = functools.partial(measuring(objective), {"x": X})
    first = value()
    closed = 2.0
    assert value() == pytest.approx(2 * first)
    options.k = items["k"] = 2.0
    assert value() == pytest.approx(8 * first)
    array[0] = 2
    assert value() == pytest.approx(16 * first)
    monkeypatch.setitem(globals(), "WEIGHT", 2.0)
    assert value() == pytest.approx(32 * first)
    for options.unread in range(9):
        value()
    target = network()
    assert value() == 0


def test_a_batch_may_hold_a_plain_number():
    step = measuring(lambda net, batch: batch["beta"] * ops.mean(net(batch["x"]) ** 2))
    for beta in (2, -0.5):
        assert step({"x": X[:5], "beta": beta}) == pytest.approx(beta * np.mean(network()(X[:5]) ** 2), rel=1e-5)


def test_fit_refuses_a_checkpoint_of_another_objective(tmp_path):
    def fit(level, **options):
        def objective(net, batch):
            return ops.mean((net(batch["x"]) - level.value) ** 2)

        lamella.fit(network(), {"x": X}, objective=objective, optimizer=optim.Adam(), epochs=3, **options)

    level = SimpleNamespace(value=1.0)
    fit(level, checkpoint=tmp_path / "c")
    with pytest.raises(ValueError, match="other options"):
        fit(SimpleNamespace(value=100.0), checkpoint=tmp_path / "c")


def test_normal_numbers_and_other_axes():
    class Noise(nn.Layer):
        def forward(self, x, ctx):
            return x + ctx.normal(x.shape)

    noise = Noise().record(np.zeros((4000, 10)))[0]
    assert [noise.mean(), noise.std(), np.mean(noise > 1.645)] == pytest.approx([0, 1, 0.05], abs=0.012)
    for name in ("softmax", "log_softmax", "logsumexp"):
        np.testing.assert_allclose(getattr(ops, name)(X, 0), getattr(torch, name)(torch.tensor(X), 0), atol=1e-6)


def test_from_torch_refuses_what_it_would_get_wrong():
    class InPlace(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(3, 3)

        def forward(self, x):
            return x + self.linear(torch.nn.functional.relu(x, inplace=True))

    hooked = torch.nn.Sequential(torch.nn.Linear(3, 3))
    hooked[0].register_forward_hook(lambda *arguments: 2 * arguments[-1])
    for module, words in [(InPlace(), "inplace=False"), (hooked, "hook")]:
        with pytest.raises(TypeError, match=words):
            lamella.from_torch(module)
