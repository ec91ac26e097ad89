"""Operations that are written in other operations have PyTorch's values and slopes, on every engine and export."""

import shutil

import numpy as np
import onnxruntime
import pytest
import torch

import lamella
from lamella import nn, ops, optim
from tests.engines.harness import assert_engines_agree
from tests.model.export.test_c import NETWORK_DRIVER, run

PLACES = np.array([[[4, 0], [2, 2], [1, 3]]])
OPERATIONS = {
    "cumsum": (lambda x: ops.cumsum(x, axis=2) + x.cumsum(1), lambda x: x.cumsum(2) + x.cumsum(1)),
    "var": (lambda x: ops.var(x, (1, 2), keepdims=True), lambda x: x.var((1, 2), correction=0, keepdim=True)),
    "norm": (lambda x: ops.norm(x, axis=-1), lambda x: x.norm(dim=-1)),
    "clip": (lambda x: ops.clip(x, 0, 1), lambda x: x.clamp(0, 1)),
    "take_along_axis": (
        lambda x: ops.take_along_axis(x, PLACES, axis=2) + ops.take_along_axis(x, (x[:, :1] > 0) * 2, 1)[..., :2],
        lambda x: x.take_along_dim(torch.tensor(PLACES), 2) + x.take_along_dim((x[:, :1] > 0) * 2, 1)[..., :2],
    ),
}


class Shifted(nn.Layer):
    def __init__(self, function):
        self.function = function
        self.shift = nn.Parameter(np.zeros((3, 5)))

    def forward(self, x):
        return self.function(x + self.shift)


def rows():
    x = np.random.default_rng(0).standard_normal((7, 3, 5)).astype("f")
    x[0] = 0  # A norm has a kink here, and so has a clip.
    x[1, 0, 0] = 1
    return x


@pytest.mark.parametrize("engine", ["numpy", "native", "torch"])
def test_values_and_slopes(engine):
    net = nn.Sequential(*(Shifted(ours) for ours, _ in OPERATIONS.values()))

    def objective(net, batch):
        parts = {name: ops.sum(ops.sin(layer(batch["x"]))) for name, layer in zip(OPERATIONS, net, strict=True)}
        return parts | {"loss": sum(parts.values())}

    step = lamella.TrainStep(net, objective=objective, optimizer=optim.SGD(0.0), engine=engine)
    step({"x": rows()})
    for (name, (_, theirs)), gradient in zip(OPERATIONS.items(), step.gradients({"x": rows()}).values(), strict=True):
        x = torch.tensor(rows(), requires_grad=True)
        (total := theirs(x).sin().sum()).backward()
        assert step.metrics()[name] == pytest.approx(total.item(), abs=1e-4), name
        np.testing.assert_allclose(gradient, x.grad.sum(0), atol=1e-4, err_msg=name)


def test_exports(tmp_path):
    def all_of(x):
        return ops.concatenate([ours(x).reshape(x.shape[0], -1) for ours, _ in OPERATIONS.values()], axis=1)

    net = nn.Sequential(nn.Linear(5, 5), Shifted(all_of))
    x = torch.tensor(rows() @ net[0].weight.T + net[0].bias)
    expected = torch.cat([theirs(x).flatten(1) for _, theirs in OPERATIONS.values()], 1).numpy()
    np.testing.assert_allclose(net(rows()), expected, atol=1e-5)
    lamella.export(net, tmp_path / "n.onnx", (3, 5))
    session = onnxruntime.InferenceSession(tmp_path / "n.onnx")
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: rows()})[0], expected, atol=1e-5)
    if shutil.which("cc"):
        lamella.export(net, tmp_path / "m.c", (3, 5))
        in_c = np.frombuffer(run(tmp_path, NETWORK_DRIVER, rows().tobytes()), "f")
        np.testing.assert_allclose(in_c, expected.ravel(), atol=1e-5)


@pytest.mark.parametrize("engine", ["numpy", "native"])
@pytest.mark.parametrize("pick", [ops.one_hot, lambda i, n: ops.take_along_axis(np.ones((1, n)), i[:, None])])
def test_an_index_out_of_range_is_refused(pick, engine):
    def objective(net, batch):
        return ops.sum(net.bias) * ops.sum(pick(batch["i"], 3))

    step = lamella.TrainStep(nn.Linear(1, 1), objective=objective, optimizer=optim.SGD(), engine=engine)
    with pytest.raises(ValueError, match="from 0 to 2"):
        step({"i": np.array([0, 3])})


@pytest.mark.parametrize("sizes", [(3, 9, 27), pytest.param((5, 50, 8), marks=pytest.mark.slow)])
def test_products_for_each_group(sizes, target):
    """Each form of einsum that becomes a matrix product, with tiles and panels that are not full."""
    g, n, k = sizes
    rng = np.random.default_rng(0)
    batch = {"x": (70, g, k), "y": (70, g, n), "flat": (70, k), "deep": (70, 2, g, k)}
    state = {"w": (n, k), "own": (g, n, k)}

    def step(b, s):
        x, y, w, own = b["x"], b["y"], s["w"], s["own"]
        outputs = [x @ w.T, y @ w, b["deep"] @ w.T, ops.einsum("rk,gnk->rgn", b["flat"], own)]
        outputs += [ops.einsum("rgk,gnk->rgn", x, own), ops.einsum("gnk,rgn->rkg", own, y)]
        outputs += [ops.einsum(f"rgn,rgk->{result}", y, x) for result in ("nk", "kn", "gnk", "kgn")]
        outputs += [ops.einsum("rgn,rk->gnk", y, b["flat"])]
        return {str(number): 0.1 * value for number, value in enumerate(outputs)}, {}

    arrays = [{name: rng.standard_normal(shape, "f") for name, shape in each.items()} for each in (batch, state)]
    assert_engines_agree(step, *arrays, 50, np.arange(70), tolerance=1e-4)
