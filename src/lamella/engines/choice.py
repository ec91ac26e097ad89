"""Where a job runs: the engine, the device, the threads and the precision."""

import ctypes
import importlib.util
import re
import sys
import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from lamella.checks import check_choice
from lamella.engines.numpy import NumpySession
from lamella.engines.precision import PRECISIONS, with_bfloat16
from lamella.engines.session import EngineUnavailableError, Session
from lamella.engines.torch.ranks import Ranks
from lamella.ir.shapes import fixed_size, row_axis
from lamella.ir.trace import ROWS, Program
from lamella.ops.names import Op
from lamella.resources import SharedCores, thread_limit

if TYPE_CHECKING:
    from lamella.engines.native.target import Target

ENGINES = ("auto", "numpy", "native", "torch")
_ENDLESS = 2**40

# Seconds, roughly, on a desktop core.
_NUMPY_PER_CALL = 2.5e-6
_NUMPY_PER_VALUE = 6e-10
_NUMPY_PER_PRODUCT = 4e-11
_COMPILING = 0.1
_COMPILING_PER_NODE = 1e-3
_WORTH_WAKING = 2e-3  # A step that NumPy would take longer for repays waking a thread at each call.
_LOADING = 0.02  # code that has been compiled before


def _numpy_seconds(program: Program) -> tuple[float, float]:
    """For each step, and for each row."""
    per_step = per_row = 0.0
    for node in program.nodes():
        values = fixed_size(node.shape)
        per_step += _NUMPY_PER_CALL
        seconds = values * _NUMPY_PER_VALUE
        if node.op == Op.EINSUM:
            sizes = dict(
                zip(node.attrs["spec"].replace(",", ""), node.args[0].shape + node.args[1].shape, strict=False)
            )
            per_row += fixed_size(tuple(sizes.values())) * _NUMPY_PER_PRODUCT * (ROWS in sizes.values())
        elif node.op == Op.MATMUL and isinstance(inner := node.args[0].shape[1], int):
            seconds += values * inner * _NUMPY_PER_PRODUCT
        elif node.op == Op.MATMUL:  # It sums over the rows.
            per_row += values * _NUMPY_PER_PRODUCT
        if row_axis(node.shape) is None:
            per_step += seconds
        else:
            per_row += seconds
    return per_step, per_row


def _seconds_on_numpy(program: Program, rows: int, steps: int) -> float:
    per_step, per_row = program.derive(_numpy_seconds)
    return steps * per_step + rows * per_row


def _has_cuda() -> bool:
    try:  # without the driver, there is no need to import PyTorch and ask
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        import torch
    except (OSError, ImportError):
        return False
    return torch.cuda.is_available()


@dataclass(frozen=True)
class Placement:
    engine: str = "auto"
    threads: int | None = None
    device: str = "cpu"
    ranks: Ranks | None = None
    precision: str = "float32"
    cores: SharedCores | None = None  # from which the native engine may borrow, beyond its own `threads`
    # With `seconds`, which may be infinite, "auto" looks at the time left and at the code cache. Without, it goes by
    # the job's size alone, and so a seed always gives the same bits.
    seconds: float | None = None

    @classmethod
    def of(
        cls, engine: str, threads: int | None, device: object, distributed: bool = False, precision: str = "float32"
    ) -> "Placement":
        """From a user's options, checked."""
        check_choice("engine", engine, dict.fromkeys(ENGINES))
        check_choice("precision", precision, dict.fromkeys(PRECISIONS))
        if not re.fullmatch(r"cpu|auto|cuda(:\d+)?", device := str(device)):
            raise ValueError(f"device must be one of 'cpu', 'cuda', 'cuda:N', 'auto'; got {device!r}.")
        if device == "auto":
            device = "cuda" if engine in ("auto", "torch") and _has_cuda() else "cpu"
        if device != "cpu" or distributed:
            if engine not in ("auto", "torch"):
                job = "Training across processes" if distributed else f"device={device!r}"
                raise ValueError(f"{job} needs the torch engine, not {engine!r}.")
            engine = "torch"
        if engine == "torch" and importlib.util.find_spec("torch") is None:
            raise EngineUnavailableError("The torch engine, and any GPU, needs PyTorch: pip install torch")
        ranks = Ranks(device) if distributed else None
        threads = None if threads is None else thread_limit(threads)
        return cls(engine, threads, ranks.device if ranks else device, ranks, precision)

    def settled(
        self, dtype: np.dtype, program: Program, batch_size: int = 1, rows: int = _ENDLESS, steps: int = _ENDLESS
    ) -> "Placement":
        """Resolve "auto": NumPy where the job's `rows` and `steps` would not repay compiling."""
        if self.engine != "auto":
            return self
        if dtype != np.float32 or not self._repays_compiling(program, batch_size, rows, steps):
            return replace(self, engine="numpy")
        from lamella.engines.native.target import supported_targets

        try:
            supported_targets()
        except EngineUnavailableError as error:
            warnings.warn(f"Using the slower NumPy engine. {error}", RuntimeWarning, stacklevel=2)
            return replace(self, engine="numpy")
        return replace(self, engine="native")

    def for_single_steps(self, program: Program, rows: int) -> "Placement":
        """For a step that returns to Python each time. Other threads would have to be woken for each."""
        return self if _seconds_on_numpy(program, rows, 1) > _WORTH_WAKING else replace(self, threads=1)

    def _repays_compiling(self, program: Program, batch_size: int, rows: int, steps: int) -> bool:
        on_numpy = _seconds_on_numpy(program, rows, steps)
        compiling = _COMPILING + _COMPILING_PER_NODE * len(program.nodes())
        if self.seconds is None:
            return on_numpy > compiling
        if min(on_numpy, self.seconds) > compiling:
            return True
        return on_numpy > _LOADING and self._is_compiled(program, batch_size)

    def _is_compiled(self, program: Program, batch_size: int) -> bool:
        try:
            program, target = self._for_this_cpu(program)
        except EngineUnavailableError:
            return False
        from lamella.engines.native.session import is_compiled

        return is_compiled(program, batch_size, target, thread_limit(self.threads), self.cores)

    def _for_this_cpu(self, program: Program) -> tuple[Program, "Target"]:
        from lamella.engines.native.target import gains_from_bfloat16, has_bfloat16, host_target

        target = host_target()  # It says why, if LLVM cannot run here.
        rounds = {"float32": False, "bfloat16": has_bfloat16(target), "auto": gains_from_bfloat16(target)}
        if rounds[self.precision]:
            program = program.derive(with_bfloat16)
        return program, target

    def open(self, program: Program, batch_size: int, dtype: DTypeLike = np.float32) -> Session:
        dtype = np.dtype(dtype)
        if self.engine == "numpy":
            # NumPy imitates the rounding where it is asked for. That is never the faster way.
            return NumpySession(
                program.derive(with_bfloat16) if self.precision == "bfloat16" else program, batch_size, dtype
            )
        if self.engine == "torch":
            from lamella.engines.torch.session import TorchSession

            return TorchSession(program, batch_size, dtype, self.device, self.ranks)
        if dtype != np.float32:
            raise ValueError(f"The native engine computes in float32. Use engine='numpy' for {dtype}.")
        program, target = self._for_this_cpu(program)
        from lamella.engines.native.session import NativeSession

        return NativeSession(program, batch_size, target, thread_limit(self.threads), self.cores)
