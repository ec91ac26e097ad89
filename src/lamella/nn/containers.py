"""Layers made of layers."""

from collections.abc import Iterator
from typing import Any, overload

from lamella.hints import Keywords
from lamella.nn.activations import Step
from lamella.nn.init import Constant
from lamella.nn.layer import Layer
from lamella.nn.linear import Linear
from lamella.nn.parameter import Parameter
from lamella.nn.tape import Context
from lamella.nn.tree import LayerTree
from lamella.ops import Array
from lamella.ops.functions import summed_outer


class Sequential(Layer):
    """y = fₙ(… f₂(f₁(x))). Its backward is the chain rule."""

    def __init__(self, *layers: Layer) -> None:
        for layer in layers:
            if not isinstance(layer, Layer):
                raise TypeError(f"{type(self).__name__} takes layers, such as nn.ReLU(); got {layer!r}.")
        self.layers = list(layers)

    def forward(self, x: Array, ctx: Context) -> Array:
        for layer in self.layers:
            x = layer(x)
        return x

    def backward(self, dy: Array, ctx: Context) -> Array:
        for layer in reversed(self.layers):
            dy = ctx.backward(layer, dy)
        return dy

    def named_children(self) -> Iterator[tuple[str, LayerTree]]:
        return ((name.removeprefix("layers."), layer) for name, layer in super().named_children())

    @overload
    def __getitem__(self, position: int) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> "Sequential": ...
    def __getitem__(self, position: int | slice) -> Any:
        """A layer; or for a slice, a network that shares its layers with this one."""
        return Sequential(*self.layers[position]) if isinstance(position, slice) else self.layers[position]

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def settings(self) -> Keywords:
        return {name: value for name, value in super().settings().items() if name != "layers"}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.layers))})"


class Residual(Sequential):
    """y = x + f(x), where f is the given layers in order (He and others, 2016)"""

    def forward(self, x: Array, ctx: Context) -> Array:
        change = super().forward(x, ctx)
        if change.shape != x.shape:
            raise ValueError(f"A Residual's layers must keep the shape {x.shape}; they give {change.shape}.")
        return x + change

    def backward(self, dy: Array, ctx: Context) -> Array:
        return dy + super().backward(dy, ctx)


class Perceptron(Sequential):
    """y = step(x Wᵀ + b), starting at zero (Rosenblatt, 1958)

    `losses.PerceptronRule` with SGD and a batch of 1 trains it: w ← w + η (target − y) x.
    """

    def __init__(self, in_features: int, out_features: int = 1) -> None:
        super().__init__(Linear(in_features, out_features, init="constant:0"), Step())
        self.in_features = in_features
        self.out_features = out_features


class WideAndDeep(Sequential):
    """y = deep(x) + x Wᵀ, where the first layer gives x, and the others are the deep part (Cheng and others, 2016)

    W starts at zero. It takes up each input's own effect, which is most of what a noisy table has to teach.
    """

    def __init__(self, *layers: Layer) -> None:
        super().__init__(*layers)
        if len(layers) < 2 or not all(hasattr(layers[end], "out_features") for end in (0, -1)):
            raise TypeError("WideAndDeep's first and last layers need `out_features`, as nn.Linear has.")
        self.wide: Array = Parameter(shape=(self[-1].out_features, self[0].out_features), init=Constant(0.0))

    def forward(self, x: Array, ctx: Context) -> Array:
        ctx.features = y = self.layers[0](x)
        for layer in self.layers[1:]:
            y = layer(y)
        return y + ctx.features @ self.wide.T

    def backward(self, dy: Array, ctx: Context) -> Array:
        ctx.add_gradients(wide=summed_outer(dy, ctx.features))
        directly = dy @ self.wide
        for layer in reversed(self.layers[1:]):
            dy = ctx.backward(layer, dy)
        return ctx.backward(self.layers[0], dy + directly)
