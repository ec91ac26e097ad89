"""Extreme sizes, many fits, and random networks on native against NumPy: python -m benchmarks.stress PART"""

import argparse
import copy
import itertools
import math
import multiprocessing
import random
import resource
import time

import numpy as np
import pandas as pd
import psutil
import scipy.sparse

import lamella
from benchmarks.speed.timing import header, row
from lamella import losses, nn, optim


def megabytes():
    return psutil.Process().memory_info().rss >> 20


def numbers(rng, rows):
    X = rng.standard_normal((rows, 20))
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:].sum(axis=1) / 4 + rng.logistic(size=rows) > 0


def shops(rng, rows):
    X = pd.DataFrame(rng.standard_normal((rows, 9), np.float32)).add_prefix("x")
    shop = rng.integers(rows // 2, size=rows)
    X["shop"] = pd.Series(shop).map("shop {}".format)
    return X, X.x0 * X.x1 + 2 * rng.standard_normal(rows)[shop] + rng.logistic(size=rows) > 0


def reviews(rng, rows):
    words = rng.zipf(1.2, (rows, 40)) % 30_000
    spelled = np.array(
        [f"{number:x}".translate(str.maketrans("0123456789", "ghiklmnopr")) + "s" for number in range(30_000)]
    )
    scores = rng.standard_normal(30_000)[words].sum(axis=1)
    return {"review": [" ".join(each) for each in spelled[words].tolist()]}, scores > np.median(scores)


def wide(rng, rows):
    y = rng.integers(2, size=rows)
    return rng.standard_normal((rows, 10_000)) + 0.1 * y[:, None], y


def sparse(rng, rows):
    X = scipy.sparse.random(rows, 100_000, 0.001, "csr", random_state=rng)
    return X, X[:, :5000].sum(axis=1).A1 > 2.5


def classes(rng, rows):
    y = np.arange(rows) % 1000
    return rng.standard_normal((1000, 16))[y] + 0.3 * rng.standard_normal((rows, 16)), y


TABLES = [
    ("20 numbers", numbers, (1_000_000,)),
    ("10 columns; one has a value for every two rows", shops, (300_000, 3_000_000)),
    ("A text of 40 words", reviews, (20_000, 200_000)),
    ("100,000 sparse columns", sparse, (1000, 10_000)),
    ("10,000 columns", wide, (500,)),
    ("1,000 classes", classes, (5000,)),
]


def fit_one(name, table, rows):
    X, y = table(np.random.default_rng(0), rows)
    began = time.perf_counter()
    model = lamella.MLPClassifier(random_state=0).fit(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    scores = (f"{side['accuracy']:.3f}" for side in (model.validation_, model.model_.evaluation.worst.baseline))
    row(name, f"{rows:,}", f"{time.perf_counter() - began:.0f}", f"{peak:,}", *scores)


def sizes():
    """Each fit has a process of its own, so that its peak memory is its own."""
    header("Table", "Rows", "Seconds", "Peak MB", "Validation accuracy", "Baseline")
    for name, table, counts in TABLES:
        for rows in counts:
            process = multiprocessing.get_context("spawn").Process(target=fit_one, args=(name, table, rows))
            process.start()
            process.join()


def fits():
    header("Fits of different shapes", "MB")
    for number in range(1, 501):
        net = nn.Sequential(nn.Linear(3, number), nn.ReLU(), nn.Linear(number, 1))
        lamella.fit(net, np.eye(3), [1, 2, 3], loss=losses.MSE(), optimizer=optim.SGD(), epochs=1, engine="native")
        if number % 100 == 0:
            row(number, megabytes())


def random_job(seed):
    """A network with no kinks, on which two engines' rounding cannot flip a unit, and all that `fit` needs."""
    pick, rng = random.Random(seed), np.random.default_rng(seed)

    def size(most):
        return round(math.exp(pick.uniform(0, math.log(most))))

    rows, width, outputs = 4 + size(500), size(80), 1 + size(12)
    X, layers = rng.standard_normal((rows, width)), []
    if pick.random() < 0.25:
        X, layers, width = rng.integers(9, size=X.shape), [nn.Embedding(9, 3), nn.Flatten()], 3 * width
    for _ in range(pick.randrange(4)):
        new = pick.choice([width, 3 + size(300)])
        block = [nn.Linear(width, new, bias=pick.random() < 0.7)]
        if new > 7:
            block += pick.choice([[], [nn.LayerNorm(new, eps=0.01)], [nn.BatchNorm1d(new, eps=0.01)]])
        block += [pick.choice([nn.Tanh, nn.GELU, nn.SiLU, nn.Sigmoid, nn.Softmax])(), nn.Dropout(pick.choice([0, 0.3]))]
        layers, width = layers + ([nn.Residual(*block)] if new == width else block), new
    labels, amounts = rng.integers(outputs, size=rows), rng.random((rows, outputs))
    loss = pick.choice([losses.MSE(), losses.Huber(), losses.Poisson(), losses.BinaryCrossEntropy(), None])
    y, loss = (amounts, loss) if loss else (labels, losses.CrossEntropy(0.5 + amounts[0], pick.choice([0, 0.1])))
    shared = {"weight_decay": pick.choice([0, 0.1]), "clip_norm": pick.choice([None, 0.5])}
    optimizers = [optim.SGD(0.01, 0.5, **shared), optim.AdamW(0.002, eps=0.01, **shared)]
    optimizers += [optim.Muon(0.0003, eps=0.01, ns_steps=2, **shared)] * (len(layers) < 5)
    options = {"loss": loss, "optimizer": pick.choice(optimizers), "epochs": 2, "seed": seed, "validation": (X, y)}
    options |= {"batch_size": max(size(400), rows // 12), "threads": pick.choice([1, 2, 5])}
    options |= {"sample_weight": pick.choice([None, rng.random(rows)]), "average": pick.choice([None, 0.8])}
    return nn.Sequential(*layers, nn.Linear(width, outputs)).initialize(seed=seed), X, y, options


def mixes(seconds=600):
    end = time.monotonic() + seconds
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        net, X, y, options = random_job(seed)
        nets = {engine: copy.deepcopy(net) for engine in ("native", "numpy")}
        scores = [
            lamella.fit(nets[engine], X, y, engine=engine, seed=0, **options)["validation_loss"] for engine in nets
        ]
        np.testing.assert_allclose(*scores, rtol=1e-3, atol=1e-4, err_msg=f"seed {seed}")
        np.testing.assert_allclose(nets["native"].compile()(X), nets["numpy"](X), atol=1e-3, err_msg=f"seed {seed}")
    print(f"{seed + 1} random jobs agree.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, fits, mixes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
