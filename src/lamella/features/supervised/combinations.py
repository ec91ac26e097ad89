"""Which combinations of keys, such as shop and product, tell more of the target than their parts."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lamella.features.supervised.keys import Numbers, combined
from lamella.features.supervised.lookup import Features
from lamella.features.supervised.outcomes import Outcomes
from lamella.features.supervised.statistic import Others

MOST_COMBINED = 8  # columns
_MOST_COMBINATIONS = 16
_RECHECKED = 8
_MOST_FEATURES = 64  # Combinations are added only up to here.
_MOST_ENTRIES = 2**23  # in the tables of combinations
MOST_CODES = 2**52  # It leaves room in 64 bits for further training to bring new values.
_SIGNIFICANT = 8.0
_SAMPLE = 40_000  # rows


def useful_combinations(numbers: Numbers, counts: Sequence[int], outcomes: Outcomes, singles: int) -> list[list[int]]:
    """By forward selection in a linear model. A combination that has been chosen may grow by another key.

    `numbers` is (rows, keys), and each key has `counts` values. The first `singles` have statistics of their own.
    """
    room = min(_MOST_COMBINATIONS, _MOST_FEATURES // (1 + outcomes.values.shape[1]) - singles)
    room = min(room, _MOST_ENTRIES // len(numbers))
    rows = np.random.default_rng(0).permutation(len(numbers))[:_SAMPLE]
    numbers = numbers[rows]
    outcomes = outcomes.take(rows)
    values = outcomes.values - outcomes.mean
    roots = np.sqrt(outcomes.weight)[:, None]
    keys = range(min(len(counts), MOST_COMBINED))

    @functools.cache
    def features(used: tuple[int, ...]) -> Features:
        groups = np.unique(combined(numbers, counts, used), return_inverse=True)[1]
        totals = Others(groups, outcomes.parts).tally(replace(outcomes, values=values))
        found = np.hstack([np.log1p(np.abs(totals[:, :1])), totals[:, 2:] / (totals[:, 1:2] + 2)])
        return (roots * (found - np.average(found, axis=0, weights=outcomes.weight))).astype(np.float32)

    basis = np.linalg.qr(np.hstack([features((key,)) for key in keys]))[0]
    left = (roots * values - basis @ (basis.T @ (roots * values))).astype(np.float32)

    def gain(used: tuple[int, ...]) -> float:
        """The share of the unexplained variance that it would explain, times the rows: a χ² statistic."""
        new = features(used)
        known = basis.T @ new
        gram = new.T @ new
        agreement = new.T @ left
        gram = gram - known.T @ known + 1e-3 * np.diag(gram.diagonal() + 1e-6)
        return float((agreement * np.linalg.solve(gram, agreement)).sum() / (left.var() + 1e-12))

    chosen: list[tuple[int, ...]] = []
    threshold = _SIGNIFICANT + 3 * values.shape[1] * (1 + values.shape[1])
    gains: dict[tuple[int, ...], float] = {}
    stems: list[tuple[int, ...]] = [(key,) for key in keys if key < singles]
    while len(chosen) < room:
        grown = {tuple(sorted({*stem, key})) for stem in stems for key in keys if key not in stem}
        fitting = (used for used in sorted(grown) if math.prod(counts[key] for key in used) < MOST_CODES)
        gains |= {used: gain(used) for used in fitting if used not in chosen}
        # A gain seldom grows as others are chosen, so only the likeliest few are worked out again.
        likeliest = sorted(gains, key=lambda used: -gains[used])[:_RECHECKED]
        gains |= {used: gain(used) for used in likeliest}
        best = max(likeliest, key=gains.__getitem__, default=None)
        if best is None or gains.pop(best) < threshold:
            break
        chosen.append(best)
        stems = [best]
        new = np.linalg.qr(features(best) - basis @ (basis.T @ features(best)))[0]
        left -= new @ (new.T @ left)
        basis = np.hstack([basis, new])
    return [list(used) for used in chosen]
