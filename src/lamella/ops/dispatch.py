"""Send a primitive operation to whichever interpreter owns its arguments."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from lamella.hints import Keywords
from lamella.ops.names import Op
from lamella.ops.reference import PRIMITIVES

Array: TypeAlias = np.ndarray
"""The maths is written for these. A `Symbol` or an autograd `Tensor` stands in for one, as JAX's tracers do."""
Value: TypeAlias = Array | np.number | float
"""Most operations also take a plain number."""
Size: TypeAlias = Any
"""The length of an axis: a whole number, or in a trace, what stands for the number of rows."""

# To a type checker, a subclass passes for an array. At run time it is a plain class.
if TYPE_CHECKING:
    StandIn: TypeAlias = Any
else:
    StandIn = object


class Origin(NamedTuple):
    """How a value was made."""

    serial: int  # It tells values apart, and a value's is greater than those of its arguments.
    op: Op | None
    args: Sequence[Array]
    attrs: Keywords


class Interpreted(StandIn):  # type: ignore[misc]
    """A value that gives the primitives its own meaning."""

    priority: ClassVar[int]  # the highest among the arguments interprets
    differentiates: ClassVar[bool] = False  # whether it needs a derivative of each operation

    @classmethod
    def interpret(cls, op: Op, args: tuple[Any, ...], attrs: Keywords) -> Array:
        raise NotImplementedError

    def origin(self) -> Origin:
        raise NotImplementedError


def apply(op: Op, *args: Value, **attrs: Any) -> Any:
    """Run the primitive `op`: on NumPy, unless an argument or a traced shape says otherwise."""
    owner: Interpreted | None = None
    for value in (*args, *attrs.get("shape", ())):
        if isinstance(value, Interpreted) and (owner is None or value.priority > owner.priority):
            owner = value
    if owner is None:
        return PRIMITIVES[op](*args, **attrs)
    return owner.interpret(op, args, attrs)
