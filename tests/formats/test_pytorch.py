import numpy as np
import pytest
import torch

import lamella
from lamella import nn, ops
from tests.nn.registry import LAYERS, example


@pytest.mark.parametrize("cls", LAYERS, ids=lambda cls: cls.__name__)
def test_there_and_back(cls):
    layer, x = example(cls)
    module = lamella.to_torch(layer)
    output = module(torch.tensor(x.astype("f") if x.dtype.kind == "f" else x))
    np.testing.assert_allclose(output.detach().numpy(), layer(x), atol=1e-5)
    np.testing.assert_array_equal(lamella.from_torch(module)(x), layer(x))


def test_running_statistics_come_along():
    torch.manual_seed(0)
    module, x = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4)), 5 + torch.randn(20, 3)
    module(x)
    np.testing.assert_allclose(lamella.from_torch(module)(x), module.eval()(x).detach().numpy(), atol=1e-5)


@pytest.mark.parametrize(
    ("module", "message"),
    [(torch.nn.Conv1d(1, 1, 1), "Conv1d"), (torch.nn.GELU("tanh"), "approximate"), (torch.nn.Softmax(0), "dim")],
)
def test_what_does_not_convert_is_named(module, message):
    with pytest.raises(TypeError, match=message):
        lamella.from_torch(torch.nn.Sequential(module))


class Swish(nn.Linear):
    def forward(self, x, ctx):
        return ops.sigmoid(x @ self.weight.T + self.bias) * x


def test_a_layer_of_ones_own_trains_in_pytorch():
    module, x = lamella.to_torch(Swish(3, 3)), torch.linspace(-2, 2, 12).reshape(4, 3).requires_grad_()
    inputs, expected = (x, module.weight, module.bias), torch.sigmoid(x @ module.weight.T + module.bias) * x
    torch.testing.assert_close(module(x), expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), inputs) for y in (module(x), expected)))
    module.bias.data += 1
    np.testing.assert_allclose(lamella.from_torch(module)(x.detach()), module(x).detach(), atol=1e-6)


def test_such_a_layer_keeps_its_buffers_and_its_masks():
    x = torch.arange(40.0).reshape(20, 2).requires_grad_()
    norm = lamella.to_torch(type("Norm", (nn.BatchNorm1d,), {})(2)).train()
    norm(x).sum().backward()
    torch.testing.assert_close(norm.running_mean, torch.tensor([1.9, 2.0]))
    y = lamella.to_torch(type("Drop", (nn.Dropout,), {})(0.5)).train()(x + 1)
    assert 0 < y.count_nonzero() < 40
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], 2.0 * (y > 0))


def test_tied_weights_stay_tied_and_can_be_thawed():
    first, second = nn.Linear(3, 3).freeze(), Swish(3, 3)
    second.weight = first.own_parameters["weight"]
    module = lamella.to_torch(nn.Sequential(first, second))
    assert len(list(module.parameters())) == len(lamella.from_torch(module).slots()) == 3
    module[1].requires_grad_()(torch.ones(2, 3, dtype=torch.int64)).sum().backward()
    assert module[0].weight.grad.all()


class Ordinary(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(6, 4)
        self.norm = torch.nn.BatchNorm1d(4)
        self.second = torch.nn.Linear(4, 4)

    def forward(self, x):
        x = torch.relu(self.norm(self.first(x.view(x.size(0), -1))))
        x = torch.nn.functional.dropout(x, 0.2, self.training)
        return x + torch.nn.functional.elu(self.second(x))


def test_an_ordinary_subclass_converts():
    module, x = Ordinary(), torch.randn(20, 2, 3)
    module(x)
    np.testing.assert_allclose(lamella.from_torch(module)(x), module.eval()(x).detach(), atol=1e-5)


def test_a_real_batch_norm_state_loads():
    module, x = torch.nn.BatchNorm1d(4), 5 + torch.randn(20, 4)
    module(x)
    norm = nn.BatchNorm1d(4)
    norm.load_state_dict(module.state_dict())
    np.testing.assert_allclose(norm(x), module.eval()(x).detach(), atol=1e-5)
