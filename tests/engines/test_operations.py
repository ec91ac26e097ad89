"""Every operation, native against NumPy."""

import numpy as np
import pytest

from lamella import ops
from lamella.ops.reference import PRIMITIVES
from tests.engines.harness import SIZES, assert_engines_agree, run_on_engine

KEY = ops.random_key(5, 11)


def positive(x):
    return ops.abs(x) + 0.5


def pointwise(function):
    """On rows, on a matrix and a vector, and on each broadcast between them."""
    return lambda v: [function(v.x, v.y), function(v.w, v.b), function(v.b, v.x), function(v.t, v.c[:, None, None])]


class Values:
    """x, y: (rows, m); z: (rows, n); t: (rows, m, k); c: (rows,); w: (n, m); b: (m,); u: (m, n, k)."""

    def __init__(self, rows, state):
        self.__dict__.update(rows | state)


CASES = {
    "add": pointwise(lambda a, b: a + b),
    "subtract": pointwise(lambda a, b: a - 2 * b),
    "multiply": pointwise(lambda a, b: a * b),
    "divide": pointwise(lambda a, b: a / positive(b)),
    "power": pointwise(lambda a, b: positive(a) ** b + a**2 + a**3 + positive(b) ** -0.5 + positive(a) ** -2),
    "maximum": pointwise(ops.maximum),
    "minimum": pointwise(ops.minimum),
    "negative": pointwise(lambda a, b: -a),
    "absolute": pointwise(lambda a, b: ops.abs(a)),
    "floor": pointwise(lambda a, b: ops.floor(4 * a)),
    "sqrt": pointwise(lambda a, b: ops.sqrt(positive(a))),
    "exp": pointwise(lambda a, b: ops.exp(a)),
    "log": pointwise(lambda a, b: ops.log(positive(a))),
    "tanh": pointwise(lambda a, b: ops.tanh(a)),
    "erf": pointwise(lambda a, b: ops.erf(a)),
    "sin": pointwise(lambda a, b: ops.sin(9 * a)),
    "cos": pointwise(lambda a, b: ops.cos(9 * a)),
    "stop_gradient": pointwise(lambda a, b: ops.stop_gradient(a) + b),
    "greater": pointwise(lambda a, b: a > b),
    "greater_equal": pointwise(lambda a, b: ops.floor(a) >= ops.floor(b)),
    "equal": pointwise(lambda a, b: ops.equal(ops.floor(a), ops.floor(b))),
    "where": pointwise(lambda a, b: ops.where(a > 0, a, b) + ops.where(ops.floor(b), 1, a)),
    "matmul": lambda v: [v.x @ v.w.T, v.z @ v.w, v.z.T @ v.x, v.w @ v.w.T, v.w.T @ v.w, v.x @ v.b, (v.w @ v.x.T).T],
    "einsum": lambda v: [
        ops.einsum("rmk,mnk->rmn", v.t, v.u),
        ops.einsum("rmk,rm->mk", v.t, v.x),
        ops.einsum("rmk,mnk->rn", v.t, v.u),
        ops.einsum("nm,mnk->km", v.w, v.u),
    ],
    "sum": lambda v: [ops.sum(a, axis) for a in (v.x, v.t, v.w, v.u) for axis in (0, -1, None)],
    "max": lambda v: [ops.max(a - 9, axis, True) for a in (v.x, v.t, v.u) for axis in (0, 1)],
    "transpose": lambda v: [
        v.w.T + 1,
        ops.transpose(v.t, (0, 2, 1)) * 2,
        ops.transpose(v.u, (2, 0, 1)) * 2,
        (v.x.T + 1).T,
    ],
    "reshape": lambda v: [
        ops.reshape(v.t + 1, (v.t.shape[0], v.t.shape[2], v.t.shape[1])) * 2,
        ops.reshape(v.u, (-1,)) * 2,
        ops.reshape(v.w + 1, v.w.shape[::-1]) * 2,
    ],
    "broadcast": lambda v: [ops.broadcast_to(v.b, v.x.shape) * 2, ops.sum(ops.broadcast_to(v.b, v.w.shape), 0)],
    "slice": lambda v: [
        v.x[:, -1] + 1,
        v.t[:, v.t.shape[1] // 2 :, :1] + 1,
        v.w[:, v.w.shape[1] // 3 :] + 1,
        v.w[0] * 2,
    ],
    "concatenate": lambda v: [
        ops.concatenate([v.x, v.z, v.y], 1) * 2,
        ops.concatenate([v.w, v.w + 1], 1) * 2,
        ops.concatenate([v.w, v.b[None]], 0) * 2,
    ],
    "take": lambda v: [
        ops.take(v.w, v.index) * 2,
        ops.take(v.u, np.array([0, v.u.shape[0] - 1, 0])) * 2,
        ops.take(v.x.T, np.array([v.x.shape[1] - 1, 0])).T * 2,
    ],
    "scatter_add": lambda v: [
        ops.scatter_add(v.t, v.index[:, 0], v.w.shape[0]),
        ops.scatter_add(v.x, v.index, v.w.shape[0]),
        ops.scatter_add(v.b, np.arange(v.b.shape[0]) % 2, 3),
    ],
    "interpolate": lambda v: [
        ops.interpolate(
            v.x, np.tile([-1, -0.2, 0.1, 0.1, 0.7], (v.x.shape[1], 1)), v.b[:, None] + np.array([0, 3, 1, 1, 2])
        )
    ],
    "uniform": lambda v: [ops.uniform(KEY, stream, a.shape) + 0 * a for stream, a in enumerate((v.x, v.t, v.c))],
}


def random_inputs(rng):
    m, n, batch_size = (int(size) for size in rng.choice(SIZES, 3))
    k, count = int(rng.choice(SIZES[:11])), batch_size + int(rng.choice(SIZES))

    def normal(*shape):
        return rng.standard_normal(shape).astype(np.float32)

    rows = {"x": normal(count, m), "y": normal(count, m), "z": normal(count, n), "t": normal(count, m, k)}
    rows |= {"c": normal(count), "index": rng.integers(n, size=(count, m))}
    return rows, {"w": normal(n, m), "b": normal(m), "u": normal(m, n, k)}, batch_size, rng.permutation(count)


def as_step(*cases):
    def step(rows, state):
        return {str(i): r for i, r in enumerate(r for case in cases for r in case(Values(rows, state)))}, {}

    return step


def test_every_primitive_has_a_case():
    assert CASES.keys() == PRIMITIVES.keys()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", CASES)
def test_operation(name, seed):
    rng = np.random.default_rng([seed, list(CASES).index(name)])
    assert_engines_agree(as_step(CASES[name]), *random_inputs(rng))


@pytest.mark.parametrize("seed", range(3))
def test_each_instruction_set(target, seed):
    step = as_step(*(CASES[name] for name in ("matmul", "max", "take", "uniform", "transpose", "floor")))
    assert_engines_agree(step, *random_inputs(np.random.default_rng([seed, target.lanes])))


@pytest.mark.parametrize("name", ["matmul", "sum", "einsum", "concatenate", "take", "scatter_add", "uniform"])
def test_batch_of_one_row(name):
    rows, state, _, order = random_inputs(np.random.default_rng(len(name)))
    assert_engines_agree(as_step(CASES[name]), rows, state, 1, order)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_input_types(dtype):
    x = np.random.default_rng(0).integers(-100, 100, (9, 21)).astype(dtype)
    assert_engines_agree(lambda rows, _: ({"y": rows["x"] * 0.5}, {}), {"x": x}, {}, 4, np.arange(9))


@pytest.mark.parametrize("index", [-1, 3, 0.5, np.nan, np.inf, 1e30])
def test_an_index_outside_its_table_is_an_error(index):
    def step(rows, state):
        return {"y": ops.take(state["w"], rows["i"]), "g": ops.scatter_add(rows["i"], rows["i"], 3)}, {}

    with pytest.raises(ValueError, match="whole number from 0 to 2"):
        run_on_engine(step, {"i": np.array([0, index], "f")}, {"w": np.ones((3, 5), "f")}, 2, np.arange(2))


@pytest.mark.parametrize("row", [-1, 4, 2**40])
def test_a_row_outside_the_data_is_an_error(row):
    with pytest.raises(ValueError, match="outside the 4 rows"):
        run_on_engine(lambda rows, _: ({"y": rows["x"]}, {}), {"x": np.ones((4, 2), "f")}, {}, 2, np.array([0, row]))


def test_nan_passes_through_maximum_minimum_and_max():
    def step(rows, _):
        a, b = rows["x"][:, 0], rows["x"][:, 1]
        return {"hi": ops.maximum(a, b), "lo": ops.minimum(a, b), "max": ops.max(rows["x"], 1)}, {}

    x = np.array([[np.nan, 1], [1, np.nan], [2, 1]], "f")
    for result in run_on_engine(step, {"x": x}, {}, 3, np.arange(3)).values():
        assert np.isnan(result).tolist() == [True, True, False]


def test_states_are_replaced_together():
    def step(_, state):
        a, b, w = state["a"], state["b"], state["w"]
        return {}, {"a": b, "b": a + b, "w": 0.1 * w @ w + w.T - ops.mean(w)}

    rng = np.random.default_rng(0)
    state = {name: rng.standard_normal(shape).astype("f") for name, shape in (("a", 70), ("b", 70), ("w", (37, 37)))}
    assert_engines_agree(step, {}, state, 2, np.arange(6))


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@pytest.mark.parametrize(("inputs", "outputs"), [(150, 3), (150, 90), (192, 70), (1, 90), (700, 66)])
def test_gradients_summed_by_blocks_or_from_rows_gathered_again(inputs, outputs, dtype, eager_threads):
    def step(rows, state):
        x = rows["x"] * 0.25
        dy = ops.tanh(x @ state["w"].T)
        return {"weights": dy.T @ x, "turned": x.T @ dy, "bias": ops.sum(dy, axis=0)}, {}

    rng = np.random.default_rng(inputs)
    x, w = rng.integers(8, size=(290, inputs)).astype(dtype), rng.standard_normal((outputs, inputs), "f") / inputs
    one, three = (
        assert_engines_agree(step, {"x": x}, {"w": w}, 256, np.arange(290)[::-1].copy(), threads=n) for n in (1, 3)
    )
    assert all(np.array_equal(one[name], three[name]) for name in one)
