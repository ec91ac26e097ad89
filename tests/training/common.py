import numpy as np

import lamella
from lamella import losses, nn, optim

RNG = np.random.default_rng(0)
X = RNG.standard_normal((150, 6)).astype("f")
Y = (X[:, 0] + X[:, 1] > 0).astype(int) + (X[:, 2] > 0.5)


def network(width=16):
    return nn.Sequential(
        nn.Linear(6, width, bias=False), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.2), nn.Linear(width, 3)
    )


def train(net=None, x=X, y=Y, **options):
    net = network() if net is None else net
    defaults = {"loss": losses.CrossEntropy(), "optimizer": optim.Adam(0.02), "epochs": 3, "batch_size": 32, "seed": 0}
    return net, lamella.fit(net, x, y, **defaults | options)


def same(a, b):
    return all(np.array_equal(value, b.state_dict()[name]) for name, value in a.state_dict().items())
