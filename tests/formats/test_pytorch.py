import numpy as np
import pytest
import torch

import lamella
from lamella import nn
from tests.nn.registry import LAYERS, example


@pytest.mark.parametrize(
    "cls", [cls for cls in LAYERS if cls not in (nn.TableInput, nn.RandomShift)], ids=lambda cls: cls.__name__
)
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


def test_a_layer_of_ones_own_is_named():
    with pytest.raises(TypeError, match="Mine"):
        lamella.to_torch(nn.Sequential(type("Mine", (nn.Linear,), {})(1, 1)))
