"""Send a primitive operation to whichever interpreter owns its arguments."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from lamella.hints import Keywords
from lamella.ops.names import Op
from lamella.ops.reference import PRIMITIVES

Array: TypeAlias = Any
"""A NumPy array or number, a traced `Symbol`, or an autograd `Tensor`."""
Size: TypeAlias = Any
"""The length of an axis: a whole number, or in a trace, what stands for the number of rows."""


class Origin(NamedTuple):
    """How a value was made."""

    serial: int  # It tells values apart, and a value's is greater than those of its arguments.
    op: Op | None
    args: Sequence[Array]
    attrs: Keywords


class Interpreted:
    """A value that gives the primitives its own meaning."""

    priority: ClassVar[int]  # the highest among the arguments interprets
    differentiates: ClassVar[bool] = False  # whether it needs a derivative of each operation

    @classmethod
    def interpret(cls, op: Op, args: tuple[Array, ...], attrs: Keywords) -> Array:
        raise NotImplementedError

    def origin(self) -> Origin:
        raise NotImplementedError


def apply(op: Op, *args: Array, **attrs: Any) -> Array:
    """Run the primitive `op`: on NumPy, unless an argument or a traced shape says otherwise."""
    owner: Interpreted | None = None
    for value in (*args, *attrs.get("shape", ())):
        if isinstance(value, Interpreted) and (owner is None or value.priority > owner.priority):
            owner = value
    if owner is None:
        return PRIMITIVES[op](*args, **attrs)
    return owner.interpret(op, args, attrs)
