"""Normalisation: over the batch for each feature, or over the features for each row."""

from lamella import ops
from lamella.checks import check_float, check_int
from lamella.nn.init import Constant
from lamella.nn.layer import Layer
from lamella.nn.linear import require_columns
from lamella.nn.parameter import Buffer, Parameter
from lamella.nn.tape import Context
from lamella.ops import Array


def _standardize(x: Array, axis: int, eps: float, ctx: Context) -> None:
    """x̂ = (x − μ) / √(σ² + ε), with μ and σ² taken along `axis`."""
    ctx.mean = ops.mean(x, axis, keepdims=True)
    centred = x - ctx.mean
    ctx.variance = ops.mean(centred * centred, axis, keepdims=True)
    ctx.scale = 1 / ops.sqrt(ctx.variance + eps)
    ctx.x_hat = centred * ctx.scale


def _standardize_backward(g: Array, axis: int, ctx: Context) -> Array:
    """From g = ∂L/∂x̂ to ∂L/∂x. The two means are the paths through μ and through σ²."""
    through_mean = ops.mean(g, axis, keepdims=True)
    through_variance = ops.mean(g * ctx.x_hat, axis, keepdims=True)
    return (g - through_mean - ctx.x_hat * through_variance) * ctx.scale


class BatchNorm1d(Layer):
    """y = γ x̂ + β, with each feature standardised over the batch (Ioffe and Szegedy, 2015)

    Evaluation uses running averages of the batches' means and unbiased variances. A batch of one row
    has no variance, so it leaves them alone.
    """

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        self.num_features = size = check_int("num_features", num_features)
        self.eps = check_float("eps", eps, "(0, inf)")
        self.momentum = check_float("momentum", momentum, "[0, 1]")
        self.weight: Array = Parameter(shape=(size,), init=Constant(1.0))
        self.bias: Array = Parameter(shape=(size,), init=Constant(0.0))
        self.running_mean: Array = Buffer(shape=(size,), init=Constant(0.0))
        self.running_var: Array = Buffer(shape=(size,), init=Constant(1.0))

    def forward(self, x: Array, ctx: Context) -> Array:
        require_columns(self, x, self.num_features)
        if ctx.training:
            _standardize(x, 0, self.eps, ctx)
            rows = x.shape[0]
            rate = self.momentum * (rows > 1)
            unbiased = ctx.variance[0] * (rows / (rows - (rows > 1)))
            ctx.update(
                running_mean=self.running_mean + rate * (ctx.mean[0] - self.running_mean),
                running_var=self.running_var + rate * (unbiased - self.running_var),
            )
        else:
            ctx.scale = 1 / ops.sqrt(self.running_var + self.eps)
            ctx.x_hat = (x - self.running_mean) * ctx.scale
        return self.weight * ctx.x_hat + self.bias

    def backward(self, dy: Array, ctx: Context) -> Array:
        ctx.add_gradients(weight=ops.sum(dy * ctx.x_hat, axis=0), bias=ops.sum(dy, axis=0))
        return self.weight * (_standardize_backward(dy, 0, ctx) if ctx.training else dy * ctx.scale)

    def input_shape(self) -> tuple[int, ...]:
        return (self.num_features,)


class LayerNorm(Layer):
    """y = γ x̂ + β, with each row standardised over its last axis (Ba, Kiros and Hinton, 2016)"""

    def __init__(self, normalized_shape: int, eps: float = 1e-5) -> None:
        self.normalized_shape = size = check_int("normalized_shape", normalized_shape)
        self.eps = check_float("eps", eps, "(0, inf)")
        self.weight: Array = Parameter(shape=(size,), init=Constant(1.0))
        self.bias: Array = Parameter(shape=(size,), init=Constant(0.0))

    def forward(self, x: Array, ctx: Context) -> Array:
        if x.ndim < 2 or x.shape[-1] != self.normalized_shape:
            raise ValueError(f"{self!r} takes rows that end in {self.normalized_shape} values; got {x.shape}.")
        _standardize(x, -1, self.eps, ctx)
        return self.weight * ctx.x_hat + self.bias

    def backward(self, dy: Array, ctx: Context) -> Array:
        others = tuple(range(dy.ndim - 1))
        ctx.add_gradients(weight=ops.sum(dy * ctx.x_hat, others), bias=ops.sum(dy, others))
        return _standardize_backward(dy * self.weight, -1, ctx)

    def input_shape(self) -> tuple[int, ...]:
        return (self.normalized_shape,)
