"""The arrays that a layer owns."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.checks import require_finite
from lamella.nn.init import Initializer

_UNSEEDED = np.random.default_rng(20_240_229)  # fixed, so that a program repeats from run to run


def _finer_than_float32(value: ArrayLike) -> NDArray[np.float64] | None:
    exact = np.array(value, np.float64, order="C")
    return None if np.array_equal(exact, exact.astype(np.float32)) else exact


class Parameter:
    """An array that training changes. As a layer's attribute, it reads as the array itself.

    Give its values, or a `shape` and an `init`. Random values are drawn when first needed, so that the
    seed given to `fit` decides them. `decay` says whether weight decay applies; by default it does
    for arrays with two or more axes. `matrix` marks the weights of a matrix product, for Muon.
    """

    _given: NDArray[np.float64] | None = None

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
    def array(self) -> NDArray[Any]:
        """Always the same array, until the type changes: new values are written into it."""
        if self._array is None:
            self.draw(_UNSEEDED)
        assert self._array is not None
        return self._array

    def draw(self, rng: np.random.Generator) -> None:
        """Draw new starting values, if it has a rule for them."""
        if self.init is not None:
            self._write(self.init(self.shape, rng))

    def set(self, name: str, value: ArrayLike) -> None:
        """Write finite values of the same shape into it. `name` is for the message if they are not."""
        values = np.asarray(value, np.float64)
        if values.shape != self.shape:
            raise ValueError(f"{name} has shape {self.shape}; got {values.shape}.")
        require_finite(name, values)
        self._write(values)

    def _write(self, values: NDArray[Any]) -> None:
        if self._array is None:
            self._array = np.empty(self.shape, self.dtype)
        self._array[...] = values

    def convert(self, dtype: np.dtype[Any]) -> None:
        """Hold the values in another type. That makes a new array."""
        self.dtype = dtype
        if self._array is None or self._array.dtype == dtype:
            return
        # Values that were given in float64, and not changed since, get their digits back.
        unchanged = self._given is not None and np.array_equal(self._given.astype(np.float32), self._array)
        self._array = np.array(self._given if unchanged else self._array, dtype)

    def __array__(self, *_: Any, **__: Any) -> NDArray[Any]:
        raise TypeError(
            "A Parameter is read through the layer that holds it. Set net.k = nn.Parameter(...), and use net.k."
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_array": self.array}  # drawn first, so that a copy has the same values


class Buffer(Parameter):
    """An array that the layer itself updates, such as a running mean. It has no gradient."""

    def __init__(
        self, value: ArrayLike | None = None, *, shape: tuple[int, ...] = (), init: Initializer | None = None
    ) -> None:
        super().__init__(value, shape=shape, init=init)
        self.trainable = False
