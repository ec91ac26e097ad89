"""A parameter gets its gradient however a layer reaches it. PyTorch gives the expected values."""

import numpy as np
import pytest
import torch

import lamella
from lamella import losses, nn, ops, optim
from lamella.autograd import Tensor

X = np.random.default_rng(0).standard_normal((32, 5)).astype("f")


class Tied(nn.Layer):
    def __init__(self):
        self.encoder = nn.Linear(5, 3)

    def decoder(self):
        return self.encoder.weight

    def forward(self, x, ctx):
        return ops.tanh(self.encoder(x)) @ self.decoder()


class ByList(Tied):
    def decoder(self):
        return self.parameters()[0]


class ByAlias(Tied):
    def __init__(self):
        super().__init__()
        self.alias = self.encoder.weight

    def decoder(self):
        return self.alias


class WithBackward(Tied):
    def forward(self, x, ctx):
        ctx.hidden = ops.tanh(self.encoder(x))
        return ctx.hidden @ self.encoder.weight

    def backward(self, dy, ctx):
        return ctx.backward(self.encoder, dy @ self.encoder.weight.T * (1 - ctx.hidden**2))


@pytest.mark.parametrize("kind", [Tied, ByList, ByAlias, WithBackward])
def test_a_tied_autoencoder_trains_as_in_pytorch(kind, engine):
    net = kind()
    weight, bias = (torch.tensor(array, requires_grad=True) for array in net.parameters())
    x, optimizer = torch.tensor(X), torch.optim.SGD([weight, bias], lr=0.1)
    for _ in range(5):
        optimizer.zero_grad()
        ((torch.tanh(x @ weight.T + bias) @ weight - x) ** 2).mean().backward()
        optimizer.step()
    lamella.check_gradients(net, X[:4])
    lamella.fit(net, X, X, loss=losses.MSE(), optimizer=optim.SGD(0.1), epochs=5, batch_size=None, engine=engine)
    np.testing.assert_allclose(net.encoder.weight, weight.detach(), atol=1e-5)
    np.testing.assert_allclose(net(X), (torch.tanh(x @ weight.T + bias) @ weight).detach(), atol=1e-5)


def train(net, loss=None):
    lamella.fit(net, X, X, loss=loss or losses.MSE(), optimizer=optim.SGD(0.1), epochs=1)


def test_a_parameter_that_escapes_the_trace_is_refused():
    class ByView(Tied):
        def __init__(self):
            super().__init__()
            self.view = self.encoder.weight.T

        def decoder(self):
            return self.view.T

    class Penalised(losses.MSE):
        def forward(self, output, target):
            return super().forward(output, target) + ops.sum(net.encoder.weight**2)

    with pytest.raises(ValueError, match="A layer reads a parameter"):
        train(ByView())
    net = Tied()
    before = net.encoder.weight.copy()
    with pytest.raises(ValueError, match="The loss reads a parameter"):
        train(net, Penalised())
    np.testing.assert_array_equal(net.encoder.weight, before)


def test_a_backward_pass_inside_forward_is_refused():
    class Slope(Tied):
        def forward(self, x, ctx):
            point = Tensor(x, requires_grad=True)
            ops.sum(self.encoder(point)).backward(np.float32(1))
            return point.grad

    with pytest.raises(ValueError, match=r"Slope.forward calls Tensor.backward"):
        train(Slope())


@pytest.mark.parametrize("layer", [nn.ReLU(), nn.LeakyReLU(0.0)])
def test_the_slope_at_zero_is_zero_by_hand_and_by_autograd(layer):
    x = Tensor(np.zeros((1, 2)), requires_grad=True)
    layer(x).sum().backward()
    _, tape = layer.record(np.zeros((1, 2)))
    tape.backward(np.ones((1, 2)))
    assert x.grad.tolist() == tape.input_gradient.tolist() == [[0, 0]]


def test_a_layer_that_slices_its_input_is_printed():
    class Halves(nn.Layer):
        def __init__(self):
            self.left = nn.Linear(2, 1)

        def forward(self, x, ctx):
            return self.left(x[:, :2]) + x[:, 2:3] + x[:, 3, None]

    assert "Linear(2, 1)" in str(Halves())


class Shifted(nn.Layer):
    def __init__(self):
        self.offset = nn.Buffer(np.array([1 + 1e-12]))

    def forward(self, x, ctx):
        return x + self.offset


def test_a_float64_network_keeps_its_digits_in_a_buffer_and_in_onnx(tmp_path):
    import onnxruntime

    net, zero = Shifted().astype(np.float64), np.zeros((1, 1))
    assert net(zero).item() == 1 + 1e-12
    lamella.export(net, tmp_path / "a.onnx", (1,))
    assert onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"X": zero})[0].item() == 1 + 1e-12
    with pytest.raises(ValueError, match="no erf in float64"):
        lamella.export(nn.Sequential(nn.GELU()).astype(np.float64), tmp_path / "b.onnx", (1,))


def test_a_sparse_matrix_is_made_dense_a_block_at_a_time():
    import tracemalloc

    import scipy.sparse

    matrix = scipy.sparse.random_array((3000, 30_000), density=1e-4, format="csr", dtype="f", rng=0)
    net = nn.Linear(30_000, 2)
    for function in (net, net.compile()):
        tracemalloc.start()
        found = function(matrix)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_allclose(found, matrix @ net.weight.T + net.bias, atol=1e-6)
        assert peak < 80e6  # The dense matrix has 360 MB.
