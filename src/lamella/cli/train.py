"""`lamella train`."""

import json
import math
import sys
import time
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from lamella import data, losses, nn, optim
from lamella.checks import choose, numeric_rows, require_finite
from lamella.training import Run, fit

_OPTIMIZERS = {
    "sgd": (optim.SGD, 0.1),
    "adam": (optim.Adam, 1e-3),
    "adamw": (optim.AdamW, 1e-3),
    "muon": (optim.Muon, 1e-2),
}


def _numbers(option: str, text: str, kind: type) -> list[Any]:
    try:
        return [kind(part) for part in text.split(",") if part.strip()]
    except ValueError:
        raise ValueError(f"{option} takes numbers with commas between them; got {text!r}.") from None


def train(
    source: Annotated[
        str, Argument(metavar="DATA", help="A folder of IDX files, an .npz, digits, mnist or fashion-mnist.")
    ],
    recipe: Annotated[str, Option(help="plain: one textbook network.")] = "plain",
    hidden: Annotated[str, Option(help="Widths of the hidden layers, such as 256,256.")] = "100",
    activation: Annotated[str, Option(help="relu, tanh, sigmoid, gelu, silu, ...")] = "relu",
    optimizer: Annotated[str, Option(help="sgd, adam, adamw or muon.")] = "adam",
    lr: Annotated[float | None, Option(help="The learning rate.")] = None,
    epochs: int = 20,
    batch_size: int = 64,
    dropout: Annotated[str, Option(help="One rate, or one for each hidden layer.")] = "0",
    weight_decay: float = 0.0,
    init: Annotated[str | None, Option(help="normal:0.01, xavier or he.")] = None,
    seed: int = 0,
    engine: Annotated[str, Option(help="auto, native or numpy.")] = "auto",
    threads: int | None = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Train a classifier, and print how each epoch did."""
    choose("--recipe", recipe, {"plain": None})
    kind, usual_rate = choose("--optimizer", optimizer.lower(), _OPTIMIZERS)
    widths, rates = _numbers("--hidden", hidden, int), _numbers("--dropout", dropout, float)
    if len(rates) not in (1, len(widths)):
        raise ValueError(f"--dropout takes one rate, or one for each of the {len(widths)} hidden layers.")
    began, rows = time.perf_counter(), data.load(source)
    X, (classes, y) = numeric_rows("X", rows.X), np.unique(rows.y, return_inverse=True)
    require_finite("X", X)
    require_finite("y", rows.y)
    if rows.X_test is None or rows.y_test is None:
        held, kept = np.split(np.random.default_rng(seed).permutation(len(X)), [math.ceil(len(X) / 10)])
        X, y, held_out, part = X[kept], y[kept], (X[held], y[held]), "validation"
    else:
        if len(unseen := np.setdiff1d(rows.y_test, classes)):
            raise ValueError(f"The test label {unseen[0]} is not among the training labels.")
        held_out, part = (rows.X_test, np.searchsorted(classes, rows.y_test)), "test"
    layers: list[nn.Layer] = [nn.Flatten(), nn.Rescale(1 / 255 if X.dtype == np.uint8 else 1)]
    inputs = math.prod(X.shape[1:])
    for width, rate in zip(widths, rates * len(widths), strict=False):
        layers += [nn.Linear(inputs, width, init=init), nn.activation(activation), nn.Dropout(rate)]
        inputs = width
    net = nn.Sequential(*layers, nn.Linear(inputs, len(classes), init=init))

    def report(run: Run) -> None:
        line = "epoch {epoch:>3}  loss {loss:.4f}  accuracy {accuracy:.4f}  "
        line += "{part} accuracy {validation_accuracy:.4f}"
        print(line.format(part=part, **run.history[-1]), file=sys.stderr if as_json else sys.stdout)

    history = fit(
        net,
        X,
        y,
        loss=losses.CrossEntropy(),
        optimizer=kind(usual_rate if lr is None else lr, weight_decay=weight_decay),
        epochs=epochs,
        batch_size=batch_size,
        validation=held_out,
        seed=seed,
        engine=engine,
        threads=threads,
        callbacks=[report],
    )
    if as_json:
        scores = {part: {name: history[-1][f"validation_{name}"] for name in ("loss", "accuracy")}}
        task = "binary" if len(classes) == 2 else "multiclass"
        result = {
            "task": task,
            "rows": len(rows.X),
            "engine": history.engine,
            "seconds": time.perf_counter() - began,
        }
        print(json.dumps(result | {"columns": {}, "validation": None, "test": None, "findings": []} | scores))
