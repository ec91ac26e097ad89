"""Pick an engine from the size of a job, and open a session on it."""

import warnings
from typing import Any

import numpy as np

from lamella.checks import choose
from lamella.engines.numpy import NumpySession
from lamella.engines.session import EngineUnavailableError, Session
from lamella.engines.threads import thread_limit
from lamella.ops.shapes import fixed_size, row_axis
from lamella.ops.trace import Program

ENGINES = ("auto", "numpy", "native")

# Seconds, roughly, on a desktop core.
_NUMPY_PER_CALL, _NUMPY_PER_VALUE, _NUMPY_PER_PRODUCT = 2.5e-6, 6e-10, 4e-11
_COMPILING, _COMPILING_PER_NODE = 0.1, 1e-3


def _numpy_seconds(program: Program, rows: int, steps: int) -> float:
    seconds = 0.0
    for node in program.nodes():
        values = fixed_size(node.shape) * (steps if row_axis(node.shape) is None else rows)
        seconds += steps * _NUMPY_PER_CALL + values * _NUMPY_PER_VALUE
        if node.op == "matmul":
            inner = node.args[0].shape[1]
            seconds += values * (inner if isinstance(inner, int) else rows / steps) * _NUMPY_PER_PRODUCT
    return seconds


def choose_engine(asked: str, dtype: np.dtype[Any], program: Program, rows: int, steps: int) -> str:
    """Resolve "auto": NumPy where the job's `rows` and `steps` would not repay compiling."""
    if choose("engine", asked, {name: name for name in ENGINES}) != "auto":
        return asked
    compiling = _COMPILING + _COMPILING_PER_NODE * len(program.nodes())
    if dtype != np.float32 or _numpy_seconds(program, rows, steps) < compiling:
        return "numpy"
    from lamella.engines.native.target import supported_targets

    try:
        supported_targets()
    except EngineUnavailableError as error:
        warnings.warn(f"Using the slower NumPy engine. {error}", RuntimeWarning, stacklevel=2)
        return "numpy"
    return "native"


def open_session(
    engine: str, program: Program, batch_size: int, dtype: np.dtype[Any], threads: int | None
) -> Session:
    if engine == "numpy":
        return NumpySession(program, batch_size, dtype)
    if dtype != np.float32:
        raise ValueError(f"The native engine computes in float32. Use engine='numpy' for {dtype}.")
    from lamella.engines.native.target import host_target

    target = host_target()  # says why, if LLVM cannot run here
    from lamella.engines.native.session import NativeSession

    return NativeSession(program, batch_size, target, thread_limit(threads))
