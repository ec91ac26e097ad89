import numpy as np
import pytest

from lamella import ops
from lamella.autograd import Tensor
from tests.engines.test_operations import CASES, Values, random_inputs


def test_the_graph_of_a_square():
    x, w, b = (Tensor(value, requires_grad=True) for value in (3, 2, 1))
    y = (w * x + b) ** 2
    y.backward()
    assert (y.item(), w.grad, b.grad, x.grad) == (49, 42, 14, 28)


def test_broadcasting_and_shared_nodes():
    a, b = Tensor(np.ones((2, 3)), requires_grad=True), Tensor([1.0, 2.0, 3.0], requires_grad=True)
    product = a * b
    (product + product * 2).sum().backward()
    assert a.grad.tolist() == [[3, 6, 9]] * 2
    assert b.grad.tolist() == [6, 6, 6]


@pytest.mark.slow
def test_a_chain_a_hundred_thousand_deep():
    y = x = Tensor(1.0, requires_grad=True)
    for _ in range(100_000):
        y = y * 1.00001
    y.backward()
    assert x.grad == pytest.approx(1.00001**100_000)


def test_gradients_add_up_over_calls():
    x = Tensor(2.0, requires_grad=True)
    y = x * x * 3
    y.backward()
    y.backward()
    assert x.grad == 24


def test_backward_needs_one_number():
    with pytest.raises(ValueError, match="Sum it first"):
        Tensor([1.0, 2.0], requires_grad=True).backward()


def test_stop_gradient_makes_a_value_a_constant():
    x = Tensor(3.0, requires_grad=True)
    y = x * ops.stop_gradient(x * x)
    y.backward()
    assert (y.item(), x.grad) == (27, 9)


@pytest.mark.parametrize("name", [name for name in CASES if name != "stop_gradient"])
def test_every_derivative_against_finite_differences(name):
    rng = np.random.default_rng(3)
    rows, state, _, _ = random_inputs(rng)
    index = {"index": rows.pop("index")}
    point = {key: value.astype(np.float64) for key, value in (rows | state).items()}
    direction = {key: rng.standard_normal(value.shape) for key, value in point.items()}

    def objective(values):
        results = [*CASES[name](Values(values, index)), values["b"]]
        return sum(ops.sum(r * np.random.default_rng(0).standard_normal(r.shape)) for r in results)

    tensors = {key: Tensor(value, requires_grad=True) for key, value in point.items()}
    objective(tensors).backward()
    slope = sum((t.grad * direction[key]).sum() for key, t in tensors.items() if t.grad is not None)
    low, high = (objective({key: point[key] + step * direction[key] for key in point}) for step in (-1e-9, 1e-9))
    assert slope == pytest.approx((high - low) / 2e-9, rel=1e-4, abs=1e-3)
