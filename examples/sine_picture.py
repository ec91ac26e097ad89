"""Fit a picture with sine units: the network learns each pixel's shade from its position.

python examples/sine_picture.py [SIDE]
"""

import sys

import numpy as np

import lamella
from lamella import losses, nn, optim


def picture(side):
    """Rings that grow finer towards the edge, and each pixel's place in [-1, 1]."""
    places = np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * 2), axis=-1).reshape(-1, 2)
    return places, np.cos(12 * (places**2).sum(axis=1))


def network():
    layers = [nn.Linear(2, 64), nn.Sine(frequency=15), nn.Linear(64, 64, init="he"), nn.Sine(), nn.Linear(64, 1)]
    return nn.Sequential(*layers).initialize(seed=0)


def main(side=128, epochs=100):
    places, shades = picture(side)
    net = network()
    schedule = optim.schedules.WarmupCosine()
    lamella.fit(
        net, places, shades, loss=losses.MSE(), optimizer=optim.Adam(0.005), epochs=epochs, schedule=schedule, seed=0
    )
    explained = 1 - np.mean((net(places)[:, 0] - shades) ** 2) / shades.var()
    print(f"Share of the picture's variance that is drawn: {explained:.4f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
