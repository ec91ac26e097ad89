"""JAX, with each epoch as one jitted scan."""

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.speed.workloads import CLIP_NORM, DROPOUT, RECIPE


def start(workload):
    rng, columns = np.random.default_rng(0), workload.widths[0]
    params = {}
    for i, (inputs, outputs) in enumerate(workload.matrices):
        params[f"w{i}"] = rng.uniform(-1, 1, (inputs, outputs)) / inputs**0.5
        params[f"b{i}"] = rng.uniform(-1, 1, outputs) / inputs**0.5
        if workload.kind == "deep" and i < len(workload.matrices) - 1:
            params[f"scale{i}"], params[f"shift{i}"] = np.ones(outputs), np.zeros(outputs)
    if workload.kind == "recipe":
        params["slope"], params["gate"] = (rng.normal(0, 2, (columns, RECIPE["embedding"])), np.ones((columns, 1)))
        params["ramps"] = np.zeros((columns, RECIPE["bins"], RECIPE["embedding"]))
    return {name: jnp.asarray(value, jnp.float32) for name, value in params.items()}


def dropout(x, rate, key, number):
    return jnp.where(jax.random.bernoulli(jax.random.fold_in(key, number), 1 - rate, x.shape), x / (1 - rate), 0)


def in_bfloat16(a, b):
    return jnp.matmul(a.astype(jnp.bfloat16), b.astype(jnp.bfloat16), preferred_element_type=jnp.float32)


def loss_of(params, workload, x, y, key, product):
    last = len(workload.matrices) - 1
    if workload.kind == "recipe":
        z, u = jnp.split(x[:, :, None], 2, axis=1)
        ramps = jnp.clip(RECIPE["bins"] * u - jnp.arange(RECIPE["bins"]), 0, 1) - 0.5
        embedded = (u - 0.5) * params["slope"] + jnp.einsum("rck,cke->rce", ramps, params["ramps"])
        gate = params["gate"] * dropout(jnp.ones_like(z), RECIPE["column_dropout"], key, last)
        x = (jnp.concatenate([z, embedded], axis=2) * gate).reshape(len(x), -1)
    for i in range(last):
        h = product(x, params[f"w{i}"]) + params[f"b{i}"]
        if workload.kind == "plain":
            x = jax.nn.relu(h)
        elif workload.kind == "recipe":
            x = dropout(jax.nn.silu(h), RECIPE["dropout"], key, i)
        else:
            h = jax.nn.standardize(h, epsilon=1e-5) * params[f"scale{i}"] + params[f"shift{i}"]
            h = dropout(jax.nn.gelu(h, approximate=False), DROPOUT, key, i)
            x = x + h if i else h
    log_p = jax.nn.log_softmax(product(x, params[f"w{last}"]) + params[f"b{last}"])
    return -jnp.take_along_axis(log_p, y[:, None], axis=1).mean()


def orthogonalized(g, product):
    x = g.T if g.shape[0] > g.shape[1] else g
    x = x / jnp.maximum(jnp.linalg.norm(x), 1e-7)
    for _ in range(5):
        gram = product(x, x.T)
        x = 3.4445 * x + product(-4.7750 * gram + 2.0315 * product(gram, gram), x)
    return x.T if g.shape[0] > g.shape[1] else x


def updated(workload, name, w, g, m, v, t, product):
    lr, muon = workload.lr, workload.optimizer == "muon"
    if workload.optimizer == "sgd":
        return w - lr * g, m, v
    if muon and name.startswith("w"):
        w = w * (1 - lr * RECIPE["decay"])
        if name != f"w{len(workload.matrices) - 1}":
            m = 0.9 * m + g
            return w - lr * 0.2 * max(g.shape) ** 0.5 * orthogonalized(g + 0.9 * m, product), m, v
    beta = 0.95 if muon else 0.999
    m, v = 0.9 * m + 0.1 * g, beta * v + (1 - beta) * g * g
    return w - lr / (1 - 0.9**t) * m / (jnp.sqrt(v / (1 - beta**t)) + 1e-8), m, v


def runner(workload, X, y, precision="float32"):
    product = in_bfloat16 if precision == "bfloat16" else jnp.matmul
    X, y, first = jnp.asarray(X), jnp.asarray(y, jnp.int32), start(workload)
    whole = len(X) - len(X) % workload.batch

    @jax.jit
    def epoch(state, X, y, order):
        def step(state, rows):
            params, m, v, t = state
            key = jax.random.fold_in(jax.random.key(0), t)
            loss, grads = jax.value_and_grad(loss_of)(params, workload, X[rows], y[rows], key, product)
            if workload.kind == "deep":
                norm = jnp.sqrt(sum(jnp.sum(g * g) for g in grads.values()))
                grads = {k: g * jnp.minimum(CLIP_NORM / (norm + 1e-6), 1) for k, g in grads.items()}
            new = {k: updated(workload, k, params[k], grads[k], m[k], v[k], t, product) for k in params}
            return (*({k: new[k][i] for k in new} for i in range(3)), t + 1), loss * len(rows)

        state, totals = jax.lax.scan(step, state, order[:whole].reshape(-1, workload.batch))
        state, rest = step(state, order[whole:]) if whole < len(order) else (state, 0)
        return state, (totals.sum() + rest) / len(order)

    zeros = jax.tree.map(jnp.zeros_like, first)

    def train(epochs):
        rng, state = np.random.default_rng(0), (first, zeros, zeros, jnp.int32(1))
        for _ in range(epochs):
            state, loss = epoch(state, X, y, rng.permutation(len(X)).astype(np.int32))
        return float(loss)

    return train
