"""Derivatives as more `ops` code. So a derivative can be compiled, and can be differentiated again."""

from collections.abc import Sequence

from lamella.ops import functions
from lamella.ops.derivatives import derivative
from lamella.ops.dispatch import Array, Interpreted, Origin, Value
from lamella.ops.names import Op


def _history(y: Interpreted, oldest: int) -> dict[int, tuple[Array, Origin]]:
    """Every value that y was made from, back to a certain age, with the oldest first."""
    found = {y.origin().serial: (y, y.origin())}
    waiting = list(found.values())
    for _, origin in waiting:
        for arg in origin.args:
            if isinstance(arg, Interpreted) and (made := arg.origin()).serial >= oldest and made.serial not in found:
                found[made.serial] = (arg, made)
                waiting.append((arg, made))
    return dict(sorted(found.items()))


def _serial(value: Array) -> int:
    return value.origin().serial if isinstance(value, Interpreted) else -1


def gradients(y: Array, xs: Sequence[Array], weights: Value = 1.0) -> list[Array | None]:
    """The gradient of the weighted sum of y by each of `xs`, or None where y does not depend on one."""
    wanted = list(map(_serial, xs))
    history = _history(y, min(wanted)) if isinstance(y, Interpreted) and wanted else {}
    depends = set(wanted)
    for serial, (_, origin) in history.items():
        if not depends.isdisjoint(map(_serial, origin.args)):
            depends.add(serial)
    flowing = {_serial(y): functions.broadcast_to(weights, functions.shape_of(y))}
    for serial, (value, origin) in reversed(history.items()):
        for position, arg in enumerate(origin.args):
            key = _serial(arg)
            if serial not in flowing or key not in depends or origin.op is None:
                continue
            if origin.op == Op.INTERPOLATE:
                (share,) = gradients(functions.sum_of_ramps(*origin.args), [arg], flowing[serial])
            else:
                rule = derivative(origin.op, position, origin.args, value, origin.attrs)
                share = rule(flowing[serial]) if rule else None
            if share is not None:
                flowing[key] = flowing[key] + share if key in flowing else share
    return [flowing.get(serial) for serial in wanted]


def grad(y: Array, x: Array) -> Array:
    """The gradient of the sum of y by x, in the shape of x. It can be differentiated again.

    Where each row of y depends on its own row of x alone, that is each row's derivative. y must be computed from this
    very x: for one column, take it from the result, as in `grad(u, x)[:, :1]`.
    """
    if not isinstance(x, Interpreted):
        raise TypeError(
            "ops.grad needs an x that remembers what is made of it: an array of an objective's batch, or an "
            "autograd.Tensor. A NumPy array does not."
        )
    (found,) = gradients(y, [x])
    if found is None and isinstance(y, Interpreted) and x.origin().op in (Op.SLICE, Op.RESHAPE):
        raise ValueError("y was not computed from this slice. Take the gradient by the whole array, and slice that.")
    zeros: Array = functions.where(0, x, 0)  # A constant gradient must still be a value of the same kind as x.
    return found if isinstance(found, Interpreted) else zeros + (0 if found is None else found)
