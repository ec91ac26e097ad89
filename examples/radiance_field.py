"""A small NeRF: learn a scene in three dimensions from rays through it (Mildenhall and others, 2020).

A network gives each point a colour and a density. A ray's colour is the mix of those along it, and that is all that
the loss sees. Each row is a ray, so the layers get three axes: (rays, samples, features).

python examples/radiance_field.py [EPOCHS]
"""

import sys

import numpy as np

import lamella
from lamella import nn, ops, optim

DEPTHS = np.linspace(1, 3, 32, dtype=np.float32)  # of the samples along a ray
SPACING = float(DEPTHS[1] - DEPTHS[0])
FREQUENCIES = (1, 2, 4, 8)


def encoded(points):
    """Sines and cosines let a small network follow sharp edges."""
    waves = [wave(frequency * points) for frequency in FREQUENCIES for wave in (ops.sin, ops.cos)]
    return ops.concatenate([points, *waves], axis=-1)


def render(net, origins, directions):
    points = origins[:, None, :] + DEPTHS[:, None] * directions[:, None, :]  # (rays, samples, 3)
    output = net(encoded(points))  # (rays, samples, 4)
    colour = ops.sigmoid(output[..., :3])
    thickness = SPACING * ops.softplus(output[..., 3])  # (rays, samples)
    in_front = ops.cumsum(thickness, axis=1) - thickness
    share = ops.exp(-in_front) * (1 - ops.exp(-thickness))  # The light that gets this far, and stops here.
    return ops.sum(share[..., None] * colour, axis=1)


def objective(net, batch):
    return ops.mean((render(net, batch["origins"], batch["directions"]) - batch["colours"]) ** 2)


def network():
    inputs = 3 + 6 * len(FREQUENCIES)
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4))


def data(rays=4096, seed=0):
    """Rays from all round at a ball of radius 0.6, whose colour follows its surface. The background is black."""
    rng = np.random.default_rng(seed)
    origins = rng.standard_normal((rays, 3), np.float32)
    origins *= 2 / ops.norm(origins, axis=1, keepdims=True)
    directions = 0.35 * rng.standard_normal((rays, 3), np.float32) - origins
    directions /= ops.norm(directions, axis=1, keepdims=True)
    nearest = -np.sum(origins * directions, axis=1, keepdims=True)
    inside = 0.6**2 - (2**2 - nearest**2)  # It is positive for a ray that hits the ball.
    surface = origins + (nearest - np.sqrt(np.abs(inside))) * directions
    return {"origins": origins, "directions": directions, "colours": (inside > 0) * (0.5 + surface / 1.2)}


def main(epochs=60):
    net = network()
    schedule = optim.schedules.WarmupCosine()
    lamella.fit(net, data(), objective=objective, optimizer=optim.Adam(0.02), epochs=epochs, schedule=schedule, seed=0)
    new = data(seed=1)
    error = np.abs(render(net, new["origins"], new["directions"]) - new["colours"]).mean()
    print(f"Agreement on new rays: {1 - error:.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
