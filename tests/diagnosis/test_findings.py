import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import lamella
from lamella import losses, nn, optim
from lamella.cli.flags import as_flags
from lamella.training import History
from tests.training.common import same, train

RNG = np.random.default_rng(0)
X = RNG.standard_normal((1500, 6))
Y = (X[:, 0] * X[:, 1] + X[:, 2] + 0.4 * RNG.standard_normal(1500) > 0).astype(int)
SOUND = {
    "recipe": "plain",
    "hidden_layer_sizes": (32, 32),
    "max_iter": 30,
    "batch_size": 50,
    "learning_rate_init": 0.003,
}
FAULTS = {
    "underfitting": {"max_iter": 3, "learning_rate_init": 1e-4},
    "overfitting": {"max_iter": 300, "hidden_layer_sizes": (64, 64), "learning_rate_init": 0.01},
    "vanishing_gradients": {"solver": "sgd", "hidden_layer_sizes": (16,) * 9, "activation": "sigmoid"},
    "exploding_gradients": {"hidden_layer_sizes": (32,) * 6, "init": "normal:1"},
    "dead_units": {"learning_rate_init": 0.4},
    "saturated_units": {"activation": "tanh", "init": "normal:4"},
    "symmetric_units": {"init": "constant:0.1"},
}


def fitted(y=Y, **options):
    model = lamella.MLPClassifier(random_state=0, n_iter_no_change=math.inf, **SOUND | options)
    return model.fit(X[:1000], y[:1000], X_val=X[1000:], y_val=y[1000:])


def test_a_sound_run_has_no_findings():
    assert fitted().diagnose() == []


@pytest.mark.parametrize("kind", FAULTS)
def test_a_planted_fault_is_named_and_the_advice_helps(kind):
    model = fitted(**FAULTS[kind])
    finding = {finding.kind: finding for finding in model.diagnose()}[kind]
    assert any(character.isdigit() for character in finding.evidence)
    assert all(f"{name}=" in finding.advice for name in finding.options)
    assert fitted(**FAULTS[kind] | finding.options).validation_["loss"] < model.validation_["loss"]


@pytest.mark.parametrize(("members", "kinds"), [(1, ["overfitting"]), (3, [])])
def test_a_wide_gap_is_no_finding_in_a_bag_that_kept_its_best_epochs(members, kinds):
    records = [
        {"epoch": epoch, "loss": loss, "validation_loss": validation_loss}
        for epoch, loss, validation_loss in [(1, 0.9, 0.9), (2, 0.2, 0.6), (3, 0.1, 0.61)]
    ]
    history = replace(fitted(max_iter=1).history_, records=records, best_epoch=2, start={})
    history.setup |= {"baseline": 1.0, "validation_baseline": 1.0, "pattern": 0.0, "weight_decay": 0.29706684}
    findings = History.mean([history] * members).diagnose()
    assert [finding.kind for finding in findings] == kinds
    assert all("weight_decay=0.59." in finding.advice for finding in findings)


def test_random_targets():
    assert "no_better_than_baseline" in [finding.kind for finding in fitted(RNG.permutation(Y)).diagnose()]


def test_a_divergence_carries_its_diagnosis():
    net = nn.Sequential(nn.Linear(6, 9), nn.Linear(9, 1))
    with pytest.raises(lamella.DivergenceError) as raised:
        lamella.fit(net, X, X[:, 0], loss=losses.MSE(), optimizer=optim.SGD(50))
    (finding,) = raised.value.findings
    assert finding.kind == "exploding_gradients"
    assert "lr=0.01" in finding.advice
    assert "--lr 0.01" in raised.value.history.diagnose(as_flags)[0].advice


def test_the_statistics_are_what_they_say():
    net = nn.Sequential(nn.Linear(6, 4), nn.ReLU(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)).initialize()
    net[0].bias[0], net[2].bias[:2] = -99, 99
    before = net[4].weight.copy()
    history = lamella.fit(net, X[:40], Y[:40], loss=losses.CrossEntropy(), optimizer=optim.SGD(0.1), epochs=1)
    module, layers = lamella.to_torch(net), history[0]["layers"]
    torch.nn.functional.cross_entropy(module(torch.tensor(X[:40]).float()), torch.tensor(Y[:40])).backward()
    assert (layers["0"]["dead"], layers["2"]["saturated"]) == (0.25, 0.5)
    assert layers["0"]["gradient"] == pytest.approx(module[0].weight.grad.square().mean().sqrt().item(), rel=1e-4)
    assert layers["0"]["spread"] == pytest.approx(net[:2](X[:40]).std(), rel=1e-4)
    assert layers["4"]["update"] == pytest.approx(
        np.linalg.norm(net[4].weight - before) / np.linalg.norm(net[4].weight)
    )


def test_recording_changes_no_weight():
    assert same(train()[0], train(statistics=False)[0])


class Backwards(nn.Layer):
    def forward(self, x, ctx):
        return lamella.ops.tanh(x)

    def backward(self, dy, ctx):
        return dy * (ctx.y * ctx.y - 1)


@pytest.mark.parametrize(
    ("hidden", "last", "scale", "words"),
    [
        (nn.Step, nn.Identity, 1, "First replace the hidden Step"),
        (nn.ReLU, nn.Sigmoid, 1, "First remove the last layer, Sigmoid"),
        (nn.ReLU, nn.ReLU, 1, "First remove the last layer, ReLU"),
        (Backwards, nn.Identity, 1, "First try Backwards.backward"),
        (nn.ReLU, nn.Identity, 1e4, "First scale the targets"),
        (nn.ReLU, nn.Identity, 1, "Give the network more time"),
    ],
)
def test_advice_starts_with_a_cause_that_no_option_mends(hidden, last, scale, words):
    net = nn.Sequential(nn.Linear(6, 32), hidden(), nn.Linear(32, 1), last())
    y = scale * X[:, 0] * X[:, 1]
    history = lamella.fit(net, X, y, loss=losses.MSE(), optimizer=optim.Adam(), epochs=2, seed=0)
    assert history.diagnose()[0].advice.startswith(words)


def test_a_gradient_check_names_the_faulty_layer():
    net = nn.Sequential(nn.Linear(6, 4), nn.Tanh(), nn.Linear(4, 4), Backwards(), nn.Linear(4, 1))
    with pytest.raises(lamella.GradientError, match=r"The fault is in Backwards\.backward"):
        lamella.check_gradients(net, X[:5])
