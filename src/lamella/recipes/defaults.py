"""The recipes: every default in one place. docs/recipes.md describes them."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from lamella.hints import Keywords
from lamella.optim.muon import USUAL_STEP
from lamella.recipes.options import Options

_LARGE = 8000  # rows
_VAST = 400_000  # With more rows, a few epochs of two members learn nearly all that there is.
FEWEST_ROWS = 20  # Below this, every row is needed for training.

# Each polynomial brings its range of singular values as near to 1 as it can, starting from [0.012, 1.02]
# (after Amsel and others, 2025). Two of them do the work of three usual steps.
_TWO_STEEP_STEPS = ((7.8659, -21.9975, 15.6024), (3.495, -2.5206, 0.4826))


@dataclass(frozen=True)
class DataSummary:
    """All that a recipe may know about the data."""

    rows: int
    row_shape: tuple[int, ...]
    classifies: bool
    learns_quickly: bool = False  # It has text or large categories, so lookups do much of a network's work.
    allows_high_rate: bool = True  # Further training does not, since a high learning rate forgets the earlier rows.


def _power_of_two(size: float, low: int, high: int) -> int:
    return int(np.clip(2 ** round(math.log2(size)), low, high))


def plain(data: DataSummary) -> Keywords:
    """scikit-learn's defaults."""
    return {
        "hidden_layer_sizes": (100,),
        "activation": "relu",
        "normalization": "none",
        "init": "xavier",
        "dropout": 0.0,
        "solver": "adam",
        "learning_rate": "constant",
        "learning_rate_init": 1e-3,
        "beta_2": 0.999,
        "alpha": 1e-4,
        "weight_decay": 0.0,
        "batch_size": 200,
        "max_iter": 200,
        "tol": 1e-4,
        "n_iter_no_change": 10,
        "early_stopping": False,
        "validation_fraction": 0.1,
        "n_members": 1,
        "precision": "float32",
        # These parts of a recipe have no option.
        "input_dropout": 0.0,
        "embedding_dim": 3,
        "bins": 32,
        "shift": 0.0,
        "average_epochs": 0.0,
        "ns_steps": (USUAL_STEP,) * 5,
        "metric": "accuracy" if data.classifies else "loss",
        "holds_out": False,  # whether rows are held out to be scored, even with no early stopping
    }


_TUNED = {
    "learning_rate": "cosine",
    "alpha": 0.0,
    "precision": "auto",
    "metric": "loss",
    "tol": 0.0,
    "n_iter_no_change": math.inf,
}


def _members(rows: int) -> int:
    if not FEWEST_ROWS <= rows < _VAST:
        return 2
    return 8 if rows < 10_000 else 6 if rows < 100_000 else 4


def table(data: DataSummary) -> Keywords:
    epochs = max(round(80 * min(1, 16_000 / data.rows) ** 0.55 * min(1, _VAST / data.rows) ** 0.7), 2)
    is_hurried = data.learns_quickly and data.rows >= 2000
    if is_hurried:
        epochs = max(round(0.35 * epochs), min(epochs, 16))
    restraint = min(1, 40_000 / data.rows)  # Many rows hold a network back by themselves.
    decay = min(restraint, (200 / data.rows) ** (1 / 6))
    # Muon's cost is the same at any batch size, so a dozen long steps an epoch are cheaper than many short ones.
    batch_size = 64 if data.rows < 600 else _power_of_two(data.rows / 12, 128, 512)
    shared = {
        "hidden_layer_sizes": (128, 96, 96) if data.rows < _LARGE else (128, 128, 128),
        "embedding_dim": 6 if data.row_shape[0] <= 32 else 3,
        "init": "lecun",
        "solver": "muon",
        "ns_steps": _TWO_STEEP_STEPS,
        "beta_2": 0.95,
        "batch_size": max(batch_size, _power_of_two(data.rows / 160, 64, 1024)),
        "max_iter": epochs,
        "average_epochs": 2.0,
        "early_stopping": True,
        "n_iter_no_change": 12,
        "validation_fraction": None,  # one fold for each member
        "n_members": _members(data.rows),
    }
    for_classes: Keywords = {
        "activation": "silu",
        "input_dropout": restraint * min(0.01 + data.row_shape[0] / 400, 0.12),  # Many columns repeat each other.
        "bins": 16,
        "dropout": 0.05,
        "learning_rate_init": 0.014,
        "weight_decay": 0.35 * decay,
        "metric": "calibrated_loss",
    }
    for_quantities: Keywords = {
        "activation": "gelu",
        "input_dropout": restraint**2 * min(data.row_shape[0] / 1000, 0.015),
        "bins": 64,
        "learning_rate_init": 0.016,
        "weight_decay": (0.25 if data.learns_quickly else 0.08) * decay,
    }
    if data.learns_quickly:  # Statistics of the target invite overconfidence.
        for_classes |= {"bins": 32, "learning_rate_init": 0.01, "weight_decay": 0.7 * decay}
    if data.rows < _LARGE and data.allows_high_rate and not is_hurried:  # A higher learning rate needs fewer epochs.
        for_classes |= {"learning_rate_init": 0.04, "max_iter": 48}
        for_quantities |= {"learning_rate_init": 0.03, "max_iter": 60, "average_epochs": 3.0}
        for each in (for_classes, for_quantities):
            each["weight_decay"] *= 0.4  # A step decays the weights by this times the rate.
    if data.rows >= 200_000:  # So many amounts hold more detail than a small network can take in.
        for_quantities |= {"hidden_layer_sizes": (256, 128, 128), "n_members": 2, "max_iter": round(1.5 * epochs)}
    return plain(data) | _TUNED | shared | (for_classes if data.classifies else for_quantities)


def image(data: DataSummary) -> Keywords:
    widths = (512, 256)
    products = data.rows * sum(a * b for a, b in itertools.pairwise((math.prod(data.row_shape), *widths)))
    is_large = data.rows >= 40_000  # A longer batch then spreads the cost of the update, and still leaves steps enough.
    return plain(data) | _TUNED | {
        "hidden_layer_sizes": widths,
        "activation": "gelu",
        "normalization": "batch",
        "init": "lecun",
        "shift": 0.5 if len(data.row_shape) > 1 and min(data.row_shape[:2]) >= 16 else 0.0,
        "input_dropout": 0.05,
        "dropout": 0.15,
        "solver": "adamw",
        "learning_rate_init": 0.004 if is_large else 0.003,
        "weight_decay": 0.22 if is_large else 0.1,
        "batch_size": 512 if is_large else _power_of_two(data.rows / 24, 64, 256),
        "max_iter": int(np.clip((2.37e12 if is_large else 3e12) / products, 5, 100)),
        "holds_out": True,
        "validation_fraction": min(0.1, 2000 / data.rows),
    }  # fmt: skip


RECIPES = {"table": table, "image": image, "plain": plain}


def textbook_run(options: Options, rows: int, classifies: bool) -> Keywords:
    """The command line's changes to `plain`: exactly so many epochs, no penalty, and a tenth held out to be scored."""
    changes = {"alpha": 0.0, "holds_out": True, "max_iter": int(np.clip(1.2e6 / rows, 10, 200))}
    if options.solver == "sgd":
        changes["learning_rate_init"] = 0.1 if classifies else 0.01
    return changes if options.early_stopping else changes | {"n_iter_no_change": math.inf}
