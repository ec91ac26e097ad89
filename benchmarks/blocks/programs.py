"""Four programs that a researcher might write. Each has a network, an objective and a batch."""

from types import SimpleNamespace

import numpy as np

from examples import radiance_field, variational_autoencoder
from lamella import losses, nn, ops

COMPONENTS = 5
MEMBERS = 8


class Mixture(losses.Loss):
    """−log Σ π N(t; μ, σ²). The output holds each component's logit, mean and log σ."""

    def forward(self, output, target):
        logits, mean, log_sigma = ops.split(output, 3, axis=1)
        z = (target - mean) * ops.exp(-log_sigma)
        return -ops.logsumexp(ops.log_softmax(logits) - log_sigma - 0.5 * z * z)


class EachMember(nn.Layer):
    """A linear layer for each member: (rows, members, inputs) → (rows, members, outputs)."""

    def __init__(self, inputs, outputs):
        self.weight = nn.Parameter(shape=(MEMBERS, outputs, inputs), init=nn.init.LeCun())
        self.bias = nn.Parameter(np.zeros((MEMBERS, outputs)))

    def forward(self, x):
        return ops.einsum("rmi,moi->rmo" if x.ndim == 3 else "ri,moi->rmo", x, self.weight) + self.bias


def regression(rows, columns):
    x = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    return {"x": x, "y": np.sin(3 * x[:, :1]) * np.sign(x[:, 1:2])}


mixture_head = SimpleNamespace(
    network=lambda: nn.Sequential(
        nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 3 * COMPONENTS)
    ),
    objective=lambda net, batch: Mixture()(net(batch["x"]), batch["y"]),
    data=lambda: regression(4096, 4),
)
deep_ensemble = SimpleNamespace(
    network=lambda: nn.Sequential(EachMember(16, 64), nn.ReLU(), EachMember(64, 64), nn.ReLU(), EachMember(64, 1)),
    objective=lambda net, batch: ops.mean((net(batch["x"]) - batch["y"][:, None]) ** 2),
    data=lambda: regression(4096, 16),
)

PROGRAMS = {  # each with its batch size
    "autoencoder": (variational_autoencoder, 128),
    "radiance_field": (radiance_field, 256),
    "mixture_head": (mixture_head, 256),
    "deep_ensemble": (deep_ensemble, 128),
}
