"""TrainStep and objectives, against the same loop in PyTorch."""

import copy
import itertools

import numpy as np
import pandas as pd
import pytest
import torch

import lamella
from lamella import losses, nn, ops, optim

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 3)).astype("f")
Y = RNG.integers(4, size=200)


def network(*middle):
    return nn.Sequential(nn.Linear(3, 9), *middle, nn.Tanh(), nn.Linear(9, 4)).initialize(seed=0)


def classifying(net, **options):
    return lamella.TrainStep(net, loss=losses.CrossEntropy(), optimizer=optim.Adam(0.01), **options)


def assert_same_weights(net, module):
    for name, value in net.state_dict().items():
        np.testing.assert_allclose(value, module.state_dict()[name], atol=2e-5, err_msg=name)


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def test_rows_rates_and_weights_may_change_between_steps(engine):
    net = network(nn.LayerNorm(9))
    module = lamella.to_torch(net)
    theirs = torch.optim.Adam(module.parameters())
    step = classifying(net, engine=engine)
    for number, rows in enumerate([5, 5, 1, 16, 17, 200, 3, 64]):
        step.optimizer.lr = theirs.param_groups[0]["lr"] = 0.01 / (1 + number)
        if number % 3 == 2:
            net[0].weight[2] *= 0.5
            module[0].weight.data[2] *= 0.5
        loss = torch.nn.functional.cross_entropy(module(torch.tensor(X[:rows])), torch.tensor(Y[:rows]))
        assert step(X[:rows], Y[:rows]) == pytest.approx(update(theirs, loss), abs=1e-5)
        assert_same_weights(net, module)
        np.testing.assert_allclose(net(X[:2]), module(torch.tensor(X[:2])).detach(), atol=1e-4)


def test_a_prediction_and_a_step_see_an_edit_of_the_network():
    net = network()
    step = classifying(net)
    step(X, Y)
    net[2].weight[...] = 0
    np.testing.assert_array_equal(net(X[:1])[0], net[2].bias)
    before = net[0].weight.copy()
    net[0].freeze()
    for _ in range(3):
        step(X, Y)
    np.testing.assert_array_equal(net[0].weight, before)
    assert net[2].weight.all()


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[:8], np.full(8, 4), "4"),
        (X[:8], np.full(8, 0.5), "0.5"),
        (X[:8], Y[:7], "rows"),
        (X[:8, :2], Y[:8], "3"),
        (X[:0], Y[:0], "rows"),
        (np.full((8, 3), np.nan), Y[:8], "NaN|finite"),
    ],
)
def test_a_bad_batch_is_refused_and_changes_nothing(x, y, message):
    net, twin = network(), network()
    step, undisturbed = classifying(net), classifying(twin)
    step(X[:8], Y[:8])
    with pytest.raises(ValueError, match=message):
        step(x, y)
    step(X[:8], Y[:8])
    for _ in range(2):
        undisturbed(X[:8], Y[:8])
    np.testing.assert_array_equal(net[0].weight, twin[0].weight)


def test_a_step_that_is_not_finite_leaves_the_weights(engine):
    net = nn.Linear(3, 1).initialize(seed=0)
    step = lamella.TrainStep(net, loss=losses.MSE(), optimizer=optim.SGD(0.1), engine=engine)
    step(X, X[:, 0])
    before = net.weight.copy()
    with pytest.raises(lamella.DivergenceError):
        step(1e30 * X, X[:, 0])
    np.testing.assert_array_equal(net.weight, before)


def test_each_step_drops_other_units():
    step = lamella.TrainStep(network(nn.Dropout(0.5)), loss=losses.CrossEntropy(), optimizer=optim.SGD(1e-30))
    assert len({step(X, Y) for _ in range(4)}) == 4


def test_a_step_goes_on_where_fit_stopped():
    net, twin = network(), network()
    step = classifying(net)
    options = {"loss": losses.CrossEntropy(), "batch_size": 200}
    lamella.fit(net, X, Y, optimizer=step.optimizer, epochs=3, **options)
    step(X, Y)
    lamella.fit(twin, X, Y, optimizer=optim.Adam(0.01), epochs=4, **options)
    np.testing.assert_allclose(net[0].weight, twin[0].weight, atol=1e-5)


def torch_grad(y, x):
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def third_order(grad, sin):
    def objective(net, batch):
        u = net(batch["x"])
        first = grad(u, batch["x"])
        second = grad(first[:, :1], batch["x"])
        third = grad(second[:, ::2], batch["x"])
        residual = first + second * sin(batch["x"]) - third
        return residual * residual + (net(0 * batch["x"])[:, :3] - batch["goal"]) ** 2

    return objective


@pytest.mark.parametrize("through", ["step", "fit"])
def test_derivatives_of_the_third_order_inside_a_loss(engine, through):
    net = network()
    module = lamella.to_torch(net)
    batch = {"x": X, "goal": X[::-1] ** 2}

    def objective(net, batch):
        return ops.mean(third_order(ops.grad, ops.sin)(net, batch))

    if through == "fit":
        lamella.fit(net, batch, objective=objective, optimizer=optim.SGD(0.1), epochs=3, batch_size=200, engine=engine)
    else:
        step = lamella.TrainStep(net, objective=objective, optimizer=optim.SGD(0.1), engine=engine)
        for _ in range(3):
            step(batch)
    tensors = {name: torch.tensor(part, requires_grad=True) for name, part in batch.items()}
    for _ in range(3):
        update(torch.optim.SGD(module.parameters(), 0.1), third_order(torch_grad, torch.sin)(module, tensors).mean())
    assert_same_weights(net, module)


FUNCTIONS = {
    "sin": (ops.sin, torch.sin),
    "cos": (ops.cos, torch.cos),
    "log1p": (lambda x: ops.log1p(x * x), lambda x: torch.log1p(x * x)),
    "softplus": (lambda x: ops.softplus(40 * x), lambda x: torch.nn.functional.softplus(40 * x, threshold=700)),
    "min": (lambda x: ops.min(x, axis=1) ** 3, lambda x: x.amin(1) ** 3),
    "stop_gradient": (lambda x: ops.stop_gradient(x) * x**2, lambda x: x.detach() * x**2),
    "stack": (lambda x: ops.stack([x, x**3], axis=1), lambda x: torch.stack([x, x**3], 1)),
    "split": (lambda x: ops.split(x, 3, axis=1)[1] ** 3, lambda x: x.chunk(3, 1)[1] ** 3),
    "strides": (lambda x: x[:, ::-2] ** 3, lambda x: x.flip(1)[:, ::2] ** 3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_and_its_first_two_derivatives(name):
    found = []
    inputs = lamella.autograd.Tensor(X.astype("d"), requires_grad=True), torch.tensor(X.astype("d")).requires_grad_()
    for function, x, grad in zip(FUNCTIONS[name], inputs, (ops.grad, torch_grad), strict=True):
        y = function(x)
        found.append([y, first := grad(y, x), grad(first, x)])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours.value, theirs.detach(), rtol=1e-7, atol=1e-9)


def test_another_network_is_read_afresh_and_never_trained():
    net = network()
    teacher = copy.deepcopy(net)

    def objective(net, batch):
        return ops.mean((net(batch["x"]) - teacher(batch["x"])) ** 2)

    step = lamella.TrainStep(net, objective=objective, optimizer=optim.SGD(0.1))
    assert step({"x": X}) == 0
    teacher[2].bias += 2
    before = teacher[2].bias.copy()
    assert step({"x": X}) == pytest.approx(4)
    np.testing.assert_array_equal(teacher[2].bias, before)


class Twin(nn.Layer):
    """It takes two arrays, gives two, and has no use for ctx."""

    def __init__(self):
        self.shared = nn.Linear(3, 2)

    def forward(self, left, right):
        return self.shared(left), self.shared(right)


def test_a_layer_of_several_arrays_and_a_penalty_on_its_weights():
    net = Twin().initialize(seed=0)
    weight = net.shared.weight.copy()

    def objective(net, batch):
        left, right = net(batch["left"], batch["right"])
        return ops.mean((left - right) ** 2) + 0.5 * ops.sum(net.shared.weight**2)

    lamella.TrainStep(net, objective=objective, optimizer=optim.SGD(0.1))({"left": X[:100], "right": X[100:]})
    apart = X[:100] - X[100:]
    np.testing.assert_allclose(net.shared.weight, weight - 0.1 * (weight @ apart.T @ apart / 100 + weight), atol=1e-6)


def test_an_objective_gives_one_number():
    step = lamella.TrainStep(network(), objective=lambda net, batch: net(batch["x"]), optimizer=optim.Adam())
    with pytest.raises(ValueError, match="one number"):
        step({"x": X})


def test_saliency_in_evaluation_mode_changes_nothing():
    net = network(nn.BatchNorm1d(9), nn.Dropout(0.5))
    output, tape = net.record(X, training=False)
    tape.backward(np.ones_like(output))
    x = torch.tensor(X, requires_grad=True)
    np.testing.assert_allclose(tape.input_gradient, torch_grad(lamella.to_torch(net).eval()(x), x).detach(), atol=1e-5)
    assert not net[1].running_mean.any()


@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize("kind", [lamella.MLPClassifier, lamella.MLPRegressor])
def test_partial_fit_learns_the_same_by_its_kept_step_and_by_whole_runs(kind, is_mixed):
    """A callback makes each call a whole run. The mixed table has weights, gaps, and a value that comes late."""
    kept, whole = kind(random_state=0, alpha=1), kind(random_state=0, alpha=1, callbacks=[lambda run: None])
    extra = {"classes": [0, 1, 2, 3]} if kind is lamella.MLPClassifier else {}
    table = X[:200]
    if is_mixed:
        shop = np.where(np.arange(200) > 130, "c", "a")
        shop[::2] = "b"
        table = pd.DataFrame({"x": X[:200, 0], "z": np.where(X[:200, 1] > 1, np.nan, X[:200, 2]), "shop": shop})
    for start, stop in itertools.pairwise([0, 25, 50, 75, 100, 110, 140, 165, 180, 200]):
        if is_mixed:
            extra["sample_weight"] = 1 + np.arange(start, stop) / 50
        for model in (kept, whole):
            model.partial_fit(table[start:stop], Y[start:stop], **extra)
    np.testing.assert_allclose(kept.hidden_features(table), whole.hidden_features(table), atol=1e-4)
    np.testing.assert_allclose(kept.loss_curve_, whole.loss_curve_, atol=1e-4)
    assert kept.t_ == whole.t_ == 200


@pytest.mark.parametrize(
    ("idiom", "ours"),
    [
        (lambda: nn.CrossEntropyLoss(), "losses.CrossEntropy"),
        (lambda: network().train(), "TrainStep"),
        (lambda: network().eval(), "always evaluates"),
        (lambda: network().to("cuda"), "device="),
        (lambda: nn.init.normal_, "initialize"),
    ],
)
def test_an_idiom_of_pytorch_is_answered_with_ours(idiom, ours):
    with pytest.raises(AttributeError, match=ours):
        idiom()
