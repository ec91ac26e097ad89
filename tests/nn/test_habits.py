"""What a PyTorch user types either works as there, or raises with the line to write."""

import pickle

import numpy as np
import pytest
import torch

import lamella
from lamella import losses, nn, ops, optim

X = np.ones((2, 3), "f")


def in_an_objective(function):
    step = lamella.TrainStep(nn.Linear(3, 3), objective=lambda net, b: function(net(b["x"])), optimizer=optim.SGD())
    step({"x": X})


@pytest.mark.parametrize(
    ("habit", "line"),
    [
        (lambda: losses.MSE()(X, X).backward(), r"lamella.TrainStep\("),
        (lambda: optim.Adam().zero_grad(), r"step\(x, y\)"),
        (lambda: optim.Adam().step(), r"step\(x, y\)"),
        (lambda: optim.Adam().param_groups, "optimizer.lr ="),
        (lambda: optim.lr_scheduler, "schedule="),
        (lambda: nn.Linear(3, 3).weight.grad, r"step.gradients\("),
        (lambda: setattr(nn.Linear(3, 3).weight, "requires_grad", False), r"layer.freeze\(\)"),
        (lambda: setattr(nn.Linear(3, 3).weight, "data", X), r"layer.weight\[...\] ="),
        (lambda: nn.Linear(3, 3).bias.zero_(), "net.initialize"),
        (lambda: nn.Linear(3, 3).weight.data.fill_(0), "net.initialize"),
        (lambda: setattr(nn.Linear(3, 3), "requires_grad", False), r"layer.freeze\(\)"),
        (lambda: nn.ReLU(inplace=True), "Leave it out"),
        (lambda: losses.MSE(reduction="none"), r"loss.forward\("),
        (lambda: ops.normal(0, 1, (3,)), r"spread \* ops.normal"),
        (lambda: ops.normal(2, 3), "one shape"),
        (lambda: ops.randn_like, r"ops.normal\(x.shape\)"),
        (lambda: in_an_objective(lambda y: y.sum(dim=1, keepdim=True)), r"ops.sum\(x, axis=1, keepdims=True\)"),
        (lambda: in_an_objective(lambda y: y.detach()), "ops.stop_gradient"),
        (lambda: in_an_objective(lambda y: y.exp()), r"ops.exp\(x\)"),
        (lambda: in_an_objective(lambda y: y.mean().backward()), "TrainStep"),
    ],
)
def test_the_error_shows_the_line_to_write(habit, line):
    with pytest.raises((AttributeError, TypeError), match=line):
        habit()


def test_weights_and_losses_are_plain_in_every_other_way():
    layer = nn.Linear(3, 3, init="constant:1")
    weight = layer.weight
    weight *= 2
    layer.weight += 1
    assert weight is layer.weight
    assert layer(X)[0, 0] == 9
    assert type(X @ weight) is type(pickle.loads(pickle.dumps(weight))) is np.ndarray
    assert type(weight.sum()) is np.float32
    assert repr(layer.bias) == "array([0., 0., 0.], dtype=float32)"
    assert repr(losses.MSE()(X, 0 * X)) == repr(losses.MSE()(X, 0 * X).item()) == "1.0"


@pytest.mark.parametrize("leading", [(5,), (2, 3)])
def test_layers_take_leading_axes(leading, engine):
    net = nn.Sequential(nn.Linear(9, 12), nn.LayerNorm(12), nn.GELU(), nn.Dropout(0), nn.Linear(12, 2)).initialize(
        seed=0
    )
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((40, *leading, width), "f") for width in (9, 2))
    module = lamella.to_torch(net)
    torch.nn.functional.mse_loss(module(torch.tensor(x)), torch.tensor(y)).backward()
    history = lamella.fit(net, x, y, loss=losses.MSE(), optimizer=optim.SGD(1.0), epochs=1, engine=engine)
    for ours, theirs in zip(net.parameters(), module.parameters(), strict=True):
        np.testing.assert_allclose(ours, (theirs - theirs.grad).detach(), atol=1e-5)
    assert "exploding_gradients" not in [finding.kind for finding in history.diagnose()]


def test_a_loss_takes_a_target_of_any_shape():
    class Nearest(losses.Loss):
        def forward(self, output, target):
            return ops.min(ops.norm(output[:, None] - target, axis=-1), axis=1)

    targets = np.array([[[3.0, 4], [6, 8]]] * 2)
    step = lamella.TrainStep(nn.Linear(3, 2, init="constant:0"), loss=Nearest(), optimizer=optim.SGD(), engine="numpy")
    np.testing.assert_allclose(step.gradients(X, targets)["bias"], [-0.6, -0.8], rtol=1e-6)
    assert step(X, targets, sample_weight=[1, 3]) == pytest.approx(5)
    with pytest.raises(ValueError, match="shaped like"):
        losses.MSE()(np.ones((2, 2)), targets)
