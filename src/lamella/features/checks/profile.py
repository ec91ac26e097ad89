"""How each column's values were spread in training, so that a move in new rows can be told from chance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lamella import schema
from lamella.features.checks.shares import BEYOND_CHANCE, NOTICEABLE, angle, worth
from lamella.features.privacy import shared_points
from lamella.hints import Floats

UNSEEN = -2.0  # It stands for a value of a large category that training did not have.

_LEVELS = np.linspace(0.05, 0.95, 10)
_FEW_VALUES = 20
_USUAL = 1.25  # A move must be so many times the greatest one between stretches of the training rows.


def _bins(values: Floats, edges: Floats) -> NDArray[np.intp]:
    """There is a bin below, at and above each edge, and a last one for gaps."""
    return np.where(
        np.isnan(values), 2 * len(edges) + 1, edges.searchsorted(values) + edges.searchsorted(values, "right")
    )


def _shares(bins: NDArray[np.intp], edges: Floats, weight: Floats | None = None) -> Floats:
    """The share of the rows in each bin, and then the share up to each."""
    counts = np.bincount(bins, weight, 2 * len(edges) + 2)
    return np.concatenate([counts, np.cumsum(counts)]) / counts.sum()


def _independent(values: Floats, rows: float, is_code: bool) -> float:
    """A measurement that comes again is likely of one subject or one day, and so tells no more than once."""
    distinct = len(np.unique(values))
    return rows if is_code or distinct <= _FEW_VALUES else min(rows, distinct)


@dataclass(frozen=True)
class Move:
    """The share of some of a column's values, which has changed most."""

    size: float
    low: float  # The values lie between these. Both are NaN for gaps.
    high: float
    has_ends: bool  # whether `high` itself is among them
    before: float
    now: float


@dataclass(frozen=True)
class Profile:
    position: int
    is_code: bool
    edges: Floats
    shares: Floats  # (2, bins twice): by count, and by weight. New rows may be like either.
    rows: float
    usual: float  # how far it moved between stretches of time

    @classmethod
    def of(cls, position: int, values: Floats, is_code: bool, weight: Floats, stretches: NDArray[np.intp]) -> Self:
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        edges = distinct
        if not is_code and len(distinct):
            points = shared_points(distinct, counts)  # No edge is one row's cell.
            wanted = np.quantile(values[~np.isnan(values)], _LEVELS)
            edges = np.unique(points[points.searchsorted(wanted).clip(max=len(points) - 1)])
        bins = _bins(values, edges)
        shares = np.array([_shares(bins, edges), _shares(bins, edges, weight)])
        parts = (bins[stretches == stretch] for stretch in np.unique(stretches))
        usual = max(
            np.abs(angle(_shares(part, edges), len(part)) - angle(shares[0], len(bins))).max() for part in parts
        )
        return cls(position, is_code, edges, shares, _independent(values, worth(weight), is_code), float(usual))

    def _moves(self, values: Floats) -> Iterator[tuple[Floats, float]]:
        """For each way to count the training rows, how far each share has moved; and how far it must to matter."""
        rows = _independent(values, len(values), self.is_code)
        now = angle(_shares(_bins(values, self.edges), self.edges), rows)
        least = max(NOTICEABLE, _USUAL * self.usual, BEYOND_CHANCE * np.sqrt(1 / rows + 1 / self.rows))
        for shares in self.shares:
            yield np.abs(now - angle(shares, min(rows, self.rows))), least

    def move_in(self, values: Floats) -> Move | None:
        """None unless these values differ from the training ones by more than chance and the seasons would."""
        moves = list(self._moves(values))
        if any(sizes.max() <= least for sizes, least in moves):
            return None
        sizes = moves[0][0]
        count = len(sizes) // 2
        at = int(sizes[: count if self.is_code else None].argmax())
        now = _shares(_bins(values, self.edges), self.edges)[at]
        place = at % count
        ends = np.concatenate([[-np.inf], self.edges.repeat(2), [np.inf]])
        low, high = (np.nan, np.nan) if place == count - 1 else ends[place : place + 2]
        return Move(sizes[at], -np.inf if at >= count else low, high, place % 2 == 1, self.shares[0, at], now)


PROFILE = schema.record(
    Profile,
    {
        "position": schema.WHOLE,
        "is_code": schema.FLAG,
        **dict.fromkeys(("edges", "shares"), schema.ARRAY),
        **dict.fromkeys(("rows", "usual"), schema.NUMBER),
    },
)
