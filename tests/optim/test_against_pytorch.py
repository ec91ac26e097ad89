"""25 steps from the same weights and batches, on a network that holds every layer."""

import numpy as np
import pytest
import torch

import lamella
from lamella import losses, nn, ops, optim
from lamella.optim.muon import orthogonalized
from tests.nn.registry import LAYERS

STEPS, BATCH = 25, 20
RNG = np.random.default_rng(0)
X, Y = RNG.integers(9, size=(STEPS * BATCH - 7, 3)), RNG.integers(3, size=STEPS * BATCH - 7)


def network():
    return nn.Sequential(
        nn.Embedding(9, 2), nn.Flatten(), nn.Sigmoid(), nn.NumericEmbedding(6, 2, 4), nn.Flatten(),
        nn.Linear(12, 17, bias=False), nn.BatchNorm1d(17), nn.ReLU(), nn.Dropout(0.3),
        nn.Residual(nn.LayerNorm(17), nn.Linear(17, 20), nn.GELU(), nn.Linear(20, 17), nn.Tanh()),
        nn.Residual(nn.Perceptron(17, 17).initialize("he").freeze(), nn.Rescale(0.01)),
        nn.Linear(17, 8), nn.SiLU(), nn.Residual(nn.Softmax()), nn.LeakyReLU(0.1), nn.Identity(), nn.ELU(),
        nn.Softplus(), nn.Sine(), nn.Linear(8, 3),
    ).initialize(seed=1)  # fmt: skip


class SameMask(torch.nn.Module):
    step = 0

    def forward(self, x):
        if not self.training:
            return x
        keep = ops.uniform(ops.random_key(0, self.step), 0, tuple(x.shape)) >= np.float32(0.3)
        self.step += 1
        return x * torch.tensor(keep) / 0.7


def groups(named, decay):
    decayed = {name for name in named if name.endswith("weight") and named[name].ndim == 2}
    return [
        {"params": [p for name, p in named.items() if name in decayed], "weight_decay": decay},
        {"params": [p for name, p in named.items() if name not in decayed], "weight_decay": 0},
    ]


def muon(named):
    hidden = [named.pop(name) for name in ("5.weight", "9.1.weight", "9.3.weight", "11.weight")]
    return [
        torch.optim.Muon(hidden, 0.01, weight_decay=0.5, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(groups(named, 0.5), 0.01, betas=(0.9, 0.95)),
    ]


def first_layer_faster(named):
    return [
        torch.optim.SGD(
            [{"params": [named.pop("0.weight")], "lr": 0.5, "momentum": 0.5}, {"params": named.values()}], 0.05
        )
    ]


CASES = {
    "sgd": (lambda: optim.SGD(0.05, weight_decay=0.1), lambda p: [torch.optim.SGD(groups(p, 0.1), 0.05)]),
    "momentum": (lambda: optim.SGD(0.02, 0.9, clip_norm=0.3), lambda p: [torch.optim.SGD(p.values(), 0.02, 0.9)]),
    "nesterov": (
        lambda: optim.SGD(0.04, 0.9, nesterov=True, clip_value=0.02),
        lambda p: [torch.optim.SGD(p.values(), 0.04, 0.9, nesterov=True)],
    ),
    "groups": (lambda: optim.SGD(0.05, groups=[optim.Group("0.*", lr=0.5, momentum=0.5)]), first_layer_faster),
    "adam": (lambda: optim.Adam(0.005, weight_decay=0.1), lambda p: [torch.optim.Adam(groups(p, 0.1), 0.005)]),
    "adamw": (lambda: optim.AdamW(0.005, weight_decay=0.5), lambda p: [torch.optim.AdamW(groups(p, 0.5), 0.005)]),
    "muon": (lambda: optim.Muon(0.01, weight_decay=0.5), muon),
}


def trained_by_pytorch(name):
    module, ours = lamella.to_torch(network()), CASES[name][0]()
    module[8] = SameMask()
    module.train()
    optimizers = CASES[name][1]({key: p for key, p in module.named_parameters() if p.requires_grad})
    for start in range(0, len(X), BATCH):
        module.zero_grad()
        x, y = (torch.tensor(part[start : start + BATCH]) for part in (X, Y))
        torch.nn.functional.cross_entropy(module(x), y).backward()
        if ours.clip_value:
            torch.nn.utils.clip_grad_value_(module.parameters(), ours.clip_value)
        if ours.clip_norm:
            torch.nn.utils.clip_grad_norm_(module.parameters(), ours.clip_norm)
        for optimizer in optimizers:
            optimizer.step()
    return module.eval()(torch.tensor(X)).detach().numpy()


def test_the_network_holds_every_layer():
    for_recipes = {nn.TableInput, nn.RandomShift, nn.MonotoneInput, nn.MonotoneLinear, nn.MonotoneActivation}
    for_recipes.add(nn.WideAndDeep)
    assert {type(layer) for _, layer in network().named_layers()} >= set(LAYERS) - for_recipes


@pytest.mark.parametrize("how", ["numpy", "native", "torch", "own loop"])
@pytest.mark.parametrize("name", CASES)
def test_25_steps(name, how, monkeypatch):
    net, optimizer, loss = network(), CASES[name][0](), losses.CrossEntropy()
    if how == "own loop":
        for start in range(0, len(X), BATCH):
            key = ops.random_key(0, start // BATCH)
            monkeypatch.setattr("lamella.nn.tape.fresh_key", lambda key=key: key)
            output, tape = net.record(X[start : start + BATCH])
            optimizer.step(net, tape.backward(loss.gradient(output, Y[start : start + BATCH])))
    else:
        lamella.fit(
            net, X, Y, loss=loss, optimizer=optimizer, epochs=1, batch_size=BATCH, shuffle=False, engine=how, seed=0
        )
    expected = trained_by_pytorch(name)
    tolerance = 0.02 if name == "muon" else 2e-5  # PyTorch's Muon rounds to bfloat16
    assert np.abs(expected - network()(X)).max() > 0.15
    np.testing.assert_allclose(net(X), expected, atol=tolerance)


def test_muon_takes_coefficients_for_each_step():
    gradient = np.diag([0.6, 0.8])  # Its length is 1, so these are the singular values that the steps get.
    found = orthogonalized(gradient, [(2.0, -1.0, 0.5), (1.5, 0.0, 0.0)])
    np.testing.assert_allclose(found, 1.5 * (2 * gradient - gradient**3 + 0.5 * gradient**5))
