"""The primitives on tensors. None reads a value back to the host, so a CUDA graph can hold them all."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from lamella.ops.names import Op
from lamella.ops.random import KEY_BITS, random_bits


def _wrapping(op: Callable[[Any, Any], Any]) -> Any:
    return lambda a, b: _Word(op(a.tensor, getattr(b, "tensor", b)) & 0xFFFFFFFF)


class _Word:
    """Unsigned 32-bit arithmetic, held in int64: PyTorch has little of its own."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    __add__, __mul__, __xor__, __rshift__ = map(_wrapping, (operator.add, operator.mul, operator.xor, operator.rshift))


def _uniform(seed: Any, step: Any, *, stream: int, shape: tuple[int, ...], first_row: int = 0) -> Any:
    rows = torch.arange(first_row, first_row + shape[0], device=seed.device)[:, None]
    columns = torch.arange(math.prod(shape[1:]), device=seed.device)
    bits = random_bits(_Word(seed.long()), _Word(step.long()), stream, _Word(rows), _Word(columns)).tensor
    return (bits.to(seed.dtype) * 2.0**-KEY_BITS).reshape(shape)


def _row_numbers(indices: Any, count: int) -> Any:
    return indices.nan_to_num().clamp(0, count - 1).long().flatten()


def _take(table: Any, indices: Any) -> Any:
    return table.index_select(0, _row_numbers(indices, len(table))).reshape((*indices.shape, *table.shape[1:]))


def _scatter_add(values: Any, indices: Any, *, count: int) -> Any:
    row = values.shape[indices.ndim :]
    return values.new_zeros((count, *row)).index_add_(
        0, _row_numbers(indices, count), values.reshape((indices.numel(), *row))
    )


def _max(x: Any, *, axis: int, keepdims: bool) -> Any:
    if x.shape[axis] == 0:  # a process with no share of a short batch
        return x.sum(axis, keepdims) - math.inf
    return x.amax(axis, keepdims)


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: compare(a, b).to(a.dtype)


def _interpolate(x: Any, knots: Any, values: Any) -> Any:
    segment = (torch.searchsorted(knots.contiguous(), x.T.contiguous()) - 1).clamp(0, knots.shape[1] - 2)
    start, stop, low, high = (table.gather(1, segment + end) for table in (knots, values) for end in (0, 1))
    return torch.lerp(low, high, ((x.T - start) / (stop - start).clamp(min=1e-30)).clamp(0, 1)).T


_SAME_NAME = "add subtract multiply divide maximum minimum negative absolute floor sqrt exp log tanh erf sin cos matmul"
OPERATIONS: dict[Op, Callable[..., Any]] = {Op(name): getattr(torch, name) for name in _SAME_NAME.split()} | {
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
