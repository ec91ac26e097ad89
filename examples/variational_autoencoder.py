"""An autoencoder that can draw new digits (Kingma and Welling, 2014).

The encoder gives each picture a cloud of codes, and the decoder must rebuild the picture from any code in it.
A second term pulls all the clouds towards N(0, 1), so that a random code also decodes to a digit.

python examples/variational_autoencoder.py [EPOCHS]
"""

import sys

import numpy as np
from sklearn.datasets import load_digits

import lamella
from lamella import nn, ops, optim

PIXELS = 64
CODE = 8


class Autoencoder(nn.Layer):
    def __init__(self):
        self.encoder = nn.Sequential(nn.Linear(PIXELS, 128), nn.ReLU(), nn.Linear(128, 2 * CODE))
        self.decoder = nn.Sequential(nn.Linear(CODE, 128), nn.ReLU(), nn.Linear(128, PIXELS))
        self.beta = 1.0  # the weight of the second term

    def forward(self, x):
        mean, log_variance = ops.split(self.encoder(x), 2, axis=1)
        # The noise is an input like any other, so gradients reach the mean and the variance.
        code = mean + ops.exp(0.5 * log_variance) * ops.normal(mean.shape)
        return self.decoder(code), mean, log_variance


def objective(net, batch):
    x = batch["x"]
    logits, mean, log_variance = net(x)
    rebuilding = ops.mean(ops.sum(ops.softplus(logits) - x * logits, axis=1))
    divergence = 0.5 * ops.mean(ops.sum(mean**2 + ops.exp(log_variance) - 1 - log_variance, axis=1))
    return {"loss": rebuilding + net.beta * divergence, "rebuilding": rebuilding, "divergence": divergence}


def network():
    return Autoencoder()


def data():
    return {"x": (load_digits().data / 16).astype(np.float32)}


def main(epochs=100):
    def warm_up(run):
        """The second term comes in slowly. Otherwise the encoder gives up before the decoder has learned to use it."""
        run.net.beta = 0.3 * min(len(run.history) / 10, 1)

    net = network()
    net.beta = 0.0
    digits = data()
    options = {"epochs": epochs, "batch_size": 128, "callbacks": [warm_up], "seed": 0}
    history = lamella.fit(net, digits, objective=objective, optimizer=optim.Adam(0.003), **options)
    print(f"rebuilding {history['rebuilding'][-1]:.1f}, divergence {history['divergence'][-1]:.1f}")

    drawn = ops.sigmoid(net.decoder(np.random.default_rng(0).standard_normal((8, CODE)))).reshape(8, 8, 8)
    for line in np.hstack(list(drawn)):
        print("".join(" .:o#"[int(4.99 * pixel)] for pixel in line))

    rebuilt = ops.sigmoid(net(digits["x"])[0])
    print(f"Share of the pixels that are rebuilt to within 0.4: {np.mean(np.abs(rebuilt - digits['x']) < 0.4):.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
