import copy

import numpy as np
import pytest
import torch
from torch.nn import functional

import lamella
from lamella import losses, nn, ops, optim
from lamella.losses.base import ElementwiseLoss
from lamella.recipes.optimizers import PerRow, Scaled
from tests.nn.registry import subclasses

RNG = np.random.default_rng(0)
ROWS, CLASS_WEIGHTS = 23, np.array([0.5, 2.0, 1.0])
X, OUTPUT, WEIGHT = RNG.standard_normal((ROWS, 4)), 2 * RNG.standard_normal((ROWS, 3)), RNG.random(ROWS)
LABELS, BITS, REALS = (
    RNG.integers(3, size=ROWS),
    RNG.integers(2, size=(ROWS, 3)) * 1.0,
    RNG.standard_normal((ROWS, 3)),
)


def pinball(output, target):
    return torch.where(target > output, 0.8 * (target - output), 0.2 * (output - target)).mean()


# The loss, its targets, and the same loss in PyTorch.
CASES = [
    (losses.MSE(), REALS, functional.mse_loss),
    (Scaled(losses.MSE(), 0.5), REALS, lambda output, target: functional.mse_loss(output, target) / 2),
    (losses.MAE(), REALS, functional.l1_loss),
    (losses.Huber(0.7), REALS, torch.nn.HuberLoss(delta=0.7)),
    (losses.Quantile(0.8), REALS, pinball),
    (losses.Poisson(), 3 * BITS, functional.poisson_nll_loss),
    (
        losses.Gamma(),
        BITS + 0.5,
        lambda output, target: -torch.distributions.Exponential((-output).exp()).log_prob(target).mean(),
    ),
    (
        losses.Tweedie(1.5),
        3 * BITS,
        lambda output, target: 2 * (output.exp().sqrt() + target / output.exp().sqrt()).mean(),
    ),
    (losses.BinaryCrossEntropy(), BITS, functional.binary_cross_entropy_with_logits),
    (losses.PerceptronRule(), BITS, lambda output, target: 1.5 * functional.mse_loss(output, target)),
    (losses.CrossEntropy(), LABELS, functional.cross_entropy),
    (losses.CrossEntropy(), ops.softmax(REALS), functional.cross_entropy),
    (
        losses.CrossEntropy(CLASS_WEIGHTS, label_smoothing=0.25),
        LABELS,
        torch.nn.CrossEntropyLoss(torch.tensor(CLASS_WEIGHTS), label_smoothing=0.25),
    ),
]
every_loss = pytest.mark.parametrize(("loss", "y", "reference"), CASES, ids=[type(c[0]).__name__ for c in CASES])


def test_every_loss_has_a_case():
    assert {type(case[0]) for case in CASES} == set(subclasses(losses.Loss)) - {
        ElementwiseLoss,
        PerRow,
        losses.Poisson.__base__,
    }


@every_loss
def test_value_and_gradient_match_pytorch(loss, y, reference):
    output = torch.tensor(OUTPUT, requires_grad=True)
    expected = reference(output, torch.tensor(y))
    expected.backward()
    assert loss(OUTPUT, y) == pytest.approx(expected.item(), rel=1e-9)
    np.testing.assert_allclose(loss.gradient(OUTPUT, y), output.grad.numpy(), atol=1e-9)


@every_loss
def test_backward_against_autograd_and_finite_differences(loss, y, reference):
    assert type(loss).backward is not losses.Loss.backward
    assert lamella.check_gradients(nn.Identity(), OUTPUT, y, loss=loss)["input"] < 1e-5


@every_loss
def test_a_weight_counts_as_repeated_rows(loss, y, reference):
    counts = np.arange(ROWS) % 3
    rows = np.repeat(np.arange(ROWS), counts)
    assert loss(OUTPUT, y, counts) == pytest.approx(loss(OUTPUT[rows], y[rows]))
    summed = np.zeros_like(OUTPUT)
    np.add.at(summed, rows, loss.gradient(OUTPUT[rows], y[rows]))
    np.testing.assert_allclose(loss.gradient(OUTPUT, y, counts), summed, atol=1e-12)


@every_loss
def test_native_trains_as_numpy_does(loss, y, reference):
    start, results = nn.Linear(4, 3), []
    for engine in ("numpy", "native"):
        net = copy.deepcopy(start)
        history = lamella.fit(
            net,
            X,
            y,
            sample_weight=WEIGHT,
            loss=loss,
            optimizer=optim.SGD(0.1),
            epochs=2,
            batch_size=9,
            engine=engine,
            seed=0,
        )
        results.append([*net.weight.ravel(), *history["loss"], history[-1].get("accuracy", 0)])
    np.testing.assert_allclose(*results, atol=1e-5)


@every_loss
def test_finite_at_logits_of_a_thousand(loss, y, reference, engine):
    net = nn.Linear(3, 3, init="constant:0")
    net.weight = 1000 * np.eye(3)
    history = lamella.fit(
        net, np.sign(OUTPUT), y, loss=loss, optimizer=optim.SGD(1e-20), epochs=1, engine=engine, seed=0
    )
    assert 100 < history[0]["loss"] < np.inf
    assert np.isfinite(loss.gradient(np.float32(1000 * np.sign(OUTPUT)), y)).all()


def test_a_loss_with_only_a_forward_trains(engine):
    class LogCosh(losses.Loss):
        def forward(self, output, target):
            error = output - target
            return ops.mean(ops.log(ops.exp(error) + ops.exp(-error)), axis=1)

    net = nn.Linear(4, 1)
    lamella.fit(net, X, X @ [1, 2, 0, -1], loss=LogCosh(), optimizer=optim.SGD(0.5), epochs=150, engine=engine, seed=0)
    np.testing.assert_allclose(net.weight, [[1, 2, 0, -1]], atol=1e-2)
