"""Matrix products in bfloat16, against PyTorch's rounding and against the NumPy engine's imitation."""

import numpy as np
import pytest
import torch

import lamella
from lamella import losses, nn, optim
from lamella.engines.native.target import has_bfloat16, host_target
from lamella.ops.reference import rounded_to_bfloat16
from tests.engines.harness import SIZES, run_on_engine
from tests.engines.test_compositions import random_inputs, random_step

needs_the_instruction = pytest.mark.skipif(not has_bfloat16(host_target()), reason="This CPU has no bfloat16.")
ENGINES = ["numpy", pytest.param("native", marks=needs_the_instruction)]


def rounded(array):
    return torch.from_numpy(array.astype("f")).bfloat16().double().numpy()


def test_rounding_is_pytorchs():
    bits = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32)
    ties = bits & 0xFFFF0000 | 0x8000
    numbers = np.concatenate([bits.view("f"), ties.view("f"), np.array([np.inf, -np.inf, 3.4e38, 0], "f")])
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(rounded_to_bfloat16(numbers), rounded(numbers))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", range(16))
def test_each_product_of_a_layer_rounds_its_operands(engine, seed, eager_threads):
    rng = np.random.default_rng(seed)
    inputs, outputs, batch_size = (int(size) for size in rng.choice((*SIZES, 96, 150, 200), 3))
    count = batch_size + int(rng.integers(1, batch_size + 1))
    x, dy = (rng.standard_normal((count, size), "f") for size in (inputs, outputs))
    w = rng.standard_normal((outputs, inputs), "f")

    def step(rows, state):
        x, dy, w = rows["x"], rows["dy"], state["w"]
        products = {"y": x @ w.T, "dx": dy @ w, "dw": dy.T @ x, "hidden": dy.T @ abs(x), "wide": w @ w.T}
        return products | {"tall": w.T @ w}, {"w": -w}

    found = run_on_engine(
        step, {"x": x, "dy": dy}, {"w": w}, batch_size, np.arange(count), 1 + seed % 3, engine, precision="bfloat16"
    )
    x, dy, w = map(rounded, (x, dy, w))
    first, second = slice(batch_size), slice(batch_size, None)
    expected = {
        "y": np.vstack([x[first] @ w.T, x[second] @ -w.T]),
        "dx": np.vstack([dy[first] @ w, dy[second] @ -w]),
        "dw": [dy[rows].T @ x[rows] for rows in (first, second)],
        "hidden": [dy[rows].T @ abs(x[rows]) for rows in (first, second)],
        "wide": [w @ w.T] * 2,
        "tall": [w.T @ w] * 2,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-5, atol=1e-4, err_msg=name)


@needs_the_instruction
@pytest.mark.parametrize("seed", range(300, 312))
def test_random_program(seed, eager_threads):
    def run(**placement):
        return run_on_engine(random_step(seed), *random_inputs(seed), precision="bfloat16", **placement)

    imitated, alone, shared = run(engine="numpy"), run(), run(threads=3)
    for name, expected in imitated.items():
        # A last bit of difference in an operand now and then tips its rounding, which moves it by 1 part in 256.
        np.testing.assert_allclose(alone[name], expected, atol=2e-3 * (1 + np.abs(expected).max()), err_msg=name)
        np.testing.assert_array_equal(shared[name], alone[name])


def fitted(**options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((512, 40), "f")
    y = np.sin(X[:, :1]) + X[:, 1:2]
    net = nn.Sequential(nn.Linear(40, 64), nn.ReLU(), nn.Linear(64, 1))
    history = lamella.fit(
        net, X, y, loss=losses.MSE(), optimizer=optim.Adam(0.01), validation=(X, y), seed=0, **options
    )
    return history, float(np.mean((net(X) - y) ** 2))


@pytest.mark.parametrize("engine", ENGINES)
def test_training_rounds_and_validation_does_not(engine):
    exact, _ = fitted(engine=engine)
    history, error = fitted(engine=engine, precision="bfloat16")
    assert (exact.precision, history.precision) == ("float32", "bfloat16")
    assert history[-1]["loss"] != exact[-1]["loss"]
    assert history[-1]["loss"] == pytest.approx(exact[-1]["loss"], rel=0.02)
    assert history[-1]["validation_loss"] == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize("precision", ["bfloat16", "auto"])
def test_a_cpu_without_the_instruction_keeps_float32(precision, target):
    if has_bfloat16(host_target()):
        pytest.skip("This instruction set has it.")
    assert fitted(engine="native", precision=precision)[0].precision == "float32"


def test_an_unknown_precision_is_refused():
    with pytest.raises(ValueError, match="'float32', 'bfloat16', 'auto'"):
        fitted(precision="half")
