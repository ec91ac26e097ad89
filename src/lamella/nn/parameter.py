"""The arrays that a layer owns."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.checks import require_finite
from lamella.nn.init import Initializer

_UNSEEDED = np.random.default_rng(20_240_229)  # fixed, so that a program repeats from run to run


class Parameter:
    """An array that training changes. As a layer's attribute, it reads as the array itself.

    Give its values, or a `shape` and an `init`. Random values are drawn when first needed, so that the
    seed given to `fit` decides them. `decay` says whether weight decay applies; by default it does
    for arrays with two or more axes. `matrix` marks the weights of a matrix product, for Muon.
    """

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
        self._array = np.zeros(shape, np.float32) if value is None else np.array(value, np.float32, order="C")
        self.shape, self.init, self.matrix = self._array.shape, init, matrix
        self.decay = len(self.shape) > 1 if decay is None else decay
        self.drawn, self.trainable = init is None, True

    @property
    def array(self) -> NDArray[Any]:
        """Always the same array, until the type changes: new values are written into it."""
        if not self.drawn:
            self.draw(_UNSEEDED)
        return self._array

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    def draw(self, rng: np.random.Generator) -> None:
        if self.init is not None:
            self._array[...], self.drawn = self.init(self.shape, rng), True

    def set(self, name: str, value: ArrayLike) -> None:
        values = np.asarray(value, np.float64)
        if values.shape != self.shape:
            raise ValueError(f"{name} has shape {self.shape}; got {values.shape}.")
        require_finite(name, values)
        self._array[...], self.drawn = values, True

    def convert(self, dtype: np.dtype[Any]) -> None:
        self._array = self._array.astype(dtype, copy=False)

    def __getstate__(self) -> dict[str, Any]:
        return {"_array": self.array} | self.__dict__  # drawn first, so that a copy has the same values


class Buffer(Parameter):
    """An array that the layer itself updates, such as a running mean. It has no gradient."""

    def __init__(
        self, value: ArrayLike | None = None, *, shape: tuple[int, ...] = (), init: Initializer | None = None
    ) -> None:
        super().__init__(value, shape=shape, init=init)
        self.trainable = False
