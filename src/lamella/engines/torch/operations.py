"""The primitives on tensors. None reads a value back to the host, so a CUDA graph can hold them all."""

import math
import operator
from collections.abc import Callable

import torch

from lamella.ops.names import Op
from lamella.ops.random import KEY_BITS, random_bits


def _wrapping(op: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> Callable[["_Word", "_Word | int"], "_Word"]:
    return lambda a, b: _Word(op(a.tensor, getattr(b, "tensor", b)) & 0xFFFFFFFF)


class _Word:
    """Unsigned 32-bit arithmetic, held in int64: PyTorch has little of its own."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    __add__, __mul__, __xor__, __rshift__ = map(_wrapping, (operator.add, operator.mul, operator.xor, operator.rshift))


def _uniform(
    seed: torch.Tensor, step: torch.Tensor, *, stream: int, shape: tuple[int, ...], first_row: int = 0
) -> torch.Tensor:
    rows = torch.arange(first_row, first_row + shape[0], device=seed.device)[:, None]
    columns = torch.arange(math.prod(shape[1:]), device=seed.device)
    bits = random_bits(_Word(seed.long()), _Word(step.long()), stream, _Word(rows), _Word(columns)).tensor
    return (bits.to(seed.dtype) * 2.0**-KEY_BITS).reshape(shape)


def _row_numbers(indices: torch.Tensor, count: int) -> torch.Tensor:
    return indices.nan_to_num().clamp(0, count - 1).long().flatten()


def _take(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    return table.index_select(0, _row_numbers(indices, len(table))).reshape((*indices.shape, *table.shape[1:]))


def _scatter_add(values: torch.Tensor, indices: torch.Tensor, *, count: int) -> torch.Tensor:
    row = values.shape[indices.ndim :]
    return values.new_zeros((count, *row)).index_add_(
        0, _row_numbers(indices, count), values.reshape((indices.numel(), *row))
    )


def _max(x: torch.Tensor, *, axis: int, keepdims: bool) -> torch.Tensor:
    if x.shape[axis] == 0:  # a process with no share of a short batch
        return x.sum(axis, keepdims) - math.inf
    return x.amax(axis, keepdims)


def _comparison(
    compare: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    return lambda a, b: compare(a, b).to(a.dtype)


def _interpolate(x: torch.Tensor, knots: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    segment = (torch.searchsorted(knots.contiguous(), x.T.contiguous()) - 1).clamp(0, knots.shape[1] - 2)
    start, stop, low, high = (table.gather(1, segment + end) for table in (knots, values) for end in (0, 1))
    return torch.lerp(low, high, ((x.T - start) / (stop - start).clamp(min=1e-30)).clamp(0, 1)).T


_SAME_NAME = "add subtract multiply divide maximum minimum negative absolute floor sqrt exp log tanh erf sin cos matmul"
OPERATIONS: dict[Op, Callable[..., torch.Tensor]] = {Op(name): getattr(torch, name) for name in _SAME_NAME.split()} | {
    Op.INTERPOLATE: _interpolate,
    Op.STOP_GRADIENT: lambda x: x,
    Op.POWER: torch.pow,
    Op.GREATER: _comparison(torch.gt),
    Op.GREATER_EQUAL: _comparison(torch.ge),
    Op.EQUAL: _comparison(torch.eq),
    Op.WHERE: lambda condition, a, b: torch.where(condition != 0, a, b),
    Op.EINSUM: lambda a, b, *, spec: torch.einsum(spec, a, b),
    Op.SUM: lambda x, *, axis, keepdims: x.sum(axis, keepdims),
    Op.MAX: _max,
    Op.TRANSPOSE: lambda x, *, axes: x.permute(axes),
    Op.RESHAPE: lambda x, *, shape: x.reshape(shape),
    Op.BROADCAST: lambda x, *, shape: x.expand(shape),
    Op.SLICE: lambda x, *, axis, start, stop: x.narrow(axis, start, stop - start),
    Op.CONCATENATE: lambda *parts, axis: torch.cat(parts, axis),
    Op.TAKE: _take,
    Op.SCATTER_ADD: _scatter_add,
    Op.UNIFORM: _uniform,
}
