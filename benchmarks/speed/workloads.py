"""What is timed."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lamella import datasets

FASHION = Path("/usr/share/datasets/fashion-mnist")  # where Debian installs it
DROPOUT, CLIP_NORM = 0.1, 1.0  # of the "deep" kind
RECIPE = {"bins": 32, "embedding": 3, "column_dropout": 0.03, "dropout": 0.05, "decay": 0.5}


@dataclass(frozen=True)
class Workload:
    """`kind` is "plain" (ReLU), "deep" (GELU, LayerNorm, dropout, residual links, clipping) or "recipe"."""

    name: str
    rows: int
    widths: tuple[int, ...]
    optimizer: str
    batch: int
    kind: str = "plain"

    @property
    def lr(self) -> float:
        return {"sgd": 0.1 if self.name.startswith("fashion") else 0.02, "adam": 1e-3, "muon": 3e-3}[self.optimizer]

    @property
    def matrices(self) -> list[tuple[int, int]]:
        """(inputs, outputs) of each linear layer."""
        inputs = self.widths[0] * (1 + RECIPE["embedding"] if self.kind == "recipe" else 1)
        return list(itertools.pairwise((inputs, *self.widths[1:])))

    @property
    def flops(self) -> float:
        """In an epoch's matrix products: forward, to the weights and, past the input, backward."""
        sizes = [a * b for a, b in self.matrices]
        per_row = 3 * sum(sizes) - (0 if self.kind == "recipe" else sizes[0])
        muon = sum(5 * min(m) ** 2 * (2 * max(m) + min(m)) for m in self.matrices[:-1])
        steps = -(-self.rows // self.batch)
        return 2.0 * (self.rows * per_row + (steps * muon if self.optimizer == "muon" else 0))

    def arrays(self, fashion: Path) -> tuple[np.ndarray, np.ndarray]:
        """float32 inputs and their classes. A table's classes come from a random network."""
        if self.name.startswith("fashion"):
            images = datasets.load(fashion)
            return images.X.reshape(self.rows, -1).astype(np.float32) / 255, images.y.astype(np.int64)
        rng = np.random.default_rng(0)
        X = rng.standard_normal((self.rows, self.widths[0]), np.float32)
        hidden = np.tanh(X @ rng.standard_normal((X.shape[1], 16)) / X.shape[1] ** 0.5)
        y = (
            2 * hidden @ rng.standard_normal((16, self.widths[-1])) + rng.gumbel(size=(self.rows, self.widths[-1]))
        ).argmax(1)
        if self.kind == "recipe":  # scaled values, then ranks
            X = np.hstack([X, X.argsort(0).argsort(0).astype(np.float32) / self.rows])
        return X, y


WORKLOADS = [
    Workload("fashion-small", 60_000, (784, 64, 10), "sgd", 256),
    Workload("fashion-wide", 60_000, (784, 256, 256, 10), "sgd", 256),
    Workload("table-default", 20_000, (16, 100, 3), "adam", 200),
    Workload("table-tiny", 20_000, (16, 32, 32, 3), "adam", 32),
    Workload("table-wide", 20_000, (32, 256, 256, 256, 3), "adam", 256),
    Workload("table-deep", 20_000, (32, 256, 256, 256, 3), "adam", 256, "deep"),
    Workload("table-recipe", 20_000, (20, 128, 128, 128, 3), "muon", 256, "recipe"),
]


def sweep(count: int = 12, seed: int = 0) -> list[Workload]:
    """Widths of 7 to 2,048 and batches of 16 to 1,024, uniform in their logarithms."""
    rng, workloads = np.random.default_rng(seed), []

    def size(low: int, high: int) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    for _ in range(count):
        widths, batch = (*(size(7, 2048) for _ in range(rng.integers(2, 5))), size(2, 30)), size(16, 1024)
        weights = sum(a * b for a, b in itertools.pairwise(widths))
        rows = int(np.clip(1.5e9 / weights, 4 * batch, min(20_000, 200 * batch)))
        optimizer = str(rng.choice(["sgd", "adam"]))
        workloads.append(Workload(f"{'-'.join(map(str, widths))} {optimizer} {batch}", rows, widths, optimizer, batch))
    return workloads
