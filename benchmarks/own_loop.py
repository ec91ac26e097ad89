"""One update, one row and a physics-informed network, beside the peers: python -m benchmarks.own_loop"""

import itertools
import warnings
from statistics import median

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import sklearn.neural_network
import torch

import lamella
from benchmarks.speed.timing import header, in_turns, row
from examples import heat_equation as heat
from lamella import losses, nn, optim

RNG = np.random.default_rng(0)
BATCHES = [(RNG.standard_normal((64, 8), np.float32), RNG.standard_normal((64, 4), np.float32)) for _ in range(100)]
HEAT_EPOCHS = 500


def network():
    return nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4))


def jax_weights(net):
    return [(jnp.asarray(layer.weight.T), jnp.asarray(layer.bias)) for layer in net[::2]]


def jax_forward(weights, x, activation):
    for w, b in weights[:-1]:
        x = activation(x @ w + b)
    return x @ weights[-1][0] + weights[-1][1]


def jax_adam(state, gradient, rate):
    weights, m, v, t = state
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, gradient)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, gradient)

    def updated(w, m, v):
        return w - rate * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8)

    return jax.tree.map(updated, weights, m, v), m, v, t + 1


def jax_start(net):
    weights = jax_weights(net)
    return weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights), jnp.float32(1)


def jax_update():
    state = [jax_start(network())]

    @jax.jit(donate_argnums=0)
    def update(state, x, y):
        value, gradient = jax.value_and_grad(lambda w: jnp.mean((jax_forward(w, x, jax.nn.relu) - y) ** 2))(state[0])
        return jax_adam(state, gradient, 1e-3), value

    def step(x, y):
        state[0], value = update(state[0], x, y)
        return float(value)

    return step


def torch_update():
    module = lamella.to_torch(network())
    optimizer = torch.optim.Adam(module.parameters(), fused=True)

    def step(x, y):
        optimizer.zero_grad()
        value = torch.nn.functional.mse_loss(module(torch.from_numpy(x)), torch.from_numpy(y))
        value.backward()
        optimizer.step()
        return value.item()

    return step


def jax_heat():
    """The whole run is one jitted scan, and the derivatives are taken forward, which suits two inputs best."""
    data = {name: jnp.asarray(part) for name, part in heat.data().items()}
    steps = 8 * HEAT_EPOCHS

    def objective(weights, rows):
        points = data["points"][rows]

        def along(axis, function):
            return lambda p: jax.jvp(function, (p,), (jnp.zeros_like(p).at[:, axis].set(1),))[1]

        def u(p):
            return jax_forward(weights, p, jnp.tanh)

        residual = along(1, u)(points) - heat.DIFFUSIVITY * along(0, along(0, u))(points)
        return jnp.mean(residual**2) + jnp.mean((u(data["edges"][rows]) - data["known"][rows]) ** 2)

    @jax.jit
    def run(state, batches):
        def step(state, rows):
            rate = 0.005 + 0.005 * jnp.cos(jnp.pi * (state[3] - 1) / steps)
            return jax_adam(state, jax.grad(objective)(state[0], rows), rate), None

        return jax.lax.scan(step, state, batches)[0][0]

    def train():
        batches = np.concatenate([RNG.permutation(2048) for _ in range(HEAT_EPOCHS)]).reshape(steps, 256)
        weights = run(jax_start(heat.network()), batches)
        return heat.relative_error(lambda points: np.asarray(jax_forward(weights, points, jnp.tanh)))

    return train


def lamella_heat():
    heat.train(net := heat.network(), HEAT_EPOCHS)
    return heat.relative_error(net)


def on_fresh_rows(step, batches=BATCHES):
    batches = itertools.cycle(batches)
    return lambda: step(*next(batches))


def compare(job, ours, peers, repeats):
    functions = {"Lamella": ours} | peers
    for function in functions.values():
        for _ in range(min(repeats, 10)):
            function()
    times = {name: median(values) for name, values in in_turns(functions, 5, repeats).items()}
    for name in peers:
        row(
            job,
            f"{1e6 * times['Lamella']:,.1f}",
            name,
            f"{1e6 * times[name]:,.1f}",
            f"{times[name] / times['Lamella']:.1f}",
        )


def main():
    warnings.simplefilter("ignore")
    header("Job", "Lamella, µs", "Peer", "Its µs", "Times faster")
    net = network()
    step = lamella.TrainStep(net, loss=losses.MSE(), optimizer=optim.Adam())
    peers = {"JAX": on_fresh_rows(jax_update()), "PyTorch": on_fresh_rows(torch_update())}
    compare("An update", on_fresh_rows(step), peers, 1000)
    module = torch.inference_mode()(lamella.to_torch(net))
    one = BATCHES[0][0][:1]
    compare("One row", lambda: net(one), {"PyTorch": lambda: module(torch.from_numpy(one)).numpy()}, 5000)
    forms = {
        "`partial_fit`": BATCHES,
        "The same, with weights": [(X, y, RNG.random(len(X))) for X, y in BATCHES],
        "The same, on frames": [(pd.DataFrame(X).add_prefix("c"), y) for X, y in BATCHES],
    }
    for job, batches in forms.items():
        ours, theirs = (
            on_fresh_rows(kind.MLPRegressor(hidden_layer_sizes=(64, 64)).partial_fit, batches)
            for kind in (lamella, sklearn.neural_network)
        )
        compare(job, ours, {"scikit-learn": theirs}, 300)
    in_jax = jax_heat()
    compare("The heat equation", lamella_heat, {"JAX": in_jax}, 1)
    print(f"\nRelative error of the solution: {lamella_heat():.4f}, and {in_jax():.4f} in JAX")


if __name__ == "__main__":
    main()
