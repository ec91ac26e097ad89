"""The same four losses for PyTorch and for JAX. `xp` is `torch` or `jax.numpy`, and `F` has its activations."""

from examples.radiance_field import DEPTHS, FREQUENCIES, SPACING


def _dense(weights, prefix, x, activation):
    *hidden, last = [name.removesuffix("weight") for name in sorted(weights) if name.endswith("weight")
                     and name.startswith(prefix)]  # fmt: skip
    for layer in hidden:
        x = activation(x @ weights[layer + "weight"].T + weights[layer + "bias"])
    return x @ weights[last + "weight"].T + weights[last + "bias"]


def autoencoder(xp, F, weights, batch, normal):
    x = batch["x"]
    encoded = _dense(weights, "encoder", x, F.relu)
    mean, log_variance = encoded[:, :8], encoded[:, 8:]
    logits = _dense(weights, "decoder", mean + xp.exp(0.5 * log_variance) * normal(mean.shape), F.relu)
    rebuilding = (F.softplus(logits) - x * logits).sum(1).mean()
    return rebuilding + 0.5 * (mean**2 + xp.exp(log_variance) - 1 - log_variance).sum(1).mean()


def radiance_field(xp, F, weights, batch, normal):
    points = batch["origins"][:, None] + xp.asarray(DEPTHS)[:, None] * batch["directions"][:, None]
    waves = [wave(frequency * points) for frequency in FREQUENCIES for wave in (xp.sin, xp.cos)]
    output = _dense(weights, "", xp.concatenate([points, *waves], axis=-1), F.relu)
    thickness = SPACING * F.softplus(output[..., 3])
    share = xp.exp(thickness - xp.cumsum(thickness, 1)) * (1 - xp.exp(-thickness))
    return (((share[..., None] * F.sigmoid(output[..., :3])).sum(1) - batch["colours"]) ** 2).mean()


def mixture_head(xp, F, weights, batch, normal):
    output = _dense(weights, "", batch["x"], xp.tanh)
    logits, mean, log_sigma = output[:, :5], output[:, 5:10], output[:, 10:]
    terms = F.log_softmax(logits, 1) - log_sigma - 0.5 * ((batch["y"] - mean) * xp.exp(-log_sigma)) ** 2
    return -(getattr(xp, "logsumexp", None) or F.logsumexp)(terms, 1).mean()


def deep_ensemble(xp, F, weights, batch, normal):
    """The members come first, as `vmap` would have them."""
    x = batch["x"]
    for layer in "024":
        x = x @ xp.swapaxes(weights[f"{layer}.weight"], 1, 2) + weights[f"{layer}.bias"][:, None]
        x = x if layer == "4" else F.relu(x)
    return ((x - batch["y"]) ** 2).mean()
