"""The arrays that a layer owns."""

import zlib
from typing import Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from lamella.checks import require_finite
from lamella.habits import no_attribute
from lamella.hints import Floats, Reals, Stored
from lamella.nn.init import Constant, Initializer
from lamella.ops.dispatch import StandIn
from lamella.seeds import fresh_seed


class Weights(np.ndarray):
    """A parameter's array as a user sees it. It differs from a plain one only in answering PyTorch's names."""

    __slots__ = ()

    def __array_wrap__(self, array: np.ndarray, context: object = None, return_scalar: bool = False) -> Any:
        """What is computed from it is plain. After `w += 1`, it is still itself."""
        return array if array is self else array[()] if return_scalar else np.asarray(array)

    @property
    def data(self) -> Any:
        """As in PyTorch, the values themselves."""
        return self

    def __getattr__(self, name: str) -> NoReturn:
        raise no_attribute("A weight is a NumPy array, which", name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("grad", "requires_grad", "data"):
            raise no_attribute("A weight is a NumPy array, which", name if name != "data" else "copy_")
        super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _finer_than_float32(value: ArrayLike) -> Floats | None:
    exact = np.array(value, np.float64, order="C")
    return None if np.array_equal(exact, exact.astype(np.float32)) else exact


class Parameter(StandIn):  # type: ignore[misc]
    """An array that training changes. As a layer's attribute, it reads as the array itself.

    Give its values, or a `shape` and an `init`. Random values are drawn when first needed, so that the
    seed given to `fit` decides them. `decay` says whether weight decay applies; by default it does
    for arrays with two or more axes. `matrix` marks the weights of a matrix product, for Muon.
    """

    _given: Floats | None = None
    _shown: Weights | None = None
    _unseeded: int | None = None  # the checksum of values that were drawn with no seed

    def __init__(
        self,
        value: ArrayLike | None = None,
        *,
        shape: tuple[int, ...] = (),
        init: Initializer | None = None,
        decay: bool | None = None,
        matrix: bool = False,
    ) -> None:
        if (value is None) == (init is None):
            raise TypeError("A Parameter takes either its values, or a shape and an init.")
        # With an init, nothing is allocated yet.
        self._array = None if value is None else np.array(value, np.float32, order="C")
        self.shape = shape if self._array is None else self._array.shape
        self.dtype = np.dtype(np.float32)
        self.init = init
        self.matrix = matrix
        self.decay = len(self.shape) > 1 if decay is None else decay
        self.trainable = True
        self._given = None if value is None else _finer_than_float32(value)

    @property
    def drawn(self) -> bool:
        """Whether it has values yet."""
        return self._array is not None

    @property
    def array(self) -> Reals:
        """Always the same array, until the type changes: new values are written into it."""
        if self._array is None:
            self.draw(None)
        assert self._array is not None
        return self._array

    @property
    def shown(self) -> Weights:
        """A view of `array`, and always the same one."""
        if self._shown is None or self._shown.base is not self.array:
            self._shown = self.array.view(Weights)
        return self._shown

    @property
    def is_unseeded(self) -> bool:
        """Whether it still has values that were drawn with no seed. They will be others in the next process."""
        return self._unseeded == zlib.crc32(self.array.tobytes())

    def draw(self, rng: np.random.Generator | None) -> None:
        """Draw new starting values, if it has a rule for them."""
        if self.init is not None:
            self._write(self.init(self.shape, rng or np.random.default_rng(fresh_seed())))
            is_random = rng is None and not isinstance(self.init, Constant)
            self._unseeded = zlib.crc32(self.array.tobytes()) if is_random else None

    def set(self, name: str, value: ArrayLike) -> None:
        """Write finite values of the same shape into it. `name` is for the message if they are not."""
        values = np.asarray(value, np.float64)
        if values.shape != self.shape:
            raise ValueError(f"{name} has shape {self.shape}; got {values.shape}.")
        require_finite(name, values)
        self._write(values)
        if self._unseeded is not None and value is self._shown:  # After `layer.weight *= 0.1`, it is as unseeded.
            self._unseeded = zlib.crc32(self.array.tobytes())

    def _write(self, values: Reals) -> None:
        if self._array is None:
            self._array = np.empty(self.shape, self.dtype)
        self._array[...] = values

    def convert(self, dtype: np.dtype) -> None:
        """Hold the values in another type. That makes a new array."""
        self.dtype = dtype
        if self._array is None or self._array.dtype == dtype:
            return
        # Values that were given in float64, and not changed since, get their digits back.
        unchanged = self._given is not None and np.array_equal(self._given.astype(np.float32), self._array)
        self._array = np.array(self._given if unchanged else self._array, dtype)

    def __array__(self, *_: object, **__: object) -> Reals:
        raise TypeError(
            "A Parameter is read through the layer that holds it. Set net.k = nn.Parameter(...), and use net.k."
        )

    def __getstate__(self) -> Stored:
        return self.__dict__ | {"_array": self.array, "_shown": None}  # drawn first, so that a copy has the same values


class Buffer(Parameter):
    """An array that the layer itself updates, such as a running mean. It has no gradient."""

    def __init__(
        self, value: ArrayLike | None = None, *, shape: tuple[int, ...] = (), init: Initializer | None = None
    ) -> None:
        super().__init__(value, shape=shape, init=init)
        self.trainable = False
