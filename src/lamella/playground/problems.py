"""The built-in problems. Each gives X and y, and stands alone, since the program to take away quotes it."""

import numpy as np

Rows = tuple[np.ndarray, np.ndarray]


def line(rows: int, noise: float, rng: np.random.Generator) -> Rows:
    X = rng.uniform(-2, 2, (rows, 2))
    y = X[:, 1] > 0.5 * X[:, 0]
    return X + rng.normal(0, noise, X.shape), y


def xor(rows: int, noise: float, rng: np.random.Generator) -> Rows:
    X = rng.uniform(0.15, 2, (rows, 2)) * rng.choice([-1, 1], (rows, 2))
    y = X[:, 0] * X[:, 1] < 0
    return X + rng.normal(0, noise, X.shape), y


def circles(rows: int, noise: float, rng: np.random.Generator) -> Rows:
    y = rng.random(rows) < 0.5
    radius = np.where(y, rng.uniform(0, 0.9, rows), rng.uniform(1.3, 2, rows))
    angle = rng.uniform(0, 2 * np.pi, rows)
    X = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    return X + rng.normal(0, noise, X.shape), y


def moons(rows: int, noise: float, rng: np.random.Generator) -> Rows:
    y = rng.random(rows) < 0.5
    angle = rng.uniform(0, np.pi, rows)
    X = np.column_stack([1.3 * np.cos(angle) - 0.65, 1.3 * np.sin(angle) - 0.3]) * np.where(y, -1, 1)[:, None]
    return X + rng.normal(0, noise, X.shape), y


def spirals(rows: int, noise: float, rng: np.random.Generator) -> Rows:
    y = rng.random(rows) < 0.5
    radius = 2.1 * np.sqrt(rng.uniform(0.01, 1, rows))
    angle = 4 * radius + np.pi * y
    X = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    return X + rng.normal(0, noise, X.shape), y


def curve(rows: int, noise: float, rng: np.random.Generator) -> Rows:
    X = rng.uniform(-2, 2, (rows, 1))
    y = np.sin(3 * X[:, 0]) + 0.3 * X[:, 0]
    return X, y + rng.normal(0, noise, rows)


def digits(rows: int, noise: float, rng: np.random.Generator) -> Rows:
    from lamella import datasets

    images = datasets.load("digits")
    chosen = rng.permutation(len(images.X))[:rows]
    X = images.X[chosen].reshape(len(chosen), 64) / 255
    return X + rng.normal(0, noise, X.shape), images.y[chosen]


PROBLEMS = {problem.__name__: problem for problem in (line, xor, circles, moons, spirals, curve, digits)}
CLASSES = {name: ["0", "1"] for name in PROBLEMS} | {"curve": [], "digits": list("0123456789")}
