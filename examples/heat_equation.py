"""Solve the heat equation with no data: the loss asks the network's own derivatives to obey it.

On a rod from 0 to 1, u_t = 0.1 u_xx. Both ends stay at 0, and the rod starts as sin(πx).

python examples/heat_equation.py [EPOCHS]
"""

import sys

import numpy as np

import lamella
from lamella import nn, ops, optim

DIFFUSIVITY = 0.1


def objective(net, batch):
    points = batch["points"]  # (rows, 2): a place x and a time t
    slopes = ops.grad(net(points), points)
    u_x, u_t = ops.split(slopes, 2, axis=1)
    u_xx = ops.grad(u_x, points)[:, :1]
    return ops.mean((u_t - DIFFUSIVITY * u_xx) ** 2) + ops.mean((net(batch["edges"]) - batch["known"]) ** 2)


def exact(points):
    return np.sin(np.pi * points[:, :1]) * np.exp(-DIFFUSIVITY * np.pi**2 * points[:, 1:])


def data(rows=2048):
    """Points inside, and as many on the edges where u is known: at the start, and at the rod's two ends."""
    rng = np.random.default_rng(0)
    edges = rng.random((rows, 2), np.float32)
    edges[: rows // 2, 1] = 0
    edges[rows // 2 :, 0] = rng.integers(2, size=rows // 2)
    return {"points": rng.random((rows, 2), np.float32), "edges": edges, "known": exact(edges)}


def network():
    layers = [nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)]
    return nn.Sequential(*layers).initialize("xavier", seed=0)


def train(net, epochs):
    schedule = optim.schedules.WarmupCosine(warmup=0)
    lamella.fit(net, data(), objective=objective, optimizer=optim.Adam(0.01), epochs=epochs, schedule=schedule, seed=0)


def relative_error(solution):
    points = np.random.default_rng(1).random((1000, 2), np.float32)
    return np.linalg.norm(solution(points) - exact(points)) / np.linalg.norm(exact(points))


def main(epochs=500):
    train(net := network(), epochs)
    print(f"Agreement with the exact solution: {1 - relative_error(net):.4f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
