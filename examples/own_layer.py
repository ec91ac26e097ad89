"""A layer and a loss of your own. Both compile, with or without a hand-written backward."""

import numpy as np

import lamella
from lamella import losses, nn, ops, optim


class PReLU(nn.Layer):
    """y = x where x > 0, else a · x, with a slope a to learn for each unit."""

    def __init__(self, width):
        self.width = width  # A saved layer is built again from its arguments.
        self.slope = nn.Parameter(np.full(width, 0.25))

    def forward(self, x, ctx):
        return ops.where(x > 0, x, self.slope * x)

    def backward(self, dy, ctx):
        ctx.add_gradients(slope=ops.sum(dy * ops.minimum(ctx.x, 0), axis=0))
        return ops.where(ctx.x > 0, dy, self.slope * dy)


class SquaredHinge(losses.Loss):
    """L = max(0, 1 − t y)², for targets of ±1. Autograd supplies the backward."""

    def forward(self, output, target):
        return ops.sum(ops.maximum(1 - target * output, 0) ** 2, axis=1)


X = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
y = np.where((X**2).sum(axis=1) < 0.6, 1, -1)  # inside a circle

net = nn.Sequential(nn.Linear(2, 16), PReLU(16), nn.Linear(16, 1)).initialize(seed=0)
lamella.check_gradients(net, X[:8], y[:8], loss=SquaredHinge())
lamella.fit(net, X, y, loss=SquaredHinge(), optimizer=optim.Adam(0.02), epochs=50, batch_size=50, seed=0)
print(f"accuracy {(np.sign(net(X)[:, 0]) == y).mean():.3f}")
