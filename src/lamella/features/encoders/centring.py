"""Some image sets, such as MNIST, show one figure on a plain ground, always at one size and in one place.

An MLP has no sense of where or how large a thing is. So a new picture's figure is brought to that size and place.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lamella import schema
from lamella.hints import Floats, Reals

Ink = Reals  # (height, width), from 0 for the ground to 1 for the strongest ink

_FAINT = 0.2  # Less ink than this is noise, or the grain of paper.
_SPECK = 0.03  # of the largest blot
_FAR_SPECK = 0.25


def _box(ink: Ink) -> tuple[slice, slice]:
    rows, columns = (np.flatnonzero((ink > _FAINT).any(axis=axis)) for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _centre_of_mass(ink: Ink) -> Floats:
    return np.array([np.average(np.arange(ink.shape[axis]), weights=ink.sum(axis=1 - axis)) for axis in (0, 1)])


def _stroke_width(ink: Ink) -> float:
    """Twice the area, over the length of the outline."""
    padded = np.pad(ink, 1)
    outline = np.hypot(np.diff(padded, axis=0)[:, 1:], np.diff(padded, axis=1)[1:]).sum()
    return float(2 * ink.sum() / outline)


def _ring(grey: Reals, depth: int) -> Reals:
    """The pixels that lie so far from the edge."""
    inner = grey[depth : len(grey) - depth, depth : grey.shape[1] - depth]
    return np.concatenate([inner[0], inner[-1], inner[:, 0], inner[:, -1]])


def _without_frame(grey: Reals) -> Reals:
    """A screenshot may have a thin line all round it."""
    reach = min(grey.shape) // 20
    paper = np.median(_ring(grey, reach))
    lines = [depth for depth in range(reach) if np.mean(np.abs(_ring(grey, depth) - paper) > _FAINT) > 0.9]
    return grey[lines[-1] + 2 : -lines[-1] - 2, lines[-1] + 2 : -lines[-1] - 2] if lines else grey


def _without_ruling(away: Reals) -> Reals:
    """The lines of ruled or squared paper cross the whole page, and are paler than the pen."""
    for axis in (0, 1):
        lines = np.quantile(away, 0.15, axis=axis, keepdims=True)
        away = np.where((lines < 0.7 * away.max()) & (away < 1.4 * lines), 0, away)
    return away


def _without_specks(away: Reals) -> Reals:
    """A blot goes if it is tiny, or if it is small and lies far from the largest."""
    from scipy import ndimage

    blots = ndimage.label(away > _FAINT * away.max(), np.ones((3, 3)))[0]
    amounts = np.bincount(blots.ravel(), (away * (blots > 0)).ravel())
    box = _box(blots == amounts.argmax())
    reach = max(side.stop - side.start for side in box) // 2
    near = blots[tuple(slice(max(side.start - reach, 0), side.stop + reach) for side in box)]
    least = np.where(np.isin(np.arange(len(amounts)), near), _SPECK, _FAR_SPECK) * amounts.max()
    return np.where((amounts > least)[blots], away, 0)


def _ground(grey: np.ndarray) -> np.ndarray:
    """The shade of the paper, which may be unevenly lit: a smooth surface through the pixels that lie near it."""
    down, across = (each.ravel() for each in np.indices(grey.shape) / max(grey.shape))
    terms = np.stack([np.ones_like(down), down, across, down * down, down * across, across * across], axis=1)
    # A figure that is cropped tightly may cover most of the edge. It is then taken to be dark on light.
    ground = np.quantile(_ring(grey, 0), 0.75)
    step = 1 + grey.size // 5000
    for _ in range(4):
        distances = np.abs(grey.ravel() - ground)
        paper = np.flatnonzero(distances <= max(_FAINT * distances.max(), np.quantile(distances, 0.3)))[::step]
        ground = terms @ np.linalg.lstsq(terms[paper], grey.ravel()[paper])[0]
    return np.reshape(ground, grey.shape)


def ink_of(grey: Reals) -> Ink | None:
    """How far each pixel is from the ground's shade, without specks. None for a blank picture."""
    grey = _without_frame(grey)
    away = grey - _ground(grey)
    away = away if away.max() > -away.min() else -away
    if away.max() < 0.05:
        return None
    ink = _without_specks(_without_ruling(away))
    return ink / ink.max()


@dataclass(frozen=True)
class Figure:
    """All in pixels of the model's images."""

    size: float  # the longer side of the box round the figure
    row: float  # where its centre of mass lies
    column: float
    stroke: float  # the usual width of its lines

    @classmethod
    def fit(cls, images: Reals) -> Self | None:
        """From (images, height, width) of ink. None unless they are all framed alike."""
        inks = [ink for ink in images if ink.max() > 0.7]
        if len(inks) < 0.95 * len(images):
            return None
        sizes = np.array([max(side.stop - side.start for side in _box(ink)) for ink in inks])
        centres = np.array([_centre_of_mass(ink) for ink in inks])
        size = float(np.median(sizes))
        is_alike = np.mean(np.abs(sizes - size) <= 1 + 0.04 * size) > 0.9 and centres.std(axis=0).max() < 0.07 * size
        stroke = float(np.median([_stroke_width(ink) for ink in inks]))
        row, column = centres.mean(axis=0).tolist()
        return cls(size, row, column, stroke) if is_alike and stroke < size / 3 else None

    def framed(self, ink: Ink, height: int, width: int) -> Ink:
        """The figure of a picture of any size, as it would stand in a training image."""
        from PIL import Image
        from scipy import ndimage

        ink = ink[_box(ink)]
        # Widening a thin line by r on each side also widens the box.
        share = self.stroke / self.size
        radius = (share * max(ink.shape) - _stroke_width(ink)) / (2 - 2 * share)
        if radius > max(0.15 * share * max(ink.shape), 0.7):
            distances = ndimage.distance_transform_edt(np.pad(ink, int(radius) + 1) <= _FAINT)
            ink = np.clip(radius + 0.5 - distances, 0, 1)
        factor = min(self.size / max(ink.shape), height / ink.shape[0], width / ink.shape[1])
        rows, columns = (max(1, round(side * factor)) for side in ink.shape)
        small = np.asarray(Image.fromarray(ink.astype(np.float32)).resize((columns, rows), Image.Resampling.LANCZOS))
        small = np.clip(small / min(small.max(), 1), 0, 1)
        corner = np.round([self.row, self.column] - _centre_of_mass(small))
        top, left = np.clip(corner, 0, [height - rows, width - columns]).astype(int)
        return np.pad(small, [(top, height - rows - top), (left, width - columns - left)])


FIGURE = schema.record(Figure, dict.fromkeys(("size", "row", "column", "stroke"), schema.NUMBER))
