"""A program's state and data on a PyTorch device."""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from numpy.typing import NDArray

from lamella.engines.session import Arrays, Session, Steps
from lamella.engines.torch.cards import require_card
from lamella.engines.torch.ranks import Ranks
from lamella.engines.torch.step import Step
from lamella.ir.shapes import row_axis
from lamella.ir.trace import Program

_RESIDENT_SHARE = 0.5  # of a card's free memory, that data may take
_BLOCK_BYTES = 2**27
_WARM_UP_STEPS = 3
_CAPTURING = threading.Lock()  # PyTorch allows one capture at a time


def _stored_type(array: np.ndarray) -> np.dtype:
    """PyTorch cannot index unsigned numbers of several bytes, so they become the smallest floats that hold them."""
    is_wide_unsigned = array.dtype.kind == "u" and array.itemsize > 1
    return np.promote_types(array.dtype, np.float32) if is_wide_unsigned else array.dtype


@contextmanager
def _no_collection() -> Iterator[None]:
    """A dead graph that is collected during a capture can free the cuBLAS workspace of the graph being captured."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _tensor(array: np.ndarray) -> torch.Tensor:
    """Shares the array's memory, and is only ever read."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(np.asarray(array, _stored_type(array), order="C"))


class TorchSession(Session):
    def __init__(self, program: Program, batch_size: int, dtype: np.dtype, device: str, ranks: Ranks | None) -> None:
        super().__init__(program, batch_size, dtype)
        self._device = torch.device(device)
        self._ranks = ranks
        self._on_card = self._device.type == "cuda"
        if self._on_card:
            require_card(device)
        self._graphs: dict[int, torch.cuda.CUDAGraph] = {}  # by the rows in a batch
        self._resident: Mapping[str, np.ndarray] | None = None
        with self._working():
            self.step = Step(self.program, self.state_shapes, self._device, getattr(torch, dtype.name), ranks)

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            with torch.no_grad(), torch.cuda.device(self._device) if self._on_card else nullcontext():
                yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(
                f"{self._device} ran out of memory. Use a smaller batch_size or network, or device='cpu'."
            ) from error

    def _write(self, name: str, value: np.ndarray) -> None:
        self.step.state[name].copy_(_tensor(value))

    def snapshot(self) -> Callable[[str], np.ndarray]:
        with self._working():
            state = {name: tensor.clone() for name, tensor in self.step.state.items()}
        return lambda name: state[name].cpu().numpy().copy()

    def close(self) -> None:
        with _CAPTURING:  # Freeing a graph must not coincide with another session's capture.
            self._graphs.clear()
        self.step.buffers.clear()
        self._resident = None

    def _room(self) -> float:
        """Bytes of data that may stay on the device."""
        return _RESIDENT_SHARE * torch.cuda.mem_get_info()[0] if self._on_card else float("inf")

    def _run(self, steps: Steps) -> None:
        data, order, starts, scalars, outputs = steps.data, steps.order, steps.starts, steps.scalars, steps.outputs
        size = sum(array.size * _stored_type(array).itemsize for array in data.values())
        with self._working():
            if data is self._resident or size <= self._room():
                if data is not self._resident:
                    self._upload({f"in {name}": array for name, array in data.items()})
                self._resident = data if data is self.unchanging else None
                return self._steps(order, starts, scalars, outputs)
            self._resident = None
            stride = max(1, int(_BLOCK_BYTES / (size / len(next(iter(data.values()))) * starts[1])))
            for first in range(0, len(scalars), stride):
                by_step = slice(first, first + stride)
                by_row = slice(starts[first], starts[min(first + stride, len(scalars))])
                self._upload({f"in {name}": array[order[by_row]] for name, array in data.items()})
                spans = {
                    n: by_step if row_axis(node.shape) is None else by_row for n, node in self.program.outputs.items()
                }
                parts = {name: array[spans[name]] for name, array in outputs.items()}
                self._steps(np.arange(len(order[by_row])), starts[first : first + stride + 1], scalars[by_step], parts)
        return None

    def _buffer(self, name: str, like: torch.Tensor) -> torch.Tensor:
        """Room for a tensor. A buffer moves only to grow, and the graphs that point at it then go."""
        buffers = self.step.buffers
        if name not in buffers or len(buffers[name]) < len(like):
            self._graphs.clear()
            buffers[name] = torch.zeros_like(like, device=self._device)
        return buffers[name][: len(like)]

    def _upload(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            if name.startswith("in ") and not self._on_card:
                self.step.buffers[name] = _tensor(array)
            else:
                self._buffer(name, tensor := _tensor(array)).copy_(tensor)

    def _steps(self, order: NDArray[np.int64], starts: NDArray[np.int64], scalars: np.ndarray, outputs: Arrays) -> None:
        self._upload({"order": order, "scalars": scalars})
        results = {name: self._buffer(f"out {name}", _tensor(array)).zero_() for name, array in outputs.items()}
        self.step.cursor.zero_()
        for rows in np.diff(starts).tolist():
            if self._on_card and not self._ranks:
                self._graph(rows).replay()
            else:
                self.step(rows)
        for name, result in results.items():
            if self._ranks and row_axis(self.program.outputs[name].shape) is not None:
                self._ranks.combine(result, is_max=False)  # each process filled in its own rows
            outputs[name][...] = result.cpu().numpy()

    def _graph(self, rows: int) -> torch.cuda.CUDAGraph:
        if rows not in self._graphs:
            # PyTorch asks for a few real steps on a side stream first. Their effects are then undone.
            saved = [(tensor, tensor.clone()) for tensor in (*self.step.state.values(), self.step.cursor)]
            (side := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(_WARM_UP_STEPS):
                    self.step(rows)
                    for tensor, before in saved:
                        tensor.copy_(before)
            torch.cuda.current_stream().wait_stream(side)
            # The capture has a stream of its own, so that its cuBLAS workspace is not the one of the warm-up.
            graph = torch.cuda.CUDAGraph()
            stream = torch.cuda.Stream()
            with (
                _CAPTURING,
                _no_collection(),
                torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
            ):
                self.step(rows)  # recorded, and not run
            self._graphs[rows] = graph
        return self._graphs[rows]
