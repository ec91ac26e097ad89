"""The fully connected layer."""

import math

from lamella import ops
from lamella.checks import check_int
from lamella.hints import Keywords
from lamella.nn.init import Constant, Initializer, Uniform, initializer
from lamella.nn.layer import Layer
from lamella.nn.parameter import Parameter
from lamella.nn.tape import Context
from lamella.ops import Array
from lamella.ops.functions import summed_outer


def require_columns(layer: Layer, x: Array, count: int) -> None:
    if tuple(x.shape[1:]) != (count,):
        repair = {1: " For one row, give x[None], and for one column, x[:, None].", 2: ""}.get(
            x.ndim, " Put nn.Flatten() before it."
        )
        raise ValueError(f"{layer!r} takes an input of shape (rows, {count}); got {x.shape}.{repair}")


class Linear(Layer):
    """y = x Wᵀ + b, along the last axis

    Weights and bias start as PyTorch's do, in ±1/√inputs. With an `init`, the bias starts at zero.
    """

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, init: Initializer | str | None = None
    ) -> None:
        self.in_features = check_int("in_features", in_features)
        self.out_features = check_int("out_features", out_features)
        default = Uniform(1 / math.sqrt(in_features))
        self.weight: Array = Parameter(shape=(self.out_features, self.in_features), init=default, matrix=True)
        self.bias: Array | None = Parameter(shape=(self.out_features,), init=default) if bias else None
        if init is not None:
            self.use_init(initializer(init))

    def forward(self, x: Array, ctx: Context) -> Array:
        if x.ndim < 3 or x.shape[-1] != self.in_features:
            require_columns(self, x, self.in_features)
        y = x @ self.weight.T  # (rows, ..., outputs)
        return y if self.bias is None else y + self.bias

    def backward(self, dy: Array, ctx: Context) -> Array:
        ctx.add_gradients(weight=summed_outer(dy, ctx.x))  # dyᵀ x, of shape (outputs, inputs)
        if self.bias is not None:
            ctx.add_gradients(bias=ops.sum(dy, axis=tuple(range(dy.ndim - 1))))
        return dy @ self.weight  # (rows, ..., inputs)

    def use_init(self, init: Initializer) -> None:
        """The weights follow `init`, and the bias starts at zero."""
        for name, parameter in self.own_parameters.items():
            parameter.init = init if name == "weight" else Constant(0.0)

    def input_shape(self) -> tuple[int, ...]:
        return (self.in_features,)

    def __repr__(self) -> str:
        bias = "" if "bias" in self.own_parameters else ", bias=False"
        return f"{type(self).__name__}({self.in_features}, {self.out_features}{bias})"

    def settings(self) -> Keywords:
        sizes = {"in_features": self.in_features, "out_features": self.out_features}
        return sizes if "bias" in self.own_parameters else sizes | {"bias": False}
