"""The kernels that only some shapes get: each is chosen where it should be, and gives NumPy's numbers."""

import numpy as np
import pytest

from lamella import ops
from lamella.engines import Placement
from lamella.engines.native.plan import kernels, lower
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.plan import Plan
from lamella.engines.native.target import TARGETS
from lamella.ir import trace
from tests.engines.harness import assert_engines_agree


def normal(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=shape).astype("f") for name, shape in shapes.items()}


def kernels_of(step, rows, state, batch_size, threads=1):
    batch = {name: trace.batch(name, array.shape[1:]) for name, array in rows.items()}
    program = trace.Program.of(*step(batch, {name: trace.state(name, array.shape) for name, array in state.items()}))
    return Plan(program, Geometry(TARGETS["avx512"], batch_size), threads).kernels


def linear_step(rows, state):
    y = ops.tanh(rows["x"] @ state["w"].T / 16)
    return {"y": y, "dx": y @ state["w"]}, {"w": state["w"] - 0.01 * y.T @ rows["x"]}


@pytest.mark.parametrize(("batch_size", "row_major"), [(2, 2), (5, 2), (16, 1), (23, 1), (32, 0), (200, 0)])
def test_features_lie_along_the_lanes_where_the_rows_would_not_fill_them(batch_size, row_major):
    found = kernels_of(linear_step, normal(x=(1, 256)), normal(w=(256, 256)), batch_size)
    assert sum(lower.is_row_major(kernel.node) for kernel in found) == row_major


@pytest.mark.parametrize(("batch_size", "row_major"), [(2, 1), (16, 0), (18, 0)])
def test_fixed_weights_are_packed_only_for_fewer_rows_than_a_bound_step_takes(batch_size, row_major):
    def step(rows, state):
        return {"y": rows["x"] @ state["w"].T}, {}

    found = kernels_of(step, normal(x=(1, 256)), normal(w=(256, 256)), batch_size)
    assert sum(lower.is_row_major(kernel.node) for kernel in found) == row_major


@pytest.mark.parametrize("batch_size", [2, 3, 7, 13, 18, 35])
@pytest.mark.parametrize("threads", [1, 3])
def test_products_of_few_rows(batch_size, threads):
    count = 2 * batch_size + 1
    rows, state = normal(x=(count, 301)), normal(w=(237, 301))
    assert_engines_agree(linear_step, rows, state, batch_size, np.arange(count), threads=threads)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("batch_size", [3, 18])
def test_a_row_major_product_can_be_any_operand_of_another(batch_size, precision):
    def step(rows, state):
        y = rows["x"] @ state["w"].T
        z = y @ state["w"]
        return {"y": y, "z": z}, {"w": y.T @ z}

    rows, state = normal(x=(batch_size, 301)), normal(w=(237, 301))
    assert_engines_agree(step, rows, state, batch_size, np.arange(batch_size), 0.01, precision=precision)


@pytest.mark.parametrize(("outputs", "bins", "batch_size"), [(3, 32, 64), (6, 70, 150), (8, 5, 17), (7, 16, 64)])
def test_an_einsum_computes_a_shared_factor_once(outputs, bins, batch_size):
    def step(rows, state):
        ramps = ops.clip(rows["u"][:, :, None] - np.arange(bins, dtype="f") / bins, 0, 1)
        y = ops.einsum("rck,cek->rce", ramps, state["w"])
        return {"y": y}, {"w": state["w"] - 0.001 * ops.einsum("rce,rck->cek", y, ramps)}

    count = batch_size + 9
    rows, state = normal(u=(count, 5)), normal(w=(5, outputs, bins))
    assert sum(isinstance(k, kernels.SumTileKernel) for k in kernels_of(step, rows, state, batch_size)) == 2
    assert_engines_agree(step, rows, state, batch_size, np.arange(count), threads=2)


@pytest.mark.parametrize("count", [1, 2, 3, 16, 17, 255, 256, 257, 70_001])
def test_generated_code_shuffles_as_numpy_does(count):
    session = Placement("native").open(trace.Program.of({"y": 2 * trace.batch("x", (2,))}), 4)
    for seed in range(5):
        order = np.arange(count + 2)
        session.shuffle(order[1:-1], np.random.default_rng(seed))
        assert order.tolist() == [0, *(1 + np.random.default_rng(seed).permutation(count)), count + 1]
