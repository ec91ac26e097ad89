"""Run a function on the native engine, with canaries round every buffer, and directly on NumPy."""

import ctypes
import mmap
import sys

import numpy as np

from lamella.engines import Placement
from lamella.engines.native.compile import without_arrays
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.plan import Plan
from lamella.engines.native.target import host_target
from lamella.ir import trace

SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65, 67, 101)
CANARY = np.float32(-1.2345e30)


def guarded(array):
    """A copy that ends where a page that cannot be touched begins."""
    if sys.platform == "win32":
        return array
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def plant_canaries(session, threads):
    """Fill the gaps between buffers with canaries, and all that a step computes with NaN."""
    target = host_target()
    memory = Plan(without_arrays(session.program)[0], Geometry(target, session.batch_size), threads).memory
    spans = list(memory.shared.spans)
    for thread in range(session.threads):
        spans += [(memory.scratch_start(thread) + start, size) for start, size in memory.scratch.spans]
    gaps = np.ones(len(session.arena), bool)
    for start, size in spans:
        gaps[start : start + size] = False
    session.arena[memory.lasting :] = np.nan
    session.arena[gaps] = CANARY
    return gaps


def run_on_engine(
    function, rows, state, batch_size, order, threads=1, engine="native", device="cpu", precision="float32"
):
    """`function(rows, state)` gives outputs and updates. Returns the outputs and the final state."""
    outputs, updates = function(
        {name: trace.batch(name, array.shape[1:], array.dtype) for name, array in rows.items()},
        {name: trace.state(name, array.shape) for name, array in state.items()},
    )
    session = Placement(engine, threads, device, precision=precision).open(
        trace.Program.of(outputs, updates), batch_size
    )
    gaps = plant_canaries(session, threads) if engine == "native" else None
    session.write(state)
    results = session.run({name: guarded(array) for name, array in rows.items()}, guarded(order))
    assert gaps is None or (session.arena[gaps] == CANARY).all(), "a kernel wrote outside its buffer"
    read = session.snapshot()
    return results | {f"state {name}": read(name) for name in updates}


def run_numpy(function, rows, state, batch_size, order, like):
    """The same with no tracer and no engine, in float64."""
    state, steps, updates = {name: array.astype(np.float64) for name, array in state.items()}, [], {}
    for start in range(0, len(order), batch_size):
        batch = {name: array[order[start : start + batch_size]].astype(np.float64) for name, array in rows.items()}
        with np.errstate(all="ignore"):
            outputs, updates = function(batch, state)
        state = state | updates
        steps.append(outputs)
    results = {
        name: np.concatenate([np.reshape(step[name], (-1, *like[name].shape[1:])) for step in steps])
        for name in steps[0]
    }
    return results | {f"state {name}": np.asarray(state[name]) for name in updates}


def assert_engines_agree(function, rows, state, batch_size, order, tolerance=2e-5, **placement):
    native = run_on_engine(function, rows, state, batch_size, order, **placement)
    for name, expected in run_numpy(function, rows, state, batch_size, order, native).items():
        assert np.isfinite(expected).all(), f"{name}: the case itself is not finite"
        assert native[name].shape == expected.shape
        np.testing.assert_allclose(
            native[name], expected, rtol=0, atol=tolerance * (1 + np.abs(expected).max()), err_msg=name
        )
    return native
