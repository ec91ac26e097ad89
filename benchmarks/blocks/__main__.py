"""One update of each research program, beside jitted JAX: python -m benchmarks.blocks [NAME ...]"""

import itertools
import sys

import jax
import jax.numpy as jnp

import lamella
from benchmarks.blocks import peers
from benchmarks.blocks.programs import PROGRAMS
from benchmarks.own_loop import compare, jax_adam
from benchmarks.speed.timing import header
from lamella import optim


def jax_step(loss, net):
    weights = {name: jnp.asarray(array) for name, array in net.state_dict().items()}
    zeros = [jax.tree.map(jnp.zeros_like, weights) for _ in range(2)]
    state = [((weights, *zeros, jnp.float32(1)), jax.random.key(0))]

    @jax.jit(donate_argnums=0)
    def update(state, batch):
        adam, key = state
        key, used = jax.random.split(key) if loss is peers.autoencoder else (key, key)
        value, gradient = jax.value_and_grad(loss, 2)(jnp, jax.nn, adam[0], batch, lambda s: jax.random.normal(used, s))
        return (jax_adam(adam, gradient, 1e-3), key), value

    def step(batch):
        state[0], value = update(state[0], batch)
        return float(value)

    return step


def on_each(batches, step):
    batches = itertools.cycle(batches)
    return lambda: step(next(batches))


header("Program", "Lamella, µs", "Peer", "Its µs", "Times faster")
for name in sys.argv[1:] or PROGRAMS:
    program, size = PROGRAMS[name]
    data = program.data()
    batches = [{key: array[at * size : (at + 1) * size] for key, array in data.items()} for at in range(14)]
    net = program.network()
    theirs = jax_step(getattr(peers, name), net)
    ours = lamella.TrainStep(net, objective=program.objective, optimizer=optim.Adam())
    repeats = 100 if name == "radiance_field" else 1000
    compare(name, on_each(batches, ours), {"JAX": on_each(batches, theirs)}, repeats)
