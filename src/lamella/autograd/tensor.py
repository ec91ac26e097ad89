"""A value that remembers how it was made, so that gradients can flow back through it."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from lamella import ops
from lamella.hints import Keywords
from lamella.ops.derivatives import derivative
from lamella.ops.dispatch import Array, Interpreted, Origin, Value, apply
from lamella.ops.functions import shape_of
from lamella.ops.names import Op
from lamella.ops.operand import Operand

Pullback = Callable[[Array], Array]
"""From the gradient of a result to the gradient of one of its arguments."""

_serials = itertools.count()
_DERIVING: ContextVar[str | None] = ContextVar("deriving", default=None)


@contextmanager
def deriving(function: str | None) -> Iterator[None]:
    """Name the function that autograd is recording, if any. It cannot record a backward pass inside that."""
    token = _DERIVING.set(function)
    try:
        yield
    finally:
        _DERIVING.reset(token)


class Tensor(Operand):
    """An array that records what is computed from it.

    >>> w = Tensor(2.0, requires_grad=True)
    >>> ((w * 3 + 1) ** 2).backward()
    >>> float(w.grad)
    42.0

    As in PyTorch, `grad` adds up over calls to `backward`; set it to None to start again.
    """

    priority = 2  # above a traced symbol, which a tensor may hold
    differentiates = True

    def __init__(self, value: Value, requires_grad: bool = False, name: str = "") -> None:
        value = unwrapped(value)
        if not isinstance(value, Interpreted):
            value = np.asarray(value)
            value = value if value.dtype.kind == "f" else value.astype(np.float64)
        self.value = value
        self.shape = shape_of(value)
        self.requires_grad = requires_grad
        self.name = name
        self.grad: Array | None = None
        self.op = ""
        self.args: tuple[Array, ...] = ()
        self._attrs: Keywords = {}
        self._sources: Sequence[tuple[Tensor, Pullback]] = ()
        self._serial = next(_serials)

    @classmethod
    def derived(cls, value: Value, sources: Sequence[tuple["Tensor", Pullback]]) -> "Tensor":
        """A result whose derivative is given by hand."""
        result = cls(value, requires_grad=bool(sources))
        result._sources = sources
        return result

    @classmethod
    def interpret(cls, op: Op, args: tuple[Array, ...], attrs: Keywords) -> "Tensor":
        """Apply an operation to the values, and record how its gradient flows back."""
        values = [unwrapped(arg) for arg in args]
        value = apply(op, *values, **attrs)
        sources = [
            (arg, pullback)
            for position, arg in enumerate(args)
            if isinstance(arg, Tensor) and arg.requires_grad
            if (pullback := derivative(op, position, values, value, attrs))
        ]
        result = cls.derived(value, sources)
        result.op = op
        result.args = args
        result._attrs = attrs
        return result

    def origin(self) -> Origin:
        """How it was made, for `ops.grad`."""
        if self._sources and not self.op:
            raise ValueError("Within a layer's forward, ops.grad cannot pass through another layer. Use an objective.")
        return Origin(self._serial, Op(self.op) if self.op else None, self.args, self._attrs)

    def backward(self, gradient: Value | None = None) -> None:
        """Add ∂self/∂t to `t.grad`, for each tensor t that this one was computed from."""
        if function := _DERIVING.get():
            raise ValueError(
                f"{function} calls Tensor.backward(), and autograd cannot take the gradient of that gradient. "
                "Write the inner derivative out with lamella.ops."
            )
        if not self.requires_grad:
            raise ValueError("This tensor depends on none made with requires_grad=True.")
        if gradient is None:
            if any(size != 1 for size in self.shape):
                raise ValueError(f"backward() starts from one number; got shape {self.shape}. Sum it first.")
            gradient = np.ones_like(self.value)
        elif not isinstance(gradient := unwrapped(gradient), Interpreted):
            gradient = np.asarray(gradient)
        flowing = {self._serial: ops.broadcast_to(gradient, self.shape)}
        for tensor in self._newest_first():  # so each gradient is complete before it is passed on
            total = flowing.pop(tensor._serial)
            tensor.grad = _owned(total) if tensor.grad is None else tensor.grad + total
            for source, pullback in tensor._sources:
                share = pullback(total)
                key = source._serial
                flowing[key] = flowing[key] + share if key in flowing else share

    def _newest_first(self) -> list["Tensor"]:
        found = {self._serial: self}
        waiting = [self]
        for tensor in waiting:
            for source, _ in tensor._sources:
                if source._serial not in found:
                    found[source._serial] = source
                    waiting.append(source)
        return [found[serial] for serial in sorted(found, reverse=True)]

    def item(self) -> float:
        """Its one number."""
        return float(self.value.item())

    __float__ = item

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"Tensor({self.value}{', requires_grad=True' if self.requires_grad else ''})"


def unwrapped(value: Value) -> Any:
    return value.value if isinstance(value, Tensor) else value


def _owned(gradient: Array) -> Array:
    return gradient if isinstance(gradient, Interpreted) else np.array(gradient)
