"""The operations that all of Lamella's maths is written in.

They work on NumPy arrays directly, and on traced values, which is how the same code compiles.
The arithmetic and comparison operators, `@`, `.T` and basic indexing work too.
"""

from typing import TYPE_CHECKING

from lamella.habits import no_attribute
from lamella.ops.dispatch import Array
from lamella.ops.functions import (
    abs,
    argmax,
    broadcast_to,
    clip,
    concatenate,
    cos,
    cumsum,
    einsum,
    equal,
    erf,
    exp,
    floor,
    interpolate,
    log,
    log1p,
    log_softmax,
    logsumexp,
    matmul,
    max,
    maximum,
    mean,
    min,
    minimum,
    norm,
    one_hot,
    relu,
    reshape,
    scatter_add,
    sigmoid,
    sign,
    sin,
    softmax,
    softplus,
    split,
    sqrt,
    stack,
    stop_gradient,
    sum,
    take,
    take_along_axis,
    tanh,
    transpose,
    var,
    where,
)
from lamella.ops.gradient import grad
from lamella.ops.noise import normal, uniform
from lamella.ops.random import random_key

__all__ = [
    "Array",
    "abs",
    "argmax",
    "broadcast_to",
    "clip",
    "concatenate",
    "cos",
    "cumsum",
    "einsum",
    "equal",
    "erf",
    "exp",
    "floor",
    "grad",
    "interpolate",
    "log",
    "log1p",
    "log_softmax",
    "logsumexp",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "norm",
    "normal",
    "one_hot",
    "random_key",
    "relu",
    "reshape",
    "scatter_add",
    "sigmoid",
    "sign",
    "sin",
    "softmax",
    "softplus",
    "split",
    "sqrt",
    "stack",
    "stop_gradient",
    "sum",
    "take",
    "take_along_axis",
    "tanh",
    "transpose",
    "uniform",
    "var",
    "where",
]

if not TYPE_CHECKING:  # A misspelt name then stays a type error.

    def __getattr__(name):
        raise no_attribute(f"module {__name__!r}", name)
