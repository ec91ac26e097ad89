"""A network may take a dictionary of arrays."""

import numpy as np
import pytest

import lamella
from lamella import losses, nn, ops, optim

RNG = np.random.default_rng(0)
X = {
    "numbers": RNG.standard_normal((40, 2), "f"),
    "ranks": RNG.random((40, 1), "f"),
    "codes": RNG.integers(3, size=(40, 1)),
}
Y = RNG.standard_normal((40, 1), "f")


class Wrapped(nn.Sequential):
    """It has no backward, so autograd passes the gradients to each named array."""

    def forward(self, x, ctx):
        return super().forward(x, ctx)


@pytest.mark.parametrize("kind", [nn.Sequential, Wrapped])
def test_named_arrays_train_as_the_same_arrays_side_by_side(kind, engine):
    joined = np.hstack(list(X.values())).astype("f")
    nets = [kind(nn.TableInput(2, [1], [3], 2, 4, 0.2), nn.Linear(7, 1)).initialize(seed=0) for _ in range(2)]
    for net, x in zip(nets, (X, joined), strict=True):
        lamella.fit(net, x, Y, loss=losses.MSE(), optimizer=optim.SGD(0.1), validation=(x, Y), engine=engine, seed=0)
    for function in (nets[0], nets[0].compile()):
        np.testing.assert_allclose(function(X), nets[1](joined), atol=1e-5)


def test_each_named_array_gets_its_gradient():
    class Product(nn.Layer):
        def forward(self, x, ctx):
            return ops.sum(x["numbers"], axis=1, keepdims=True) * x["ranks"]

    _, tape = Product().record(X)
    tape.backward(np.ones((40, 1)))
    np.testing.assert_allclose(tape.input_gradient["ranks"][:, 0], X["numbers"].sum(axis=1), atol=1e-6)
    assert not tape.input_gradient["codes"].any()


def test_named_arrays_are_checked():
    net = nn.TableInput(2, [1], [3])
    for change, message in (
        ({"ranks": X["ranks"][:3]}, "same number of rows"),
        ({"ranks": X["numbers"]}, "takes these arrays"),
        ({"ranks": X["ranks"] * np.nan}, r"X\['ranks'\]\[0, 0\] is NaN"),
    ):
        with pytest.raises(ValueError, match=message):
            net(X | change)
