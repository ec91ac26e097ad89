"""Python's operators and NumPy's spellings for values that are not arrays."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from lamella.habits import no_attribute
from lamella.hints import Keywords
from lamella.ops import functions
from lamella.ops.dispatch import Array, Interpreted, Size, apply
from lamella.ops.names import Op
from lamella.ops.reference import ELEMENTWISE

# NumPy's ufuncs by name; `array * operand` arrives this way too.
_UFUNCS: dict[str, Callable[..., Array]] = {
    "matmul": functions.matmul,
    "less": lambda a, b: apply(Op.GREATER, b, a),
    "less_equal": lambda a, b: apply(Op.GREATER_EQUAL, b, a),
    "not_equal": lambda a, b: 1 - apply(Op.EQUAL, a, b),
    "square": lambda x: x * x,
    "sign": functions.sign,
    "log1p": functions.log1p,
}
_FUNCTIONS = (
    "where",
    "clip",
    "sum",
    "max",
    "min",
    "mean",
    "var",
    "take_along_axis",
    "stack",
    "split",
    "transpose",
    "reshape",
    "broadcast_to",
    "concatenate",
)
_AS_FUNCTIONS = ("abs", "argmax", "cos", "exp", "log", "norm", "relu", "sigmoid", "sin", "softmax", "sqrt", "tanh")


def _call(name: str, *args: Array) -> Array:
    return apply(Op(name), *args) if name in ELEMENTWISE else _UFUNCS[name](*args)


def _operator(name: str) -> Callable[..., Any]:
    return lambda *args: _call(name, *args)


def _reflected(name: str) -> Callable[..., Array]:
    return lambda a, b: _call(name, b, a)


def _outside_vocabulary(name: str) -> TypeError:
    return TypeError(f"{name} is not in Lamella's vocabulary. Write it with the functions in lamella.ops.")


class Operand(Interpreted):
    """Base of `Symbol` and `Tensor`: array syntax, spelled out in primitives."""

    shape: tuple[Size, ...]

    __add__ = _operator("add")
    __radd__ = _reflected("add")
    __sub__ = _operator("subtract")
    __rsub__ = _reflected("subtract")
    __mul__ = _operator("multiply")
    __rmul__ = _reflected("multiply")
    __truediv__ = _operator("divide")
    __rtruediv__ = _reflected("divide")
    __pow__ = _operator("power")
    __rpow__ = _reflected("power")
    __matmul__ = _operator("matmul")
    __rmatmul__ = _reflected("matmul")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __eq__ = _operator("equal")
    __ne__ = _operator("not_equal")
    __and__ = _operator("minimum")
    __or__ = _operator("maximum")
    __neg__ = _operator("negative")
    __abs__ = _operator("absolute")
    __hash__ = object.__hash__

    sum = functions.sum
    max = functions.max
    min = functions.min
    mean = functions.mean
    var = functions.var
    cumsum = functions.cumsum
    T = property(functions.transpose)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in _AS_FUNCTIONS:
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}. Use ops.{name}(x).")
            raise no_attribute(type(self).__name__, name)

    def __invert__(self) -> Array:
        return apply(Op.SUBTRACT, 1, self)

    def reshape(self, *shape: Size) -> Array:
        """As `ops.reshape`."""
        return functions.reshape(self, shape[0] if isinstance(shape[0], tuple | list) else shape)

    def __getitem__(self, key: object) -> Array:
        """Basic indexing: whole numbers, slices, None and `...`."""
        keys = list(key) if isinstance(key, tuple) else [key]
        if not any(k is Ellipsis for k in keys):
            keys.append(...)
        gap = next(i for i, k in enumerate(keys) if k is Ellipsis)
        keys[gap : gap + 1] = [slice(None)] * (self.ndim + 1 - sum(k is not None for k in keys))
        value: Array = self
        axis = 0
        shape = []
        for k in keys:
            if k is None:
                shape.append(1)
                continue
            if not (isinstance(k, slice) and k == slice(None)):
                value = _sliced(value, axis, _positions(k, self.shape[axis]))
            if isinstance(k, slice):
                shape.append(value.shape[axis])
            axis += 1
        return functions.reshape(value, shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Array, **options: object) -> Array:
        if method != "__call__" or options or ufunc.__name__ not in (*ELEMENTWISE, *_UFUNCS):
            raise _outside_vocabulary(f"This use of numpy.{ufunc.__name__}")
        return _call(ufunc.__name__, *args)

    def __array_function__(
        self, function: Callable[..., object], types: object, args: tuple[object, ...], options: Keywords
    ) -> Array:
        if function.__name__ not in _FUNCTIONS:
            raise _outside_vocabulary(f"numpy.{function.__name__}")
        return getattr(functions, function.__name__)(*args, **options)


def _positions(key: object, size: Size) -> range:
    if isinstance(size, Interpreted):
        raise ValueError("A compiled step cannot pick rows out of its batch; index the other axes.")
    if isinstance(key, int | np.integer):
        start = range(size)[key]
        return range(start, start + 1)
    if isinstance(key, slice) and range(size)[key]:
        return range(size)[key]
    raise _outside_vocabulary(f"Indexing with {key!r}")


def _sliced(x: Array, axis: int, positions: range) -> Array:
    def part(value: Array, start: int, stop: int, along: int = axis) -> Array:
        return apply(Op.SLICE, value, axis=along, start=start, stop=stop)

    step = positions.step
    if step == 1 or len(positions) == 1:
        return part(x, positions[0], positions[-1] + 1)
    if step < 0:
        return functions.concatenate([part(x, at, at + 1) for at in positions], axis)
    # All but the last position start a whole step, so the steps can be laid side by side, and their first values taken.
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    steps = functions.reshape(part(x, positions[0], positions[-1]), (*before, len(positions) - 1, step, *after))
    firsts = functions.reshape(part(steps, 0, 1, axis + 1), (*before, len(positions) - 1, *after))
    return functions.concatenate([firsts, part(x, positions[-1], positions[-1] + 1)], axis)
