"""Seeded tables with a column of each kind, and a target for each head."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

import lamella

WORDS = [a + b + c for a in "bdfg" for b in ("an", "el", "ir") for c in ("to", "ma", "su")]
SMALL = {"hidden_layer_sizes": (16, 16), "max_iter": 12, "n_members": 2, "random_state": 0, "engine": "numpy"}


def names(prefix, numbers):
    return [f"{prefix}{number:04}" for number in numbers]


def _number(rng, rows):
    x = rng.normal(size=rows)
    return {"amount": np.where(rng.random(rows) < 0.1, np.nan, x.round(6))}, x


def _category(rng, rows):
    codes = rng.integers(4, size=rows)
    return {"colour": np.array(["red", "green", "blue", None])[codes]}, codes - 1.5


def _large_category(rng, rows):
    codes = rng.integers(60, size=rows)
    return {"shop": names("S", codes)}, np.sin(codes * 7.0) * 1.4


def _date(rng, rows):
    days = rng.integers(140, size=rows)
    return {"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")}, 2.0 * (days % 7 >= 5)


def _text(rng, rows):
    likes = rng.random(rows) < 0.5
    texts = [" ".join([*rng.choice(WORDS, 6), "great" if like else "awful"]) for like in likes]
    return {"review": texts}, 2.0 * likes - 1


def _subject(rng, rows):
    store = rng.integers(50, size=rows)
    return {"store": store, "floor": (store * 37 % 101) / 4, "rent": (store * 53 % 97) / 8}, np.sin(store * 7.0) * 1.4


def _priced(rng, rows):
    """Only the price tells the product, and nothing else gives it away."""
    product = rng.integers(90, size=rows)
    return {"price": (product * 7 + 99) / 100}, np.sin(product * 2.0 * product) * 2


def _panel(rng, rows):
    """An amount means something only beside the others of its shop."""
    shop = rng.integers(60, size=rows)
    standing = rng.normal(size=rows)
    return {"shop": names("S", shop), "sales": (1.2**shop * (100 + standing)).round(3)}, 2 * standing


def _gapped(rng, rows):
    """A missing reading is a good sign at some sites, and a bad one at the others."""
    site = rng.integers(150, size=rows)
    is_gap = rng.random(rows) < 0.5
    readings = np.where(is_gap, np.nan, rng.normal(size=rows).round(1))
    return {"site": names("S", site), "reading": readings}, np.sign(np.sin(site * site + 1.0)) * (4 * is_gap - 2)


KINDS = {
    "number": _number,
    "category": _category,
    "large category": _large_category,
    "date": _date,
    "text": _text,
    "subject": _subject,
    "priced": _priced,
    "panel": _panel,
    "gapped": _gapped,
}


@dataclass(frozen=True)
class Task:
    target: object  # from a noisy score to y
    estimator: type = lamella.MLPRegressor
    loss: str | None = None

    def model(self, **options):
        return self.estimator(**SMALL | ({"loss": self.loss} if self.loss else {}) | options)


HEADS = {
    "binary": Task(lambda score: np.where(score > 0.5, "yes", "no"), lamella.MLPClassifier),
    "multiclass": Task(lambda score: np.digitize(score, [-1, 1]), lamella.MLPClassifier),
    "multilabel": Task(lambda score: 1 * np.c_[score > 0, np.abs(score) > 1], lamella.MLPClassifier),
    "amount": Task(lambda score: score.round(6)),
    "amounts": Task(lambda score: np.c_[score, np.abs(score)]),
    "counts": Task(lambda score: np.round(np.exp(score / 2)), loss="poisson"),
    "median": Task(lambda score: score.round(6), loss="absolute_error"),
}
PAIRS = list(zip(KINDS, itertools.cycle(HEADS)))  # They have every kind and every head.


def table(kind, head, rows, seed=0, signal=1.0):
    """A column of this kind beside a plain number, and a target that follows both as strongly as `signal` says."""
    rng = np.random.default_rng(seed)
    columns, effect = KINDS[kind](rng, rows)
    X = pd.DataFrame(columns | {"x": rng.normal(size=rows).round(6)})
    return X, HEADS[head].target(signal * (effect + X.x.to_numpy()) + rng.normal(size=rows))


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def loss_of(model, X, y, weight=None):
    """By the textbook's formulas, not the library's."""
    predicted = answers(model, X)
    if hasattr(model, "classes_") and y.ndim == 1:
        losses = -np.log(predicted[y[:, None] == model.classes_])
    elif hasattr(model, "classes_"):
        losses = -np.log(np.where(y, predicted, 1 - predicted))
    elif model.loss == "poisson":
        losses = 2 * (y * np.log(np.maximum(y, 1e-30) / predicted) - y + predicted)
    else:
        losses = np.abs(y - predicted) ** (1 if model.loss == "absolute_error" else 2)
    return np.average(losses.reshape(len(y), -1).mean(axis=1), weights=weight)


def stores(rng, rows, first=0):
    """Each store has an effect of its own, with a spread of 5, and two columns that give it away. The noise is 1."""
    store = first + rng.integers(100, size=rows)
    own = np.random.default_rng(1).normal(size=(3, 1000))[:, store]
    X = pd.DataFrame({"store": store, "floor": own[0], "rent": own[1], "x": rng.normal(size=rows)})
    return X, 5 * own[2] + X.x.to_numpy() + rng.normal(size=rows)
