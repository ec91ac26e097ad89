"""Randomness is fresh unless a seed is given, and repeats if one is."""

import numpy as np
import pytest

import lamella
from lamella import losses, nn, ops, optim
from tests.training.common import network, same, train


class Noise(nn.Layer):
    def forward(self, x, ctx):
        return x + ctx.normal(x.shape)


@pytest.fixture(autouse=True)
def unseeded():
    lamella.manual_seed(None)


@pytest.mark.parametrize("how", ["call", "compiled", "after a step"])
def test_noise_outside_training_is_new_for_each_call_and_row(how):
    net = nn.Sequential(nn.Linear(2, 2, init="constant:0"), Noise())
    if how == "after a step":
        lamella.TrainStep(net, loss=losses.MSE(), optimizer=optim.SGD(0.0))(np.ones((4, 2)), np.ones((4, 2)))
    function = net.compile() if how == "compiled" else net
    for rows in (1, 8, 3000):
        noise = np.concatenate([function(np.zeros((rows, 2), "f")) for _ in range(2)])
        assert len(np.unique(noise, axis=0)) == 2 * rows
    assert [noise.mean(), noise.std(), np.mean(noise > 1.645)] == pytest.approx([0, 1, 0.05], abs=0.05)


def test_an_objective_and_a_network_that_it_calls_draw_apart():
    other = Noise()

    def objective(net, batch):
        own = ops.normal(batch["x"].shape)
        theirs = other(0 * batch["x"])
        return {"loss": ops.sum(net.bias), "own": ops.var(own), "both": ops.mean(own * theirs)}

    def figures(seed):
        step = lamella.TrainStep(nn.Linear(1, 1), objective=objective, optimizer=optim.SGD(), seed=seed, engine="numpy")
        return [(step({"x": np.ones((4000, 2))}), *step.metrics().values()) for _ in range(2)]

    first, second = figures(5)
    assert first[2:] == pytest.approx((1, 0), abs=0.08)
    assert first[2:] != second[2:]
    assert figures(5) == [first, second] != figures(None)


def test_a_run_records_its_seed_and_repeats_with_it():
    def run(seed):
        net = nn.Sequential(network().initialize("he"), Noise())
        net, history = train(net, seed=seed, validation=(np.ones((9, 6)), np.zeros(9)), engine="numpy")
        return net, history.seed, history["validation_loss"]

    net, seed, scores = run(None)
    again, _, same_scores = run(seed)
    assert same(again, net)
    assert same_scores == scores
    assert not same(run(None)[0], net)


def test_manual_seed_fixes_all_that_has_no_seed():
    def outputs():
        net = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), Noise())
        return np.hstack([net(np.ones((5, 2))), net.record(np.ones((5, 2)))[0]])

    lamella.manual_seed(1)
    first = outputs()
    assert not np.array_equal(outputs(), first)
    lamella.manual_seed(1)
    np.testing.assert_array_equal(outputs(), first)


@pytest.mark.parametrize("is_read_first", [False, True])
def test_an_unseeded_run_resumes_with_the_seed_that_it_drew(is_read_first, tmp_path, monkeypatch):
    monkeypatch.setattr("lamella.training.checkpoint.Checkpoint.due", True)
    seeds = []

    def interrupt(run):
        seeds.append(run.seed)
        if len(seeds) == 3:
            raise KeyboardInterrupt

    def run():
        net = network()
        if is_read_first:
            net.parameters()
        return train(net, seed=None, epochs=4, checkpoint=tmp_path / "c", callbacks=[interrupt], engine="numpy")

    with pytest.raises(KeyboardInterrupt):
        run()
    net, history = run()
    assert seeds == [history.seed] * 5
    assert is_read_first or same(net, train(seed=history.seed, epochs=4, engine="numpy")[0])
    assert run()[1].seed != history.seed


@pytest.mark.parametrize("name", ["n.onnx", "n.c"])
def test_an_export_names_a_layer_that_draws(name, tmp_path):
    with pytest.raises(ValueError, match="Noise draws random numbers"):
        lamella.export(nn.Sequential(nn.Dropout(), nn.Linear(2, 2), Noise()), tmp_path / name, (2,))
