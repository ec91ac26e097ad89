import copy
import pickle

import numpy as np
import pytest

import lamella
from lamella import losses, nn, optim
from lamella.training import GradientError
from tests.nn.registry import LAYERS, example

every_layer = pytest.mark.parametrize("cls", LAYERS, ids=lambda cls: cls.__name__)


@every_layer
def test_backward_against_autograd_and_finite_differences(cls):
    layer, x = example(cls)
    assert layer.has_backward or cls.__name__.startswith("Monotone")
    if all(part.exact_gradient for _, part in layer.named_layers()):
        errors = lamella.check_gradients(layer, x)
        assert errors.keys() == {"input", *dict(layer.named_parameters())}
    else:
        with pytest.raises(GradientError):
            lamella.check_gradients(layer, x)


@every_layer
def test_native_trains_as_numpy_does(cls):
    layer, x = example(cls, rows=45)
    size = layer(x)[0].size
    front = [nn.Linear(5, 5)] if x.shape[1:] == (5,) else []
    net = nn.Sequential(*front, layer, nn.Flatten(), nn.Linear(size, 2))
    y = np.random.default_rng(1).standard_normal((45, 2))
    nets = {engine: copy.deepcopy(net) for engine in ("numpy", "native")}
    for engine, trained in nets.items():
        lamella.fit(
            trained, x, y, loss=losses.MSE(), optimizer=optim.SGD(0.02), epochs=2, batch_size=19, engine=engine, seed=0
        )
    assert not np.allclose(nets["numpy"](x), net(x), atol=1e-3)
    for name, expected in nets["numpy"].state_dict().items():
        np.testing.assert_allclose(nets["native"].state_dict()[name], expected, atol=2e-5, err_msg=name)


@every_layer
def test_a_row_does_not_depend_on_its_batch(cls):
    layer, x = example(cls)
    compiled = layer.compile()
    for result in (compiled(x), *(np.concatenate([f(row[None]) for row in x]) for f in (layer, compiled))):
        np.testing.assert_allclose(result, layer(x), atol=1e-5)


@every_layer
def test_pickles(cls):
    layer, x = example(cls)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(layer))(x), layer(x))


class AlmostTanh(nn.Tanh):
    def backward(self, dy, ctx):
        return 1.0005 * super().backward(dy, ctx)


class AlmostLinear(nn.Linear):
    def backward(self, dy, ctx):
        ctx.add_gradients(bias=np.array([0, 1e-3, 0]))
        return super().backward(dy, ctx)


class AlmostMSE(losses.MSE):
    def backward(self, output, target):
        return 1.001 * super().backward(output, target)


def test_the_checker_catches_a_slightly_wrong_derivative():
    x = np.random.default_rng(0).standard_normal((4, 5))
    with pytest.raises(GradientError, match="input"):
        lamella.check_gradients(AlmostTanh(), x)
    with pytest.raises(GradientError, match=r"bias\[1\]"):
        lamella.check_gradients(AlmostLinear(5, 3), x)
    with pytest.raises(GradientError, match="weight"):
        lamella.check_gradients(nn.Linear(5, 1), x, x[:, 0], loss=AlmostMSE())


def test_the_checker_passes_over_a_kink():
    assert lamella.check_gradients(nn.ReLU(), [[0.0, 1.0, -1.0]])["input"] < 1e-6
