"""Activations. Each is known by its lower-case name wherever an activation can be named."""

import math
from typing import ClassVar

from lamella import ops
from lamella.checks import check_choice, check_float
from lamella.habits import refuse_arguments
from lamella.nn.layer import Layer
from lamella.nn.tape import Context
from lamella.ops import Array

ACTIVATIONS: dict[str, type["Activation"]] = {}


class Activation(Layer):
    """A layer that can be made with no arguments, and keeps its input's shape."""

    bounds: ClassVar[tuple[float, float] | None] = None  # where it levels off, if it does at both ends

    def __init__(self, **kwargs: object) -> None:
        refuse_arguments(self, kwargs)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        ACTIVATIONS[cls.__name__.lower()] = cls


def activation(name: object) -> Activation:
    """A new activation by its name, such as "relu" or "leaky_relu", in any letter case."""
    spelling = str(name).lower().replace("_", "").replace("-", "")
    return check_choice("activation", "sigmoid" if spelling == "logistic" else spelling, ACTIVATIONS)()


class Identity(Activation):
    """y = x"""

    def forward(self, x: Array, ctx: Context) -> Array:
        return x

    def backward(self, dy: Array, ctx: Context) -> Array:
        return dy


class ReLU(Activation):
    """y = max(x, 0)"""

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.relu(x)

    def backward(self, dy: Array, ctx: Context) -> Array:
        return ops.where(ctx.y > 0, dy, 0)


class LeakyReLU(Activation):
    """y = x where x > 0, else slope · x"""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = check_float("negative_slope", negative_slope, "(-inf, inf)")

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.where(x > 0, x, self.negative_slope * x)

    def backward(self, dy: Array, ctx: Context) -> Array:
        return ops.where(ctx.x > 0, dy, self.negative_slope * dy)


class Sigmoid(Activation):
    """y = σ(x) = 1 / (1 + e⁻ˣ)"""

    bounds = (0, 1)

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.sigmoid(x)

    def backward(self, dy: Array, ctx: Context) -> Array:
        return dy * ctx.y * (1 - ctx.y)


class Tanh(Activation):
    """y = tanh x"""

    bounds = (-1, 1)

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.tanh(x)

    def backward(self, dy: Array, ctx: Context) -> Array:
        return dy * (1 - ctx.y * ctx.y)


class GELU(Activation):
    """y = x Φ(x), where Φ is the normal distribution function (Hendrycks and Gimpel, 2016)"""

    def forward(self, x: Array, ctx: Context) -> Array:
        ctx.cdf = 0.5 + 0.5 * ops.erf(x * math.sqrt(0.5))
        return x * ctx.cdf

    def backward(self, dy: Array, ctx: Context) -> Array:
        density = ops.exp(-0.5 * ctx.x * ctx.x) * (1 / math.sqrt(2 * math.pi))
        return dy * (ctx.cdf + ctx.x * density)


class SiLU(Activation):
    """y = x σ(x) (Elfwing, Uchibe and Doya, 2018)"""

    def forward(self, x: Array, ctx: Context) -> Array:
        ctx.sigmoid = ops.sigmoid(x)
        return x * ctx.sigmoid

    def backward(self, dy: Array, ctx: Context) -> Array:
        return dy * (ctx.sigmoid + ctx.y * (1 - ctx.sigmoid))


class ELU(Activation):
    """y = x where x > 0, else α (eˣ − 1) (Clevert, Unterthiner and Hochreiter, 2016)"""

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = check_float("alpha", alpha)

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.where(x > 0, x, self.alpha * (ops.exp(ops.where(x > 0, 0, x)) - 1))

    def backward(self, dy: Array, ctx: Context) -> Array:
        return ops.where(ctx.x > 0, dy, dy * (ctx.y + self.alpha))


class Softplus(Activation):
    """y = log(1 + eˣ), a smooth ReLU"""

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.softplus(x)

    def backward(self, dy: Array, ctx: Context) -> Array:
        return dy * ops.sigmoid(ctx.x)


class Sine(Activation):
    """y = sin(ω x).

    A high frequency ω in the first layer lets a network draw fine detail (Sitzmann and others, 2020).
    """

    def __init__(self, frequency: float = 1.0) -> None:
        self.frequency = check_float("frequency", frequency, "(0, inf)")

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.sin(self.frequency * x)

    def backward(self, dy: Array, ctx: Context) -> Array:
        return dy * self.frequency * ops.cos(self.frequency * ctx.x)


class Softmax(Activation):
    """yᵢ = exp(xᵢ) / Σⱼ exp(xⱼ), along the last axis

    Leave it out before `losses.CrossEntropy`, which takes raw outputs.
    """

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.softmax(x)

    def backward(self, dy: Array, ctx: Context) -> Array:
        return ctx.y * (dy - ops.sum(dy * ctx.y, axis=-1, keepdims=True))


class Step(Activation):
    """y = 1 where x > 0, else 0

    Its derivative is zero, which would teach nothing. The error passes straight through instead,
    as it does in the perceptron rule.
    """

    exact_gradient = False

    def forward(self, x: Array, ctx: Context) -> Array:
        return ops.where(x > 0, 1 + 0 * x, 0)

    def backward(self, dy: Array, ctx: Context) -> Array:
        return dy
