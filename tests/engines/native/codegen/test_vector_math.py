import os

import numpy as np
import pytest
import scipy.special
import scipy.stats

from lamella import ops
from lamella.engines import Placement
from lamella.engines.native.codegen.vector_math import ERROR_BOUNDS
from lamella.ir import trace

EXACT = {"exp": np.exp, "log": np.log, "tanh": np.tanh, "erf": scipy.special.erf}
STRIDE = int(os.environ.get("LAMELLA_TEST_STRIDE", 2039))  # 1 visits every float32, in some minutes
SPECIAL = np.array([np.inf, -np.inf, np.nan, 0, -0.0, 1, -1, 88.72283, 88.72284, -86.9, 3.4028235e38], "f")


def samples():
    """Bit patterns spread evenly over the whole range, in blocks."""
    yield np.resize(SPECIAL, 64)
    for start in range(0, 2**32, 2**22 * STRIDE):
        bits = np.arange(start, min(start + 2**22 * STRIDE, 2**32), STRIDE).astype(np.uint32)
        yield np.resize(bits, -(-len(bits) // 64) * 64).view(np.float32)


@pytest.mark.parametrize("name", EXACT)
def test_error_bound_over_the_whole_range(name, target):
    program = trace.Program.of({"y": getattr(ops, name)(trace.batch("x", (64,)))})
    session = Placement("native", 1).open(program, 256)
    for x in samples():
        got = session.run({"x": x.reshape(-1, 64)}, np.arange(len(x) // 64))["y"].ravel()
        with np.errstate(all="ignore"):
            exact = EXACT[name](np.where(np.abs(x) < np.finfo("f").tiny, 0, x).astype(np.float64))
            finite = np.isfinite(exact.astype(np.float32))
            np.testing.assert_array_equal(got[~finite], exact[~finite].astype(np.float32))
        got, exact = got[finite], exact[finite]
        right = (np.abs(got - exact) <= ERROR_BOUNDS[name] * np.abs(exact)) | ((np.abs(exact) < 2e-38) & (got == 0))
        assert right.all(), (x[finite][~right][:5], np.max(np.abs(got[~right] / exact[~right] - 1)))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_waves_keep_their_digits_far_from_zero(name, target):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((999, 64)) * 10.0 ** rng.integers(-9, 7, (999, 1))).astype("f")
    x[0, :3] = np.inf, -np.inf, np.nan
    program = trace.Program.of({"y": getattr(ops, name)(trace.batch("x", (64,)))})
    got = Placement("native", 1).open(program, 256).run({"x": x}, np.arange(len(x)))["y"]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got, getattr(np, name)(x.astype("d")), rtol=3e-7, atol=1e-8)


def test_random_numbers_are_uniform_and_unrelated():
    def draw(seed=0, step=0, stream=0):
        return ops.uniform(ops.random_key(seed, step), stream, (300, 300))

    u = draw()
    assert scipy.stats.kstest(u.ravel(), "uniform").pvalue > 0.001
    for other in (
        draw(seed=1),
        draw(step=1),
        draw(stream=1),
        draw(step=2**24),
        np.roll(u, 1, 0),
        np.roll(u, 1, 1),
        u.T,
    ):
        assert abs(np.corrcoef(u.ravel(), other.ravel())[0, 1]) < 0.02
